"""Many files of one table, as Spark, Dask and DuckDB write them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ranvier.features.numbers import are_plain, read_numbers
from ranvier.features.table import TEXT, Cells, Table
from ranvier.messages import Note, counted, quote
from ranvier.storage.source import Block, ReadOptions, Source

PARQUET = (".parquet", ".parq", ".pq")
_TEXT_FILE = re.compile(r".*\.(csv|tsv)(\.gz)?", re.IGNORECASE)
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_LOGS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
"""These formats keep the Parquet files of old versions, and only a log says which ones count."""


def is_table_file(path: Path) -> bool:
    return path.suffix.lower() in PARQUET or bool(_TEXT_FILE.fullmatch(path.name))


def files_under(folder: Path, is_hidden: Callable[[str], bool]) -> Iterator[Path]:
    """At any depth, and in no order."""

    def fail(error: OSError) -> None:
        raise error

    for parent, subfolders, names in os.walk(folder, onerror=fail, followlinks=True):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        yield from (Path(parent, name) for name in names if not is_hidden(name))


def table_files(folder: Path) -> list[Path]:
    """With part-2 before part-10."""
    files = filter(is_table_file, files_under(folder, _is_hidden))
    return sorted(files, key=lambda file: (_with_padded_numbers(file.relative_to(folder)), file))


def _is_hidden(name: str) -> bool:
    """Names like _temporary and .crc are no data."""
    return name[0] in "._" and "=" not in name


def _with_padded_numbers(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix())


@contextmanager
def open_files(
    paths: Sequence[Path],
    open_table: Callable[[Path, ReadOptions], AbstractContextManager[Source]],
    options: ReadOptions,
) -> Iterator[Source]:
    """Each path is a file or a folder. A subfolder called like year=2024 adds a column."""
    heard: set[str] = set()

    def open_file(path: Path) -> AbstractContextManager[Source]:
        def note(remark: str) -> None:  # A thousand files may have the same title.
            if (gist := remark.replace(str(path), "")) not in heard:
                heard.add(gist)
                options.note(remark)

        return open_table(path, replace(options, note=note))

    files = [each for path in paths for each in _files_in(path, options.note)]
    if not files:
        raise ValueError("the list of files is empty")
    is_parquet = {file.suffix.lower() in PARQUET: file for file, _ in reversed(files)}
    if len(is_parquet) > 1:
        raise ValueError(
            f"{is_parquet[True]} is Parquet and {is_parquet[False]} is not: the files of one "
            "table must be of one kind"
        )
    numbers: set[str] = set()
    with closing(_Chain(files, open_file, numbers).blocks()) as blocks:

        def rest(wanted: Collection[str]) -> Iterator[Block]:
            numbers.update(wanted)
            return blocks

        first = next(blocks, None)
        if first is None:
            raise ValueError(f"{', '.join(map(str, paths[:3]))} has no rows of data")
        yield Source(first, rest)


def _files_in(path: Path, note: Note) -> list[tuple[Path, dict[str, str]]]:
    if not path.is_dir():
        return [(path, {})]
    if not (files := table_files(path)):
        raise ValueError(f"{path} has no Parquet, CSV or TSV file")
    if others := sorted(set(files_under(path, _is_hidden)) - set(files)):
        count = counted(len(others), "file")
        note(f"skipped {count} named like neither Parquet nor CSV, starting with {others[0]}")
    parquet_folders = {file.parent.resolve() for file in files if file.suffix.lower() in PARQUET}
    for folder in sorted({above for each in parquet_folders for above in (each, *each.parents)}):
        for kind, log in _LOGS.items():
            if any(folder.glob(log)):
                raise ValueError(
                    f"{folder} is a table of {kind}, whose files also hold deleted rows: "
                    "export its present rows to Parquet"
                )
    return [(file, _values_in(file.parent.relative_to(path))) for file in files]


def _values_in(folders: Path) -> dict[str, str]:
    pairs = (part.split("=", 1) for part in folders.parts if "=" in part[1:])
    return {unquote(name): "" if value in _NO_VALUE else unquote(value) for name, value in pairs}


class _Chain:
    def __init__(
        self,
        files: list[tuple[Path, dict[str, str]]],
        open_file: Callable[[Path], AbstractContextManager[Source]],
        numbers: Collection[str],
    ) -> None:
        """`numbers` is filled in once the first block has been seen."""
        self._files, self._open_file, self._numbers = files, open_file, numbers
        self._starts: list[tuple[int, str]] = []
        self._first: Table | None = None

    def blocks(self) -> Generator[Block, None, None]:
        before = 0
        for path, values in self._files:
            if path.is_file() and not path.stat().st_size:  # A worker that had no rows.
                continue
            with self._open_file(path) as source:
                if not len(source.first.table):
                    continue
                self._starts.append((before, str(path)))
                start, own = before, source.first.table.columns.keys()
                yield self._fitted(source.first, values, start)
                before += len(source.first.table)
                for block in source.rest(own & self._numbers):
                    yield self._fitted(block, values, start)
                    before += len(block.table)

    def _fitted(self, block: Block, values: dict[str, str], start: int) -> Block:
        table = block.table
        columns = dict(table.columns)
        for name, value in values.items():
            columns.setdefault(name, np.full(len(table), value, TEXT))
        if self._first is None:
            self._first = replace(table, columns=dict.fromkeys(columns, np.empty(0)))
        first, (one, other) = self._first, (self._starts[0][1], self._starts[-1][1])
        if odd := columns.keys() ^ first.columns.keys():
            has, lacks = (other, one) if min(odd) in columns else (one, other)
            raise ValueError(f"{has} has the column {quote(min(odd))}, which {lacks} lacks")
        if table.delimiter != first.delimiter:  # Their numbers may well be written differently.
            raise ValueError(
                f"{one} has {first.delimiter!r} between its cells, but {other} has "
                f"{table.delimiter!r}: the files of one table must be written alike"
            )
        columns = {
            name: _as_numbers(columns[name]) if name in self._numbers else columns[name]
            for name in first.columns
        }
        numbered = table.row_numbers + start
        table = replace(table, columns=columns, row_numbers=numbered, files=self._starts)
        return Block(table, block.blank)


def _as_numbers(cells: Cells) -> Cells:
    return read_numbers(cells).values if cells.dtype == TEXT and are_plain(cells) else cells
