"""Columns as CSV, in which no user's text can become a spreadsheet's formula."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranvier.features.numbers import parse_number
from ranvier.features.table import TEXT, Cells
from ranvier.features.text import factorise, text_of

_CELLS_AT_ONCE = 1 << 17
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_CARE = re.compile(r'[",\r\n;\t]|\0\s*[=+\-@]')


class Column(NamedTuple):
    name: str
    cells: Cells
    digits: int | None = None
    """For floats that are to be rounded. Other cells are written in full."""
    labels: Sequence[object] | None = None
    """If these are given, the cells are indices into them."""

    def with_blanks(self, blank: NDArray[np.bool_]) -> Column:
        """With an empty cell in each blank row, and its own cells between them."""
        cells = np.full(len(blank), "", TEXT)
        if self.labels:
            cells[~blank] = np.array(list(map(text_of, self.labels)), TEXT)[self.cells]
        else:
            cells[~blank] = [f"{cell:.{self.digits or 17}g}" for cell in self.cells.tolist()]
        return Column(self.name, cells)


class CsvWriter:
    def __init__(self, shown: Callable[[str], str] | None = None) -> None:
        """`shown` changes each text further, as a terminal needs."""
        self.shown = shown

    def header(self, columns: Sequence[Column]) -> str:
        return ",".join(self._safe(column.name) for column in columns) + "\n"

    def lines(self, columns: Sequence[Column]) -> Iterator[str]:
        """Many at a time: one long format is the quickest way that Python has."""
        line = ",".join(f"%.{c.digits}g" if c.digits else "%s" for c in columns) + "\n"
        ready = [column.cells if column.digits else self._texts(column) for column in columns]
        step = max(1, _CELLS_AT_ONCE // len(columns))
        for start in range(0, len(ready[0]), step):
            rows = min(step, len(ready[0]) - start)
            cells: list[object] = [None] * (rows * len(columns))
            for place, column in enumerate(ready):
                cells[place :: len(columns)] = column[start : start + step].tolist()
            yield line * rows % tuple(cells)

    def _texts(self, column: Column) -> Cells:
        cells, distinct, indices = column.cells, column.labels, column.cells
        if distinct is None:
            if cells.dtype.kind in "iu":
                return cells
            if cells.dtype.kind == "M":
                return np.where(np.isnat(cells), "", np.datetime_as_string(cells, "auto"))
            if cells.dtype == TEXT and not self.shown and not _needs_care(cells):
                return cells
            distinct, indices = factorise(cells)
        return np.array([self._safe(text_of(each)) for each in distinct], TEXT)[indices]

    def _safe(self, text: str) -> str:
        if _FORMULA.match(text) and not _is_number(text):
            text = f"'{text}"
        if self.shown:
            text = self.shown(text)
        # Some spreadsheets split at semicolons and tabs too.
        return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n;\t]', text) else text


def _needs_care(cells: Cells) -> bool:
    return bool(_NEEDS_CARE.search("\0".join(["", *cells.tolist()])))


def _is_number(text: str) -> bool:
    readings = (parse_number(text, "."), parse_number(text, ","))
    return any(number is not None and np.isfinite(number) for number in readings)
