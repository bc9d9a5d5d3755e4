"""Tables from files of every kind, whole or block by block."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ranvier.features.numbers import are_plain, read_numbers
from ranvier.features.spelling import plain_number_columns
from ranvier.features.table import TEXT, Cells, Table
from ranvier.features.text import factorise, text_of
from ranvier.storage.files import name_of
from ranvier.storage.readers.source import ReadOptions, Source

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_READ = (".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst", ".feather", ".arrow", ".pkl", ".h5")


def open_table(path: Path, options: ReadOptions) -> AbstractContextManager[Source]:
    """The name's ending shows the format. Any other file is delimited text, as is "-"."""
    suffix = path.suffix.lower()
    # Each reader's library is slow to import, or is an extra.
    if suffix in _WORKBOOKS:
        from ranvier.storage.readers.workbook import open_workbook

        return open_workbook(path, options)
    if suffix in _NOT_READ:
        raise ValueError(f"{path} is not of a kind that is read: save it as CSV or Parquet")
    if options.sheet is not None:
        raise ValueError(f"{name_of(path)} is not a workbook, and has no sheets")
    if suffix in (".parquet", ".parq", ".pq"):
        from ranvier.storage.readers.parquet import open_parquet

        return open_parquet(path)
    if suffix in (".npz", ".npy"):
        from ranvier.storage.readers.arrays import open_arrays

        return open_arrays(path)
    from ranvier.storage.readers.delimited import open_delimited

    return open_delimited(path, options)


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    choose_numbers: Callable[[Table], Collection[str]] = plain_number_columns,
) -> Table:
    """All the rows that are not blank.

    In a large file of text, the columns that `choose_numbers` picks from the first rows come as
    floats, provided that all their cells are plain. That is far quicker and smaller.
    """
    path, options = Path(path), options or ReadOptions()
    with open_table(path, options) as source:
        first = source.first.written()
        # An odd cell means reading again, which a pipe does not allow.
        may_cast = first.delimiter and path.is_file()
        numbers = set(choose_numbers(first) if may_cast else ())
        numbers -= {name for name in numbers if not are_plain(first.columns[name])}
        parts = [first, *(_compact(block.written()) for block in source.rest(numbers))]
    if odd := {name for name in numbers for part in parts[1:] if part.columns[name].dtype == TEXT}:
        del parts
        return read_table(path, options, lambda start: numbers - odd)
    if len(parts) > 1:
        floats = {name: read_numbers(first.columns[name]).values for name in numbers}
        parts[0] = replace(first, columns={**first.columns, **floats})
    table = _joined(parts) if len(parts) > 1 else first
    if not len(table):
        raise ValueError(f"{name_of(path)} has no rows of data")
    return table


def _compact(table: Table) -> Table:
    """With one string for all the equal cells of a column, in place of one for each."""

    def shared(cells: Cells) -> Cells:
        distinct, indices = factorise(cells)
        return np.array(distinct, TEXT)[indices]

    columns = {name: shared(c) if c.dtype == TEXT else c for name, c in table.columns.items()}
    return replace(table, columns=columns)


def _joined(parts: list[Table]) -> Table:
    """It empties `parts`, so that the cells are never all held twice."""
    table = replace(parts[0], row_numbers=np.concatenate([part.row_numbers for part in parts]))
    pieces = {name: [part.columns[name] for part in parts] for name in table.columns}
    parts.clear()
    return replace(table, columns={name: _one_column(pieces.pop(name)) for name in table.columns})


def _one_column(pieces: list[Cells]) -> Cells:
    if any(piece.dtype == TEXT for piece in pieces):
        pieces = [p if p.dtype == TEXT else np.array(list(map(text_of, p)), TEXT) for p in pieces]
    return np.concatenate(pieces)
