"""Scores of predictions. Each takes one column's truth, its predictions, and the rows' weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ranvier.auto.targets import ClassTarget, Target
from ranvier.engines.interface import Array


def _mean(values: Array, weights: Array | None) -> float:
    return float(values.mean() if weights is None else (values * weights).sum() / weights.sum())


def log_loss(truth: Array, p: Array, weights: Array | None) -> float:
    return -_mean(np.log(np.maximum(p[np.arange(len(p)), truth], 1e-15)), weights)


def brier(truth: Array, p: Array, weights: Array | None) -> float:
    """Halved for two classes, as is the custom."""
    squares = ((p - (truth[:, None] == np.arange(p.shape[1]))) ** 2).sum(axis=1)
    return _mean(squares, weights) / (2 if p.shape[1] == 2 else 1)


def accuracy(truth: Array, p: Array, weights: Array | None) -> float:
    return _mean(p.argmax(axis=1) == truth, weights)


def balanced_accuracy(truth: Array, p: Array, weights: Array | None) -> float:
    totals = np.bincount(truth, weights)
    return accuracy(truth, p, (1 if weights is None else weights) / totals[truth])


def roc_auc(truth: Array, p: Array, weights: Array | None) -> float:
    """The mean over the classes that occur, each against the rest."""
    present = np.unique(truth)
    if len(present) < 2:
        return math.nan
    judged = present[1:] if p.shape[1] == 2 else present
    return float(np.mean([_area(truth == each, p[:, each], weights) for each in judged]))


def _area(positive: Array, score: Array, weights: Array | None) -> float:
    ranks = np.unique(score, return_inverse=True)[1]
    scale = 1.0 if weights is None else weights
    hits, others = np.bincount(ranks, positive * scale), np.bincount(ranks, ~positive * scale)
    return float((hits * (others.cumsum() - others / 2)).sum() / hits.sum() / others.sum())


def rmse(truth: Array, prediction: Array, weights: Array | None) -> float:
    errors = truth - prediction
    size = float(abs(errors).max()) or 1.0  # Squares of 1e200 would overflow.
    return size * math.sqrt(_mean((errors / size) ** 2, weights))


def mae(truth: Array, prediction: Array, weights: Array | None) -> float:
    return _mean(abs(truth - prediction), weights)


def r2(truth: Array, prediction: Array, weights: Array | None) -> float:
    if truth.min() == truth.max():
        return math.nan
    spread = rmse(truth, np.array(_mean(truth, weights)), weights)
    ratio = rmse(truth, prediction, weights) / spread
    return 1 - ratio * ratio


class Metric(NamedTuple):
    of_column: Callable[[Array, Array, Array | None], float]
    higher_is_better: bool

    def __call__(self, truth: Array, columns: list[Array], weights: Array | None = None) -> float:
        """The mean over the columns of y for which it is defined."""
        each = [self.of_column(t, p, weights) for t, p in zip(truth.T, columns, strict=True)]
        defined = [value for value in each if not math.isnan(value)]
        return sum(defined) / len(defined) if defined else math.nan


CLASS_METRICS = {
    "log_loss": Metric(log_loss, False),
    "brier": Metric(brier, False),
    "accuracy": Metric(accuracy, True),
    "balanced_accuracy": Metric(balanced_accuracy, True),
    "roc_auc": Metric(roc_auc, True),
}
AMOUNT_METRICS = {"rmse": Metric(rmse, False), "mae": Metric(mae, False), "r2": Metric(r2, True)}
"""The first of each is the default."""


def metrics_for(target: Target) -> dict[str, Metric]:
    return CLASS_METRICS if isinstance(target, ClassTarget) else AMOUNT_METRICS


def all_scores(
    target: Target, truth: Array, columns: list[Array], weights: Array | None = None
) -> dict[str, float]:
    """Every metric that suits the target, for predictions in the form of `target.columns`."""
    return {name: metric(truth, columns, weights) for name, metric in metrics_for(target).items()}
