"""A fitted ensemble with all that surrounds it, as plain data. It needs no scikit-learn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ranvier.auto.ensemble import Ensemble
from ranvier.auto.intervals import Intervals
from ranvier.auto.metrics import metrics_for
from ranvier.auto.targets import AmountTarget, ClassTarget, Target
from ranvier.engines.interface import Array
from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.network import Network
from ranvier.network.embedding import Lookups

Split: TypeAlias = Literal["rows", "groups", "times", "given"]
"""What was held out: rows at random, whole groups, the latest rows, or `X_val`."""


@dataclass(frozen=True)
class HeldOut:
    """How well rows were predicted by members that had not trained on them."""

    split: Split
    rows: int
    metric: str
    scores: dict[str, float]
    """By every metric that suits the target, with NaN where one is undefined."""
    baseline: dict[str, float]
    """The same, for always answering with the classes' shares, or the mean amount."""
    identifying: tuple[str, ...] = ()
    """Columns like a customer's name. The scores hold only for their known values."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Some held-out rows. They are the user's data, so the model file leaves them out."""

    rows: Array
    """Their positions in X, or in `X_val` if that was given."""
    truth: Array
    prediction: Array
    probabilities: Array | list[Array] | None


@dataclass(frozen=True)
class Curve:
    """How one member learnt."""

    design: int
    fold: int
    loss: tuple[float, ...]
    validation_loss: tuple[float, ...]
    """Both have an entry for each epoch. Amounts are standardised."""
    best_epoch: int
    """The one whose weights are kept, counted from 1."""

    def __post_init__(self) -> None:
        if not 1 <= self.best_epoch <= len(self.loss) == len(self.validation_loss):
            raise ValueError("a learning curve needs both losses for each epoch, its best included")


@dataclass(frozen=True, eq=False)
class AutoModel:
    """prediction = target.decode(ensemble.scores(inputs.transform(data)))"""

    inputs: EmbeddedInputs | ImageInputs
    """Pictures have a scale of 1: the first layer takes their pixels as they are."""
    target: Target
    ensemble: Ensemble
    held_out: HeldOut
    curves: tuple[Curve, ...]
    """One for each member."""
    named: bool
    """Whether the columns came with names, or as an array's x0, x1 and so on."""
    importances: tuple[float, ...] | None = None
    """For each column of the schema, its share of the rise in held-out loss from shuffling."""
    intervals: Intervals | None = None
    notes: tuple[str, ...] = ()
    sample: Sample | None = None

    def __post_init__(self) -> None:
        inputs, networks = self.inputs, [member.network for member in self.ensemble.members]
        if any(network.outputs != self.target.outputs for network in networks):
            raise ValueError("the target does not fit a member's outputs")
        is_table = isinstance(inputs, EmbeddedInputs)
        if any(each.inputs != inputs.width for each in networks) or any(
            _code_counts(each) != _codes_given(inputs) for each in networks
        ):
            raise ValueError("the columns do not fit a member's inputs")
        if isinstance(inputs, ImageInputs) and (inputs.scale != 1 or self.named):
            raise ValueError("an ensemble takes pixels as they are, and by position")
        columns = len(inputs.schema.columns) if isinstance(inputs, EmbeddedInputs) else 0
        if len(self.importances or ()) != columns or (self.importances is None) == is_table:
            raise ValueError("each column of a table needs one importance")
        if len(self.curves) != len(networks):
            raise ValueError("each member needs one learning curve")
        if isinstance(self.target, AmountTarget) == (self.intervals is None):
            raise ValueError("amounts need prediction intervals, and classes have none")
        held_out, metrics = self.held_out, metrics_for(self.target).keys()
        if held_out.metric not in metrics or not all(
            held_out.metric in each and each.keys() <= metrics
            for each in (held_out.scores, held_out.baseline)
        ):
            raise ValueError("the held-out scores do not suit the target")

    def scores(self, data: Any, threads: int = 1) -> Array:
        """The ensemble's raw scores for raw rows or pictures."""
        return self.ensemble.scores(matrix_of(self.inputs, data), threads)

    def predict(self, data: Any, threads: int = 1) -> Array:
        return self.target.decode(self.scores(data, threads))

    def predict_proba(self, data: Any, threads: int = 1) -> Array | list[Array]:
        if not isinstance(self.target, ClassTarget):
            raise ValueError("a model of amounts gives no probabilities")
        return self.target.probabilities(self.scores(data, threads))

    def predict_interval(self, data: Any, coverage: float = 0.9, threads: int = 1) -> Array:
        """Lower and upper bounds, on a last axis after those of `predict`."""
        if self.intervals is None:
            raise ValueError("a model of classes gives no intervals")
        return self.target.decode(self.intervals.around(self.scores(data, threads), coverage))


def matrix_of(inputs: EmbeddedInputs | ImageInputs, data: Any) -> Array:
    """What the members read, from raw rows or pictures."""
    return inputs.flatten(data) if isinstance(inputs, ImageInputs) else inputs.transform(data)


def _code_counts(network: Network) -> list[int]:
    """For each input that the embedding reads, its number of codes, or 0 if it is a number."""
    return [
        count
        for block in network.embedding
        for count in (block.counts if isinstance(block, Lookups) else [0] * block.inputs)
    ]


def _codes_given(inputs: EmbeddedInputs | ImageInputs) -> list[int]:
    if isinstance(inputs, ImageInputs):
        return []
    numbers = [0] * (inputs.n_curved + inputs.n_plain)
    return [*numbers, *inputs.category_counts, *inputs.level_counts]
