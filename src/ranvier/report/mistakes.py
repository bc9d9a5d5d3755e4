"""The rows on which a model is most wrong."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ranvier.messages import cell_text, number, shortened
from ranvier.model.ensemble import dense
from ranvier.model.explanation import cells_of
from ranvier.report import style
from ranvier.report.results import Results
from ranvier.report.style import literal

MOST_ROWS = 10
MOST_IMAGES = 21


class Mistake(NamedTuple):
    row: int
    actual: str
    predicted: str
    size: float
    size_text: str


def _worst(results: Results, most: int) -> tuple[str, list[Mistake]]:
    """What their sizes are, and the mistakes."""
    if results.model.target.task == "regression":
        return "Residual", _largest_errors(results, most)
    classes = results.classes
    if classes.multilabel:
        measure, spelling = "Labels wrong", "{:.0f}"
        sizes = (classes.actual != classes.predicted).sum(axis=1)
    else:
        measure, spelling = (
            ("Confidence", "{:.1%}") if classes.are_probabilities else ("Margin", "{:.2f}")
        )
        sizes = classes.scores[classes.predicted]

    def mistake(row: int) -> Mistake:
        actual, predicted = (
            ", ".join(classes.names[i] for i in np.flatnonzero(each[row])[:20]) or "none"
            for each in (classes.actual, classes.predicted)
        )
        actual = actual if classes.multilabel else str(results.data.y[row, 0])
        return Mistake(row, actual, predicted, float(sizes[row]), spelling.format(sizes[row]))

    rows = np.flatnonzero(classes.wrong)
    return measure, list(map(mistake, rows[np.argsort(-sizes[rows], kind="stable")[:most]]))


def _largest_errors(results: Results, most: int) -> list[Mistake]:
    """Each target's errors count in proportion to its spread."""
    actual, predicted = results.y_true.astype(float), results.prediction.values
    errors, spread, names = actual - predicted, actual.std(axis=0), results.model.target.names
    sizes, mistakes = abs(errors) / np.where(spread > 0, spread, 1), []
    for row in np.argsort(-sizes.max(axis=1), kind="stable")[:most].tolist():
        at = row, int(sizes[row].argmax())
        which = f" ({shortened(names[at[1]], 16)})" * (len(names) > 1)
        text = "+" * int(errors[at] > 0) + number(errors[at]) + which
        mistakes.append(Mistake(row, number(actual[at]), number(predicted[at]), sizes[at], text))
    return [mistake for mistake in mistakes if mistake.size]


def worst_mistakes(results: Results, ax: Axes) -> None:
    """As images, or else as bars."""
    measure, mistakes = _worst(results, MOST_IMAGES if results.image_shape else MOST_ROWS)
    if not mistakes:
        ax.text(0.5, 0.5, "No mistakes", ha="center", color=style.MUTED, transform=ax.transAxes)
        ax.set_axis_off()
        return
    data = results.data.take(np.array([each.row for each in mistakes]))
    if results.image_shape:
        words = [
            (f"is {literal(m.actual, 11)}", f"said {literal(m.predicted, 9)}") for m in mistakes
        ]
        style.image_tiles(dense(data.X).reshape(-1, *results.image_shape), words, ax)
        return
    names = [
        f"row {place + 1}: is {literal(each.actual, 16)}, said {literal(each.predicted, 16)}"
        for place, each in zip(data.positions, mistakes, strict=True)
    ]
    style.dress(ax, measure)
    sizes = np.array([each.size for each in mistakes])
    style.ranking(ax, names, sizes, [literal(each.size_text, 40) for each in mistakes])


def table_of_mistakes(results: Results, columns: list[int]) -> list[list[str]]:
    """A header, and then a line for each mistake, with its cells in these columns."""
    measure, mistakes = _worst(results, MOST_ROWS)
    if not mistakes:
        return []
    data = results.data.take(np.array([each.row for each in mistakes]))
    names = [shortened(results.model.columns[i].name, 24) for i in columns]
    lines = zip(data.positions, mistakes, cells_of(results.model, data.X)[:, columns], strict=True)
    return [["Row", "Actual", "Predicted", measure, *names]] + [
        [
            f"{place + 1}",
            shortened(m.actual),
            shortened(m.predicted),
            m.size_text,
            *map(cell_text, c),
        ]
        for place, m, c in lines
    ]
