"""Choosing, on held-out rows, the decisions that suit a metric of labels.

Only the decisions move. The probabilities stay as they are, and so stay calibrated.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ranvier.data.dataset import Dataset
from ranvier.engines.interface import Array
from ranvier.model.metrics import METRICS, ranked_counts
from ranvier.model.targets import ClassificationTarget, Decision, Target

Gain: TypeAlias = Callable[[Array, Array], Array]
"""A score for each threshold, from the true and the false positives at or above it."""

BALANCES = (0.0, 0.25, 0.5, 0.75, 1.0)


def _f_score(true: Array, false: Array, beta: float) -> Array:
    return np.asarray((1 + beta**2) * true / (true + false + beta**2 * true[-1]))


GAINS: dict[str, Gain] = {
    "balanced_accuracy": lambda true, false: (true / true[-1] + 1 - false / false[-1]) / 2,
    "f1": partial(_f_score, beta=1),
    # On its own, precision is best with one row flagged, and recall with every row.
    "precision": partial(_f_score, beta=0.5),
    "recall": partial(_f_score, beta=2),
}
"""For each metric that moves the decisions. Accuracy is best with the likeliest class."""


def tune_decisions(
    target: Target, metric: str, data: Dataset, rows: Array, outputs: Array
) -> Target:
    """The target, with decisions for the metric, from the `outputs` for the held-out `rows`."""
    if metric not in GAINS or not isinstance(target, ClassificationTarget):
        return target
    tuned, weights = [], None if data.weights is None else data.weights[rows]
    for decision, y_true, scores in zip(
        target.decisions, target.y_true(data.y[rows]).T, target.scores(outputs), strict=True
    ):
        if (positive := decision.positive) is None:
            if target.gives_probabilities:
                decision = _with_best_balance(decision, metric, y_true, scores, weights)
        elif 0 < np.count_nonzero(actual := y_true == positive) < len(actual):
            own = scores[:, positive].astype(np.float64)
            z = logit(own.clip(1e-12, 1 - 1e-12)) if target.gives_probabilities else own
            threshold = _best_threshold(GAINS[metric], actual, own, z, weights)
            decision = replace(decision, threshold=threshold)
        tuned.append(decision)
    return replace(target, decisions=tuple(tuned))


def _with_best_balance(
    decision: Decision, metric: str, y_true: Array, scores: Array, weights: Array | None
) -> Decision:
    def score(trial: Decision) -> float:
        return METRICS[metric].of_target(y_true, trial.choose(scores)[:, 0], weights, None)

    return max((replace(decision, balance=each) for each in BALANCES), key=score)


def _best_threshold(
    gain: Gain, actual: Array, scores: Array, z: Array, weights: Array | None
) -> float:
    """With few positives, the peak of the observed score is mostly luck. So the peak is sought in
    the expected score, where each row counts as its chance of being positive. The observed peak
    wins only if it is higher by more than a standard error."""
    thresholds, *counts = ranked_counts(actual, scores, weights)
    expected = gain(*ranked_counts(_chances(actual, z, weights), scores, weights)[1:])
    observed, best = gain(*counts), expected.argmax()
    peak = min(observed.max(), 1)
    if peak - observed[best] > math.sqrt(peak * (1 - peak) / np.count_nonzero(actual)):
        best = observed.argmax()
    return float(thresholds[best : best + 2].mean())


def _chances(actual: Array, z: Array, weights: Array | None) -> Array:
    """By Platt scaling, since class weights shift probabilities, and margins are none."""
    positives = np.count_nonzero(actual)
    # Platt's softened labels keep the slope finite when the classes are separated.
    labels = np.where(actual, 1 - 1 / (positives + 2), 1 / (len(actual) - positives + 2))
    x = np.stack([(z - z.mean()) / (z.std() or 1), np.ones(len(z))])
    shares = np.full(len(z), 1 / len(z)) if weights is None else weights / weights.sum()

    def loss_and_gradient(line: Array) -> tuple[float, Array]:
        logits = line @ x
        loss = (np.logaddexp(0, logits) - labels * logits) @ shares
        return loss, x @ ((expit(logits) - labels) * shares)

    return np.asarray(expit(minimize(loss_and_gradient, [1.0, 0.0], jac=True, tol=1e-7).x @ x))
