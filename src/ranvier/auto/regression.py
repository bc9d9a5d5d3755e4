"""What only regression needs: wild values, bounds, a link for heavy tails, and intervals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ranvier.auto.configurations import for_brief_trial
from ranvier.auto.executor import CrossFit
from ranvier.auto.members import ensemble_of
from ranvier.auto.problem import Problem, some_of
from ranvier.data.dataset import Dataset
from ranvier.engines.interface import Array
from ranvier.features import EmbeddedInputs
from ranvier.features.inputs import mean_and_scale
from ranvier.formulas.losses import LOSSES
from ranvier.messages import Note, quote
from ranvier.model import RegressionTarget
from ranvier.model.intervals import MOST_SPREAD, Intervals

WILD, MOST_WILD, FEWEST_TO_TAME = 10, 0.005, 30
"""A value is wild if it is so many times as far out as all but this share of the others."""
LEAST_SKEW, ROWS_FOR_THE_LINK = 1.0, 3_000
FEWEST_ROWS, MOST_ROWS, LARGEST_SIZE = 100, 6_000, 10.0
LEAST_GAIN = 0.02
"""Of the deviance, for a network of the spread to be worth its time in each prediction."""
LEAST_GROWTH = 0.3
"""The share of a backtest's errors that is put down to the distance, whatever they show."""


def without_wild_values(y_true: Array, data: Dataset, note: Note) -> Array:
    """Each takes the nearest value among the others. Scores still count the real ones."""
    if len(y_true) < FEWEST_TO_TAME:
        return y_true
    tamed = y_true.astype(np.float64)
    for name, y in zip(data.target_names, tamed.T, strict=True):
        distances = abs(y / 2 - np.quantile(y, 0.5, method="lower") / 2)
        farthest = np.sort(distances)[::-1][: int(MOST_WILD * len(y)) + 2]
        if len(gaps := np.flatnonzero((farthest[:-1] / WILD > farthest[1:]) & (farthest[1:] > 0))):
            is_wild = distances >= farthest[gaps[-1]]
            first, more = is_wild.argmax(), f" (and {gaps[-1]:,} more)" if gaps[-1] else ""
            found = f"{quote(name)} is {y[first]:g} in data row {data.positions[first] + 1}{more}"
            y[:] = y.clip(y[~is_wild].min(), y[~is_wild].max())
            note(f"{found}, far from all its other values: training takes it for {y[first]:g}")
    return tamed


def fit_target(target: RegressionTarget, y_true: Array) -> RegressionTarget:
    """Predictions stay within twice the range beyond it, and keep a sign that all values have."""
    least, most = y_true.min(axis=0).astype(float), y_true.max(axis=0).astype(float)
    with np.errstate(over="ignore"):
        lows, highs = least - 2 * (most - least), most + 2 * (most - least)
    lows, highs = (
        np.where(least >= 0, lows.clip(0), lows),
        np.where(most <= 0, highs.clip(None, 0), highs),
    )
    return replace(target.standardised(y_true), lows=(*lows.tolist(),), highs=(*highs.tolist(),))


def with_best_link(problem: Problem, cross_fit: CrossFit) -> Problem:
    """A long tail may be learnt as exp(logit), by Poisson's loss, which still gives the mean."""
    target, y = problem.target, problem.y_true
    if not isinstance(target, RegressionTarget) or problem.metric == "mae" or y.min() < 0:
        return problem
    if len(y) < FEWEST_ROWS or np.mean(problem.targets**3.0, axis=0).min() < LEAST_SKEW:
        return problem
    scales = tuple(mean_and_scale(column)[0] for column in y.T.astype(np.float64))
    poisson = replace(target, loss=LOSSES["poisson"], means=(0.0,) * len(scales), scales=scales)
    sample, errors = problem.take(some_of(np.arange(len(y)), ROWS_FOR_THE_LINK)), []
    for each in (target, poisson):
        _, rows, z = cross_fit(own := replace(sample, target=each), for_brief_trial(own), 3)
        misses = (each.unscale(each.activate(z)) - own.y_true[rows]) / scales
        errors.append(np.mean(misses**2, axis=1))
    # In a very long tail one row decides which error is less, so the link gets a standard error.
    plain, linked = errors
    is_as_good = linked.mean() < plain.mean() + plain.std() / len(plain) ** 0.5
    return replace(problem, target=poisson) if is_as_good else problem


def fit_intervals(
    problem: Problem,
    rows: Array,
    outputs: Array,
    cross_fit: CrossFit | None,
) -> Intervals:
    """From out-of-fold outputs. With `cross_fit`, a small network learns the errors' sizes."""
    errors = problem.targets[rows] - outputs
    intervals = Intervals.of_sizes(outputs, abs(errors))
    ratios, weights = errors / intervals.usual_errors(outputs), problem.weights_of(rows)
    if cross_fit and len(rows) >= FEWEST_ROWS and isinstance(problem.inputs, EmbeddedInputs):
        some = some_of(np.arange(len(rows)), MOST_ROWS)
        sizes = np.minimum(abs(ratios[some]), LARGEST_SIZE).astype(np.float32)
        target = RegressionTarget(problem.target.names, LOSSES["poisson"])
        own = replace(
            problem.take(rows[some]), target=target, y_true=sizes, metric="rmse", weights=None
        )
        members, held, z = cross_fit(own, for_brief_trial(own), 2)
        gain = LEAST_GAIN + 10 / len(held)
        if len(members) > 1 and own.loss(z, held) < own.loss(0 * z, held) * (1 - gain):
            intervals = replace(intervals, spread=ensemble_of(members))
            ratios = ratios[some[held]] / np.exp(z.clip(-MOST_SPREAD, MOST_SPREAD))
            weights = problem.weights_of(rows[some[held]])
    return intervals.calibrated(ratios, weights)


def for_the_future(
    intervals: Intervals, problem: Problem, rows: Array, outputs: Array, distances: Array
) -> tuple[Intervals, Array]:
    """Calibrated anew on a backtest's errors; and their growth with the distance ahead."""
    errors, width = problem.targets[rows] - outputs, intervals.width(outputs, problem.X[rows])
    growth = np.zeros(errors.shape[1])
    if distances.std():
        # The part of the errors that lies on a line through zero, against the part that does not.
        sizes, ahead = abs(errors), distances - distances.mean()
        share = (ahead @ sizes) / (ahead @ ahead) * distances.mean() / (sizes.mean(axis=0) + 1e-30)
        share = share.clip(LEAST_GROWTH, 0.8)
        growth = share / (1 - share) * width.mean(axis=0) / distances.mean()
    # A few stretches cannot show which way the next will lean.
    ratios = errors / (width + distances[:, np.newaxis] * growth)
    weights = problem.weights_of(rows)
    return intervals.calibrated(ratios, weights, is_symmetric=True), growth
