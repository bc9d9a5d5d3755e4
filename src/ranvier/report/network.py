"""Plots of the networks themselves: a diagram, the first layer's weights, and learning curves."""

from __future__ import annotations

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ranvier.engines.interface import Array
from ranvier.model import Model
from ranvier.model.ensemble import sample_indices
from ranvier.report import style
from ranvier.report.style import literal
from ranvier.report.summary import losses_of

MOST_UNITS, MOST_LAYERS = 8, 8
MOST_UNITS_AS_IMAGES = 35
MOST_CURVES, MOST_EPOCHS = 16, 500


def diagram(model: Model, ax: Axes) -> None:
    """A few units of each layer, joined by their weights."""
    parameters = model.ensemble.members[0]
    layers, embeds = parameters.network.layers, bool(parameters.network.embedding)
    stages = [(layers[0].inputs, "embedded" if embeds else "inputs")]
    stages += [(layer.outputs, layer.activation.name) for layer in layers[:-1]]
    stages += [(layers[-1].outputs, model.target.output_name or model.target.loss.output.name)]
    drawn = _ends(len(stages), MOST_LAYERS)
    for x, stage in enumerate(drawn):
        width, name = stages[stage]
        _units(ax, x, width, f"{width:,}", literal(name, 14))
        if stage - 1 in drawn:
            _edges(ax, x, parameters.weights[stage - 1])
        elif stage:
            skipped = f"{len(stages) - len(drawn):,} more layers"
            ax.text(x - 0.5, 0, skipped, ha="center", va="center", rotation=90, color=style.MUTED)
    if embeds:
        _embedding(ax, len(model.columns))
    ax.set(xlim=(-0.35 - embeds, len(drawn) - 0.65), ylim=(6.6, -4.6))
    ax.set_axis_off()


def _ends(count: int, most: int) -> list[int]:
    return [i for i in range(count) if not most // 2 <= i < count - most // 2]


def _heights(width: int) -> Array:
    """With a gap where units are left out."""
    heights = np.arange(min(width, MOST_UNITS)) - (min(width, MOST_UNITS) - 1) / 2
    heights += 0.5 * np.sign(heights) * (width > MOST_UNITS)
    return heights


def _units(ax: Axes, x: float, width: int, title: str, remark: str) -> None:
    heights = _heights(width)
    ax.scatter(np.full(len(heights), x), heights, 95, "white", edgecolors=style.INK, zorder=3)
    if width > MOST_UNITS:
        ax.scatter([x] * 3, [-0.25, 0, 0.25], 4, style.INK, linewidths=0, zorder=3)
    ax.text(x, 5.3, title, ha="center", va="center", color=style.INK, weight="bold")
    ax.text(x, 6.1, remark, ha="center", va="center", color=style.MUTED, size="small")


def _edges(ax: Axes, x: int, weights: Array) -> None:
    units = (sample_indices(width, MOST_UNITS) for width in weights.shape)
    shown = weights[np.ix_(*units)].ravel()
    sizes = np.nan_to_num(abs(shown) / (abs(shown).max() or 1))
    colours = to_rgba_array(np.where(shown < 0, style.ORANGE, style.BLUE), 0.1 + 0.6 * sizes)
    pairs = itertools.product(*map(_heights, weights.shape))
    lines = [[(x - 1, start), (x, end)] for start, end in pairs]
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=0.4 + 1.1 * sizes))


def _embedding(ax: Axes, columns: int) -> None:
    _units(ax, -1, columns, f"{columns:,}", "columns")
    for height in _heights(columns):
        ax.plot([-1, -0.5], [height, height], color="#c7ccd4", linewidth=0.8, zorder=1)
    ax.hlines(_heights(MOST_UNITS + 1), -0.5, 0, color="#c7ccd4", linewidth=0.8, zorder=1)
    box = FancyBboxPatch((-0.62, -4.4), 0.24, 8.8, "square,pad=0", fc="#e8f0fa", ec="#8db4e2")
    ax.add_patch(box)
    ax.text(-0.5, 0, "embeddings", rotation=90, ha="center", va="center", color=style.BLUE)


def first_layer(model: Model, image_shape: tuple[int, ...], ax: Axes) -> None:
    """The units whose weights are largest."""
    weights = model.ensemble.members[0].weights[0]
    largest = np.argsort(-np.linalg.norm(weights, axis=0), kind="stable")[:MOST_UNITS_AS_IMAGES]
    style.signed_tiles(weights[:, largest].T.reshape(-1, *image_shape), (), ax)


def learning_curves(model: Model, ax: Axes) -> None:
    """A validation loss shares the training loss's axis, and anything else has one of its own."""
    losses = [np.array(each, float) for each in losses_of(model)[:MOST_CURVES]]
    if model.state:
        measure = "loss" if model.settings.get("stopping_metric") == "loss" else "score"
        sign = -1 if measure == "loss" else 1
        validation = [sign * np.array(model.state.history.validation_score, float)]
    else:
        measure = "loss" if model.target.loss.output.name == "softmax" else "error"
        validation = [np.array(each.validation_loss) for each in model.curves[:MOST_CURVES]]
    lines = _lines(ax, losses, style.BLUE)
    style.dress(ax, "Epoch", "Loss")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    _scale(ax, np.concatenate(losses + validation * (measure == "loss")))
    if not np.isfinite(np.concatenate(validation)).any():
        style.legend(ax, lines, ["training"], "upper right")
    elif measure == "loss":
        lines += _lines(ax, validation, style.ORANGE)
        style.legend(ax, lines, ["training", "validation"], "upper right")
    else:
        ax = ax.twinx()
        lines += _lines(ax, validation, style.ORANGE)
        style.dress(ax, y=f"Validation {measure}")
        ax.grid(False)
        ax.tick_params(axis="y", labelcolor=style.ORANGE)
        words = ["training loss", f"validation {measure}"]
        style.legend(ax, lines, words, "center right" if measure == "score" else "upper right")


def _lines(ax: Axes, curves: list[Array], colour: str) -> list[Line2D]:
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
