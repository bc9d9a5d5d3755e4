"""Many small pictures on one axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ranvier.engines.interface import Array
from ranvier.report import style
from ranvier.report.answers import Mistake
from ranvier.report.style import literal

MOST_PIXELS_ACROSS = 96
MOST_UNITS = 35


def mistaken(pictures: Array, mistakes: Sequence[Mistake], ax: Axes) -> None:
    """Each picture above its true label and the model's answer."""
    low, high = float(pictures.min()), float(pictures.max())
    levels = (pictures.astype(float) - low) / (high - low or 1)
    is_ink = np.median(levels) < 0.1  # Strokes on a ground of zeros read best as dark on light.
    places = _tiles(ax, levels, below=0.5, cmap="gray_r" if is_ink else "gray", vmin=0, vmax=1)
    for (x, y), mistake in zip(places, mistakes, strict=True):
        words: dict[str, Any] = {"ha": "center", "va": "center", "size": "x-small"}
        ax.text(x, y + 0.14, f"is {literal(mistake.truth, 11)}", color=style.INK, **words)
        ax.text(x, y + 0.35, f"said {literal(mistake.answer, 9)}", color=style.ORANGE, **words)


def first_layer(weights: Array, shape: tuple[int, ...], ax: Axes) -> None:
    """The units whose weights are largest, each on a scale of its own, with colours averaged."""
    largest = np.argsort(-np.linalg.norm(weights, axis=0), kind="stable")[:MOST_UNITS]
    units = weights[:, largest].T.reshape(len(largest), *_drawn_shape(shape)).mean(axis=3)
    reach = np.quantile(abs(units), 0.995, axis=(1, 2), keepdims=True)
    _tiles(ax, units / np.where(reach > 0, reach, 1), below=0.08, cmap=style.SIGNS, vmin=-1, vmax=1)


def _drawn_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Height, width and channels."""
    return (1, shape[0], 1) if len(shape) == 1 else (shape[0], shape[1], math.prod(shape[2:]))


def _tiles(ax: Axes, pictures: Array, below: float, **colours: Any) -> list[tuple[float, float]]:
    """Lay out unit squares in about the axis's shape. Returns the middle of each one's foot."""
    box, count = ax.get_window_extent(), len(pictures)
    best = math.sqrt(count * (1 + below) / 1.08 * box.width / box.height)
    across = min(range(1, 17), key=lambda n: abs(n - best) + (-count % n) / 3)
    height, width, channels = _drawn_shape(pictures.shape[1:])
    step = math.ceil(max(height, width) / MOST_PIXELS_ACROSS)
    half_width, half_height = (side / max(height, width) / 2 for side in (width, height))
    places = []
    for i, picture in enumerate(pictures.reshape(-1, height, width, channels)[:, ::step, ::step]):
        x, y = i % across * 1.08 + 0.5, i // across * (1 + below) + 0.5
        left, right, foot, head = x - half_width, x + half_width, y + half_height, y - half_height
        shown = picture if channels in (3, 4) else picture.mean(axis=2)
        ax.imshow(shown, extent=(left, right, foot, head), interpolation="none", **colours)
        ax.fill([left, right, right, left], [foot, foot, head, head], fill=False, ec=style.FAINT)
        places.append((x, y + 0.5))
    ax.set(xlim=(-0.04, across * 1.08), ylim=(math.ceil(count / across) * (1 + below), -0.04))
    ax.set_axis_off()
    return places
