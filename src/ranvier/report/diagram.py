"""A drawing of a network."""

from __future__ import annotations

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import FancyBboxPatch

from ranvier.engines.interface import Array
from ranvier.report import style
from ranvier.report.rows import some_of
from ranvier.report.style import literal
from ranvier.report.subject import Subject

MOST_UNITS = 8
MOST_LAYERS = 8


def network(subject: Subject, ax: Axes) -> None:
    """A few units of each layer, joined by their weights."""
    parameters = subject.members[0]
    layers, embeds = parameters.network.layers, bool(parameters.network.embedding)
    stages = [(layers[0].inputs, "embedded" if embeds else "inputs")]
    stages += [(layer.outputs, layer.activation.name) for layer in layers[:-1]]
    stages += [(layers[-1].outputs, subject.output_name)]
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
        _embedding(ax, len(subject.columns))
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
    units = (some_of(width, MOST_UNITS) for width in weights.shape)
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
