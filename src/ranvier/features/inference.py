"""Deciding what each column means, from its cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from ranvier.features.dates import (
    DateOrder,
    are_dates,
    has_years_first,
    parse_date,
    read_numbers_as_dates,
    zone_shown,
)
from ranvier.features.ngrams import words_of
from ranvier.features.numbers import (
    CLOCK,
    EXACT_BELOW,
    STOPWATCH,
    DecimalMark,
    clock_shown,
    common_unit,
    has_leading_zeros,
    has_long_integers,
    parse_number,
)
from ranvier.features.schema import (
    CategoryColumn,
    Column,
    DateColumn,
    IgnoredColumn,
    NumberColumn,
    Quantity,
    Schema,
    meaning_of,
    read_strictly,
)
from ranvier.features.table import TEXT, Cells, ColumnError, Table
from ranvier.features.text import MISSING, Parsed, category_of, factorise, holds, sample_of
from ranvier.messages import (
    Argument,
    InvalidArgumentError,
    Message,
    Note,
    counted,
    ignore,
    quote,
    quote_some,
)

_IDENTIFIER_NAME = re.compile(r"(?i:(.*[ _.-])?id|index|row|unnamed: \d+)|.*[a-z]I[Dd]")
_DATE_WORD = re.compile(r"(?!update|candidate).*dates?|datetime|dob|birthday|timestamp|datum|fecha")
_TIME_WORD = re.compile(r"day|month|period|time|dt|ts|at|on|created|updated|yyyymm(dd)?")
"""These suggest dates only where the numbers could hardly be anything else."""
_SERIAL_WORD = re.compile(
    r"(?!.*(pa|val|ac|hum|flu|liqu|sol|lip|b)id$).*id|no|nr|num|number|key|serial"
)
_UNIT_OF_TIME = re.compile(
    r"(year|quarter|month|week|day|hour|minute|second|period|step)s?|time|t|age"
)
_WORD = re.compile(r"(?![a-f]+$)[^\x00-@]{3,}")
"""Without digits, and not all hexadecimal."""
_FEWEST_TEXTS = 50
_ENOUGH_TO_JUDGE = 20
"""With fewer rows than this, values may all differ by chance."""

SomeQuantity = TypeVar("SomeQuantity", NumberColumn, DateColumn)
Convention = TypeVar("Convention", bound=str)


ASK_FOR_DECIMAL = Message("pass ", Argument("decimal", ","), " or ", Argument("decimal", "."))
ASK_FOR_ORDER = Message(
    "pass ", Argument("date_order", "day_first"), " or ", Argument("date_order", "month_first")
)


WHY_IGNORED = {
    "empty": "no values",
    "constant": "one value in all training rows",
    "identifier": "values that hardly repeat (identifiers, or an unknown form of number or date)",
}


class MixedColumnError(ColumnError):
    """A column has a few words among its numbers or dates. `problem` says so without advice."""

    problem = ""


@dataclass(frozen=True)
class Hints:
    """What the user knows, and the cells may not show."""

    categorical: Collection[str] = ()
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "categorical", name_tuple(self.categorical, "categorical"))
        for name, kind in (("decimal", DecimalMark), ("date_order", DateOrder)):
            if (value := getattr(self, name)) not in (None, *get_args(kind)):
                choices = " or ".join(map(repr, get_args(kind)))
                problem = f" must be {choices}, not {quote(value)}"
                raise InvalidArgumentError(Message(Argument(name), problem))


def name_tuple(names: Collection[str], argument: str) -> tuple[str, ...]:
    """One name is not taken for a list of letters."""
    found = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in found):
        raise InvalidArgumentError(Message(Argument(argument), " takes the names of columns"))
    return found


def infer_schema(
    table: Table,
    hints: Hints | None = None,
    rows: NDArray[Any] | slice = slice(None),
    note: Note = ignore,
    without: Collection[str] = (),
    times: Collection[str] = (),
    reads_text: bool = False,
) -> Schema:
    """All rows show how the columns are spelled, but only `rows` supply the categories.

    `note` is told of each decision that the user might not expect. The columns in `times` are
    never identifiers. Without `reads_text`, nor is any column marked as text.
    """
    reader = ColumnReader(table, hints or Hints(), note)
    reader.times, reader.reads_text = times, reads_text
    columns = tuple(reader.column(name, rows) for name in table.columns if name not in without)
    note_ignored(columns, note)
    return Schema(columns, table.source_width)


def note_ignored(columns: Sequence[Column], note: Note) -> None:
    for reason, words in WHY_IGNORED.items():
        if names := [c.name for c in columns if c.kind == "ignored" and c.reason == reason]:
            note(f"ignored {counted(len(names), 'column')} with {words}: {quote_some(names)}")


def note_trimmed(whole: Schema, trimmed: Schema, most: int, note: Note) -> None:
    """Says what an encoder has left out of a schema."""
    ignored, cuts = [], []
    for old, new in zip(whole.columns, trimmed.columns, strict=True):
        if old.kind == "category" and new.kind == "ignored":
            ignored.append(new)
        elif old.kind == "category" and new.kind == "category" and old != new and not old.text:
            before, after = len(old.categories), len(new.categories)
            limit = f" (beyond the commonest {most:,})" * (after == most)
            cuts.append(f"{before - after:,} of {before:,} in {quote(old.name)}{limit}")
    note_ignored(ignored, note)
    if cuts:
        more = f", and some in {counted(len(cuts) - 6, 'more column')}" * (len(cuts) > 6)
        note(f"categories too rare to learn are read as unseen ones: {', '.join(cuts[:6])}{more}")


class ColumnReader:
    times: Collection[str] = ()
    reads_text = False

    def __init__(self, table: Table, hints: Hints, note: Note) -> None:
        self.table, self.hints, self.note = table, hints, note
        self.categorical = {*table.categorical, *map(table.find, hints.categorical)}
        self.samples = {
            name: sample_of(cells) for name, cells in table.columns.items() if cells.dtype == TEXT
        }
        marks = [decimal_shown(sample) for sample in self.samples.values()]
        # From a file of text, only numbers that were written with points come as floats.
        if table.delimiter and any(map(_has_fractions, table.columns.values())):
            marks.append(".")
        self.decimal = hints.decimal or settled(marks)
        # Semicolons mostly go with decimal commas, where 12.500 is twelve and a half thousand.
        self.doubts_points = self.decimal is None and table.delimiter == ";"
        self.date_order = hints.date_order or settled(map(order_shown, self.samples.values()))

    def column(self, name: str, rows: NDArray[Any] | slice) -> Column:
        found = self.quantity(name)
        cells = self.table.columns[name]
        if found is None:
            return self._categories(name, cells[rows])
        column, values = found
        used = values[rows]
        if np.isnan(values).all():
            is_text = self.table.has_nulls and cells.dtype == TEXT
            return self._categories(name, cells[rows]) if is_text else IgnoredColumn(name, "empty")
        if column.kind == "number" and not column.unit:
            if np.any(used != used[0]) and _are_dates_as_numbers(name, cells, values):
                self.note(f"the numbers in column {quote(name)} are read as dates")
                return DateColumn(name, from_numbers=True)
            if _are_long_codes(cells, values):
                return self._categories(name, cells[rows])
        if np.all(used == used[0]):
            return IgnoredColumn(name, "constant")
        if column.kind == "number" and len(values) >= _ENOUGH_TO_JUDGE and name not in self.times:
            # In a table sorted by its target, a row's number gives the answer away.
            if _IDENTIFIER_NAME.fullmatch(name) and _are_distinct_and_whole(values):
                return IgnoredColumn(name, "identifier")
            if len(self.table.columns) > 1 and _numbers_the_rows(name, values, self.table):
                advice = Message("if it measures time, give it as ", Argument("times"))
                self.note(Message(f"column {quote(name)} only numbers the rows: ", advice))
                return IgnoredColumn(name, "identifier")
        return column

    def quantity(self, name: str) -> tuple[Quantity, NDArray[np.float64]] | None:
        """How to read a column as numbers or dates, and its values. None if it holds categories."""
        cells = self.table.columns[name]
        if name in self.categorical:
            return None
        if cells.dtype != TEXT:
            typed: Quantity = NumberColumn(name, ".", CLOCK * (cells.dtype.kind == "m"))
            if cells.dtype.kind == "M":
                typed = DateColumn(name, zone=self._zone(name))
            return typed, read_strictly(typed, self.table)
        sample = self.samples[name]
        column: Quantity
        if are_dates(sample):
            column, reading = self._dates(name)
        else:
            unit = common_unit(sample)
            if sample and all(_number_readings(text, unit) == (None, None) for text in sample):
                return None
            if unit == CLOCK and (unit := clock_shown(cells)) == STOPWATCH:
                self.note(f"in column {quote(name)}, two parts as in 59:00 are minutes and seconds")
            column, reading = self._numbers(name, unit)
            if not np.modf(np.nan_to_num(reading.values))[0].any() and has_leading_zeros(cells):
                return None
        if reading.invalid.any():
            self._judge_strays(column, reading)
            return None
        return column, reading.values

    def _numbers(self, name: str, unit: str) -> tuple[NumberColumn, Parsed]:
        cells = self.table.columns[name]
        point, comma = NumberColumn(name, ".", unit), NumberColumn(name, ",", unit)
        if self.hints.decimal:
            chosen = comma if self.hints.decimal == "," else point
            return chosen, chosen.read(cells)
        if self.decimal != "," and not holds(cells, ","):
            if self.doubts_points and holds(cells, "."):
                refuse_doubtful(self.table, name, _best((point, comma), cells)[2], ".")
            return point, point.read(cells)
        by_delimiter = {";": ",", ",": "."}.get(self.table.delimiter or "")
        usual = self.decimal or by_delimiter
        choices = (comma, point) if usual == "," else (point, comma)
        if usual and not (reading := choices[0].read(cells)).invalid.any():
            return choices[0], reading
        column, reading, doubtful = _best(choices, cells)
        if not usual:
            refuse_doubtful(self.table, name, doubtful, ",")
        return column, reading

    def _zone(self, name: str) -> str | None:
        zone = self.table.zones.get(name)
        if zone is None and name in self.samples:
            return zone_shown(self.samples[name], self.date_order or "day_first")
        return None if zone == "UTC" else zone

    def _dates(self, name: str) -> tuple[DateColumn, Parsed]:
        cells, order = self.table.columns[name], self.hints.date_order
        if order is None and has_years_first(self.samples[name]):
            self.note(f"in column {quote(name)}, the year is taken to come first")
            order = "year_first"
        plain = DateColumn(name, order, self._zone(name))
        reading = plain.read(cells)
        if plain.order or not reading.invalid.any():
            return plain, reading
        choices = [replace(plain, order="day_first"), replace(plain, order="month_first")]
        choices.sort(key=lambda choice: choice.order != self.date_order)
        column, reading, doubtful = _best(choices, cells)
        if doubtful.any() and not self.date_order:
            problem = "where either the day or the month may come first"
            found = f"{self.table.describe(name, doubtful)}, {problem}: "
            raise ColumnError(Message(found, ASK_FOR_ORDER), name)
        return column, reading

    def _judge_strays(self, column: Quantity, reading: Parsed) -> None:
        """Refuse a few words among numbers or dates. Many make the column one of categories."""
        read = reading.values[~np.isnan(reading.values)]
        strays = self.table.columns[column.name][reading.invalid]
        are_few = len(strays) <= max(len(read) / 10, 2) and len(strays) < len(read)
        # A word such as "unknown" may fill most of a column that clearly measures something.
        are_markers = len(set(strays.tolist())) <= 3 and len(np.unique(read)) > _ENOUGH_TO_JUDGE
        found = f"{self.table.describe(column.name, reading.invalid)}, among {column.kind}s"
        if are_few or are_markers:
            keep, drop = (Argument(each, [column.name]) for each in ("categorical", "drop"))
            advice = Message(": correct it, or pass ", keep, " or ", drop)
            error = MixedColumnError(Message(found, advice), column.name)
            error.problem = found
            raise error
        if len(read) >= len(strays) / 2:
            self.note(f"{found}, so it is read as categories")

    def _categories(self, name: str, cells: Cells) -> Column:
        distinct, indices = factorise(cells)
        counts: Counter[str] = Counter()
        for cell, count in zip(distinct, np.bincount(indices).tolist(), strict=True):
            counts[category_of(cell, markers=())] += count
        if not self.table.has_nulls and (markers := sorted(MISSING.intersection(counts))):
            counts[""] = sum(map(counts.pop, markers))
            if len(markers) > 1:
                self.note(f"column {quote(name)} has {quote_some(markers)}, all read as missing")
        if len(counts) == 1:
            return IgnoredColumn(name, "empty" if "" in counts else "constant")
        if not (is_text := self.reads_text and _are_words(list(counts))):
            hardly_repeat = len(counts) > max(0.9 * len(cells), _ENOUGH_TO_JUDGE)
            if hardly_repeat and name not in self.categorical:
                return IgnoredColumn(name, "identifier")
            note_lookalikes(name, counts, self.note)
        commonest_first = sorted(counts, key=lambda category: (-counts[category], category))
        return CategoryColumn(name, tuple(commonest_first), is_text)


def _are_words(values: Sequence[str]) -> bool:
    """Whether there are many, and most have a word other than a prefix that they all share."""
    if len(values) < _FEWEST_TEXTS:
        return False
    sample = values[:: len(values) // 500 + 1]
    words = [{w for w in words_of(text) if _WORD.fullmatch(w)} for text in sample]
    shared = {w for w, n in Counter(chain(*words)).items() if n > 0.9 * len(sample)}
    return 2 * sum(bool(each - shared) for each in words) > len(sample)


def _numbers_the_rows(name: str, values: NDArray[np.float64], table: Table) -> bool:
    """Whether it counts them, or rises as a serial number does and is named like one."""
    if not np.all((values[1:] > values[:-1]) & (values[1:] == np.floor(values[1:]))):
        return False
    words = words_in(name)
    if words and _SERIAL_WORD.fullmatch(words[-1]):
        return True
    is_time = 1800 < values[0] < values[-1] < 2200 or any(map(_UNIT_OF_TIME.fullmatch, words))
    counts = np.ptp(values - table.row_numbers) == 0 or values[-1] - values[0] == len(values) - 1
    return bool(counts and not is_time)


def refuse_doubtful(
    table: Table, name: str, doubtful: NDArray[np.bool_], mark: DecimalMark
) -> None:
    if doubtful.any():
        problem = f"whose {'comma' if mark == ',' else 'point'} may mark decimals or thousands"
        raise ColumnError(
            Message(f"{table.describe(name, doubtful)}, {problem}: ", ASK_FOR_DECIMAL), name
        )


def note_lookalikes(name: str, values: Collection[str], note: Note) -> None:
    """Point out values such as "Yes" and "yes.", which may or may not mean the same."""
    seen: dict[object, str] = {}
    for value in values:
        other = seen.setdefault(meaning_of(value), value)
        if other != value:
            note(f"column {quote(name)} has both {quote(other)} and {quote(value)}, kept apart")
            return


def _best(
    choices: Sequence[SomeQuantity], cells: Cells
) -> tuple[SomeQuantity, Parsed, NDArray[np.bool_]]:
    """Of two ways to read a column, the one that reads more cells, or else the first.

    The third result marks the cells that the other way reads differently, and just as well.
    """
    first, second = (choice.read(cells) for choice in choices)
    lead = int(second.invalid.sum()) - int(first.invalid.sum())
    differ = (first.values < second.values) | (first.values > second.values)
    doubtful = differ & (lead == 0)
    return (choices[0], first, doubtful) if lead >= 0 else (choices[1], second, doubtful)


def _number_readings(text: str, unit: str) -> tuple[float | None, float | None]:
    return parse_number(text, ".", unit), parse_number(text, ",", unit)


def decimal_shown(sample: list[str]) -> DecimalMark | None:
    if not {".", ","}.intersection("".join(sample)):
        return None
    unit = common_unit(sample)
    return _shown(sample, lambda text, mark: parse_number(text, mark, unit), ".", ",")


def order_shown(sample: list[str]) -> DateOrder | None:
    if has_years_first(sample):
        return None
    return _shown(sample, parse_date, "day_first", "month_first")


def _shown(
    sample: list[str], parse: Callable[[str, Convention], float | None], *conventions: Convention
) -> Convention | None:
    """The convention that reads all of a sample, if just one of the two does."""
    fit = [each for each in conventions if all(parse(text, each) is not None for text in sample)]
    return fit[0] if len(fit) == 1 else None


def settled(conventions: Iterable[Convention | None]) -> Convention | None:
    """The convention on which all the columns that show one agree."""
    shown = set(conventions) - {None}
    return shown.pop() if len(shown) == 1 else None


def _has_fractions(cells: Cells) -> bool:
    return cells.dtype.kind == "f" and bool(np.any(np.floor(cells) < cells))


def words_in(name: str) -> list[str]:
    """Those of a column's name, in lower case: order_date and orderDate have the same."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _are_dates_as_numbers(name: str, cells: Cells, values: NDArray[np.float64]) -> bool:
    low, high, words = np.nanmin(values), np.nanmax(values), words_in(name)
    if not 3000 <= low < high < np.inf:
        return False
    if "to" in words[1:-1]:  # As in sales_to_date.
        return False
    # A column like sold_at may hold prices, but hardly such as a spreadsheet's 1982 to 2050.
    is_event = words[1:][-1:] in (["at"], ["on"]) and 30_000 < low < high < 55_000
    if not is_event and not any(map(_DATE_WORD.fullmatch, words)):
        # Of the numbers with eight digits, few are dates.
        are_digits = 1.8e7 < low < high - 100 < 2.2e7 and len(np.unique(values)) > _ENOUGH_TO_JUDGE
        are_close = low > 100_000 and high < 2 * low
        if not (are_digits or (are_close and any(map(_TIME_WORD.fullmatch, words)))):
            return False
    return not read_numbers_as_dates(cells).invalid.any()


def _are_long_codes(cells: Cells, values: NDArray[np.float64]) -> bool:
    """Whole numbers too long for a float are codes if they repeat, or if floats merge them."""
    if cells.dtype.kind == "f" or np.nanmax(abs(values)) < EXACT_BELOW:
        return False
    if cells.dtype == TEXT and not has_long_integers(cells):
        return False
    filled = cells[~np.isnan(values)]
    exact = len(set(filled.tolist()))
    return 2 * exact <= len(filled) or len(np.unique(values[~np.isnan(values)])) < exact


def _are_distinct_and_whole(values: NDArray[np.float64]) -> bool:
    return bool(np.all(values == np.round(values))) and len(np.unique(values)) == len(values)
