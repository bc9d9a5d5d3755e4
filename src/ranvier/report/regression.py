"""Plots of a regressor's predictions, for one of its targets."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from ranvier.engines.interface import Array
from ranvier.model.ensemble import sample_indices
from ranvier.report import style

BINS = 20
MOST_TIMES = 400


def predictions(predicted: Array, actual: Array, ax: Axes) -> None:
    _scatter(ax, predicted, actual, "Actual")
    style.guide(ax, through=float(np.median(predicted)))


def residuals(predicted: Array, actual: Array, ax: Axes) -> None:
    """With the median and the middle 80% among rows of about the same prediction."""
    errors = actual - predicted
    _scatter(ax, predicted, errors, "Actual \N{MINUS SIGN} predicted")
    style.guide(ax, through=float(np.median(predicted)), slope=0)
    if (count := min(BINS, len(errors) // 30)) > 1:
        groups = np.array_split(np.argsort(predicted), count)
        at = [np.median(predicted[rows]) for rows in groups]
        low, middle, high = np.transpose([np.quantile(errors[g], [0.1, 0.5, 0.9]) for g in groups])
        band = ax.fill_between(at, low, high, color=style.ORANGE, alpha=0.2, linewidth=0)
        line = ax.plot(at, middle, color=style.ORANGE, linewidth=1.6)
        style.legend(ax, [*line, band], ["median", "middle 80%"], "upper left")


def over_time(predicted: Array, actual: Array, times: Array, name: str, ax: Axes) -> None:
    """The means of the rows that share a time, or of a few times in a row if there are many."""
    known = ~np.isnat(times)
    distinct, bins = np.unique(times[known], return_inverse=True)
    step = len(distinct) // MOST_TIMES + 1
    rows, lines = np.bincount(bins // step), []
    for values, colour in (actual, style.MUTED), (predicted, style.BLUE):
        means = np.bincount(bins // step, values[known]) / rows
        lines += ax.plot(distinct[::step], means, color=colour, linewidth=1.2)
    style.dress(ax, style.literal(name, 40))
    style.date_axis(ax)
    ax.yaxis.set_major_formatter(style.short_numbers())
    style.legend(ax, lines, ["actual", "predicted"], "best")


def _scatter(ax: Axes, predicted: Array, heights: Array, name: str) -> None:
    shown = sample_indices(len(predicted), style.MOST_POINTS)
    alpha = float(np.clip(12 / np.sqrt(len(shown)), 0.2, 0.8))
    ax.scatter(predicted[shown], heights[shown], 11, style.BLUE, alpha=alpha, lw=0, rasterized=True)
    style.dress(ax, "Predicted", name)
    ax.locator_params(axis="x", nbins=6)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(style.short_numbers())
