"""The checks on the rows of a text file or a sheet, so that none is lost or misread in silence.

What is surely wrong is an error. What may be meant is read, with a note.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranvier.features.numbers import parse_number
from ranvier.features.table import TEXT, Cells, Table
from ranvier.features.text import MISSING, MISSING_QUANTITY
from ranvier.messages import Argument, Message, Note, quote, quote_some
from ranvier.storage.dialect import Dialect, masked
from ranvier.storage.source import Block

_OTHER_DELIMITER = re.compile(r"[ :~^\x01]")


class RowChecks:
    def __init__(self, origin: str, note: Note) -> None:
        """`origin` is what to call the file in a message."""
        self.origin, self.note = origin, note
        self._noted: set[str] = set()

    def header(self, names: list[str], top: NDArray[Any], is_delimited: bool) -> None:
        """`top` is the header's row and the first rows below it."""
        if _is_like_data(top):
            doubt = f"{self.origin} starts with {quote_some(names, 3)}, which look like data"
            advice = Message(doubt, ": if there is no header, pass ", Argument("header", False))
            if len(set(names)) < len(names):
                raise ValueError(advice)
            self.note(advice)
        if is_delimited and len(names) == 1 and _OTHER_DELIMITER.search(names[0]):
            doubt = f"{self.origin} is read as the one column {quote(names[0])}"
            self.note(Message(doubt, ": if it has more, pass ", Argument("delimiter")))

    def starts_with_units(self, rows: NDArray[Any]) -> bool:
        """Whether the first row has words or dashes above the numbers, and little elsewhere."""
        if min(rows.shape) < 2:
            return False
        units, others = [], []
        for cell, *below in rows.T.tolist():
            values = set(below) - MISSING_QUANTITY
            if cell in values or _number(cell) is not None:
                return False
            if values and None not in map(_number, values):
                units += [cell] * (cell not in MISSING)
            elif cell not in MISSING_QUANTITY:
                others.append(cell)
        if not units or (others and len(others) >= sum(u not in MISSING_QUANTITY for u in units)):
            return False
        row = f"the row below the header of {self.origin}"
        self.note(f"skipped {row}, which looks like units: {quote_some(units, 3)}")
        return True

    def repeats_header(self, table: Table) -> NDArray[np.bool_]:
        """The rows that do, as in files that were joined end to end."""
        names = [name for name in table.columns if not name.startswith("Unnamed: ")]
        rows = np.full(len(table), len(names) > 1)
        for name in names:
            if not rows.any():
                return rows
            rows &= table.columns[name].dtype == TEXT and table.columns[name] == name
        if rows.any():
            row = f"data row {table.row_numbers[np.argmax(rows)]} of {self.origin}"
            self._note_once("header", f"{row} repeats the header: such rows count as empty")
        return rows

    def unnamed(self, cells: Cells, row_numbers: NDArray[np.int64]) -> None:
        """A column that the header does not name must be empty."""
        if (filled := cells != "").any():
            row = np.argmax(filled)
            raise ValueError(
                f"data row {row_numbers[row]} of {self.origin} has more cells than the header "
                f"has names: {quote(cells[row])} is one too many"
            )

    def short_rows(self, block: Block, widths: NDArray[np.int64], full: int, is_cut: bool) -> None:
        """`is_cut` says that the block's last row has no line end."""

        def lacking(row: int) -> str:
            number = block.table.row_numbers[row]
            return f"data row {number} of {self.origin} has only {widths[row]} of {full} cells"

        short = np.flatnonzero((widths < full) & ~block.blank).tolist()
        if is_cut and short[-1:] == [len(widths) - 1]:
            self.note(f"{lacking(short.pop())}, and no line end: the file may have been cut short")
        if short:
            self._note_once("short", f"{lacking(short[0])}: short rows end in missing values")

    def joined_lines(self, cells: list[re.Match[str]], dialect: Dialect, lines_before: int) -> None:
        """Each of these quoted cells spans lines, which a stray quote may have joined."""
        joined = [_as_rows(cell, dialect) for cell in cells]
        has_prose = not all(joined)
        for cell, rows in zip(cells, joined, strict=True):
            is_stray = bool(cell["after"].strip()) or (not has_prose and _share_numbers(rows))
            if is_stray or (rows and "joined" not in self._noted):
                first = lines_before + cell.string.count("\n", 0, cell.start()) + 1
                last = first + cell[0].count("\n")
                remark = f"a quote joins lines {first} to {last} of {self.origin} into one row"
                if is_stray:
                    raise ValueError(f"{remark}: close it on line {first}, or remove it")
                self._note_once("joined", f"{remark}, though each could be a row")

    def _note_once(self, subject: str, remark: str) -> None:
        if subject not in self._noted:
            self._noted.add(subject)
            self.note(remark)


def _is_like_data(grid: NDArray[Any]) -> bool:
    """Whether most cells of the first row could come from the rows below it.

    Years and wavelengths lie outside their columns' ranges, and pandas' 0, 1, 2 count up.
    """
    names, rows = grid[0].tolist(), grid[1:][(grid[1:] != grid[0]).any(axis=1)]
    numbers = [_number(name) for name in names]
    if len(set(names)) < len(names) and None not in numbers[:-1]:
        return True
    if len(names) > 2 and numbers[:-1] == list(range(len(names) - 1)):
        return False

    def fits(name: str, number: float | None, cells: list[str]) -> bool:
        if number is None:
            return bool(name) and name in cells
        below = [value for value in map(_number, cells) if value is not None]
        return bool(below) and 2 * min(below) - max(below) <= number <= 2 * max(below) - min(below)

    return 2 * sum(map(fits, names, numbers, rows.T.tolist())) >= len(names)


def _as_rows(cell: re.Match[str], dialect: Dialect) -> list[list[str]]:
    """The cells of the lines that a quoted cell spans, if those could be rows of the table."""
    text, (start, end) = cell.string, cell.span()
    before, after = text[text.rfind("\n", 0, start) + 1 : start], text[end : text.find("\n", end)]
    lines = (masked(before) + cell[0] + masked(after)).split("\n")
    rows = [line.split(dialect.delimiter) for line in lines if line.strip()]
    full = [row for row in rows if len(row) == dialect.width]
    return full if len(full) >= max(2, 0.75 * len(rows)) else []


def _share_numbers(rows: list[list[str]]) -> bool:
    """Whether some column has a number in every row, as lines of prose would not."""
    return any(None not in map(_number, column) for column in zip(*rows, strict=True))


def _number(text: str) -> float | None:
    """With either decimal mark."""
    number = parse_number(text)
    return parse_number(text, ",") if number is None else number
