"""The column to predict: whether it holds classes or amounts, and which rows have one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ranvier.features.inference import ColumnReader, Hints, note_lookalikes
from ranvier.features.scaling import mean_and_scale
from ranvier.features.schema import NumberColumn, read_strictly
from ranvier.features.table import Cells, ColumnError, Table, quote
from ranvier.features.text import MISSING, factorise, tidy

Task: TypeAlias = Literal["classification", "regression"]
Label: TypeAlias = bool | int | float | str

MAX_CLASSES = 10_000
MOST_NUMBERS_AS_CLASSES = 20
"""A target of whole numbers is taken for classes if it has no more values than this."""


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
) -> TargetColumn:
    """Without a `task`, text and a few repeated whole numbers are classes; the rest are amounts."""
    name = table.find(name)
    try:
        found = ColumnReader(table, hints or Hints(), note).quantity(name)
    except ColumnError as error:
        if error.remedy != "categorical":
            raise
        if task != "classification":
            raise ColumnError(str(error), name, None if task else "target") from None
        found = None
    if found is not None and found[0].kind == "number":
        numbers = found[1]
    elif task == "regression":
        numbers = read_strictly(NumberColumn(name, (hints and hints.decimal) or "."), table)
    else:
        return _classes(name, table.columns[name], _label_of, note)
    if np.isinf(numbers).any():
        raise ColumnError(f"{table.describe(name, np.isinf(numbers))}: a target must be finite")
    present = ~np.isnan(numbers)
    if task == "regression" or (task is None and not _look_like_classes(numbers[present])):
        _check_variety(name, np.unique(numbers[present]).tolist())
        return TargetColumn(present, numbers[present], None)
    if np.all(abs(numbers[present]) < 2**53):
        kind = float if np.any(numbers[present] % 1) else int
        return _classes(name, numbers, lambda n: None if math.isnan(n) else kind(n), note)
    return _classes(name, table.columns[name], _label_of, note)  # Floats would merge such labels.


def _look_like_classes(numbers: NDArray[np.float64]) -> bool:
    n_distinct = len(np.unique(numbers))
    few = n_distinct <= min(MOST_NUMBERS_AS_CLASSES, len(numbers) / 3)
    return n_distinct <= 2 or (few and not np.any(numbers % 1))


def _label_of(cell: object) -> str | None:
    text = tidy(str(cell))
    # As a target, "None" is far more often an outcome than the lack of one.
    return None if text in MISSING and text != "None" else text


def _classes(
    name: str, cells: Cells, label_of: Callable[[Any], Label | None], note: Callable[[str], object]
) -> TargetColumn:
    distinct, indices = factorise(cells)
    labelled = [label_of(cell) for cell in distinct]
    if {str(label).lower() for label in labelled if label is not None} == {"true", "false"}:
        labelled = [None if each is None else str(each).lower() == "true" for each in labelled]
    labels = sorted({label for label in labelled if label is not None})
    _check_variety(name, labels)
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
