"""Learning curves."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ranvier.engines.interface import Array
from ranvier.report import style
from ranvier.report.subject import Subject

MOST_CURVES = 16
MOST_EPOCHS = 500


def learning_curves(subject: Subject, ax: Axes) -> None:
    """A held-out loss shares the training loss's axis, and anything else has one of its own."""
    curves = subject.curves[:MOST_CURVES]
    losses, held_out = [curve.loss for curve in curves], [curve.held_out for curve in curves]
    lines, measure = _draw(ax, losses, style.BLUE), subject.held_out_measure
    style.dress(ax, "Epoch", "Loss")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    _scale(ax, np.concatenate(losses + held_out * (measure == "loss")))
    if not np.isfinite(np.concatenate(held_out)).any():
        style.legend(ax, lines, ["training"], "upper right")
    elif measure == "loss":
        lines += _draw(ax, held_out, style.ORANGE)
        style.legend(ax, lines, ["training", "held out"], "upper right")
    else:
        ax = ax.twinx()
        lines += _draw(ax, held_out, style.ORANGE)
        style.dress(ax, y=f"Held-out {measure}")
        ax.grid(False)
        ax.tick_params(axis="y", labelcolor=style.ORANGE)
        words = ["training loss", f"held-out {measure}"]
        style.legend(ax, lines, words, "center right" if measure == "score" else "upper right")


def _draw(ax: Axes, curves: list[Array], colour: str) -> list[Line2D]:
    for values in curves:
        epochs = np.flatnonzero(np.isfinite(values))
        if len(epochs) > MOST_EPOCHS:
            epochs = epochs[np.linspace(0, len(epochs) - 1, MOST_EPOCHS).astype(int)]
        width, alpha = (1.8, 1) if len(curves) == 1 else (1.1, 0.55)
        marker = "o" if len(epochs) < 3 else ""
        ax.plot(epochs + 1, values[epochs], color=colour, lw=width, alpha=alpha, marker=marker)
    return [Line2D([], [], color=colour, linewidth=1.8)]


def _scale(ax: Axes, values: Array) -> None:
    """Logarithmic, if the first epochs would otherwise flatten the rest."""
    finite = values[np.isfinite(values)]
    if len(finite) and 0 < 10 * finite.min() < finite.max():
        ax.set_yscale("log")
        if finite.max() < 300 * finite.min():
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(style.short_numbers())
