"""Rewrite the table and the picture in activations.md from the registry of activations.

Run `python docs/plot_activations.py` after adding or changing one.
"""

import math
import re
from pathlib import Path

import numpy as np

from ranvier.formulas.activations import ACTIVATIONS, Activation

PAGE = Path(__file__).with_name("activations.md")
PICTURE = PAGE.with_suffix(".svg")
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
FAR, COLUMNS = 1e9, 6


def curves(activation: Activation, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a = activation.value(z)
    return a, activation.slope(z, a)


def table() -> str:
    rows = [["Name", "Least", "Greatest", "f(-1)", "f(0)", "f(1)", "Steepest slope"], ["---"] * 7]
    z = np.concatenate([[-FAR, FAR, -1e-9], np.linspace(-8, 8, 16_001)])
    for name, activation in ACTIVATIONS.items():
        a, slope = curves(activation, z)
        figures = [a.min(), a.max(), *activation.value(np.array([-1.0, 0, 1])), slope.max()]
        rows.append([f"`{name}`", *map(_rounded, figures)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _rounded(number: float) -> str:
    if abs(number) > math.sqrt(FAR):
        return "∞" if number > 0 else "-∞"
    return f"{round(number, 3) + 0:g}"  # Adding 0 clears the sign of -0.


def draw() -> None:
    from matplotlib import pyplot, rcParams

    # Text stays text, which is smaller, and the same code gives the same file.
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "activations", "font.size": 9})
    rows = math.ceil(len(ACTIVATIONS) / COLUMNS)
    figure = pyplot.figure(figsize=(9, 1.7 * rows), layout="constrained")
    z = np.linspace(-4, 4, 200)
    for place, (name, activation) in enumerate(ACTIVATIONS.items(), start=1):
        axes = figure.add_subplot(rows, COLUMNS, place, title=name, xlim=(-4, 4), ylim=(-2, 3))
        a, slope = curves(activation, z)
        axes.plot(z, a, label="value")
        axes.plot(z, slope, "--", label="slope")
        axes.set(xticks=[-3, 0, 3], yticks=[-1, 0, 1, 2])
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=axes.lines, loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(table(), PAGE.read_text("utf-8"), count=1), "utf-8")
    draw()
