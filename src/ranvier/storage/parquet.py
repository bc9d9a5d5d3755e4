"""Parquet files, whose columns come with types. Even a huge row group is read a page at a time."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyarrow.parquet import ParquetFile

from ranvier.features.table import TEXT, Cells, Table, check_distinct
from ranvier.features.text import tidy
from ranvier.storage.source import Block, Source, check_width

CELLS_IN_A_BLOCK = 1 << 19

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_SECONDS_IN_AN_INTERVAL = (30 * 86_400, 86_400, 0.001)
"""Parquet's INTERVAL counts months, days and milliseconds."""


@contextmanager
def open_parquet(path: Path) -> Iterator[Source]:
    path.open("rb").close()  # The system says best why a file cannot be opened.
    with pa.OSFile(str(path)) as file:  # Given a name, pyarrow would take some for addresses.
        with _explaining(path):
            parquet = ParquetFile(
                file,
                pre_buffer=False,
                buffer_size=1 << 14,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # Nanoseconds overflow after the year 2262.
            )
            schema = parquet.schema_arrow
            intervals = {each.path for each in parquet.schema if each.converted_type == "INTERVAL"}
        check_width(len(schema), path)
        fields = {at: f for at, f in enumerate(schema) if not _PANDAS_INDEX.fullmatch(f.name)}
        names = {at: tidy(field.name) for at, field in fields.items()}
        check_distinct(list(names.values()))
        readers = {at: _seconds if f.name in intervals else _cells for at, f in fields.items()}
        zones = {names[at]: f.type.tz for at, f in fields.items() if getattr(f.type, "tz", None)}
        categorical = {names[at] for at, f in fields.items() if types.is_dictionary(f.type)}

        def block_of(batch: Any, before: int) -> Block:
            columns = {names[at]: read(batch.column(at)) for at, read in readers.items()}
            row_numbers = before + np.arange(1, len(batch) + 1)
            table = Table(columns, row_numbers, categorical, has_nulls=True, zones=zones)
            return Block.filled(table)

        def read_blocks() -> Generator[Block, None, None]:
            # Each block costs some Python for every column, so a wide table gets larger ones.
            size, rows = CELLS_IN_A_BLOCK // min(max(len(schema), 1), 200), 0
            with _explaining(path):
                for batch in filter(len, parquet.iter_batches(size, use_threads=False)):
                    yield block_of(batch, rows)
                    rows += len(batch)
                if rows != parquet.metadata.num_rows:
                    raise ValueError(f"it has {rows:,} of its {parquet.metadata.num_rows:,} rows")
                if not rows:
                    yield block_of(pa.RecordBatch.from_pylist([], schema), 0)

        with closing(read_blocks()) as blocks:
            yield Source(next(blocks), lambda numbers: blocks)
    pa.default_memory_pool().release_unused()  # Or it keeps some 2 MB for each column.


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ValueError(f"cannot read {path} as Parquet: {cause}") from error


def _cells(column: Any) -> Cells:
    kind = column.type
    if types.is_dictionary(kind):
        return _cells(column.dictionary_decode())
    if types.is_decimal(kind):  # By way of text, since a direct cast may miss the nearest float.
        texts = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
        numbers = _cells(texts.cast(pa.float64()))
        return _cells(texts) if np.any(abs(numbers) >= 2**53) else numbers
    if types.is_integer(kind) or types.is_floating(kind):
        numbers = np.asarray(column.to_numpy(zero_copy_only=False))
        # As floats, which is how a gap makes them come, long identifiers would lose digits.
        if not (types.is_integer(kind) and column.null_count and np.any(abs(numbers) >= 2**53)):
            return numbers
    elif types.is_timestamp(kind) or types.is_date(kind):
        return np.asarray(column.to_numpy(zero_copy_only=False), "datetime64[us]")
    elif types.is_duration(kind):
        return np.asarray(column.to_numpy(zero_copy_only=False), "timedelta64[us]")
    elif types.is_boolean(kind) or types.is_string(kind) or types.is_large_string(kind):
        coded = column.dictionary_encode("encode")
        return np.asarray(_texts(coded.dictionary)[coded.indices.to_numpy()])
    return _texts(column)


def _texts(column: Any) -> Cells:
    def text(cell: object) -> str:
        if isinstance(cell, bytes):
            return cell.decode(errors="backslashreplace")
        return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)

    return np.array(list(map(text, column.to_pylist())), TEXT)


def _seconds(intervals: Any) -> Cells:
    cells = intervals.to_pylist()
    parts = np.frombuffer(b"".join(cell or bytes(12) for cell in cells), "<u4").reshape(-1, 3)
    return np.where([cell is None for cell in cells], np.nan, parts @ _SECONDS_IN_AN_INTERVAL)
