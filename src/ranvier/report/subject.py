"""What the plots need to know of a model, whatever its kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ranvier.engines.interface import Array
from ranvier.features import Table
from ranvier.features.schema import Column
from ranvier.network import Parameters
from ranvier.report.answers import Answers
from ranvier.report.rows import count_of, indexable, some_of, take

MOST_ROWS = 100_000
MOST_CELLS = 20_000_000
"""Of the rows' inputs, and of their outputs."""


class Sample(NamedTuple):
    X: Any
    answers: Answers
    places: Array
    """Each row's index among those given."""
    drawn_from: int
    """How many rows the sample stands for."""


class Curve(NamedTuple):
    """One value for each epoch, or NaN."""

    loss: Array
    held_out: Array


@dataclass(frozen=True, eq=False)
class Subject:
    model: Any
    """The estimator, which predicts from raw rows."""
    members: Sequence[Parameters]
    output_name: str
    columns: Sequence[Column]
    picture: tuple[int, ...] | None
    """The shape of one, if the rows are pictures."""
    target_names: Sequence[str]
    """Empty if they are not known."""
    predicts: str
    """In words."""
    curves: Sequence[Curve]
    held_out_measure: Literal["loss", "error", "score"]
    """Only a loss is in the units of the training loss. Of a score, more is better."""

    def answers(self, X: Any, y: Any) -> Answers:
        raise NotImplementedError

    def class_scores(self, table: Table) -> Array:
        """Probabilities or margins, with a column for each class."""
        raise NotImplementedError

    def importances(self, X: Any) -> tuple[Array, str]:
        """Each column's share, and words for what it is a share of."""
        raise NotImplementedError

    def held_out_sample(self, X: Any, y: Any) -> Sample:
        raise ValueError("held_out=True is for AutoClassifier and AutoRegressor: pass other rows")

    def further_facts(self) -> dict[str, str]:
        return {}

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def sample(self, X: Any, y: Any, most: int = MOST_ROWS) -> Sample:
        """The answers for all the rows, or for as many random ones as are quick to handle."""
        X, y = indexable(X), indexable(y)
        if not (given := count_of(X)) or given != count_of(y):
            raise ValueError(f"X has {given:,} rows and y has {count_of(y):,}: each row needs both")
        network = self.members[0].network
        widest = max(X.nnz // given if hasattr(X, "nnz") else network.inputs, network.outputs)
        places = some_of(given, min(most, max(MOST_CELLS // widest, 100)))
        if len(places) < given:
            X, y = take(X, places), take(y, places)
        return Sample(X, self.answers(X, y), places, given)
