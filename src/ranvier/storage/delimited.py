"""CSV and TSV, a block at a time, so that neither a large file nor a pipe is ever held whole.

Python decodes, and pyarrow splits the lines. Its streaming reader is not used, since that reads on
a thread of its own, which keeps the process from ending for as long as a pipe is silent.
"""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ranvier.features.table import TEXT, Cells
from ranvier.features.text import MISSING_QUANTITY
from ranvier.messages import Argument, Message, quote
from ranvier.storage.dialect import Dialect
from ranvier.storage.files import name_of, open_input
from ranvier.storage.layout import ROWS_SEARCHED_FOR_HEADER, Layout
from ranvier.storage.row_checks import RowChecks
from ranvier.storage.source import Block, ReadOptions, Source, check_width

FIRST_PIECE, PIECE = 1 << 18, 1 << 22
"""In characters. The first piece shows the delimiter, the header and the formats of values."""

_MOST_STRINGS_IN_A_PIECE = 1 << 17
"""Each takes some 60 bytes, however short it is."""
_LONGEST_ROW = 2_000_000
_OTHER_FORMATS = {
    "ARFF": r"(?i)(?:\s*%.*\n)*\s*@relation\s",
    "JSON": r'\s*(?:\[\s*)?\{\s*"',
    "HTML or XML": r"(?i)\s*<(?:\?xml|!doctype|html|table)\b",
    "LIBSVM's format": r"(?:[-+.\d]+(?: \d+:[-+.\de]+){2,} *\n){2}",
    "a pointer to Git LFS": r"version \S*git-lfs",
}


@contextmanager
def open_delimited(path: Path, options: ReadOptions) -> Iterator[Source]:
    origin = name_of(path)
    with open_input(path) as file, ThreadPoolExecutor(1) as worker:
        stream = io.TextIOWrapper(file, options.encoding)
        start = _read(stream, origin, FIRST_PIECE, ROWS_SEARCHED_FOR_HEADER)
        parser, text = _Parser(start, origin, options), start
        while (first := parser.parse(text)) is None:
            text = _read(stream, origin, FIRST_PIECE)

        def rest(numbers: Collection[str]) -> Iterator[Block]:
            strings = (len(first.table) + 1) * (len(first.table.columns) - len(numbers) + 1)
            size = min(PIECE, _MOST_STRINGS_IN_A_PIECE * len(start) // strings + 1)
            # The worker parses the coming pieces while the caller works on this one.
            ahead: deque[Future[Block | None]] = deque()
            more = True
            while more or ahead:
                while more and len(ahead) < 3:
                    more = bool(text := _read(stream, origin, size))
                    ahead.append(worker.submit(parser.parse, text, numbers))
                if (block := ahead.popleft().result()) is not None:
                    yield block

        yield Source(first, rest)


def _read(stream: io.TextIOWrapper, origin: str, size: int, more_lines: int = 1) -> str:
    """Whole lines, or nothing at the end."""
    try:
        text, lines = stream.read(size), [stream.readline(_LONGEST_ROW) for _ in range(more_lines)]
    except UnicodeError as error:
        cause = f"{origin} is not {stream.encoding} text: save it as UTF-8, or name its encoding"
        example = Argument("encoding", "cp1252")
        raise ValueError(Message(cause, ", as in ", example)) from error
    if max(map(len, lines)) == _LONGEST_ROW:
        raise ValueError(f"{origin} has a line of over {_LONGEST_ROW:,} characters")
    # Files that were joined end to end have byte-order marks within them, too.
    return "".join([text, *lines]).replace("\ufeff", "")


class _Parser:
    """Turns the pieces of one file into blocks, in order."""

    def __init__(self, start: str, origin: str, options: ReadOptions) -> None:
        if not start.strip():
            raise ValueError(f"{origin} is empty")
        for name, pattern in _OTHER_FORMATS.items():
            if re.match(pattern, start):
                raise ValueError(f"{origin} is {name}, which is not read: save the table as CSV")
        self._dialect = Dialect.of(start, ROWS_SEARCHED_FOR_HEADER, options.delimiter)
        check_width(self._dialect.width, origin)
        self._has_header, self._checks = options.header, RowChecks(origin, options.note)
        self._layout: Layout | None = None
        self._unfinished = ""
        """The lines of a row that ended the last piece within quotes."""
        self._lines_done = self._rows_done = 0

    def parse(self, piece: str, numbers: Collection[str] = ()) -> Block | None:
        """None until there are rows. An empty piece marks the end of the file."""
        text, self._unfinished = self._unfinished + piece, ""
        if not text:
            return None
        self._dialect = self._dialect.quoted_as(text)
        lines = self._dialect.standard(text if text.endswith("\n") else text + "\n")
        table, ragged = _split(lines, self._dialect)
        count = lines.count("\n")
        if (whole := self._whole_lines(lines, len(table) + len(ragged) == count, count)) < count:
            if not piece or len(text) > PIECE + 2 * _LONGEST_ROW:
                line = f"line {self._lines_done + whole + 1} of {self._checks.origin}"
                raise ValueError(f"{line} has a quote that never closes")
            count = whole if 2 * whole > count else 0  # The header needs rows below it.
            self._unfinished = text.split("\n", count)[-1]
            if not count:
                return None
            table, ragged = _split(lines.removesuffix(lines.split("\n", count)[-1]), self._dialect)
        table, widths = self._padded(table, ragged)
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        if " " in lines:
            columns = list(map(pc.utf8_trim_whitespace, columns))
        if self._layout is None:
            grid = np.array(list(map(_texts, columns)), TEXT).T
            self._layout = Layout.find(grid, self._has_header, self._checks, self._dialect)
            block, widths = self._layout.first_block(grid), widths[self._layout.start :]
        else:
            columns += [pa.nulls(len(table), pa.string())] * (self._layout.width - len(columns))
            places = [self._layout.places[name] for name in numbers]
            floats = _numbers({at: columns[at] for at in places})
            cells = [floats[at] if at in floats else _texts(c) for at, c in enumerate(columns)]
            block = self._layout.block(cells, _blank_rows(columns), self._rows_done)
        self._checks.short_rows(block, widths, self._layout.width, is_cut=not text.endswith("\n"))
        self._lines_done += count
        self._rows_done += len(block.table)
        return block

    def _whole_lines(self, text: str, are_rows: bool, count: int) -> int:
        """How many of the lines come before a row that ends the text within quotes."""
        if self._dialect.quoting == "none" or '"' not in text:
            return count
        if are_rows:  # Only the last line can have left a quote open.
            text = text[text.rfind("\n", 0, -1) + 1 :]
        cells, end = [c for c in self._dialect.quoted_cells(text) if "\n" in c[0]], len(text)
        if cells and not cells[-1]["close"]:
            while cells and "\n" not in text[cells[-1].end() : end]:
                end = cells.pop().start()  # Several cells of the unfinished row may span lines.
        self._checks.joined_lines(cells, self._dialect, self._lines_done)
        return count - text.count("\n", end)

    def _padded(self, table: Any, ragged: list[Any]) -> tuple[Any, NDArray[np.int64]]:
        """With the ragged rows back in their places; and each row's own width."""
        usual, delimiter = self._dialect.width, self._dialect.delimiter
        widths = np.full(len(table) + len(ragged), usual)
        if not ragged:
            return table, widths
        widths[[row.number - 1 for row in ragged]] = [row.actual_columns for row in ragged]
        if (widest := int(widths.max())) > 2 * usual + 100:  # All rows would be padded to that.
            row = f"a row of {widest:,} cells among rows of {usual:,}"
            start = next(quote(row.text) for row in ragged if row.actual_columns == widest)
            raise ValueError(f"{self._checks.origin} has {row}: {start}")
        padded = "".join(f"{r.text}{delimiter * (widest - r.actual_columns)}\n" for r in ragged)
        others, _ = _split(padded, replace(self._dialect, width=widest))
        order = np.argsort(np.argsort(widths != usual, kind="stable"))
        indices = pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])
        return pa.concat_tables([table, others], promote_options="default").take(indices), widths


def _split(text: str, dialect: Dialect) -> tuple[Any, list[Any]]:
    """A table of text, and the rows that have more or fewer cells than usual."""
    ragged = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    names, data = list(map(str, range(dialect.width))), text.encode()
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=False if dialect.quoting == "none" else '"',
            newlines_in_values=True,
            ignore_empty_lines=dialect.width > 1,  # In a lone column, an empty line is a cell.
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    return table, ragged


# `pa.array`, `pa.scalar` and `to_numpy` import pandas, which takes longer than a small prediction.
def _strings(values: Collection[str]) -> Any:
    return _split("\n".join([*values, ""]), Dialect("\t", 1))[0].column(0).combine_chunks()


_MISSING = _strings(MISSING_QUANTITY)
_EMPTY, _NAN, _FIRST_CODE, _PAST_CODES = _strings(["", "nan", "00", "0:"])


def _texts(column: Any) -> Cells:
    """With one string for all the equal cells."""
    coded = column.dictionary_encode("encode")
    distinct = np.array([text or "" for text in coded.dictionary.to_pylist()], TEXT)
    return distinct[np.asarray(np.from_dlpack(coded.indices), np.intp)]


def _numbers(columns: dict[int, Any]) -> dict[int, Cells]:
    """Those in which each cell is missing or a plain number, which 007 is not, as floats."""
    if not columns:
        return {}
    # All at once, since this thread waits for the interpreter's lock after each call.
    cells = pa.chunked_array(list(columns.values()))
    cells = cells.fill_null(_EMPTY) if cells.null_count else cells
    codes = pc.and_(pc.greater_equal(cells, _FIRST_CODE), pc.less(cells, _PAST_CODES))
    if not pc.any(codes).as_py() and (floats := _floats(cells)) is not None:
        return dict(zip(columns, map(np.copy, np.split(floats, len(columns))), strict=True))
    if len(columns) == 1:
        return {}
    return {at: found for at in columns for found in _numbers({at: columns[at]}).values()}


def _floats(cells: Any) -> NDArray[np.float64] | None:
    # The search for missing values takes as long as the cast, and so does a cast that often fails.
    sample = pa.chunked_array([chunk[:100] for chunk in cells.chunks], pa.string())
    if not pc.any(pc.is_in(sample, _MISSING)).as_py() and (floats := _cast(cells, 0)) is not None:
        return floats
    is_missing = pc.is_in(cells, _MISSING)
    return _cast(pc.if_else(is_missing, _NAN, cells), pc.sum(is_missing).as_py())


def _cast(cells: Any, missing: int) -> NDArray[np.float64] | None:
    try:
        floats = np.concatenate([[], *map(np.from_dlpack, cells.cast(pa.float64()).chunks)])
    except pa.ArrowInvalid:
        return None
    return floats if np.isnan(floats).sum() == missing else None  # It also takes "nan(1)".


def _blank_rows(columns: list[Any]) -> NDArray[np.bool_]:
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        if not blank.any():
            break
        blank &= np.from_dlpack(pc.binary_length(column.fill_null(_EMPTY))) == 0
    return blank
