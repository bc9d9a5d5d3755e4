"""A model's answers over the plane of two columns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from scipy import sparse

from ranvier.engines.interface import Array
from ranvier.features import Table, as_table
from ranvier.features.schema import NumberColumn, read_strictly
from ranvier.features.table import TEXT, Cells
from ranvier.messages import quote
from ranvier.report import style
from ranvier.report.answers import Verdicts
from ranvier.report.style import literal
from ranvier.report.subject import Subject

MOST_STEPS = 200
MOST_CELLS = 5_000_000
"""The grid's points times the table's columns or the classes."""


def decision_boundary(
    subject: Subject, X: Any, y: Any, columns: Sequence[int | str] | None, ax: Axes
) -> None:
    if subject.picture or sparse.issparse(X):
        raise ValueError("a decision boundary needs a dense table, not pictures or sparse rows")
    sample = subject.sample(X, y, style.MOST_POINTS)
    verdicts, table = sample.answers, as_table(sample.X, subject.names)
    if not isinstance(verdicts, Verdicts) or verdicts.multilabel:
        raise ValueError("a decision boundary needs a classifier that gives one class a row")
    pair = _two_columns(subject, columns)
    points = [read_strictly(column, table) for column in pair]
    size = max(len(subject.names), len(verdicts.classes))
    steps = int(np.clip(math.isqrt(MOST_CELLS // size), 20, MOST_STEPS))
    across, up = np.meshgrid(*(_span(each, steps) for each in points))
    grid = {name: np.repeat(_typical(cells), across.size) for name, cells in table.columns.items()}
    grid |= {table.find(pair[0].name): across.ravel(), table.find(pair[1].name): up.ravel()}
    scores = subject.class_scores(Table(grid, np.arange(across.size)))

    colours = to_rgba_array(style.PALETTE)
    regions = colours[scores.argmax(axis=1) % len(colours)]
    chance = 1 / max(len(verdicts.classes), 2)
    sureness = (scores.max(axis=1) - chance) / (1 - chance) if verdicts.are_probabilities else 0.7
    regions[:, 3] = 0.12 + 0.24 * np.clip(sureness, 0, 1)
    extent = (across.min(), across.max(), up.min(), up.max())
    ax.imshow(regions.reshape(steps, steps, 4), extent=extent, origin="lower", aspect="auto")
    of_points = colours[verdicts.truth.argmax(axis=1) % len(colours)]
    of_points[~verdicts.truth.any(axis=1)] = to_rgba_array("black")
    ax.scatter(points[0], points[1], s=18, c=of_points, edgecolors="white", linewidths=0.5)
    style.dress(ax, *(literal(column.name, 40) for column in pair))
    ax.grid(False)
    if len(verdicts.classes) <= len(colours):
        marks = [ax.scatter([], [], 24, [colour]) for colour in colours[: len(verdicts.classes)]]
        style.legend(ax, marks, [literal(label) for label in verdicts.classes], "best")


def _two_columns(subject: Subject, asked: Sequence[int | str] | None) -> list[NumberColumn]:
    numeric = {each.name: each for each in subject.columns if isinstance(each, NumberColumn)}
    if asked is None:
        asked = list(numeric)[:2]
    by_position = dict(enumerate(subject.names))
    names = [each if isinstance(each, str) else by_position.get(each) for each in asked]
    if len(names) != 2 or len(numeric.keys() & names) != 2:
        raise ValueError(
            "columns must be the names or positions of two of the model's columns of numbers, "
            f"{quote(list(numeric))}; got {asked!r}"
        )
    return [numeric[str(name)] for name in names]


def _span(values: Array, steps: int) -> Array:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    margin = 0.06 * (high - low) or 0.5
    return np.linspace(low - margin, high + margin, steps)


def _typical(cells: Cells) -> Cells:
    """The commonest text, or the middle one of the numbers or dates that are there."""
    if cells.dtype == TEXT:
        return np.array([Counter(cells.tolist()).most_common(1)[0][0]], TEXT)
    return np.sort(cells)[[np.count_nonzero(cells == cells) // 2]]
