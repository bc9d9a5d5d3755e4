"""A file's column to predict: whether it holds classes or numbers, and what each cell means."""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ranvier.data.dataset import Task
from ranvier.engines.interface import Array
from ranvier.features.inference import (
    ColumnReader,
    Hints,
    MixedColumnError,
    note_lookalikes,
    words_in,
)
from ranvier.features.numbers import CLOCK
from ranvier.features.schema import NumberColumn, meaning_of, read_strictly
from ranvier.features.table import Cells, ColumnError, Table
from ranvier.features.text import MISSING, category_of, factorise, text_of, tidy
from ranvier.messages import Argument, Message, Note, ignore, quote, quote_some

Label: TypeAlias = bool | int | float | str

MAX_CLASSES = 10_000
MOST_NUMBERS_AS_CLASSES = 20
"""More whole numbers than this call for regression, unless the column's name says otherwise."""

_CLASS_WORDS = (
    "category class cluster code digit genre group id kind label segment species status type"
)
_QUANTITY_WORDS = (
    "age amount count cnt days hours months n num number points price qty quality quantity rank "
    "rating score stars total weeks years"
)
_NO_LABEL, _UNSEEN = -1, -2
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


@dataclass(frozen=True, eq=False)
class TargetReader:
    """Reads one target in every block of a table as it was read in the table's sample."""

    name: str
    numbers: NumberColumn | None = None
    """For regression."""
    labels: Array | None = None
    index_of: dict[str, int] | None = None
    """For classification: the place among the labels of each cell's text."""

    @property
    def task(self) -> Task:
        return "regression" if self.numbers else "classification"

    @classmethod
    def of(
        cls, table: Table, name: str, task: Task | None, hints: Hints, note: Note
    ) -> TargetReader:
        """Without a `task`, text is classes, and `choose_task` judges numbers."""
        column, numbers = _as_numbers(table, name, task, hints, note)
        if task is None and numbers is not None:
            task, reason = choose_task(name, numbers[~np.isnan(numbers)])
            if reason:
                other = Argument("task", "classification" if task == "regression" else "regression")
                note(
                    Message(f"{task} is chosen for {quote(name)}, since {reason}: or pass ", other)
                )
        if task == "regression":
            return cls(name, column)
        keeps_markers = table.has_nulls or name in map(table.find, hints.categorical)
        return cls._of_classes(name, table.columns[name], numbers, keeps_markers, note)

    @classmethod
    def of_all(
        cls, table: Table, names: Sequence[str], task: Task | None, hints: Hints, note: Note
    ) -> list[TargetReader]:
        readers = [cls.of(table, name, task, hints, note) for name in names]
        if len(of_task := {reader.task: quote(reader.name) for reader in readers}) > 1:
            found = f"{of_task['classification']} holds classes and {of_task['regression']} numbers"
            raise ValueError(Message(found, ": train a model for each, or pass ", Argument("task")))
        return readers

    @classmethod
    def of_unit(cls, table: Table, name: str, unit: str, hints: Hints) -> TargetReader:
        """For a trained regression model. If training had a unit, any other is refused."""
        column = _as_numbers(table, name, "regression", hints, ignore)[0]
        return cls(name, replace(column, unit=unit or column.unit))

    @classmethod
    def of_model(
        cls, table: Table, name: str, classes: Array, hints: Hints, note: Note
    ) -> TargetReader:
        """For a trained model's `classes`. Any other label stays as its text."""
        labels, cells = classes.tolist(), table.columns[name]
        distinct, first_rows, places = _distinct(cells)
        numbers = None
        if classes.dtype.kind in "iuf":
            numbers = _exact(_as_numbers(table, name, "classification", hints, ignore)[1])
        find = _class_finder(labels)
        indices = np.array(list(map(find, distinct if numbers is None else numbers[first_rows])))
        if (unseen := np.flatnonzero(indices == _UNSEEN)).size:
            found = table.describe(name, np.isin(places, unseen))
            found += ", which is none of the model's classes"
            found += nearest_class(distinct[unseen[0]], labels)
            if indices.max() < 0:
                raise ColumnError(found)
            note(f"{found}: such rows count as wrong")
            indices[unseen] = len(labels) + np.arange(len(unseen))
            classes = np.array([*labels, *(text_of(distinct[i]) for i in unseen)], object)
        return cls(name, None, classes, dict(zip(map(text_of, distinct), indices, strict=True)))

    @classmethod
    def _of_classes(
        cls, name: str, cells: Cells, numbers: Array | None, keeps_markers: bool, note: Note
    ) -> TargetReader:
        distinct, first_rows, places = _distinct(cells)
        found: list[Any] = [label_of(cell, keeps_markers) for cell in distinct]
        if (numbers := _exact(numbers)) is not None:
            kind = float if np.any(numbers[~np.isnan(numbers)] % 1) else int
            values = [None if math.isnan(n) else kind(n) for n in numbers[first_rows].tolist()]
            # 1 and 1.0 are one class. But 2.1 and 2.10 are two, as the numbers of sections are.
            if kind is int or len({*values} - {None}) == len({*found} - {None}):
                found = values
        elif all(_INTEGER.fullmatch(each) and abs(int(each)) < 2**63 for each in found if each):
            found = [label and int(label) for label in found]
        if {str(label).lower() for label in found if label is not None} == {"true", "false"}:
            found = [None if label is None else str(label).lower() == "true" for label in found]
        labels = sorted(set(found) - {None})
        place_of = {label: place for place, label in enumerate(labels)}
        indices = np.array([place_of.get(label, _NO_LABEL) for label in found])
        rows = np.count_nonzero(indices[places] >= 0)
        if len(labels) > min(MAX_CLASSES, max(0.9 * rows, MOST_NUMBERS_AS_CLASSES)):
            raise ColumnError(
                f"column {quote(name)} has {len(labels):,} different values in {rows:,} rows: "
                f"classes must repeat, and there may be at most {MAX_CLASSES:,}"
            )
        if not labels:
            raise ColumnError(f"column {quote(name)} has no values, so there is nothing to learn")
        note_lookalikes(name, list(map(str, labels)), note)
        index_of = dict(zip(map(text_of, distinct), indices, strict=True))
        return cls(name, None, np.array(labels), index_of)

    def read(self, table: Table) -> tuple[Array, Array]:
        """The labels or the numbers, and a mask of the rows that have one."""
        if self.numbers:
            values = read_strictly(self.numbers, table)
            present, odd, fault = ~np.isnan(values), np.isinf(values), "a target must be finite"
        else:
            assert self.labels is not None and self.index_of is not None
            distinct, places = factorise(table.columns[self.name])
            indices = np.array([self.index_of.get(text_of(c), _UNSEEN) for c in distinct], int)
            values, present = self.labels[np.maximum(indices, 0)][places], (indices >= 0)[places]
            odd, fault = (indices == _UNSEEN)[places], "it is none of the classes"
        if odd.any():
            raise ColumnError(f"{table.describe(self.name, odd)}: {fault}")
        return values, present


def _distinct(cells: Cells) -> tuple[list[Any], Array, Array]:
    """The distinct cells, a row of each, and each row's place among them."""
    distinct, places = factorise(cells)
    rows = np.zeros(len(distinct), int)
    rows[places] = np.arange(len(cells))
    return distinct, rows, places


def _as_numbers(
    table: Table, name: str, task: Task | None, hints: Hints, note: Note
) -> tuple[NumberColumn, Array | None]:
    """How to read the column as numbers, and those. None where it holds labels of another kind."""
    column = NumberColumn(name, hints.decimal or ".")
    try:
        found = ColumnReader(table, hints, note).quantity(name)
    except MixedColumnError as error:
        if task == "classification":
            return column, None
        advice = Message(": correct it, or pass ", Argument("task", "classification"))
        raise ColumnError(Message(error.problem, "" if task else advice)) from None
    if found is None or not isinstance(found[0], NumberColumn):
        return column, None
    if found[0].unit == CLOCK and task != "regression":
        are_slots = len(np.unique(found[1])) <= MOST_NUMBERS_AS_CLASSES
        if task == "classification" or are_slots:
            return column, None  # As a label, 09:00 must not come back as 32400.
    if (infinite := np.isinf(found[1])).any():
        raise ColumnError(f"{table.describe(name, infinite)}: a target must be finite")
    return found[0], found[1]


def _exact(numbers: Array | None) -> Array | None:
    """Floats merge whole numbers from 2**53 on, so those are labels only as they are written."""
    return None if numbers is None or np.any(abs(numbers) >= 2**53) else numbers


def label_of(cell: object, keeps_markers: bool = False) -> str | None:
    text = tidy(text_of(cell))
    # As a target, "None" is far more often an outcome than the lack of one.
    is_marker = text in MISSING and text != "None" and not keeps_markers
    return None if is_marker or not text else text


def _class_finder(labels: Sequence[Label]) -> Callable[[Any], int]:
    """Finds the class that is written as a cell is, or else the only one that means the same."""
    by_text = {text_of(label): index for index, label in enumerate(labels)}
    counts = Counter(meanings := list(map(_meaning, labels)))
    by_meaning = {each: index for index, each in enumerate(meanings) if counts[each] == 1}

    def find(cell: object) -> int:
        if (index := by_text.get(text_of(cell))) is not None:
            return index
        return by_meaning.get(_meaning(cell), _NO_LABEL if label_of(cell) is None else _UNSEEN)

    return find


def _meaning(label: object) -> object:
    """As a category's, for TRUE, 1.0 or a date. But words keep their case: "a" and "A" are two."""
    text = category_of(label, markers=())
    meaning = meaning_of(text)
    return text if isinstance(meaning, str) else meaning


def find_classes(cells: Array, classes: Array) -> Array:
    """The index of each cell's class, which is negative if it has none."""
    distinct, places = factorise(cells)
    return np.array(list(map(_class_finder(classes.tolist()), distinct)), np.int32)[places]


def find_class(label: object, classes: Array, argument: str) -> int:
    """The index of the class that an argument names, perhaps as text."""
    labels = classes.tolist()
    if (index := _class_finder(labels)(label)) < 0:
        problem = f" names {quote(label)}, which is none of the classes {quote_some(labels)}"
        raise ValueError(Message(Argument(argument), problem, nearest_class(label, labels)))
    return index


def nearest_class(label: object, classes: Sequence[object]) -> str:
    """A hint for a message, or nothing."""
    by_text = {str(each).casefold(): each for each in classes}
    close = difflib.get_close_matches(str(label).casefold(), by_text, n=1)
    return f" (the nearest is {quote(by_text[close[0]])})" if close else ""


def choose_task(name: str, numbers: Array) -> tuple[Task, str]:
    """What the owner of a column of numbers would expect, and the reason if there is any doubt."""
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) <= 2:
        return "classification", ""
    if np.any(values % 1):
        return "regression", ""
    if len(values) > len(numbers) / 3:
        return "regression", "its whole numbers seldom repeat"
    # The last word counts most: a class_count is a count, and an age_group a group.
    for word in reversed(words_in(name)):
        forms = {word, word.removesuffix("s")}
        if forms.intersection(_CLASS_WORDS.split()):
            return "classification", "its name suggests that its whole numbers are codes"
        if forms.intersection(_QUANTITY_WORDS.split()):
            return "regression", "its name suggests that its whole numbers are quantities"
    if len(values) > MOST_NUMBERS_AS_CLASSES:
        return "regression", f"it holds {len(values):,} different whole numbers"
    if _has_one_peak(values, counts):
        return "regression", "its whole numbers thin out from a peak, as ratings and counts do"
    return "classification", "it holds a few whole numbers that show no order"


def _has_one_peak(values: Array, counts: Array) -> bool:
    """The codes of classes are common or rare in no particular order."""
    if len(values) < 5 or values[-1] - values[0] > 2 * len(values):
        return False
    # On this scale, chance moves any count by about 1.
    heights, peak = 2 * np.sqrt(counts), int(counts.argmax())
    slopes = (heights[peak:], heights[peak::-1])
    falls = all(np.all(slope - np.minimum.accumulate(slope) < 3) for slope in slopes)
    return bool(falls and counts[peak] >= 4 * min(counts[0], counts[-1]) and np.ptp(heights) > 6)
