"""What the plots have in common: colours, axes, and users' words shown just as they are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import FuncFormatter
from matplotlib.typing import LegendLocType
from numpy.typing import NDArray

from ranvier.report.wording import number, shortened

BLUE, ORANGE = "#2563b0", "#e2702a"
INK, MUTED, FAINT = "#1f2937", "#6b7280", "#e5e7eb"
PALETTE = (
    *(BLUE, ORANGE, "#1f9d74", "#c2417f", "#7c5cc4"),
    *("#c9a10e", "#3bb0d4", "#8a5a3c", "#7fa832", "#5b6472"),
)
SHADES = LinearSegmentedColormap.from_list("shades", ["#f6f9fd", "#8db4e2", "#17457f"])
SIGNS = LinearSegmentedColormap.from_list("signs", ["#b5480c", "#ffffff", "#17457f"])

MOST_POINTS = 3000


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


def guide(ax: Axes, through: float = 0, slope: float = 1) -> None:
    """The line on which the marks would lie if the model were perfect, or guessing."""
    ax.axline((through, through * slope), slope=slope, color=MUTED, linewidth=0.8, dashes=(4, 3))


def legend(ax: Axes, marks: Sequence[Artist], words: Sequence[str], place: LegendLocType) -> None:
    # The words go in afterwards, since matplotlib skips those that start with an underscore.
    box = ax.legend(marks, [" "] * len(marks), loc=place, fontsize="small", edgecolor="none")
    for text, word in zip(box.get_texts(), words, strict=True):
        text.set(text=word, color=INK)


def ranking(ax: Axes, names: Sequence[str], sizes: NDArray[np.float64], marks: list[str]) -> None:
    """Bars from the top down, each with its name before it and a mark after it."""
    bars = ax.barh(range(len(names)), sizes, height=0.68, color=BLUE)
    ax.bar_label(bars, marks, padding=4, color=MUTED, fontsize="small")
    ax.set_yticks(range(len(names)), names)
    ax.set(xticks=[], ylim=(max(len(names), 6) - 0.4, -0.6))
    ax.margins(x=0.14)
    ax.grid(False)
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(axis="y", labelcolor=INK)
