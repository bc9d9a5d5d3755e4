"""Plots of a classifier's answers."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import auc, roc_curve

from ranvier.engines.interface import Array
from ranvier.report import style
from ranvier.report.answers import Verdicts
from ranvier.report.style import literal

MOST_IN_MATRIX = 26
MOST_WITH_COUNTS = 14
BINS = 10


def confusion_matrix(verdicts: Verdicts, ax: Axes) -> None:
    """Shaded by each cell's share of its row. Of many classes, those with the most mistakes."""
    mistakes = (verdicts.truth != verdicts.chosen).sum(axis=0)
    most = MOST_IN_MATRIX if len(mistakes) <= MOST_IN_MATRIX else MOST_WITH_COUNTS - 1
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:most])
    names = [literal(verdicts.classes[i], 18) for i in shown]
    truth, chosen = verdicts.truth[:, shown], verdicts.chosen[:, shown]
    if verdicts.multilabel:
        outcomes = {
            "found": truth & chosen,
            "missed": truth & ~chosen,
            "false alarm": ~truth & chosen,
            "rightly absent": ~truth & ~chosen,
        }
        style.dress(ax, y="Label")
        _grid(ax, np.stack(list(outcomes.values())).sum(axis=1).T, names, list(outcomes))
        return
    truth, chosen = (np.column_stack([each, ~each.any(axis=1)]) for each in (truth, chosen))
    counts = truth.T.astype(float) @ chosen.astype(float)
    size = len(names) + bool(counts[-1].any() or counts[:, -1].any())
    names = [*names, "(others)"][:size]
    style.dress(ax, "Predicted", "Actual")
    _grid(ax, counts[:size, :size], names, names)


def _grid(ax: Axes, counts: Array, rows: list[str], columns: list[str]) -> None:
    # The root lets the few mistakes of a good model show.
    shades = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    ax.pcolormesh(shades, cmap=style.SHADES, vmin=0, vmax=1, edgecolors="white", linewidth=0.8)
    slanted = len(columns) * max(map(len, columns)) > 60
    turn = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    ax.set_xticks(np.arange(len(columns)) + 0.5, columns, **turn)  # type: ignore[arg-type]
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows)
    ax.invert_yaxis()
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(labelcolor=style.INK)
    if len(columns) <= MOST_WITH_COUNTS:
        size = "large" if len(rows) < 5 else "small" if len(rows) < 9 else "x-small"
        for (row, column), count in np.ndenumerate(counts):
            if count or len(columns) < 5:
                colour = "white" if shades[row, column] > 0.65 else style.INK
                place = column + 0.5, row + 0.5
                ax.text(*place, f"{count:,.0f}", color=colour, size=size, ha="center", va="center")


def roc(verdicts: Verdicts, ax: Axes) -> None:
    """Each of the commonest classes against the rest. If all keep to the corner, it is enlarged."""
    lines, words, bend = [], [], 0.0
    for i, colour in zip(verdicts.commonest(len(style.PALETTE)), style.PALETTE, strict=False):
        false_alarms, found, _ = roc_curve(verdicts.truth[:, i], verdicts.scores[:, i])
        bend = max(bend, np.maximum(false_alarms, 1 - found).min())
        # A few hundred points along the curve, closest together at its middle.
        along = 1 + np.linspace(-1, 1, 500) ** 3
        kept = np.unique(np.searchsorted(false_alarms + found, along))
        lines += ax.plot(false_alarms[kept], found[kept], color=colour, linewidth=1.6)
        words.append(f"{literal(verdicts.classes[i])}: AUC {auc(false_alarms, found):.4f}")
    _unit_square(ax, "False positive rate", "True positive rate")
    if 0 < bend < 0.05:
        ax.set(xlim=(-0.004, 0.2), ylim=(0.8, 1.004))
        ax.locator_params(nbins=5, steps=[5])
    if lines:
        style.legend(ax, lines, words, "lower right")


def calibration(verdicts: Verdicts, ax: Axes) -> None:
    """How often what was given a probability came true, with 95% Wilson intervals."""
    if not verdicts.are_probabilities:
        raise ValueError("calibration is a property of probabilities, and this model gives margins")
    if verdicts.multilabel:
        said, happened, of = verdicts.scores.ravel(), verdicts.truth.ravel(), "a label"
    elif len(verdicts.classes) == 2:
        said, happened = verdicts.scores[:, 1], verdicts.truth[:, 1]
        of = f"“{literal(verdicts.classes[1])}”"
    else:
        said, happened, of = verdicts.scores.max(axis=1), ~verdicts.wrong, "the predicted class"
    bins = np.minimum(said * BINS, BINS - 1).astype(int)
    filled = np.flatnonzero(np.bincount(bins))
    n = np.bincount(bins)[filled]
    mean, share = (np.bincount(bins, each)[filled] / n for each in (said, happened))
    z_squared = 1.96**2
    middle = (n * share + z_squared / 2) / (n + z_squared)
    reach = np.sqrt(z_squared * (n * share * (1 - share) + z_squared / 4)) / (n + z_squared)
    ax.plot(mean, share, "o-", color=style.BLUE, linewidth=1.6, markersize=4.5)
    ax.vlines(mean, middle - reach, middle + reach, color=style.BLUE, alpha=0.25, linewidth=4.5)
    _unit_square(ax, f"Probability given to {of}", "Share that came true")


def _unit_square(ax: Axes, x: str, y: str) -> None:
    style.dress(ax, x, y)
    style.guide(ax)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
