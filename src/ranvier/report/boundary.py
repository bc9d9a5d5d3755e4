"""A classifier's decisions over a plane through its inputs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from ranvier.engines.interface import Array
from ranvier.features import Table
from ranvier.features.table import TEXT, Cells
from ranvier.messages import quote
from ranvier.model import Prediction
from ranvier.model.ensemble import sample_indices
from ranvier.report import style
from ranvier.report.results import Classes
from ranvier.report.style import literal

MOST_STEPS = 200
MOST_CELLS = 5_000_000
"""The grid's points times the table's columns or the classes."""
MOST_CANDIDATES, MOST_TRIAL_ROWS = 6, 500
WORTH_A_TILT = 0.02
"""Medians are easier to read, so a tilted plane must suit this share of the rows more."""


@dataclass(frozen=True, eq=False)
class Plane:
    """Two columns of numbers, and what stands in all the others."""

    pair: tuple[str, str]
    typical: Table
    """One row of medians and commonest categories."""
    fits: Mapping[str, Array]
    """If it is tilted: each other column of numbers' least-squares fit to 1 and the pair."""

    def rows(self, across: Array, up: Array) -> Table:
        columns = {name: cells.repeat(len(up)) for name, cells in self.typical.columns.items()}
        columns |= {name: a + b * across + c * up for name, (a, b, c) in self.fits.items()}
        columns |= {self.pair[0]: across, self.pair[1]: up}
        return replace(self.typical, columns=columns, row_numbers=np.arange(len(up)) + 1)


def decision_boundary(
    classes: Classes,
    table: Table,
    numbers: Mapping[str, Array],
    predict: Callable[[Table], Prediction],
    columns: Sequence[int | str] | None,
    ax: Axes,
) -> None:
    """`table` has the rows of `classes`, and `numbers` the values of its columns of numbers."""
    predicted = classes.predicted.argmax(axis=1)
    filled = {name: _filled(values) for name, values in numbers.items()}
    typical = {name: _typical(numbers.get(name, cells)) for name, cells in table.columns.items()}
    middle = replace(table.take(slice(1)), columns=typical)

    def agreement(plane: Plane, rows: Array) -> float:
        """The share of rows that keep their predicted class when moved onto the plane."""
        moved = plane.rows(*(filled[name][rows] for name in plane.pair))
        return float(np.mean(predict(moved).values[:, 0] == predicted[rows]))

    pairs, trial = (
        _pairs(table, filled, predicted, columns),
        sample_indices(len(table), MOST_TRIAL_ROWS),
    )
    planes = [Plane(pair, middle, fits) for pair in pairs for fits in ({}, _fits(filled, pair))]
    plane = max(planes, key=lambda each: agreement(each, trial) - WORTH_A_TILT * bool(each.fits))

    size = max(len(table.columns), len(classes.names))
    steps = int(np.clip(math.isqrt(MOST_CELLS // size), 20, MOST_STEPS))
    across, up = np.meshgrid(*(_span(filled[name], steps) for name in plane.pair))
    grid = predict(plane.rows(across.ravel(), up.ravel()))
    colours, chance = to_rgba_array(style.PALETTE), 1 / max(len(classes.names), 2)
    regions = colours[grid.values[:, 0] % len(colours)]
    sure = (
        (grid.scores[0].max(axis=1) - chance) / (1 - chance) if classes.are_probabilities else 0.7
    )
    regions[:, 3] = 0.12 + 0.24 * np.clip(sure, 0, 1)
    extent = (across.min(), across.max(), up.min(), up.max())
    ax.imshow(regions.reshape(steps, steps, 4), extent=extent, origin="lower", aspect="auto")

    of_points = colours[classes.actual.argmax(axis=1) % len(colours)]
    of_points[~classes.actual.any(axis=1)] = to_rgba_array("black")
    x, y = (numbers[name] for name in plane.pair)
    ax.scatter(x, y, s=18, c=of_points, edgecolors="white", linewidths=0.5)
    style.dress(ax, *(literal(name, 40) for name in plane.pair))
    ax.grid(False)
    if len(table.columns) > 2:
        others = "follow these two linearly" if plane.fits else "are at their medians"
        share = agreement(plane, np.arange(len(table)))
        title = (
            f"The other columns {others}.\n{share:.0%} of the rows lie in their predicted class."
        )
        ax.set_title(title, color=style.MUTED, size="small")
    if len(classes.names) <= len(colours):
        marks = [ax.scatter([], [], 24, [colour]) for colour in colours[: len(classes.names)]]
        style.legend(ax, marks, list(map(literal, classes.names)), "best")


def _pairs(
    table: Table, numbers: Mapping[str, Array], predicted: Array, asked: Sequence[int | str] | None
) -> list[tuple[str, str]]:
    """The two columns asked for, or pairs of those in which the predicted classes differ most."""
    if asked is None and len(numbers) > 1:
        counts = np.maximum(np.bincount(predicted), 1)

        def separation(name: str) -> float:
            means = np.bincount(predicted, numbers[name]) / counts
            return float(means[predicted].var() / (numbers[name].var() or 1))

        best = sorted(numbers, key=separation)[-MOST_CANDIDATES:]
        return list(combinations([name for name in numbers if name in best], 2))
    by_position = dict(enumerate(table.columns))
    names = [each if isinstance(each, str) else by_position.get(each, "") for each in asked or ()]
    if len(names) != 2 or len(numbers.keys() & names) != 2:
        raise ValueError(
            "columns must be the names or positions of two of the model's columns of numbers, "
            f"{quote(list(numbers))}; got {asked!r}"
        )
    return [(names[0], names[1])]


def _fits(numbers: Mapping[str, Array], pair: tuple[str, str]) -> dict[str, Array]:
    across, up = (numbers[name] for name in pair)
    solver = np.linalg.pinv(np.column_stack([np.ones_like(up), across, up]))
    return {name: solver @ values for name, values in numbers.items() if name not in pair}


def _filled(values: Array) -> Array:
    finite = np.isfinite(values)
    return np.where(finite, values, np.median(values[finite]) if finite.any() else 0)


def _span(values: Array, steps: int) -> Array:
    margin = 0.06 * np.ptp(values) or 0.5
    return np.linspace(values.min() - margin, values.max() + margin, steps)


def _typical(cells: Cells) -> Cells:
    """The commonest text, or the middle one of the numbers or dates that are there."""
    if cells.dtype == TEXT:
        return np.array([Counter(cells.tolist()).most_common(1)[0][0]], TEXT)
    return np.sort(cells)[[np.count_nonzero(cells == cells) // 2]]
