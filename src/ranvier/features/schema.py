"""What each column of a table means. A schema is plain data, and is stored in the model file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ranvier.features.dates import DateOrder, read_dates
from ranvier.features.numbers import DecimalMark, parse_number, read_numbers
from ranvier.features.table import Cells, ColumnError, Table, as_table, check_distinct
from ranvier.features.text import Reading, category_of, factorise

UNKNOWN = 0
"""The code of every value that is not among a column's categories."""


@dataclass(frozen=True)
class NumberColumn:
    name: str
    decimal: DecimalMark = "."
    unit: str = ""
    """What is written beside the numbers, such as $ or kg."""
    kind: Literal["number"] = "number"

    def read(self, cells: Cells) -> Reading:
        return read_numbers(cells, self.decimal, self.unit)


@dataclass(frozen=True)
class DateColumn:
    name: str
    order: DateOrder | None = None
    """How to read 01/02/2024, if the column has shown it."""
    kind: Literal["date"] = "date"

    def read(self, cells: Cells) -> Reading:
        return read_dates(cells, self.order)


@dataclass(frozen=True)
class CategoryColumn:
    name: str
    categories: tuple[str, ...]
    """Commonest first, with codes from 1. The empty one stands for a missing value."""
    kind: Literal["category"] = "category"

    def read(self, cells: Cells) -> NDArray[np.int32]:
        distinct, indices = factorise(cells)
        codes = [self._codes.get(category_of(cell), UNKNOWN) for cell in distinct]
        if cells.dtype.kind in "iuf":
            # A frame's reader makes the number 501 of the code 00501.
            by_value = map(self._codes_by_value.get, distinct)
            codes = [code or other or UNKNOWN for code, other in zip(codes, by_value, strict=True)]
        return np.array(codes, np.int32)[indices]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories, 1)}

    @cached_property
    def _codes_by_value(self) -> dict[float | None, int]:
        return {parse_number(category): code for category, code in reversed(self._codes.items())}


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


def read_strictly(column: Quantity, table: Table) -> NDArray[np.float64]:
    """A column's values, provided that each cell is either one of them or missing."""
    name = table.find(column.name)
    values, stray = column.read(table.columns[name])
    if stray.any():
        raise ColumnError(f"{table.describe(name, stray)}, where a {column.kind} is expected", name)
    return values
