"""The column to predict: whether it holds classes or amounts, and which rows have one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ranvier.features.inference import ColumnReader, Hints, MixedColumnError, note_lookalikes
from ranvier.features.inputs import mean_and_scale
from ranvier.features.numbers import CLOCK
from ranvier.features.schema import NumberColumn, read_strictly
from ranvier.features.table import Cells, ColumnError, Table
from ranvier.features.task_choice import MOST_NUMBERS_AS_CLASSES, Task, choose_task
from ranvier.features.text import MISSING, factorise, text_of, tidy
from ranvier.messages import Argument, Message, quote

Label: TypeAlias = bool | int | float | str

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Classes:
    """The network learns each label's index."""

    name: str
    labels: tuple[Label, ...]
    kind: Literal["classification"] = "classification"

    def decode(self, indices: NDArray[Any]) -> NDArray[Any]:
        return np.array(self.labels).take(indices)


@dataclass(frozen=True)
class Amount:
    """The network learns (amount - mean) / scale."""

    name: str
    mean: float
    scale: float
    kind: Literal["regression"] = "regression"

    def __post_init__(self) -> None:
        if not math.isfinite(self.mean) or not 0 < self.scale < math.inf:
            raise ValueError("a target's mean must be finite, and its scale positive")

    @classmethod
    def fit(cls, name: str, amounts: NDArray[np.float64]) -> Amount:
        return cls(name, *mean_and_scale(amounts))

    def encode(self, amounts: NDArray[np.float64]) -> NDArray[np.float64]:
        return (amounts - self.mean) / self.scale

    def decode(self, outputs: NDArray[Any]) -> NDArray[np.float64]:
        return outputs.astype(np.float64) * self.scale + self.mean


@dataclass(frozen=True, eq=False)
class TargetColumn:
    present: NDArray[np.bool_]
    """Which rows of the table have a target."""
    values: NDArray[Any]
    """For those rows: amounts, or indices into `classes.labels`."""
    classes: Classes | None


def read_target(
    table: Table,
    name: str,
    task: Task | None = None,
    hints: Hints | None = None,
    note: Callable[[str], object] = lambda remark: None,
    needs_variety: bool = True,
) -> TargetColumn:
    """Without a `task`, text is classes, and `choose_task` judges numbers."""
    name = table.find(name)
    target = _read_target(table, name, task, hints or Hints(), note)
    if needs_variety:
        distinct = target.classes.labels if target.classes else np.unique(target.values)[:2]
        _check_variety(name, list(distinct))
    return target


def _read_target(
    table: Table, name: str, task: Task | None, hints: Hints, note: Callable[[str], object]
) -> TargetColumn:
    numbers = read_amounts(table, name, hints) if task == "regression" else None
    if numbers is None and (numbers := _numbers(table, name, task, hints, note)) is None:
        return _classes(name, table.columns[name], label_of, note)
    present = ~np.isnan(numbers)
    if task is None:
        task, reason = choose_task(name, numbers[present])
        if reason:
            other = "classification" if task == "regression" else "regression"
            note(f"{task} is chosen for {quote(name)}, since {reason}: or pass --task {other}")
    if task == "regression":
        return TargetColumn(present, numbers[present], None)
    if _are_exact(numbers):
        kind = float if np.any(numbers[present] % 1) else int
        return _classes(name, numbers, lambda n: None if math.isnan(n) else kind(n), note)
    return _classes(name, table.columns[name], label_of, note)


def read_amounts(table: Table, name: str, hints: Hints) -> NDArray[np.float64]:
    """A target that must be numbers, with NaN where one is missing."""
    numbers = _numbers(table, name, "regression", hints, lambda remark: None)
    if numbers is None:
        return read_strictly(NumberColumn(name, hints.decimal or "."), table)
    return numbers


def read_numeric_labels(table: Table, name: str, hints: Hints) -> Cells:
    """Labels such as $5 or 1.000,5, as `read_target` takes them. Others stay as they are."""
    numbers = _numbers(table, name, "classification", hints, lambda remark: None)
    return numbers if numbers is not None and _are_exact(numbers) else table.columns[name]


def _are_exact(labels: NDArray[np.float64]) -> bool:
    """Floats merge whole numbers that are larger."""
    return not np.any(abs(labels) >= 2**53)


def _numbers(
    table: Table, name: str, task: Task | None, hints: Hints, note: Callable[[str], object]
) -> NDArray[np.float64] | None:
    try:
        found = ColumnReader(table, hints, note).quantity(name)
    except MixedColumnError as error:
        if task != "classification":
            advice = (
                ""
                if task
                else Message(": correct it, or pass ", Argument("task", "classification"))
            )
            raise ColumnError(Message(error.problem, advice), name) from None
        return None
    if found is None or found[0].kind != "number":
        return None
    if found[0].unit == CLOCK and task != "regression":
        are_slots = len(np.unique(found[1])) <= MOST_NUMBERS_AS_CLASSES
        if task == "classification" or are_slots:
            return None  # As a label, 09:00 must not come back as 32400.
    if (infinite := np.isinf(found[1])).any():
        raise ColumnError(f"{table.describe(name, infinite)}: a target must be finite")
    return found[1]


def label_of(cell: object) -> str | None:
    text = tidy(text_of(cell))
    # As a target, "None" is far more often an outcome than the lack of one.
    return None if text in MISSING and text != "None" else text


def _classes(
    name: str, cells: Cells, to_label: Callable[[Any], Label | None], note: Callable[[str], object]
) -> TargetColumn:
    distinct, indices = factorise(cells)
    labelled = [to_label(cell) for cell in distinct]
    if {str(label).lower() for label in labelled if label is not None} == {"true", "false"}:
        labelled = [None if each is None else str(each).lower() == "true" for each in labelled]
    labels = sorted({label for label in labelled if label is not None})
    index_of = {label: index for index, label in enumerate(labels)}
    values = np.array([-1 if each is None else index_of[each] for each in labelled])[indices]
    present = values >= 0
    if len(labels) > min(MAX_CLASSES, max(0.9 * present.sum(), MOST_NUMBERS_AS_CLASSES)):
        raise ColumnError(
            f"column {quote(name)} has {len(labels):,} different values in {present.sum():,} rows: "
            f"classes must repeat, and there may be at most {MAX_CLASSES:,}"
        )
    note_lookalikes(name, [str(label) for label in labels], note)
    return TargetColumn(present, values[present], Classes(name, tuple(labels)))


def _check_variety(name: str, distinct: list[Any]) -> None:
    if len(distinct) < 2:
        held = f"only {quote(distinct[0])}" if distinct else "no values"
        raise ColumnError(f"column {quote(name)} has {held}, so there is nothing to learn")
