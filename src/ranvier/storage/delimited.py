"""CSV and TSV, a piece at a time, so that neither a large file nor a pipe is ever held whole."""

from __future__ import annotations

import io
import re
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeAlias

import duckdb
import numpy as np

from ranvier.features.table import TEXT
from ranvier.storage.database import connect, gist
from ranvier.storage.dialect import Dialect, Piece
from ranvier.storage.files import name_of, open_input
from ranvier.storage.layout import ROWS_SEARCHED_FOR_HEADER, Layout
from ranvier.storage.source import Block, EncodingError, ReadOptions, Source

FIRST_PIECE, PIECE = 1 << 18, 1 << 22
"""In characters. The first piece shows the dialect, the header and the spellings."""

_MOST_STRINGS_IN_A_PIECE = 1 << 17
"""Each takes some 60 bytes, however short it is."""
_LONGEST_ROW = 2_000_000
"""DuckDB's own limit."""
_LINES_IN_A_CELL = 1_000
_THREADS = 2

Split: TypeAlias = Callable[[str], Piece | None]


@contextmanager
def open_delimited(path: Path, options: ReadOptions) -> Iterator[Source]:
    # Python decodes: DuckDB knows few encodings, skips gzip's checksum, and wants line ends alike.
    with (
        open_input(path) as file,
        tempfile.TemporaryDirectory() as scratch,
        connect() as database,
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        text = _Text(io.TextIOWrapper(file, options.encoding), name_of(path), options.encoding)
        start = text.piece(FIRST_PIECE, ROWS_SEARCHED_FOR_HEADER)
        if not start.strip():
            raise ValueError(f"{text.origin} is empty")
        with text.explaining():
            dialect = Dialect.sniff(database, Path(scratch), start, text.origin)
        first = text.complete(start, partial(dialect.split, start), dialect.split, text.piece)
        grid = np.array(first.columns, TEXT).T
        layout = Layout.find(grid, text.origin, options.header, dialect.delimiter)
        block = layout.first_block(grid)

        def rest(numbers: Collection[str]) -> Iterator[Block]:
            split = partial(dialect.split, numbers=[layout.places[name] for name in numbers])
            strings = (len(first.blank) + 1) * (dialect.width - len(numbers) + 1)
            text.piece_size = min(PIECE, _MOST_STRINGS_IN_A_PIECE * len(start) // strings + 1)
            rows = len(block.table)
            for piece in text.split_ahead(split, pool):
                yield layout.block(*piece, rows)
                rows += len(piece.blank)

        yield Source(block, rest)


class _Text:
    """Cuts text into pieces that end where a row ends."""

    def __init__(self, stream: io.TextIOWrapper, origin: str, encoding: str) -> None:
        self.stream, self.origin, self.encoding = stream, origin, encoding
        self.lines_done, self.piece_size = 0, PIECE

    def piece(self, size: int | None = None, more_lines: int = 1) -> str:
        """Empty at the end. Only the count of quotes shows whether the last cell has ended."""
        try:
            parts = [self.stream.read(size or self.piece_size)]
            parts += [self._line() for _ in range(more_lines)]
            quotes = sum(part.count('"') for part in parts if '"' in part)
            while quotes % 2 and parts[-1] and len(parts) < more_lines + _LINES_IN_A_CELL:
                parts.append(self._line())
                quotes += parts[-1].count('"')
        except UnicodeError as error:
            raise EncodingError(f"{self.origin} is not {self.encoding} text") from error
        return "".join(parts)

    def _line(self) -> str:
        line = self.stream.readline(_LONGEST_ROW)
        if len(line) == _LONGEST_ROW:
            raise ValueError(f"{self.origin} has a line of over {_LONGEST_ROW:,} characters")
        return line

    def split_ahead(self, split: Split, pool: ThreadPoolExecutor) -> Iterator[Piece]:
        """Other threads split the coming pieces while the caller works on this one."""
        ahead: deque[tuple[str, Future[Piece | None]]] = deque()
        while True:
            while len(ahead) <= _THREADS and (text := self.piece()):
                ahead.append((text, pool.submit(split, text)))
            if not ahead:
                return
            text, job = ahead.popleft()
            yield self.complete(
                text, job.result, split, lambda: ahead.popleft()[0] if ahead else self.piece()
            )

    def complete(
        self, text: str, result: Callable[[], Piece | None], split: Split, more: Callable[[], str]
    ) -> Piece:
        """A mark for inches upsets the count of quotes, so a piece may yet need its successor."""
        with self.explaining():
            piece, size = result(), len(text)
            while piece is None:
                if len(text) > size + 2 * _LONGEST_ROW or not (successor := more()):
                    raise ValueError(
                        f"{self.origin} has a quote that never closes, near line "
                        f"{self.lines_done + _line_left_open(text)}"
                    )
                piece = split(text := text + successor)
        self.lines_done += text.count("\n")
        return piece

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            cause = re.sub(
                r"CSV Error on Line: (\d+)",
                lambda match: f"line {self.lines_done + int(match[1])}:",
                gist(error),
            )
            if "Error when sniffing" in cause:
                cause = (
                    "its delimiters and quotes follow no one pattern, as when a quote never closes"
                )
            raise ValueError(f"cannot read {self.origin} as a table: {cause}") from error


def _line_left_open(text: str) -> int:
    """Where the count of quotes last turned odd."""
    odd = np.cumsum([line.count('"') for line in text.split("\n")]) % 2
    return int(np.flatnonzero(np.diff(odd, prepend=0) == 1).max(initial=0)) + 1
