"""What a network is asked to predict: how targets become numbers, and outputs become answers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ranvier.engines.interface import Array, Rows
from ranvier.estimators.inputs import PRECISION_FOR
from ranvier.estimators.labels import class_indices, indicator_matrix
from ranvier.formulas import Loss
from ranvier.formulas.decisions import threshold_of


@dataclass(frozen=True, eq=False)
class Classification:
    loss: Loss
    outputs: int
    """A unit for each class, or one unit for two classes."""
    classes: Array
    multilabel: bool = False
    sparse: bool = False
    """Whether the labels came as a sparse matrix, and so are predicted as one."""

    loss_scale = 1.0

    @cached_property
    def yes_or_no(self) -> bool:
        """Whether each unit answers for itself, rather than competing with the others."""
        return self.multilabel or self.outputs == 1

    @cached_property
    def threshold(self) -> float:
        return threshold_of(self.loss)

    def encode(self, y: Array) -> Array:
        if y.shape[1:] != ((self.outputs,) if self.multilabel else ()):
            wanted = f"{self.outputs} columns of labels" if self.multilabel else "one class a row"
            raise ValueError(f"y has the shape {y.shape}, but the model has {wanted}.")
        if self.multilabel:
            return indicator_matrix(y)
        indices = class_indices(y, self.classes)
        return indices[:, None] if self.yes_or_no else indices

    def choose(self, prediction: Array) -> Array:
        """The targets that the outputs point to."""
        if len(self.classes) == 1:
            return np.zeros(prediction.shape, bool)
        chosen: Array = prediction > self.threshold if self.yes_or_no else prediction.argmax(1)
        return chosen

    def decode(self, prediction: Array) -> Rows:
        chosen = self.choose(prediction)
        if not self.multilabel:
            return self.classes.take(chosen.ravel())
        return sparse.csr_matrix(chosen, dtype=int) if self.sparse else chosen.astype(int)

    def score(self, prediction: Array, targets: Array, weights: Array | None) -> float:
        """Accuracy. A multilabel row counts when all its labels are right."""
        right = self.choose(prediction) == targets
        return float(np.average(right.all(axis=1) if self.yes_or_no else right, weights=weights))


@dataclass(frozen=True, eq=False)
class Regression:
    loss: Loss
    columns: int
    quantiles: tuple[float, ...] = ()
    """When several are asked for, each column has an output for each."""

    @property
    def outputs(self) -> int:
        return self.columns * (len(self.quantiles) or 1)

    @property
    def loss_scale(self) -> float:
        """As in scikit-learn, the reported loss is a mean over outputs, but Poisson's is a sum."""
        return 1.0 if self.loss.name == "poisson" else 1 / self.outputs

    def encode(self, y: Array) -> Array:
        y = y.reshape(len(y), -1)
        if y.shape[1] != self.columns:
            raise ValueError(f"y has {y.shape[1]} columns, but the model has {self.columns}.")
        if y.dtype not in PRECISION_FOR:
            y = finite_numbers(y)
        if self.loss.name == "poisson" and y.min() < 0:
            raise ValueError(f"loss='poisson' needs y without negative values; got {y.min()}.")
        return np.repeat(y, len(self.quantiles), axis=1) if self.quantiles else y

    def decode(self, prediction: Array) -> Array:
        if not self.quantiles:
            return prediction.ravel() if self.columns == 1 else prediction
        if self.columns == 1:
            return prediction
        return prediction.reshape(len(prediction), self.columns, -1)

    def score(self, prediction: Array, targets: Array, weights: Array | None) -> float:
        """R², averaged over outputs. A constant target scores 1 if it is met exactly, else 0."""
        targets = targets.astype(np.float64, copy=False)
        error = np.average((targets - prediction) ** 2, 0, weights)
        spread = np.average((targets - np.average(targets, 0, weights)) ** 2, 0, weights)
        return float(np.mean(np.where(spread > 0, 1 - error / spread, error == 0)))


def finite_numbers(y: Array) -> Array:
    try:
        return np.asarray_chkfinite(y, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold finite numbers: {error}") from None


Task: TypeAlias = Classification | Regression
