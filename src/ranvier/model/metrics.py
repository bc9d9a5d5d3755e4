"""Scores of predictions. To add a metric, write its function and list it in `METRICS`.

Each function takes one target's true values, what was predicted for it, and the rows' weights. It
gives one score, or an array with a score for each class.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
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
    """The distinct scores, falling, and the true and the false positives at or above each.

    `positive` is a mask, or each row's chance of being positive.
    """
    negated, ranks = np.unique(-scores, return_inverse=True)
    scale = 1.0 if weights is None else weights
    return -negated, *(
        np.bincount(ranks, each * scale).cumsum() for each in (positive, 1 - positive)
    )


def _by_class(y_true: Array, predicted: Array, weights: Array | None) -> tuple[Array, ...]:
    """For each class, the weight of its hits, of the rows predicted as it, and of its own rows."""
    predicted, scale = np.broadcast_to(predicted, y_true.shape), 1.0 if weights is None else weights
    size = max(y_true.max(), predicted.max(), 1) + 1
    hits = np.bincount(y_true, (predicted == y_true) * scale, size)
    return hits, np.bincount(predicted, weights, size), np.bincount(y_true, weights, size)


def _rate(hits: Array, among: Array, occurs: Array) -> Array:
    """As in scikit-learn, 0 of 0 is 0. But a class that occurs on neither side has no score."""
    return np.where(occurs > 0, hits / np.where(among > 0, among, 1), np.nan)


def precision(y_true: Array, predicted: Array, weights: Array | None) -> Array:
    hits, flagged, actual = _by_class(y_true, predicted, weights)
    return _rate(hits, flagged, flagged + actual)


def recall(y_true: Array, predicted: Array, weights: Array | None) -> Array:
    hits, flagged, actual = _by_class(y_true, predicted, weights)
    return _rate(hits, actual, flagged + actual)


def f1(y_true: Array, predicted: Array, weights: Array | None) -> Array:
    hits, flagged, actual = _by_class(y_true, predicted, weights)
    return _rate(2 * hits, flagged + actual, flagged + actual)


def average_precision(y_true: Array, scores: Array, weights: Array | None) -> Array:
    """The mean, over a class's rows, of the precision among the rows that score as high."""
    found, scale = np.full(scores.shape[1], np.nan), 1.0 if weights is None else weights
    for index in np.unique(y_true):
        positive, negated = y_true == index, -scores[:, index]
        # Only the class's own scores are thresholds, which spares a sort of all the rows.
        ranks = (steps := np.unique(negated[positive])).searchsorted(negated)
        hits, rows = (np.bincount(ranks, w)[: len(steps)] for w in (positive * scale, weights))
        found[index] = hits @ (hits.cumsum() / rows.cumsum()) / hits.sum()
    return found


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
    function: Callable[[Array, Array, Array | None], float | Array]
    higher_is_better: bool
    reads: Literal["values", "scores", "probabilities"] = "values"
    """Scores may be margins too."""
    baseline: Literal["commonest class", "positive class", "class shares", "mean", "median"] = (
        "mean"
    )
    """The best prediction by this metric that ignores the inputs."""

    def guess(self, target: Target) -> str:
        """The baseline in words. Where no class is positive, the commonest stands in."""
        lacks_one = isinstance(target, ClassificationTarget) and None in target.positives
        stands_in = lacks_one and self.baseline == "positive class"
        return "the commonest class" if stands_in else f"the {self.baseline}"

    def of_target(
        self, y_true: Array, predicted: Array, weights: Array | None, positive: int | None
    ) -> float:
        """Of scores for each class: the positive one's, or else their mean."""
        found = self.function(y_true, predicted, weights)
        if not isinstance(found, np.ndarray):
            return found
        return float(np.nanmean(found) if positive is None else found[positive])

    def __call__(self, y_true: Array, prediction: Prediction, weights: Array | None) -> float:
        """The mean over the targets for which it is defined."""
        predicted = prediction.values.T if self.reads == "values" else prediction.scores
        positives = prediction.positives or [None] * y_true.shape[1]
        targets = zip(y_true.T, predicted, positives, strict=True)
        each = [self.of_target(y, own, weights, positive) for y, own, positive in targets]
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
    "average_precision": Metric(
        "Average precision", _CLASSES, average_precision, True, "scores", "class shares"
    ),
    "precision": Metric("Precision", _CLASSES, precision, True, baseline="positive class"),
    "recall": Metric("Recall", _CLASSES, recall, True, baseline="positive class"),
    "f1": Metric("F1", _CLASSES, f1, True, baseline="positive class"),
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


RARE = 0.2
"""A class is rare with less than this much of an equal share: of two classes, a tenth."""

_LEADING = ("accuracy", "balanced_accuracy", "roc_auc", "log_loss", "rmse", "mae", "r2")
_LEADING_IF_RARE = ("average_precision", "f1", "precision", "recall", *_LEADING[1:4])


def has_rare_class(target: Target, baseline: Mapping[str, float]) -> bool:
    """In training. For a model that does not know, the scored rows' `baseline` shows it."""
    if not isinstance(target, ClassificationTarget):
        return False
    if shares := [each.shares for each in target.decisions if each.shares]:
        return bool(np.mean([min(each) * len(each) for each in shares]) < RARE)
    return baseline["accuracy"] > 1 - RARE / 2


def leading_metrics(target: Target, baseline: Mapping[str, float]) -> list[str]:
    """The few that tell most, in order. With a rare class, accuracy tells nothing."""
    names = _LEADING_IF_RARE if has_rare_class(target, baseline) else _LEADING
    return [name for name in names if name in baseline]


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
        prediction = replace(prediction, scores=padded)
        totals = [np.bincount(y, known_weights, n) for y, n in zip(known_y.T, widths, strict=True)]
        shares = [np.broadcast_to(each / each.sum(), (len(y_true), len(each))) for each in totals]
        commonest = list(map(np.argmax, totals))
        positive = [c if p is None else p for c, p in zip(commonest, target.positives, strict=True)]
        guess = replace(prediction, values=np.array([commonest]), scores=shares)
        guesses = dict.fromkeys(("commonest class", "class shares"), guess)
        guesses["positive class"] = replace(guess, values=np.array([positive]))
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
