"""What there is to learn: a dataset's rows, checked and encoded as the members will read them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ranvier.data.splits import Fold, Splitter
from ranvier.data.stream import Stream
from ranvier.engines.interface import Array
from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.features.drift import Profile
from ranvier.formulas.activations import softplus
from ranvier.model import RegressionTarget, Target
from ranvier.model.metrics import METRICS
from ranvier.model.model import Split
from ranvier.model.thresholds import GAINS

QUANTILES = 513
SAMPLED_ROWS = 20_000


def read_only(X: Array) -> Array:
    """A GPU keeps one copy of such rows, however many members read them, and however often."""
    view = X.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Problem:
    """No row has a weight of zero. Rows given for validation come after all the others."""

    inputs: EmbeddedInputs | ImageInputs
    target: Target
    X: Array
    y_true: Array
    metric: str
    splitter: Splitter
    """For the rows before those given for validation."""
    weights: Array | None = None
    """For training, with the classes' weights in them."""
    augment: bool = False
    stream: Stream | None = None
    """If there is one, every member trains on it, and the rows here are only a sample."""
    only_fold: Fold | None = None
    """The split that a stream, or rows given for validation, impose on every member."""
    profile: Profile | None = None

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
        if len(self.X) > self.n_rows:
            return "given"
        if self.splitter.groups is not None:
            return "groups"
        return "rows" if self.splitter.times is None else "times"

    @property
    def link(self) -> Literal["identity", "softmax", "logistic"]:
        if isinstance(self.target, RegressionTarget):
            return "identity"
        return "softmax" if len(self.target.names) == 1 else "logistic"

    def folds(self, parts: int, used: int, random: np.random.Generator) -> list[Fold]:
        if self.only_fold:
            return [self.only_fold] * used
        return self.splitter.folds(parts, used, random)

    @cached_property
    def targets(self) -> Array:
        return self.target.encode(self.y_true)

    @cached_property
    def common_X(self) -> Array:
        return read_only(self.X)

    def weights_of(self, rows: Array) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def loss(self, z: Array, rows: Array) -> float:
        """The mean loss of logits: the log loss, or the standardised squared or absolute
        error. It is smoother than most metrics, and so the better judge of epochs and configs."""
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
        is_squared = self.link == "identity" and self.metric != "mae"
        return (2 if is_squared else 1) / self.target.outputs

    def error(self, z: Array, rows: Array) -> float:
        """By the metric, with 0 for perfection. One that will move the threshold needs only good
        probabilities."""
        if self.metric in ("log_loss", *GAINS) or self.link == "identity":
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
        rows = np.sort(np.random.default_rng(0).permutation(self.n_rows)[:SAMPLED_ROWS])
        for place, row in enumerate(table):
            values, counts = np.unique(self.X[rows, place], return_counts=True)
            ranks = (counts.cumsum() - counts / 2) / len(rows) + np.linspace(0, 1, len(values))
            row[:] = np.interp(np.linspace(ranks[0], ranks[-1], QUANTILES), ranks, values)
        return table
