"""Plots of a regressor's answers, for one of its targets."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from ranvier.engines.interface import Array
from ranvier.report import style
from ranvier.report.answers import Estimates
from ranvier.report.rows import some_of

BINS = 20


def predictions(estimates: Estimates, target: int, ax: Axes) -> None:
    predicted, truth = _of_target(estimates, target)
    _scatter(ax, predicted, truth, "Actual")
    style.guide(ax, through=float(np.median(predicted)))


def residuals(estimates: Estimates, target: int, ax: Axes) -> None:
    """With the median and the middle 80% among rows of about the same prediction."""
    predicted, truth = _of_target(estimates, target)
    errors = truth - predicted
    _scatter(ax, predicted, errors, "Actual \N{MINUS SIGN} predicted")
    style.guide(ax, through=float(np.median(predicted)), slope=0)
    if (count := min(BINS, len(errors) // 30)) > 1:
        groups = np.array_split(np.argsort(predicted), count)
        at = [np.median(predicted[rows]) for rows in groups]
        low, middle, high = np.transpose([np.quantile(errors[g], [0.1, 0.5, 0.9]) for g in groups])
        band = ax.fill_between(at, low, high, color=style.ORANGE, alpha=0.2, linewidth=0)
        line = ax.plot(at, middle, color=style.ORANGE, linewidth=1.6)
        style.legend(ax, [*line, band], ["median", "middle 80%"], "upper left")


def _of_target(estimates: Estimates, target: int) -> tuple[Array, Array]:
    if target not in range(count := estimates.truth.shape[1]):
        raise ValueError(f"target must be an index from 0 to {count - 1}; got {target!r}")
    return estimates.predicted[:, target], estimates.truth[:, target]


def _scatter(ax: Axes, predicted: Array, heights: Array, name: str) -> None:
    shown = some_of(len(predicted), style.MOST_POINTS)
    alpha = float(np.clip(12 / np.sqrt(len(shown)), 0.2, 0.8))
    ax.scatter(predicted[shown], heights[shown], 11, style.BLUE, alpha=alpha, lw=0, rasterized=True)
    style.dress(ax, "Predicted", name)
    ax.locator_params(axis="x", nbins=6)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(style.short_numbers())
