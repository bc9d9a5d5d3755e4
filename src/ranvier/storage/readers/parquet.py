"""Parquet files, whose columns come with types."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from ranvier.features.table import TEXT, Cells, Table, check_distinct
from ranvier.features.text import tidy
from ranvier.storage.readers.database import connect, file_literal, gist, run
from ranvier.storage.readers.source import Block, Source, check_width

CELLS_IN_A_BLOCK = 1 << 19

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_AS_CELLS = {
    r"U?(TINY|SMALL|BIG)INT|U?INTEGER": "{}",
    r"FLOAT|DOUBLE|DECIMAL\(.*\)": "coalesce({}::DOUBLE, 'nan')",
    r"DATE|TIMESTAMP[\w ]*": "make_timestamp(epoch_us({}))",
    r"INTERVAL": "coalesce(epoch({}), 'nan')",
    r".*": "coalesce({}::VARCHAR, '')",
}


@contextmanager
def open_parquet(path: Path) -> Iterator[Source]:
    path.open("rb").close()  # The system says best why a file cannot be opened.
    file = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    with connect() as database:

        def ask(query: str) -> list[Any]:
            try:
                return run(database, query)
            except duckdb.Error as error:
                raise ValueError(f"cannot read {path} as Parquet: {gist(error)}") from error

        names, types, *_ = ask(f"DESCRIBE FROM {file}")
        check_width(len(names), path)
        places = [place for place, name in enumerate(names) if not _PANDAS_INDEX.fullmatch(name)]
        names = [tidy(names[place]) for place in places]
        check_distinct(names)
        columns = ", ".join(f"{_as_cells(types[p]).format(f'#{p + 1}')} AS r{p}" for p in places)
        size = CELLS_IN_A_BLOCK // min(len(types), 200)  # Each query plans for every column.

        def block_from(start: int) -> Block:
            found = ask(f"SELECT {columns} FROM {file} LIMIT {size} OFFSET {start}")
            row_numbers = start + np.arange(1, len(found[0]) + 1)
            cells = dict(zip(names, map(_unmasked, found), strict=True))
            return Block.filled(Table(cells, row_numbers))

        def rest(numbers: Collection[str]) -> Iterator[Block]:
            n_rows = int(ask(f"SELECT count(*) FROM {file}")[0][0])
            return map(block_from, range(size, n_rows, size))

        yield Source(block_from(0), rest)


def _as_cells(column_type: str) -> str:
    return next(sql for kind, sql in _AS_CELLS.items() if re.fullmatch(kind, column_type, re.S))


def _unmasked(column: Any) -> Cells:
    if not np.ma.is_masked(column):
        return np.asarray(column)
    if column.dtype.kind == "M":
        return np.asarray(column.filled(np.datetime64("NaT")))
    floats = column.astype(np.float64)
    if np.any(abs(floats.filled(0)) >= 2**53):  # As floats, long identifiers would lose digits.
        return np.array(["" if each is None else str(each) for each in column.tolist()], TEXT)
    return np.asarray(floats.filled(np.nan))
