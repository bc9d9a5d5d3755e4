"""What the plots share: colours, axes, tiles of images, and users' words as they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter

from ranvier.engines.interface import Array
from ranvier.messages import number, shortened

BLUE, ORANGE = "#2563b0", "#e2702a"
PALE_BLUE = "#8db4e2"
INK, MUTED, FAINT = "#1f2937", "#6b7280", "#e5e7eb"
PALETTE = (
    *(BLUE, ORANGE, "#1f9d74", "#c2417f", "#7c5cc4"),
    *("#c9a10e", "#3bb0d4", "#8a5a3c", "#7fa832", "#5b6472"),
)
SHADES = LinearSegmentedColormap.from_list("shades", ["#f6f9fd", "#8db4e2", "#17457f"])
SIGNS = LinearSegmentedColormap.from_list("signs", ["#b5480c", "#ffffff", "#17457f"])

MOST_POINTS = 3000
MOST_PIXELS_ACROSS = 96


def literal(value: object, most: int = 24) -> str:
    """A name or a label that matplotlib will not read as mathematics."""
    return shortened(value, most).replace("$", r"\$")


def dress(ax: Axes, x: str = "", y: str = "") -> None:
    """Label the axes, and make the frame and the grid recede."""
    ax.set_xlabel(x, color=MUTED)
    ax.set_ylabel(y, color=MUTED)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color("#c7ccd4")
    ax.tick_params(which="both", colors=MUTED, length=0, pad=5, labelsize="small")
    ax.grid(color=FAINT, linewidth=0.6)
    ax.set_axisbelow(True)


def short_numbers() -> FuncFormatter:
    """Ticks that need no offset or factor in the corner."""
    return FuncFormatter(lambda value, _: number(value, digits=7))


def date_axis(ax: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    ax.xaxis.set(major_locator=locator, major_formatter=formatter)


def guide(ax: Axes, through: float = 0, slope: float = 1) -> None:
    """The line on which the marks would lie if the model were perfect, or guessing."""
    ax.axline((through, through * slope), slope=slope, color=MUTED, linewidth=0.8, dashes=(4, 3))


def legend(ax: Axes, marks: Sequence[Artist], words: Sequence[str], place: Any) -> None:
    # The words go in afterwards, since matplotlib skips those that start with an underscore.
    box = ax.legend(marks, [" "] * len(marks), loc=place, fontsize="small", edgecolor="none")
    for text, word in zip(box.get_texts(), words, strict=True):
        text.set(text=word, color=INK)


def ranking(
    ax: Axes,
    names: Sequence[str],
    sizes: Array,
    marks: list[str],
    colour: Any = BLUE,
    **options: Any,
) -> None:
    """Bars from the top down, each with its name before it and a mark after it."""
    bars = ax.barh(range(len(names)), sizes, height=0.68, color=colour, **options)
    ax.bar_label(bars, marks, padding=4, color=MUTED, fontsize="small")
    ax.set_yticks(range(len(names)), names)
    ax.set(xticks=[], ylim=(max(len(names), 6) - 0.4, -0.6))
    ax.margins(x=0.14)
    ax.grid(False)
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(axis="y", labelcolor=INK)


def image_tiles(images: Array, captions: Sequence[tuple[str, str]], ax: Axes) -> None:
    """Each image above two lines of text."""
    low, high = float(images.min()), float(images.max())
    levels = (images.astype(float) - low) / (high - low or 1)
    is_ink = np.median(levels) < 0.1  # Strokes on a ground of zeros read best as dark on light.
    _tiles(ax, levels, captions, cmap="gray_r" if is_ink else "gray", vmin=0, vmax=1)


def signed_tiles(maps: Array, captions: Sequence[tuple[str, str]], ax: Axes) -> None:
    """Blue for positive and orange for negative, each on its own scale, with channels averaged."""
    maps = maps.reshape(len(maps), *_drawn_shape(maps.shape[1:])).mean(axis=3)
    reach = np.quantile(abs(maps), 0.995, axis=(1, 2), keepdims=True)
    _tiles(ax, maps / np.where(reach > 0, reach, 1), captions, cmap=SIGNS, vmin=-1, vmax=1)


def _drawn_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Height, width and channels."""
    return (1, shape[0], 1) if len(shape) == 1 else (shape[0], shape[1], math.prod(shape[2:]))


def _tiles(ax: Axes, images: Array, captions: Sequence[tuple[str, str]], **colours: Any) -> None:
    """Lay out unit squares in about the axis's shape."""
    box, count = ax.get_window_extent(), len(images)
    below = 0.5 if captions else 0.08
    best = math.sqrt(count * (1 + below) / 1.08 * box.width / box.height)
    across = min(range(1, 17), key=lambda n: abs(n - best) + (-count % n) / 3)
    height, width, channels = _drawn_shape(images.shape[1:])
    step = math.ceil(max(height, width) / MOST_PIXELS_ACROSS)
    half_width, half_height = (side / max(height, width) / 2 for side in (width, height))
    for i, image in enumerate(images.reshape(-1, height, width, channels)[:, ::step, ::step]):
        x, y = i % across * 1.08 + 0.5, i // across * (1 + below) + 0.5
        left, right, foot, head = x - half_width, x + half_width, y + half_height, y - half_height
        shown = image if channels in (3, 4) else image.mean(axis=2)
        ax.imshow(shown, extent=(left, right, foot, head), interpolation="none", **colours)
        ax.fill([left, right, right, left], [foot, foot, head, head], fill=False, ec=FAINT)
        if captions:
            for line, drop, colour in zip(captions[i], (0.64, 0.85), (INK, ORANGE), strict=True):
                ax.text(x, y + drop, line, color=colour, ha="center", va="center", size="x-small")
    ax.set(xlim=(-0.04, across * 1.08), ylim=(math.ceil(count / across) * (1 + below), -0.04))
    ax.set_axis_off()
