"""`Model`: an encoder, an ensemble and a target, with what was found out in training them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from ranvier.engines.interface import Array, Rows
from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.features.drift import DriftCheck, Profile
from ranvier.features.encoders import Encoder
from ranvier.features.schema import Column
from ranvier.messages import Argument, Message
from ranvier.model.ensemble import MOST_AVERAGES, Ensemble
from ranvier.model.intervals import Intervals
from ranvier.model.metrics import metric_names
from ranvier.model.targets import ClassificationTarget, Prediction, RegressionTarget, Target
from ranvier.network import Network
from ranvier.network.embedding import CategoricalEmbedding
from ranvier.training.state import TrainingState

Split: TypeAlias = Literal["rows", "groups", "times", "given"]
"""What was held out: rows at random, whole groups, the latest rows, or `X_val`."""

USUAL_COVERAGE = 0.9


@dataclass(frozen=True)
class HeldOut:
    """How well rows were predicted by members that had not trained on them."""

    split: Split
    rows: int
    metric: str
    scores: dict[str, float]
    """By every metric that suits the target, with NaN where one is undefined."""
    baseline: dict[str, float]
    """The same, for the best prediction that ignores the inputs."""
    identifying: tuple[str, ...] = ()
    """Columns like a customer's name. The scores hold only for their known values."""
    standard_error: float | None = None
    """Of the score by `metric`: how much it would vary between samples of as many rows."""


@dataclass(frozen=True, eq=False)
class HeldOutSample:
    """Some held-out rows. They are the user's data, so the model file leaves them out."""

    rows: Array
    """Their positions in X, or in `X_val` if that was given."""
    truth: Array
    prediction: Array
    probabilities: Array | list[Array] | None
    outputs: Array


@dataclass(frozen=True)
class LearningCurve:
    """How one member of an Auto estimator learnt."""

    design: int
    fold: int
    loss: tuple[float, ...]
    validation_loss: tuple[float, ...]
    """Both have an entry for each epoch. Regression targets are standardised."""
    best_epoch: int
    """The one whose weights are kept, counted from 1."""

    def __post_init__(self) -> None:
        if not 1 <= self.best_epoch <= len(self.loss) == len(self.validation_loss):
            raise ValueError("a learning curve needs both losses for each epoch, its best included")


@dataclass(frozen=True, eq=False)
class Model:
    """prediction = target.decode(target.activate(ensemble.logits(inputs.transform(rows))))"""

    inputs: Encoder
    ensemble: Ensemble
    target: Target
    intervals: Intervals | None = None

    named: bool = False
    """Whether the columns came with names, or as an array's x0, x1 and so on."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The arguments of the estimator that trained it."""
    state: TrainingState | None = None
    """A single network's, from which its training can resume."""
    curves: tuple[LearningCurve, ...] = ()
    """Otherwise, one for each member but the last, if that only continues trends."""
    held_out: HeldOut | None = None
    sample: HeldOutSample | None = None
    importances: tuple[float, ...] | None = None
    """For each column, its share of the rise in held-out loss when it is shuffled."""
    importance_errors: tuple[float, ...] = ()
    """Their standard errors, from how the members differ."""
    notes: tuple[str, ...] = ()
    averages: tuple[Array, ...] = ()
    """For each member, what its first layer reads for each average row. Explanations start here."""
    profile: Profile | None = None
    """Of the training rows, to tell when new ones are unlike them."""

    def __post_init__(self) -> None:
        """Engines trust these sizes, and a file may state any."""
        target, held_out = self.target, self.held_out
        spread = self.intervals.spread if self.intervals else None
        for ensemble in filter(None, [self.ensemble, spread]):
            for member, columns in zip(ensemble.members, ensemble.columns, strict=True):
                if (outputs := member.network.outputs) != target.outputs:
                    raise ValueError(f"the target does not fit a network's {outputs} outputs")
                if not _fits(network := member.network, self.inputs, columns):
                    raise ValueError(f"the columns do not fit a network's {network.inputs} inputs")
        if self.intervals and len(self.intervals.growth) > self.inputs.width:
            raise ValueError("the prediction intervals grow with inputs that the model lacks")
        if any(np.shape(value) not in ((), (target.outputs,)) for _, value in target.loss.settings):
            raise ValueError("a setting of the loss is neither one number nor one for each output")
        if self.profile:
            self.profile.check_fits(self.inputs)
        if self.importances is not None and len(self.importances) != len(self.columns):
            raise ValueError("each column of a table needs one importance")
        if len(self.importance_errors) not in (0, len(self.importances or ())):
            raise ValueError("each importance needs one standard error")
        if self.averages and [each.shape for each in self.averages] != [
            (len(self.averages[0]) or 1, len(member.weights[0])) for member in self.ensemble.members
        ]:
            raise ValueError("the average rows do not fit the networks' first layers")
        if held_out and not all(
            held_out.metric in each and each.keys() <= set(metric_names(target.task))
            for each in (held_out.scores, held_out.baseline)
        ):
            raise ValueError("the held-out scores do not suit the target")

    @property
    def columns(self) -> tuple[Column, ...]:
        """Of the table that it reads. A model of images has none."""
        return () if isinstance(self.inputs, ImageInputs) else self.inputs.schema.columns

    @property
    def image_shape(self) -> tuple[int, ...] | None:
        return self.inputs.shape if isinstance(self.inputs, ImageInputs) else None

    def with_averages(self, X: Rows, fewest: int = 8) -> Model:
        """From encoded rows. Each is the mean of `fewest` or more, so that it gives none away."""
        if X.shape[0] < fewest:
            return self
        most = 1 if self.image_shape else MOST_AVERAGES
        return replace(self, averages=self.ensemble.averages(X, most, fewest))

    def with_threshold(self, threshold: Any) -> Model:
        """It predicts the positive of two classes wherever that one's score is at least this."""
        if not isinstance(self.target, ClassificationTarget):
            raise ValueError(Message(Argument("threshold"), " is for a model of two classes"))
        return replace(self, target=self.target.with_threshold(threshold))

    def drift_check(self) -> DriftCheck:
        """For one input. Its `transform` stands in for that of `inputs`."""
        return DriftCheck(self.inputs, self.profile)

    def outputs(self, rows: Any, threads: int = 1, engine: str = "auto") -> Array:
        """The output function of the logits, for raw rows or images."""
        return self.outputs_of(self.inputs.transform(rows), threads, engine)

    def outputs_of(self, X: Rows, threads: int = 1, engine: str = "auto") -> Array:
        """The same, for rows that are already encoded."""
        if self.state and self.target.output:
            return self.ensemble.lone_outputs(X, self.target.output, threads, engine)
        outputs: Array = self.target.activate(self.ensemble.logits(X, threads, engine))
        return outputs

    def predict(self, rows: Any, threads: int = 1) -> Array:
        prediction: Array = self.target.decode(self.outputs(rows, threads))
        return prediction

    def coverage(self, asked: float | None) -> float | None:
        """Of its intervals, if it has any: by default 90%, or as near as it can vouch for."""
        if self.intervals is not None:
            return min(USUAL_COVERAGE, self.intervals.most_coverage) if asked is None else asked
        if asked is not None:
            problem = " is for a model that gives intervals, which this one does not"
            raise ValueError(Message(Argument("coverage"), problem))
        return None

    def prediction(
        self, X: Rows, outputs: Array, coverage: float | None = None, threads: int = 1
    ) -> Prediction:
        """From encoded rows and their outputs, with intervals if it has them."""
        prediction, coverage = self.target.prediction(outputs), self.coverage(coverage)
        if not self.intervals or coverage is None:
            return prediction
        lower, upper = self.quantiles(X, outputs, self.intervals.levels(coverage), threads)
        return replace(prediction, bounds={"lower": lower, "upper": upper})

    def quantiles(
        self, X: Rows, outputs: Array, levels: Sequence[float], threads: int = 1
    ) -> list[Array]:
        """For each level, the values that so great a share of the true ones lie below."""
        intervals, target = self.intervals, self.target
        assert intervals and isinstance(target, RegressionTarget)
        width = intervals.width(outputs, X, threads)
        return [target.unscale(outputs + intervals.factor(level) * width) for level in levels]


def _fits(network: Network, inputs: Encoder, columns: Sequence[int] | None) -> bool:
    if columns is None:
        return network.inputs == inputs.width and _codes(network) == _codes_given(inputs)
    codes = _codes_given(inputs)
    are_valid = all(a < b for a, b in pairwise([-1, *columns, len(codes)]))
    return are_valid and bool(columns) and _codes(network) == [codes[i] for i in columns]


def _codes(network: Network) -> list[int]:
    """For each input that the embedding reads, its number of codes, or 0 if it is a number."""
    return [
        count
        for block in network.embedding
        for count in (
            block.counts if isinstance(block, CategoricalEmbedding) else [0] * block.inputs
        )
    ]


def _codes_given(inputs: Encoder) -> list[int]:
    return inputs.code_counts if isinstance(inputs, EmbeddedInputs) else []
