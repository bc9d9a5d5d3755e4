"""Plots of a classifier's predictions, and its table of thresholds."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ranvier.engines.interface import Array
from ranvier.model.metrics import ranked_counts
from ranvier.report import style
from ranvier.report.results import Classes
from ranvier.report.style import literal

MOST_IN_MATRIX = 26
MOST_WITH_COUNTS = 14
BINS = 10
RARE = 0.1
FLAGGED_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)
FEWEST_FLAGGED, LEAST_RECALL = 10, 0.2
"""A threshold is not listed if it flags too few rows to find this share of the class."""


def confusion_matrix(classes: Classes, ax: Axes) -> None:
    """Shaded by each cell's share of its row. Of many classes, those with the most mistakes."""
    mistakes = (classes.actual != classes.predicted).sum(axis=0)
    most = MOST_IN_MATRIX if len(mistakes) <= MOST_IN_MATRIX else MOST_WITH_COUNTS - 1
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:most])
    names = [literal(classes.names[i], 18) for i in shown]
    actual, predicted = classes.actual[:, shown], classes.predicted[:, shown]
    if classes.multilabel:
        outcomes = {
            "true positive": actual & predicted,
            "false negative": actual & ~predicted,
            "false positive": ~actual & predicted,
            "true negative": ~actual & ~predicted,
        }
        style.dress(ax, y="Label")
        _grid(ax, np.stack(list(outcomes.values())).sum(axis=1).T, names, list(outcomes))
        return
    actual, predicted = (np.column_stack([each, ~each.any(axis=1)]) for each in (actual, predicted))
    counts = actual.T.astype(float) @ predicted.astype(float)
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


def _counts(classes: Classes, index: int) -> tuple[Array, ...]:
    return ranked_counts(classes.actual[:, index], classes.scores[:, index], classes.weights)


def roc(classes: Classes, ax: Axes) -> None:
    """Each of the commonest classes against the rest. If all keep to the corner, it is enlarged."""
    lines, words, bend = [], [], 0.0
    for i, colour in zip(classes.commonest(len(style.PALETTE)), style.PALETTE, strict=False):
        true, false = (np.append(0, each / each[-1]) for each in _counts(classes, i)[1:])
        bend = max(bend, np.maximum(false, 1 - true).min())
        # A few hundred points along the curve, closest together at its middle.
        kept = np.unique(np.searchsorted(false + true, 1 + np.linspace(-1, 1, 500) ** 3))
        lines += ax.plot(false[kept], true[kept], color=colour, linewidth=1.6)
        words.append(f"{literal(classes.names[i])}: AUC {np.trapezoid(true, false):.4f}")
    _unit_square(ax, "False positive rate", "True positive rate")
    style.guide(ax)
    if 0 < bend < 0.05:
        ax.set(xlim=(-0.004, 0.2), ylim=(0.8, 1.004))
        ax.locator_params(nbins=5, steps=[5])
    if lines:
        style.legend(ax, lines, words, "lower right")


def precision_recall(classes: Classes, ax: Axes) -> None:
    """Each of the commonest classes against the rest, with a dot where the model decides."""
    lines, words = [], []
    for i, colour in zip(classes.commonest(len(style.PALETTE)), style.PALETTE, strict=False):
        _, true, false = _counts(classes, i)
        recall, precision = true / true[-1], true / (true + false)
        kept = np.unique([*np.searchsorted(recall, np.linspace(0, 1, 500)), len(recall) - 1])
        lines += ax.plot(recall[kept], precision[kept], color=colour, linewidth=1.6)
        average = np.diff(recall, prepend=0) @ precision
        words.append(f"{literal(classes.names[i])}: average precision {average:.4f}")
        if (own := _own_cut(classes, i)) >= 0:
            ax.scatter(recall[own], precision[own], 45, colour, edgecolors="white", zorder=3)
        if classes.positive is not None:
            ax.axhline(precision[-1], color=style.MUTED, linewidth=0.8, dashes=(4, 3))
    _unit_square(ax, "Recall", "Precision")
    if lines:
        style.legend(ax, lines, words, "best")


def _own_cut(classes: Classes, index: int) -> int:
    """The place among the falling scores of the last that is flagged. -1 if none is, or if no
    threshold decides, as among several classes."""
    if classes.positive is None:
        return -1
    return len(np.unique(classes.scores[classes.predicted[:, index], index])) - 1


def threshold_table(classes: Classes) -> tuple[list[list[str]], int]:
    """A header and a line for each of some thresholds; and which line is the model's own."""
    assert classes.positive is not None
    scores, true, false = _counts(classes, classes.positive)
    flagged, own = true + false, _own_cut(classes, classes.positive)
    least = max(FEWEST_FLAGGED / len(classes.actual), LEAST_RECALL * true[-1] / flagged[-1])
    shares = [each for each in FLAGGED_SHARES if each >= least]
    cuts = sorted({*flagged.searchsorted(np.multiply(shares, flagged[-1])).tolist(), own} - {-1})
    precision, recall = true / flagged, true / true[-1]
    lines = [
        [
            _threshold_text(scores, i, classes.threshold if i == own else scores[i]),
            f"{flagged[i]:,.0f} ({flagged[i] / flagged[-1]:.1%})",
            f"{precision[i]:.1%}",
            f"{recall[i]:.1%}",
            f"{precision[i] / precision[-1]:.1f}",
        ]
        for i in cuts
    ]
    header = ["Threshold", "Flagged", "Precision", "Recall", "Lift"]
    return [header, *lines], cuts.index(own) + 1 if own in cuts else 0


def _threshold_text(falling: Array, cut: int, threshold: float) -> str:
    """In the fewest digits that flag the same rows, so that it can be passed to `--threshold`."""
    below = falling[cut + 1] if cut + 1 < len(falling) else -np.inf
    wanted = (threshold, (falling[cut] + below) / 2)
    texts = (f"{value:.{digits}g}" for digits in range(3, 10) for value in wanted)
    return next((text for text in texts if below < float(text) <= falling[cut]), str(threshold))


def calibration(classes: Classes, ax: Axes) -> None:
    """How often what was given a probability came true, with 95% Wilson intervals."""
    if not classes.are_probabilities:
        raise ValueError("calibration is a property of probabilities, and this model gives margins")
    if classes.multilabel:
        said, happened, of = classes.scores.ravel(), classes.actual.ravel(), "a label"
    elif (positive := classes.positive) is not None:
        said, happened = classes.scores[:, positive], classes.actual[:, positive]
        of = f"“{literal(classes.names[positive])}”"
    else:
        top = np.arange(len(classes.scores)), classes.scores.argmax(axis=1)
        said, happened, of = classes.scores[top], classes.actual[top], "the likeliest class"
    weights = np.ones(len(classes.scores)) if classes.weights is None else classes.weights
    weights = weights.repeat(len(said) // len(weights))
    # For a rare class, even bins would put nearly every row in the first.
    is_rare = 0 < (usual := np.average(happened, weights=weights)) < RARE
    edges = usual * 2.0 ** np.arange(-3, 20) if is_rare else np.arange(1, BINS) / BINS
    bins = np.unique(edges.searchsorted(said, "right"), return_inverse=True)[1]
    total, given, hits, squares = (
        np.bincount(bins, weights * each) for each in (1, said, happened, weights)
    )
    mean, share, n, z_squared = given / total, hits / total, total**2 / squares, 1.96**2
    middle = (n * share + z_squared / 2) / (n + z_squared)
    reach = np.sqrt(z_squared * (n * abs(share * (1 - share)) + z_squared / 4)) / (n + z_squared)
    ax.plot(mean, share, "o-", color=style.BLUE, linewidth=1.6, markersize=4.5, clip_on=False)
    ax.vlines(mean, middle - reach, middle + reach, color=style.BLUE, alpha=0.25, linewidth=4.5)
    _unit_square(ax, f"Probability given to {of}", "Share that came true")
    ax.plot([0, 1], [0, 1], color=style.MUTED, linewidth=0.8, dashes=(4, 3))
    if is_rare:
        _root_scale(ax, min(1.3 * max(mean.max(), share.max()), 1))


def _root_scale(ax: Axes, top: float) -> None:
    """It spreads out small probabilities, and unlike a logarithm has room for 0."""
    rounds = np.outer(10.0 ** np.arange(-5, 1), [1, 2, 5]).ravel()
    ticks = [0, *rounds[(top / 60 < rounds) & (rounds <= top)]]
    ax.set_xscale("function", functions=(lambda x: np.sqrt(abs(x)), np.square))
    ax.set_yscale("function", functions=(lambda x: np.sqrt(abs(x)), np.square))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
    ax.set(xlim=(0, top), ylim=(0, top))


def _unit_square(ax: Axes, x: str, y: str) -> None:
    style.dress(ax, x, y)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
