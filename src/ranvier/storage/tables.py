"""Tables from files of every kind, whole or block by block."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ranvier.features.file_format import plain_number_columns
from ranvier.features.numbers import are_plain, read_numbers
from ranvier.features.table import TEXT, Cells, Table
from ranvier.features.text import factorise
from ranvier.storage.files import name_of
from ranvier.storage.folders import PARQUET, open_files
from ranvier.storage.source import ReadOptions, Source
from ranvier.storage.surveys import Sampling, Survey, survey

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_READ = (".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst", ".feather", ".arrow", ".pkl", ".h5")


def open_tables(paths: Sequence[Path], options: ReadOptions) -> AbstractContextManager[Source]:
    """Files and folders, end to end."""
    if len(paths) == 1 and not paths[0].is_dir():
        return open_table(paths[0], options)
    return open_files(paths, open_table, options)


def open_table(path: Path, options: ReadOptions) -> AbstractContextManager[Source]:
    """The name's ending shows the format. Any other file is delimited text, as is "-"."""
    if path.is_dir():
        return open_tables([path], options)
    suffix = path.suffix.lower()
    # Each reader's library is slow to import, or is an extra.
    if suffix in _WORKBOOKS:
        from ranvier.storage.workbook import open_workbook

        return open_workbook(path, options)
    if suffix in _NOT_READ:
        raise ValueError(f"{path} is not of a kind that is read: save it as CSV or Parquet")
    if options.sheet is not None:
        raise ValueError(f"{name_of(path)} is not a workbook, and has no sheets")
    if suffix in PARQUET:
        from ranvier.storage.parquet import open_parquet

        return open_parquet(path)
    if suffix in (".npz", ".npy"):
        from ranvier.storage.arrays import open_arrays

        return open_arrays(path)
    from ranvier.storage.delimited import open_delimited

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
    return survey_table([Path(path)], options or ReadOptions(), choose_numbers, None).table


def survey_table(
    paths: Sequence[Path],
    options: ReadOptions,
    choose_numbers: Callable[[Table], Collection[str]],
    sampling: Sampling | None,
) -> Survey:
    """As `read_table`, but a table that is too large for `sampling` gives a sample."""
    # An odd cell means reading again, and so does a sample. A pipe does not allow that.
    may_reread, odd = all(path.is_file() or path.is_dir() for path in paths), set[str]()
    with open_tables(paths, options) as source:
        first = source.first.written()
        numbers = set(choose_numbers(first) if first.delimiter and may_reread else ())
        numbers -= {name for name in numbers if not are_plain(first.columns[name])}

        def blocks() -> Iterator[Table]:
            for place, block in enumerate(_written(source, numbers)):
                odd.update(name for name in numbers if place and block.columns[name].dtype == TEXT)
                yield _compact(block) if place else block

        found = survey(blocks(), sampling if may_reread else None)
    if odd:
        del found
        return survey_table(paths, options, lambda start: numbers - odd, sampling)
    if not (rows := found.rows):
        raise ValueError(f"{name_of(paths[0])} has no rows of data")

    def again() -> Iterator[Table]:
        count = 0
        with open_tables(paths, replace(options, note=ReadOptions().note)) as source:
            for block in filter(len, _written(source, numbers)):
                count += len(block)
                yield block
        if count != rows:
            raise ValueError(f"{paths[0]} changed while it was read: {rows:,} rows, then {count:,}")

    return replace(found, blocks=again)


def _written(source: Source, numbers: Collection[str]) -> Iterator[Table]:
    """The first block comes as text. If more follow, it is brought into line with them."""
    first, rest = source.first.written(), source.rest(numbers)
    if (second := next(rest, None)) is None:
        yield first
        return
    floats = {name: read_numbers(first.columns[name]).values for name in numbers}
    yield replace(first, columns={**first.columns, **floats})
    yield second.written()
    yield from (block.written() for block in rest)


def _compact(table: Table) -> Table:
    """With one string for all the equal cells of a column, in place of one for each."""

    def shared(cells: Cells) -> Cells:
        distinct, indices = factorise(cells)
        return np.array(distinct, TEXT)[indices]

    columns = {name: shared(c) if c.dtype == TEXT else c for name, c in table.columns.items()}
    return replace(table, columns=columns)
