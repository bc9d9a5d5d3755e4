"""The rows on which a model is most wrong."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from ranvier.engines.interface import Array
from ranvier.features import Table, as_table
from ranvier.report import pictures, style
from ranvier.report.answers import Mistake
from ranvier.report.rows import dense, take
from ranvier.report.style import literal
from ranvier.report.subject import Sample, Subject
from ranvier.report.wording import cell, shortened

MOST_ROWS = 10
MOST_PICTURES = 21


def worst_mistakes(subject: Subject, sample: Sample, ax: Axes) -> None:
    """As pictures, or else as bars."""
    mistakes = sample.answers.worst(MOST_PICTURES if subject.picture else MOST_ROWS)
    if not mistakes:
        ax.text(0.5, 0.5, "No mistakes", ha="center", color=style.MUTED, transform=ax.transAxes)
        ax.set_axis_off()
    elif subject.picture:
        pictures.mistaken(
            dense(_rows(sample, mistakes)).reshape(-1, *subject.picture), mistakes, ax
        )
    else:
        names = [
            f"row {number}: is {literal(each.truth, 16)}, said {literal(each.answer, 16)}"
            for number, each in zip(_row_numbers(sample, mistakes), mistakes, strict=True)
        ]
        style.dress(ax, sample.answers.measure)
        sizes = np.array([each.size for each in mistakes])
        style.ranking(ax, names, sizes, [each.measure for each in mistakes])


def table_of_mistakes(subject: Subject, sample: Sample, columns: list[int]) -> list[list[str]]:
    """A header, and then a line for each mistake, with its cells in these columns."""
    if not (mistakes := sample.answers.worst(MOST_ROWS)):
        return []
    rows, names = _rows(sample, mistakes), [subject.names[i] for i in columns]
    if sparse.issparse(rows):
        rows = as_table(dense(rows[:, columns]), names)
    table = as_table(rows, subject.names)
    cells = zip(*(map(cell, table.columns[table.find(name)]) for name in names), strict=True)
    lines = zip(_row_numbers(sample, mistakes), mistakes, cells, strict=True)
    return [
        ["Row", "Actual", "Predicted", sample.answers.measure, *(shortened(n, 24) for n in names)],
        *([f"{n}", shortened(m.truth), shortened(m.answer), m.measure, *c] for n, m, c in lines),
    ]


def _rows(sample: Sample, mistakes: list[Mistake]) -> Any:
    return take(sample.X, np.array([each.row for each in mistakes]))


def _row_numbers(sample: Sample, mistakes: list[Mistake]) -> Array:
    """Counted from 1. A table that was read from a file knows its rows' places there."""
    numbers = sample.X.row_numbers if isinstance(sample.X, Table) else sample.places + 1
    return numbers[[each.row for each in mistakes]]
