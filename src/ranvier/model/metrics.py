"""Scores of predictions. To add a metric, write its function and list it in `METRICS`.

Each function takes one target's true values, what was predicted for it, and the rows' weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ranvier.data.dataset import Task
from ranvier.engines.interface import Array
from ranvier.model.targets import ClassificationTarget, Prediction, RegressionTarget, Target


def _mean(values: Array, weights: Array | None) -> float:
    return float(values.mean() if weights is None else (values * weights).sum() / weights.sum())


def log_loss(y_true: Array, p: Array, weights: Array | None) -> float:
    return -_mean(np.log(np.maximum(p[np.arange(len(p)), y_true], 1e-15)), weights)


def brier(y_true: Array, p: Array, weights: Array | None) -> float:
    """Halved for two classes, as is the custom."""
    squares = ((p - (y_true[:, None] == np.arange(p.shape[1]))) ** 2).sum(axis=1)
    return _mean(squares, weights) / (2 if p.shape[1] == 2 else 1)


def accuracy(y_true: Array, predicted: Array, weights: Array | None) -> float:
    return _mean(predicted == y_true, weights)


def balanced_accuracy(y_true: Array, predicted: Array, weights: Array | None) -> float:
    totals = np.bincount(y_true, weights)
    return accuracy(y_true, predicted, (1 if weights is None else weights) / totals[y_true])


def roc_auc(y_true: Array, scores: Array, weights: Array | None) -> float:
    """The mean over the classes that occur, each against the rest."""
    present = np.unique(y_true)
    if len(present) < 2:
        return math.nan
    judged = present[1:] if scores.shape[1] == 2 else present
    return float(np.mean([_area(y_true == each, scores[:, each], weights) for each in judged]))


def _area(positive: Array, score: Array, weights: Array | None) -> float:
    ranks = np.unique(score, return_inverse=True)[1]
    scale = 1.0 if weights is None else weights
    hits, others = np.bincount(ranks, positive * scale), np.bincount(ranks, ~positive * scale)
    return float((hits * (others.cumsum() - others / 2)).sum() / hits.sum() / others.sum())


def ranked_counts(positive: Array, scores: Array, weights: Array | None) -> tuple[Array, ...]:
    """The distinct scores, falling, and the true and the false positives at or above each."""
    negated, ranks = np.unique(-scores, return_inverse=True)
    scale = 1.0 if weights is None else weights
    return -negated, *(np.bincount(ranks, each * scale).cumsum() for each in (positive, ~positive))


def rmse(y_true: Array, predicted: Array, weights: Array | None) -> float:
    errors = y_true - predicted
    size = float(abs(errors).max()) or 1.0  # Squares of 1e200 would overflow.
    return size * math.sqrt(_mean((errors / size) ** 2, weights))


def mae(y_true: Array, predicted: Array, weights: Array | None) -> float:
    return _mean(abs(y_true - predicted), weights)


def r2(y_true: Array, predicted: Array, weights: Array | None) -> float:
    if y_true.min() == y_true.max():
        return math.nan
    spread = rmse(y_true, np.array(_mean(y_true, weights)), weights)
    ratio = rmse(y_true, predicted, weights) / spread
    return 1 - ratio * ratio


class Metric(NamedTuple):
    title: str
    task: Task
    of_target: Callable[[Array, Array, Array | None], float]
    higher_is_better: bool
    reads: Literal["values", "scores", "probabilities"] = "values"
    """Scores may be margins too."""
    baseline: Literal["commonest class", "class shares", "mean", "median"] = "mean"
    """The best prediction by this metric that ignores the inputs."""

    def __call__(self, y_true: Array, prediction: Prediction, weights: Array | None) -> float:
        """The mean over the targets for which it is defined."""
        predicted = prediction.values.T if self.reads == "values" else prediction.scores
        each = [self.of_target(*pair, weights) for pair in zip(y_true.T, predicted, strict=True)]
        defined = [value for value in each if not math.isnan(value)]
        return sum(defined) / len(defined) if defined else math.nan


_CLASSES: Task = "classification"
METRICS = {
    "log_loss": Metric("Log loss", _CLASSES, log_loss, False, "probabilities", "class shares"),
    "brier": Metric("Brier score", _CLASSES, brier, False, "probabilities", "class shares"),
    "accuracy": Metric("Accuracy", _CLASSES, accuracy, True, baseline="commonest class"),
    "balanced_accuracy": Metric(
        "Balanced accuracy", _CLASSES, balanced_accuracy, True, baseline="commonest class"
    ),
    "roc_auc": Metric("ROC AUC", _CLASSES, roc_auc, True, "scores", "class shares"),
    "rmse": Metric("RMSE", "regression", rmse, False),
    "mae": Metric("MAE", "regression", mae, False, baseline="median"),
    "r2": Metric("R2", "regression", r2, True),
}
"""The first for each task is the default."""


def metric_names(task: Task) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.task == task]


class Scores(NamedTuple):
    rows: int
    scores: dict[str, float]
    """By every metric that suits the model, with NaN where one is undefined."""
    baseline: dict[str, float]
    """The same, for each metric's own best guess."""


def score(
    target: Target,
    y_true: Array,
    prediction: Prediction,
    weights: Array | None = None,
    known: tuple[Array, Array | None] | None = None,
) -> Scores:
    """The baselines guess from the `known` targets and weights, or else from the scored ones."""
    metrics = {name: METRICS[name] for name in metric_names(target.task)}
    known_y, known_weights = known or (y_true, weights)
    if isinstance(target, ClassificationTarget):
        if not target.gives_probabilities:
            metrics = {name: m for name, m in metrics.items() if m.reads != "probabilities"}
        # A label that the model does not know is a class to which it gives no chance.
        widths = np.maximum(list(map(len, target.classes)), y_true.max(axis=0) + 1)
        pairs = zip(prediction.scores, widths, strict=True)
        padded = [np.pad(p.astype(float), ((0, 0), (0, n - p.shape[1]))) for p, n in pairs]
        prediction = Prediction(prediction.values, padded)
        totals = [np.bincount(y, known_weights, n) for y, n in zip(known_y.T, widths, strict=True)]
        shares = [np.broadcast_to(each / each.sum(), (len(y_true), len(each))) for each in totals]
        guess = Prediction(np.array([list(map(np.argmax, totals))]), shares)
        guesses = dict.fromkeys(("commonest class", "class shares"), guess)
    else:
        y_true, known_y = y_true.astype(float), known_y.astype(float)
        mean = np.average(known_y, 0, known_weights)
        median = np.quantile(known_y, 0.5, 0, weights=known_weights, method="inverted_cdf")
        guesses = {"mean": Prediction(mean[None]), "median": Prediction(median[None])}
    scores = {name: metric(y_true, prediction, weights) for name, metric in metrics.items()}
    baseline = {name: m(y_true, guesses[m.baseline], weights) for name, m in metrics.items()}
    if len(bounds := list(prediction.bounds.values())) > 1:
        inside = (np.min(bounds, axis=0) <= y_true) & (y_true <= np.max(bounds, axis=0))
        scores["within_interval"] = _mean(inside.mean(axis=1), weights)
    return Scores(len(y_true), scores, baseline)


def default_score(target: Target, y_true: Array, outputs: Array, weights: Array | None) -> float:
    """What `score` gives in scikit-learn: the share of rows with every label right, or mean R².

    For quantiles it is their mean D², the share of the pinball loss that is explained.
    """
    if not isinstance(target, RegressionTarget):
        return float(np.average((target.choose(outputs) == y_true).all(axis=1), weights=weights))
    y, predicted = y_true.astype(np.float64, copy=False), target.unscale(outputs)
    if target.quantiles:
        levels = np.tile(target.quantiles, len(target.names))
        guess = np.quantile(
            y, target.quantiles, 0, weights=weights, method="inverted_cdf"
        ).T.ravel()
        y = y.repeat(len(target.quantiles), axis=1)
        losses = [np.maximum(levels * (y - p), (levels - 1) * (y - p)) for p in (predicted, guess)]
    else:
        size = 2.0 ** np.frexp(abs(y).max(axis=0))[1]  # Exact, and keeps the squares finite.
        losses = [((y - p) / size) ** 2 for p in (predicted, np.average(y, 0, weights))]
    error, spread = (np.average(each, 0, weights) for each in losses)
    # A constant target scores 1 if it is met exactly, and otherwise 0.
    return float(np.mean(np.where(spread > 0, 1 - error / np.where(spread, spread, 1), error == 0)))
