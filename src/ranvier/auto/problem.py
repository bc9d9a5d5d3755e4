"""What there is to learn: a dataset's rows, checked and encoded as the members will read them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ranvier.data.splits import Fold, Splitter
from ranvier.data.stream import Stream
from ranvier.engines.interface import Array, Rows
from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.features.encoders import MatrixInputs
from ranvier.formulas.activations import softplus
from ranvier.formulas.losses import LOSSES, Loss
from ranvier.model import RegressionTarget, Target
from ranvier.model.ensemble import sample_indices
from ranvier.model.metrics import METRICS
from ranvier.model.model import Split
from ranvier.model.thresholds import GAINS

Inputs: TypeAlias = EmbeddedInputs | ImageInputs | MatrixInputs
"""For a table, for images, or for a wide sparse matrix."""

QUANTILES, MOST_TARGETS = 513, 32
SAMPLED_ROWS = 20_000


def some_of(rows: Array, most: int) -> Array:
    """At most so many, in their order, and the same ones each time."""
    return rows[sample_indices(len(rows), most)]


def read_only(X: Rows) -> Rows:
    """A GPU keeps one copy of such rows, however many members read them, and however often."""
    if not isinstance(X, np.ndarray):
        return X
    view = X.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Problem:
    """No row has a weight of zero. Rows given for validation come after all the others."""

    inputs: Inputs
    target: Target
    X: Rows
    y_true: Array
    metric: str
    splitter: Splitter
    """For the rows before those given for validation. It knows nothing of their times."""
    weights: Array | None = None
    """For training, with the classes' weights in them."""
    augment: bool = False
    times: Array | None = None
    """Ranks, from 0."""
    stream: Stream | None = None
    """If there is one, every member trains on it, and the rows here are only a sample."""
    only_fold: Fold | None = None
    """The split that a stream, or rows given for validation, impose on every member."""

    @property
    def n_rows(self) -> int:
        """Without those given for validation."""
        return len(self.splitter.strata)

    @property
    def size(self) -> int:
        """How many rows there are to learn from, in memory or not."""
        return len(self.stream) if self.stream else self.n_rows

    @property
    def split(self) -> Split:
        if len(self.y_true) > self.n_rows:
            return "given"
        if self.splitter.groups is not None:
            return "groups"
        return "rows" if self.times is None else "times"

    @property
    def table_inputs(self) -> EmbeddedInputs:
        assert isinstance(self.inputs, EmbeddedInputs)
        return self.inputs

    @property
    def regresses(self) -> bool:
        return isinstance(self.target, RegressionTarget)

    @property
    def link(self) -> Literal["identity", "exp", "softmax", "logistic"]:
        if self.regresses:
            return "exp" if self.target.loss.name == "poisson" else "identity"
        return "softmax" if len(self.target.names) == 1 else "logistic"

    def take(self, rows: Array) -> Problem:
        """Some of the rows that are in memory, as a problem of their own."""
        X, y_true = self.X[rows], self.y_true[rows]
        is_given = rows.max() >= self.n_rows
        splitter = (
            Splitter(y_true[:, 0], not self.regresses) if is_given else self.splitter.take(rows)
        )
        weights = self.weights_of(rows)
        return Problem(self.inputs, self.target, X, y_true, self.metric, splitter, weights)

    def training_loss(self, smoothing: float = 0.0) -> Loss:
        if self.link == "softmax" and not smoothing:
            return LOSSES["softmax_log_loss"]
        if self.link == "softmax":
            # Smoothing towards equal shares would put a floor under a rare class's probability.
            odds = np.exp(self.prior(np.arange(self.n_rows)))
            chance = tuple((odds / odds.sum()).tolist())
            return LOSSES["softmax_log_loss"].with_settings(smoothing=smoothing, chance=chance)
        if self.link == "logistic":
            return LOSSES["binary_log_loss"].with_settings(smoothing=smoothing)
        return LOSSES["absolute_error"] if self.metric == "mae" else self.target.loss

    def prior(self, rows: Array) -> Array | float:
        """The logits that predict the classes' shares, or the mean."""
        if self.regresses:
            return 0.0
        targets, weights = self.targets[rows], self.weights_of(rows)
        if self.link == "logistic":
            counts = np.average(targets, axis=0, weights=weights) * len(rows)
            return np.asarray(np.log((counts + 1) / (len(rows) - counts + 1)))
        logs = np.log(np.bincount(targets, weights, self.target.outputs) + 1.0)
        return np.asarray(logs - logs.mean())

    def target_matrix(self, rows: Array) -> Array:
        """Numbers to correlate inputs with: of many classes or targets, only the first few."""
        targets = self.targets[rows]
        if targets.ndim == 1:
            commonest = np.argsort(-np.bincount(targets), kind="stable")[:MOST_TARGETS]
            targets = targets[:, np.newaxis] == commonest
        return np.asarray(targets[:, :MOST_TARGETS], np.float64)

    def folds(self, parts: int, used: int, random: np.random.Generator) -> list[Fold]:
        if self.only_fold:
            return [self.only_fold] * used
        return self.splitter.folds(parts, used, random)

    def periods(self, count: int, random: np.random.Generator) -> list[tuple[Fold, Fold]]:
        """For a backtest: the past and the future, each time with a split of that past."""
        periods = []
        for period in self.splitter._replace(times=self.times).folds(5, count, random):
            past = period.training
            inner = self.splitter.take(past).folds(8, 1, random) if len(past) > 1 else [([0], [0])]
            periods.append((period, Fold(*(past[rows] for rows in inner[0]))))
        return periods

    @cached_property
    def targets(self) -> Array:
        return self.target.encode(self.y_true)

    @cached_property
    def common_X(self) -> Rows:
        return read_only(self.X)

    def weights_of(self, rows: Array) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def loss(self, z: Array, rows: Array) -> float:
        """The mean loss of logits: the log loss, the Poisson deviance, or the standardised squared
        or absolute error. It is smoother than most metrics, and so the better judge of epochs."""
        return float(self.judge(rows)(z)[0])

    def judge(
        self, rows: Array, logit_scales: Sequence[float] = (1.0,)
    ) -> Callable[[Array], Array]:
        """A function that gives `loss` for the logits times each scale. Logits may be
        stacked on further axes before the rows', and their losses then follow the scales'."""
        targets, weights, places = self.targets[rows], self.weights_of(rows), np.arange(len(rows))

        def losses(z: Array) -> Array:
            factors = np.array(logit_scales, z.dtype).reshape(-1, *[1] * z.ndim)
            if self.link == "softmax":
                shifted = np.array(np.swapaxes(z, -1, -2), order="C")  # Short rows reduce slowly.
                shifted -= shifted.max(axis=-2, keepdims=True)
                sharpened = factors * shifted
                chosen = factors[..., 0] * shifted[..., targets, places]
                each = np.log(np.exp(sharpened, out=sharpened).sum(-2, np.float64)) - chosen
            elif self.link == "logistic":
                each = softplus(factors * np.where(targets, -z, z)).mean(axis=-1)
            elif self.link == "exp":
                each = 2 * self.target.loss.value(np.minimum(factors * z, 30), targets).mean(
                    axis=-1
                )
            else:
                misses = factors * z - targets
                each = (abs(misses) if self.metric == "mae" else misses**2).mean(axis=-1)
            if weights is None:
                return np.asarray(np.add.reduce(each, -1, np.float64) / len(rows))
            return np.asarray(np.average(each, -1, weights.astype(np.float64)))

        return losses

    @property
    def loss_scale(self) -> float:
        """Brings a training loss to the scale of `loss`. That one sums over outputs, and halves
        a square."""
        if self.link == "softmax":
            return 1.0
        is_squared = self.regresses and self.metric != "mae"
        return (2 if is_squared else 1) / self.target.outputs

    def error(self, z: Array, rows: Array) -> float:
        """By the metric, with 0 for perfection. One that will move the threshold needs only good
        probabilities."""
        if self.metric in ("log_loss", *GAINS) or self.regresses:
            return self.loss(z, rows)
        metric, prediction = METRICS[self.metric], self.target.prediction(self.target.activate(z))
        score = metric(self.y_true[rows], prediction, self.weights_of(rows))
        return 1 - score if metric.higher_is_better else score

    @cached_property
    def quantiles(self) -> Array:
        """A row for each curved input: its values at even steps of rank, from least to greatest.

        Half of a value's rank counts rows and half counts distinct values, so that one common
        value does not take up the whole scale.
        """
        assert isinstance(self.inputs, EmbeddedInputs)
        table = np.empty((self.inputs.n_curved, QUANTILES))
        rows = some_of(np.arange(self.n_rows), SAMPLED_ROWS)
        for place, row in enumerate(table):
            values, counts = np.unique(self.X[rows, place], return_counts=True)
            ranks = (counts.cumsum() - counts / 2) / len(rows) + np.linspace(0, 1, len(values))
            row[:] = np.interp(np.linspace(ranks[0], ranks[-1], QUANTILES), ranks, values)
        return table
