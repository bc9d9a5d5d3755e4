"""Plots of what the columns do: importances, one prediction's contributions, a column's effect."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ranvier.engines.interface import Array
from ranvier.features import Table
from ranvier.messages import cell_text, number, shortened
from ranvier.model import ClassificationTarget, Model
from ranvier.model.ensemble import sample_indices
from ranvier.model.explanation import Explanation, explain, main_outputs, output_names
from ranvier.report import style
from ranvier.report.style import literal

MOST_COLUMNS, MOST_REASONS, MOST_CATEGORIES = 15, 9, 10
FEWEST_ROWS, MOST_ROWS, MOST_WORK, MOST_VALUES = 20, 1000, 10**9, 5_000_000
"""The rows explained for a plot are as many as take about a second: work is rows times weights."""
MOST_OUTPUTS = 10
"""Importances count every output of so many, and otherwise each row's main one."""


def take(X: Any, rows: Array) -> Any:
    return X.take(rows) if isinstance(X, Table) else X[rows]


def some_rows(model: Model, X: Any, outputs: int = 1) -> Array:
    """The indices of as many rows as are quick to explain."""
    most = min(MOST_WORK // model.ensemble.n_parameters, MOST_VALUES // model.inputs.width)
    count = len(X) if isinstance(X, Table) else X.shape[0]
    return sample_indices(count, min(max(most // outputs, FEWEST_ROWS), MOST_ROWS))


def explainable(model: Model, X: Any) -> Model:
    """A model that has no average rows of its own takes them from the rows to be drawn."""
    if model.averages:
        return model
    return model.with_averages(model.inputs.transform(take(X, some_rows(model, X))), fewest=1)


def unit_of(model: Model, output: int) -> str:
    """What the contributions to an output add up to."""
    target, name = model.target, f"“{shortened(output_names(model.target)[output], 32)}”"
    if not isinstance(target, ClassificationTarget):
        return f"predicted {name}"
    if not target.gives_probabilities:
        return f"margin of {name}"
    return f"{'log-odds' if target.is_binary or target.multilabel else 'logit'} of {name}"


class Importances(NamedTuple):
    names: list[str]
    shares: Array
    errors: Array | None
    """Standard errors."""
    ranked: list[int]
    """The columns that the model reads, from the most important down."""
    measure: str

    @classmethod
    def of(cls, model: Model, X: Any) -> Importances:
        """An Auto estimator's own, or else the columns' mean contributions to some rows of X."""
        if model.importances is not None:
            shares, measure = np.array(model.importances), "the rise in held-out loss when shuffled"
            errors = np.array(model.importance_errors) if model.importance_errors else None
        elif X is None:
            raise ValueError("this model's importances are measured on rows: pass X")
        else:
            model, count = explainable(model, X), model.target.outputs
            X = take(X, some_rows(model, X, count if count <= MOST_OUTPUTS else 1))
            main = None
            if count > MOST_OUTPUTS:  # The rows take the targets in turn.
                each = main_outputs(model.target, model.outputs(X))
                main = each[np.arange(len(each)), np.arange(len(each)) % each.shape[1]]
            sizes = abs(np.atleast_3d(explain(model, X, main).values))
            totals = sizes.sum(axis=1).mean(axis=0)
            by_row = (sizes / np.where(totals, totals, 1)).mean(axis=2)
            shares, errors = by_row.mean(axis=0), by_row.std(axis=0) / np.sqrt(len(by_row))
            measure = "the contributions to the predictions"
        order = np.argsort(-shares, kind="stable").tolist()
        ranked = [i for i in order if model.columns[i].kind != "ignored"]
        return cls([column.name for column in model.columns], shares, errors, ranked, measure)


def importances(found: Importances, ax: Axes) -> None:
    """With whiskers of two standard errors."""
    shown = found.ranked[:MOST_COLUMNS]
    style.dress(ax)
    style.ranking(
        ax,
        [literal(found.names[i], 28) for i in shown],
        found.shares[shown],
        [f"{share:.1%}" for share in found.shares[shown]],
        style.PALE_BLUE,
        xerr=None if found.errors is None else 2 * found.errors[shown],
        error_kw={"ecolor": style.INK, "linewidth": 1},
    )
    ax.set_xlim(left=0)


def contributions(row: Explanation, unit: str, ax: Axes) -> None:
    """A waterfall from the average row's value down to this row's."""
    assert row.feature_names is not None
    order = [i for i in np.argsort(-abs(row.values), kind="stable") if row.values[i]]
    shown = order if len(order) <= MOST_REASONS + 1 else order[:MOST_REASONS]
    names = [
        f"{literal(row.feature_names[i], 20)} = {literal(cell_text(row.data[i]), 16)}"
        for i in shown
    ]
    steps = row.values[shown]
    if rest := order[len(shown) :]:
        names.append(f"{len(rest):,} other columns")
        steps = np.append(steps, row.values[rest].sum())
    start, end = float(row.base_values), float(row.base_values + steps.sum())
    marks = ["+" * int(step > 0) + number(step, 3) for step in steps]
    colours = np.where(steps < 0, style.ORANGE, style.BLUE)
    style.dress(ax, literal(unit[0].upper() + unit[1:], 60))
    ax.use_sticky_edges = False
    style.ranking(ax, names, steps, marks, colours, left=start + steps.cumsum() - steps)
    for value in start, end:
        ax.axvline(value, color=style.FAINT, linewidth=1.5, zorder=0)
    ends = [
        number(value, 3) + f" ({0.5 + np.tanh(value / 2) / 2:.1%})" * unit.startswith("log-odds")
        for value in (start, end)
    ]
    ax.set_title("average row {} → this row {}".format(*ends), size="small", loc="right")
    ax.margins(x=0.2)


def effect(explanation: Explanation, column: int, unit: str, ax: Axes) -> None:
    """Each row's contribution from one column, against its value there."""
    assert explanation.feature_names is not None
    cells, heights = explanation.data[:, column], explanation.values[:, column]
    name, words = literal(explanation.feature_names[column], 32), np.array([*map(cell_text, cells)])
    unit = literal(unit, 80)
    dots: dict[str, Any] = {"s": 9, "c": style.BLUE, "alpha": 0.4, "lw": 0, "rasterized": True}
    if any(isinstance(cell, str) for cell in cells) or len(set(words)) <= 2:
        labels, indices, counts = np.unique(words, return_inverse=True, return_counts=True)
        means = np.bincount(indices, heights) / counts
        shown = sorted(np.argsort(-counts, kind="stable")[:MOST_CATEGORIES], key=means.__getitem__)
        for place, label in enumerate(shown):
            own = heights[indices == label]
            ax.scatter(own, place + np.linspace(-0.25, 0.25, len(own) + 2)[1:-1], **dots)
        ax.set_yticks(range(len(shown)), [literal(labels[label], 16) for label in shown])
        ax.axvline(0, color=style.MUTED, linewidth=0.8)
        style.dress(ax, unit, name)
        ax.locator_params(axis="x", nbins=4)
        ax.xaxis.set_major_formatter(style.short_numbers())
        return
    present = words != "missing"
    ax.scatter(cells[present].tolist(), heights[present], **dots)
    ax.axhline(0, color=style.MUTED, linewidth=0.8)
    if not present.all():
        line = ax.axhline(heights[~present].mean(), color=style.ORANGE, linewidth=1.2)
        style.legend(ax, [line], ["missing"], "best")
    style.dress(ax, name, unit)
    ax.yaxis.set_major_formatter(style.short_numbers())
    if isinstance(cells[present][0], datetime):
        style.date_axis(ax)
    else:
        ax.locator_params(axis="x", nbins=4)
        ax.xaxis.set_major_formatter(style.short_numbers())
