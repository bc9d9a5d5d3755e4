"""Where a table lies in a grid of text: below any title, and beside any empty margin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranvier.features.numbers import parse_number
from ranvier.features.table import Cells, Table, check_distinct
from ranvier.features.text import tidy
from ranvier.messages import counted, quote
from ranvier.storage.dialect import Dialect
from ranvier.storage.row_checks import RowChecks
from ranvier.storage.source import Block

ROWS_SEARCHED_FOR_HEADER = 100
_COLUMNS_COMPARED = 50


@dataclass(frozen=True)
class Layout:
    start: int
    """The grid's first row of data."""
    places: dict[str, int]
    """The grid's column for each name."""
    checks: RowChecks
    delimiter: str | None

    @classmethod
    def find(
        cls, grid: NDArray[Any], has_header: bool, checks: RowChecks, dialect: Dialect | None = None
    ) -> Layout:
        filled, delimiter = grid != "", dialect.delimiter if dialect else None
        top = np.flatnonzero(filled.any(axis=1))[:ROWS_SEARCHED_FOR_HEADER]
        if not len(top):
            raise ValueError(f"{checks.origin} is empty")
        first = int(top[_first_to_span(filled[top])])
        if dialect and filled[first, dialect.width :].any():
            # Either the rows are short of the header, or a title has many commas.
            narrow = top[(top > first) & ~filled[top, dialect.width :].any(axis=1)]
            below = narrow[_first_to_span(filled[narrow]) :] if len(narrow) else narrow
            if [_has_number(grid[row]) for row in below[:2]] == [False, True]:
                first = int(below[0])
        # pandas writes a lone column's name above an index that has none, which is like a title.
        is_indexed = first > 0 and np.flatnonzero(filled[first]).tolist() == [0, 1]
        if has_header and is_indexed and grid[first, 0][0].isdecimal():
            first -= np.flatnonzero(filled[first - 1]).tolist() == [1]
        if len(titles := top[top < first]):
            above = f"{counted(len(titles), 'line')} above the table in {checks.origin}"
            words = quote(grid[top[0], np.argmax(filled[top[0]])])
            checks.note(f"skipped {above}, starting with {words}")
        used = np.flatnonzero(filled[first:].any(axis=0)).tolist()
        if not has_header:
            return cls(first, {f"x{at}": at for at in range(used[-1] + 1)}, checks, delimiter)
        used = [place for place in used if filled[first, place:].any()]
        # A column without a name is called what pandas calls it.
        names = [tidy(grid[first, place]) or f"Unnamed: {place}" for place in used]
        sample = grid[first : first + ROWS_SEARCHED_FOR_HEADER, used[:_COLUMNS_COMPARED]]
        checks.header(names, sample, delimiter is not None)
        check_distinct(names)
        start = first + 1 + checks.starts_with_units(sample[1:])
        return cls(start, dict(zip(names, used, strict=True)), checks, delimiter)

    @property
    def width(self) -> int:
        return max(self.places.values()) + 1

    def block(self, columns: Sequence[Cells], blank: NDArray[np.bool_], rows_before: int) -> Block:
        """From all of the grid's columns, in some of its rows of data."""
        row_numbers = rows_before + np.arange(1, len(blank) + 1)
        for place in sorted(set(range(len(columns))) - set(self.places.values())):
            self.checks.unnamed(columns[place], row_numbers)
        named = {name: columns[place] for name, place in self.places.items()}
        table = Table(named, row_numbers, delimiter=self.delimiter)
        return Block(table, blank | self.checks.repeats_header(table))

    def first_block(self, grid: NDArray[Any]) -> Block:
        rows = grid[self.start :]
        return self.block(list(rows.T), (rows == "").all(axis=1), 0)


def _has_number(row: Cells) -> bool:
    return any(parse_number(cell) is not None for cell in row)


def _first_to_span(filled: NDArray[np.bool_]) -> int:
    """The first row that spans the table and is mostly filled, as no title or note is."""
    filled = filled[:, np.argmax(filled[len(filled) // 2 :].any(axis=0)) :]
    reach = filled.shape[1] - np.argmax(filled[:, ::-1], axis=1)
    usual_reach = np.sort(reach)[len(reach) // 2]
    return int(np.argmax((reach >= usual_reach) & (2 * filled.sum(axis=1) > reach)))
