"""A model's answers for some rows, beside the truth."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ranvier.engines.interface import Array
from ranvier.features.text import category_of
from ranvier.messages import quote
from ranvier.report.wording import number


class Mistake(NamedTuple):
    row: int
    truth: str
    answer: str
    size: float
    measure: str
    """The size, in words."""


@dataclass(frozen=True, eq=False)
class Verdicts:
    """A classifier's answers, in arrays with a column for each class."""

    classes: list[Any]
    truth: Array
    """Whether the row is of the class. All false, if it is of one that the model does not know."""
    chosen: Array
    scores: Array
    are_probabilities: bool
    """Or else margins."""
    labels: Array | None
    """Each row's true label. None if a row may have many."""

    @classmethod
    def of(
        cls, y: Array, classes: Array, chosen: Array, scores: Array, are_probabilities: bool
    ) -> Verdicts:
        """`chosen` has each row's class, or else a column of 0 and 1 for each label."""
        if chosen.ndim == 2:
            if y.shape != chosen.shape or not ((y == 0) | (y == 1)).all():
                raise ValueError(
                    f"y must have {len(classes)} columns of 0 and 1, one for each label"
                )
            return cls(classes.tolist(), y == 1, chosen == 1, scores, are_probabilities, None)
        y, known = _one_column(y), classes.tolist()
        if any(not isinstance(each, str) and category_of(each) == "" for each in set(y.tolist())):
            raise ValueError("y has missing values: leave those rows out")
        if not (truth := _indicators(y, known)).any():
            raise ValueError(
                f"no label in y, such as {quote(y[0])}, is among the model's classes, "
                f"such as {quote(known[0])}"
            )
        return cls(known, truth, _indicators(chosen, known), scores, are_probabilities, y)

    @property
    def multilabel(self) -> bool:
        return self.labels is None

    @cached_property
    def wrong(self) -> Array:
        return np.asarray((self.truth != self.chosen).any(axis=1))

    def commonest(self, most: int) -> list[int]:
        """Of the classes that some rows have and others lack. Of two classes, only the second."""
        counts = self.truth.sum(axis=0) % len(self.truth)
        if len(self.classes) == 2 and not self.multilabel:
            counts[0] = 0
        return sorted(i for i in np.argsort(-counts, kind="stable")[:most].tolist() if counts[i])

    def worst(self, most: int) -> list[Mistake]:
        """The wrong answers of which the model was surest, or with the most labels wrong."""
        if self.multilabel:
            sizes, spelling = (self.truth != self.chosen).sum(axis=1), "{:.0f}"
        else:
            sizes = self.scores[np.arange(len(self.scores)), self.chosen.argmax(axis=1)]
            spelling = "{:.1%}" if self.are_probabilities else "{:.2f}"
        rows = np.flatnonzero(self.wrong)
        return [
            Mistake(
                row,
                self._named(self.truth[row]) if self.labels is None else str(self.labels[row]),
                self._named(self.chosen[row]),
                float(sizes[row]),
                spelling.format(sizes[row]),
            )
            for row in rows[np.argsort(-sizes[rows], kind="stable")[:most]].tolist()
        ]

    @property
    def measure(self) -> str:
        """What the size of a mistake is."""
        if self.multilabel:
            return "Labels wrong"
        return "Confidence" if self.are_probabilities else "Margin"

    def _named(self, marked: Array) -> str:
        return ", ".join(str(self.classes[i]) for i in np.flatnonzero(marked)[:20]) or "none"


def _one_column(y: Array) -> Array:
    if y.shape[1:] not in ((), (1,)):
        raise ValueError(f"y has the shape {y.shape}, but the model gives one class a row")
    return y.ravel()


def _indicators(labels: Array, classes: list[Any]) -> Array:
    index_of = {label: index for index, label in enumerate(classes)}
    indices = np.array([index_of.get(label, -1) for label in labels.tolist()])
    return np.asarray(indices[:, np.newaxis] == np.arange(len(classes)))


@dataclass(frozen=True, eq=False)
class Estimates:
    """A regressor's answers, in arrays with a column for each target."""

    truth: Array
    by_level: Array
    """With a last axis for the quantiles."""
    quantiles: tuple[float, ...]

    measure = "Residual"

    @classmethod
    def of(cls, y: Array, predicted: Array, quantiles: tuple[float, ...]) -> Estimates:
        by_level = np.asarray(predicted, float).reshape(len(predicted), -1, len(quantiles) or 1)
        try:
            truth = np.asarray_chkfinite(y, float).reshape(len(predicted), -1)
        except (TypeError, ValueError) as error:
            raise ValueError(f"y must hold finite numbers: {error}") from None
        if truth.shape != by_level.shape[:2]:
            raise ValueError(f"y has {truth.shape[1]} columns, but the model {by_level.shape[1]}")
        return cls(truth, by_level, quantiles)

    @cached_property
    def predicted(self) -> Array:
        """Of several quantiles, the one nearest to the median."""
        return self.by_level[..., int(np.argmin(abs(np.array(self.quantiles or [0]) - 0.5)))]

    def worst(self, most: int) -> list[Mistake]:
        """Each target's errors count in proportion to its spread."""
        errors = self.truth - self.predicted
        spread = self.truth.std(axis=0)
        sizes = abs(errors) / np.where(spread > 0, spread, 1)
        mistakes = []
        for row in np.argsort(-sizes.max(axis=1), kind="stable")[:most].tolist():
            at = row, int(sizes[row].argmax())
            which = f" (column {at[1]})" if errors.shape[1] > 1 else ""
            measure = "+" * int(errors[at] > 0) + number(errors[at]) + which
            truth, answer = number(self.truth[at]), number(self.predicted[at])
            mistakes.append(Mistake(row, truth, answer, float(sizes[at]), measure))
        return [mistake for mistake in mistakes if mistake.size]


Answers: TypeAlias = Verdicts | Estimates
