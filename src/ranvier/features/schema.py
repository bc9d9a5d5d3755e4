"""What each column of a table means. A schema is plain data, and is stored in the model file."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ranvier.features.containers import as_table, lone_row
from ranvier.features.dates import DateOrder, read_dates
from ranvier.features.numbers import DecimalMark, parse_number, read_numbers
from ranvier.features.table import TEXT, Cells, ColumnError, Table, check_distinct
from ranvier.features.text import Parsed, category_of, factorise

UNKNOWN = 0
"""The code of every value that is not among a column's categories."""


@dataclass(frozen=True)
class NumberColumn:
    name: str
    decimal: DecimalMark = "."
    unit: str = ""
    """What is written beside the numbers, such as $ or kg."""
    kind: Literal["number"] = "number"

    def read(self, cells: Cells) -> Parsed:
        return read_numbers(cells, self.decimal, self.unit)


@dataclass(frozen=True)
class DateColumn:
    name: str
    order: DateOrder | None = None
    """How to read 01/02/2024, if the column has shown it."""
    kind: Literal["date"] = "date"

    def read(self, cells: Cells) -> Parsed:
        return read_dates(cells, self.order)


@dataclass(frozen=True)
class CategoryColumn:
    name: str
    categories: tuple[str, ...]
    """Commonest first, with codes from 1. The empty one stands for a missing value."""
    kind: Literal["category"] = "category"

    def read(self, cells: Cells) -> NDArray[np.int32]:
        distinct, indices = factorise(cells)
        return np.array([self.code_of(cell) for cell in distinct], np.int32)[indices]

    def code_of(self, cell: object) -> int:
        code = self._codes.get(category_of(cell), UNKNOWN)
        if code == UNKNOWN and (type(cell) is int or type(cell) is float):
            # A frame's reader makes the number 501 of the code 00501.
            return self._codes_by_value.get(cell, UNKNOWN)
        return code

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories, 1)}

    @cached_property
    def _codes_by_value(self) -> dict[float | None, int]:
        # An array of numbers holds booleans as 0 and 1.
        booleans = {"false": 0.0, "true": 1.0}
        return {
            booleans.get(category, parse_number(category)): code
            for category, code in reversed(self._codes.items())
        }


@dataclass(frozen=True)
class IgnoredColumn:
    name: str
    reason: Literal["empty", "constant", "identifier"]
    kind: Literal["ignored"] = "ignored"


Quantity: TypeAlias = NumberColumn | DateColumn
Column: TypeAlias = NumberColumn | DateColumn | CategoryColumn | IgnoredColumn


class Encoded(NamedTuple):
    numbers: NDArray[np.float64]
    """A column for each of the schema's `quantities`, with NaN for a missing value."""
    codes: NDArray[np.int32]
    """A column for each of the schema's `categoricals`."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]

    def __post_init__(self) -> None:
        check_distinct(self.names)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def quantities(self) -> list[Quantity]:
        return [column for column in self.columns if isinstance(column, Quantity)]

    @cached_property
    def categoricals(self) -> list[CategoryColumn]:
        return [column for column in self.columns if isinstance(column, CategoryColumn)]

    def encode(self, data: Any) -> Encoded:
        """Read a frame by its columns' names, or an array by their positions.

        No row's result depends on any other row.
        """
        table = as_table(data, self.names)
        numbers = np.empty((len(table), len(self.quantities)), order="F")
        for place, quantity in enumerate(self.quantities):
            numbers[:, place] = read_strictly(quantity, table)
        codes = np.empty((len(table), len(self.categoricals)), np.int32, order="F")
        for place, column in enumerate(self.categoricals):
            codes[:, place] = column.read(table.columns[table.find(column.name)])
        return Encoded(numbers, codes)

    def encode_lone_row(self, data: Any) -> Encoded | None:
        """What `encode` gives, many times sooner. None unless `data` is one row of plain cells."""
        row = lone_row(data, self.names)
        if row is None:
            return None
        numbers, codes = [], []
        for quantity in self.quantities:
            if (number := _number_in(quantity, row.get(quantity.name, _ABSENT))) is None:
                return None
            numbers.append(number)
        for column in self.categoricals:
            if (code := _code_in(column, row.get(column.name, _ABSENT))) is None:
                return None
            codes.append(code)
        return Encoded(np.array([numbers], np.float64), np.array([codes], np.int32))


_ABSENT = object()
_INTEGERS = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
_NUMBERS = {*_INTEGERS, float, np.float32, np.float64}


def _code_in(column: CategoryColumn, cell: Any) -> int | None:
    if type(cell) is str:
        return column._codes.get(cell) or column.code_of(cell)
    if type(cell) in _INTEGERS:
        return column.code_of(int(cell))
    if type(cell) in _NUMBERS:  # A float this large may be an integer that has been rounded.
        return None if abs(float(cell)) >= 2**53 else column.code_of(float(cell))
    return column.code_of(cell) if cell is None or isinstance(cell, bool | np.bool_) else None


def _number_in(column: Quantity, cell: Any) -> float | None:
    if column.kind == "number" and type(cell) in _NUMBERS:
        return float(cell)
    if cell is None:
        return math.nan
    if not isinstance(cell, str | date):
        return None
    values, invalid = column.read(np.array([str(cell)], TEXT))
    return None if invalid[0] else float(values[0])


def read_strictly(column: Quantity, table: Table) -> NDArray[np.float64]:
    """A column's values, provided that each cell is either one of them or missing."""
    name = table.find(column.name)
    values, invalid = column.read(table.columns[name])
    if invalid.any():
        raise ColumnError(
            f"{table.describe(name, invalid)}, where a {column.kind} is expected", name
        )
    return values
