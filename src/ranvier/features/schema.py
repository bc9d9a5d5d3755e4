"""What each column of a table means. A schema is plain data, and is stored in the model file."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ranvier.features.containers import as_table
from ranvier.features.dates import (
    DateOrder,
    parse_date,
    read_dates,
    read_numbers_as_dates,
    zone_named,
)
from ranvier.features.numbers import (
    EXACT_BELOW,
    DecimalMark,
    parse_clock,
    parse_number,
    read_numbers,
)
from ranvier.features.table import TEXT, Cells, ColumnError, Table, check_distinct
from ranvier.features.text import MISSING, Parsed, category_of, factorise, read_quantities

UNKNOWN = 0
"""The code of every value that is not among a column's categories."""

_BOOLEANS = {"false": 0, "true": 1}


@dataclass(frozen=True)
class NumberColumn:
    name: str
    decimal: DecimalMark = "."
    unit: str = ""
    """What is written beside the numbers, such as $ or kg."""
    kind: Literal["number"] = "number"

    def read(self, cells: Cells) -> Parsed:
        return read_numbers(cells, self.decimal, self.unit)

    def read_other_forms(self, cells: Cells) -> Parsed:
        """For cells that `read` refuses. These forms do not show that a column holds numbers."""
        return read_quantities(cells, lambda text: _BOOLEANS.get(text.lower()))


@dataclass(frozen=True)
class DateColumn:
    name: str
    order: DateOrder | None = None
    """How to read 01/02/2024, if the column has shown it."""
    zone: str | None = None
    """That of times which name none. Without one, they are in UTC."""
    from_numbers: bool = False
    """Whether the training rows had numbers such as 20220127, which an export then takes too."""
    kind: Literal["date"] = "date"

    def __post_init__(self) -> None:
        if self.zone is not None:
            zone_named(self.zone)

    def read(self, cells: Cells) -> Parsed:
        return read_dates(cells, self.order, self.zone)

    def read_other_forms(self, cells: Cells) -> Parsed:
        """For cells that `read` refuses: numbers, and dates that only one order makes sense of."""
        values, invalid = read_numbers_as_dates(cells, self.zone)
        if self.order or not invalid.any():
            return Parsed(values, invalid)
        one, other = (read_dates(cells, o, self.zone).values for o in ("day_first", "month_first"))
        is_clear = np.fmin(one, other) == np.fmax(one, other)
        return Parsed(np.where(is_clear, np.fmin(one, other), values), invalid & ~is_clear)


@dataclass(frozen=True)
class CategoryColumn:
    name: str
    categories: tuple[str, ...]
    """Commonest first, with codes from 1. The empty one stands for a missing value."""
    text: bool = False
    """Whether its words are read too, so that a value never seen is nothing unusual."""
    kind: Literal["category"] = "category"

    def read(self, cells: Cells) -> NDArray[np.int32]:
        distinct, indices = factorise(cells)
        return np.array([self.code_of(cell) for cell in distinct], np.int32)[indices]

    def code_of(self, cell: object) -> int:
        """That of the category written just so, or else of the only one that means the same."""
        text = category_of(cell, markers=())
        if code := self._codes.get(text):
            return code
        if text in MISSING and "" in self._codes:
            return self._codes[""]
        return self._codes_by_meaning.get(meaning_of(text), UNKNOWN)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories, 1)}

    @cached_property
    def _codes_by_meaning(self) -> dict[object, int]:
        counts = Counter(meanings := list(map(meaning_of, self.categories)))
        return {each: code for code, each in enumerate(meanings, 1) if counts[each] == 1}


def meaning_of(category: str) -> object:
    """What stays the same when a category passes through another program or another hand: 00501
    and 501.0, 0.1 in float32 and float64, true and 1, a date in two forms, or words in another
    case or spacing,
    or with a full stop."""
    text = " ".join(unicodedata.normalize("NFKC", category).split())
    if text[:1] in "+-." or text[0].isdecimal():
        if (number := parse_number(text)) is not None or (number := parse_number(text, ",")):
            if abs(number) >= EXACT_BELOW:
                return Decimal(text) if re.fullmatch(r"-?\d+(\.\d*)?", text) else text
            is_float32 = number % 1 and math.isclose(np.float32(number), number, rel_tol=1e-14)
            return float(str(np.float32(number))) if is_float32 else number
        if (seconds := parse_clock(text)) is not None:
            return seconds
        if (seconds := parse_date(text)) is not None:
            return round(seconds * 1e6) * 1000  # Format version 1 may have these nanoseconds.
    return _BOOLEANS.get(text, text.casefold().rstrip(".") or text)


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
    texts: tuple[NDArray[np.float32], ...] = ()
    """For each of an encoder's embeddings of text, its sums."""


Watch: TypeAlias = Callable[[Encoded, Table | None], object]
"""Is shown each block of rows that an encoder reads, and its cells unless it is a lone row."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    source_width: int | None = None
    """As a `Table`'s."""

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

    @cached_property
    def used_names(self) -> list[str]:
        return [column.name for column in self.columns if column.kind != "ignored"]

    def match(self, data: Any) -> Table:
        """The columns that are read: a frame's by their names, or an array's by their positions."""
        table = as_table(data, self.names)
        if all(map(table.columns.__contains__, self.used_names)):
            return table
        return table.select(table.find_all(self.used_names, self.names))

    def encode(self, data: Any) -> Encoded:
        """No row's result depends on any other row."""
        table = self.match(data)
        numbers = np.empty((len(table), len(self.quantities)), order="F")
        for place, quantity in enumerate(self.quantities):
            numbers[:, place] = read_strictly(quantity, table)
        codes = np.empty((len(table), len(self.categoricals)), np.int32, order="F")
        for place, column in enumerate(self.categoricals):
            codes[:, place] = column.read(table.columns[column.name])
        return Encoded(numbers, codes)

    def encode_row(self, row: Mapping[str, Any]) -> Encoded | None:
        """What `encode` gives for one row, many times sooner. None unless its cells are plain."""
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
        return None if abs(float(cell)) >= EXACT_BELOW else column.code_of(float(cell))
    return column.code_of(cell) if cell is None or isinstance(cell, bool | np.bool_) else None


def _number_in(column: Quantity, cell: Any) -> float | None:
    if column.kind == "number" and type(cell) in _NUMBERS:
        return float(cell)
    if cell is None:
        return math.nan
    if not isinstance(cell, str | date) or cell != cell:
        return None
    if column.kind == "date" and (seconds := parse_date(str(cell), column.order, column.zone)):
        return seconds
    values, invalid = column.read(np.array([str(cell)], TEXT))
    return None if invalid[0] else float(values[0])


def read_strictly(column: Quantity, table: Table) -> NDArray[np.float64]:
    """A column's values, provided that each cell is either one of them or missing."""
    name = table.find(column.name)
    cells = table.columns[name]
    if column.kind == "date" and column.zone and name in table.zones and cells.dtype.kind == "M":
        column = replace(column, zone=None)
    values, invalid = column.read(cells)
    if invalid.any():
        values[invalid], invalid[invalid] = column.read_other_forms(cells[invalid])
    if invalid.any():
        raise ColumnError(
            f"{table.describe(name, invalid)}, where a {column.kind} is expected", name
        )
    return values
