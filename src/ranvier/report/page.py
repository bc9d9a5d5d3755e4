"""The report: one HTML page, with its plots inside it as SVG."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from ranvier.features import as_table
from ranvier.features.drift import MOST_LISTED, Change, percent
from ranvier.features.schema import read_strictly
from ranvier.messages import listed, shortened
from ranvier.model.ensemble import sample_indices
from ranvier.model.explanation import explain, main_outputs, output_names
from ranvier.model.metrics import Scores
from ranvier.report import classification, columns, mistakes, network, regression, style
from ranvier.report.results import Classes, Results
from ranvier.report.summary import facts_of, headlines

MOST_TARGETS = 3
MOST_COLUMNS = 6
"""Whose effects are drawn, and whose cells are in the table of mistakes."""
EXPLAINED_IMAGES = 12

# Text stays text, for the browser to draw in any script. The salt makes the page repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "ranvier", "font.size": 10}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Panel(NamedTuple):
    key: str
    title: str
    caption: str
    plots: Sequence[str] = ()
    lines: Sequence[Sequence[str]] = ()
    """Of a table, beginning with its header."""
    marked: int = 0
    """A line to stand out."""
    wide: bool = False


def render(
    results: Results,
    scores: Scores,
    rows: str | None,
    held_out: bool,
    name: str,
    changes: Sequence[Change],
) -> str:
    model = results.model
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        panels = [*_of_drift(changes), *_panels(results)]
    caveat = "" if rows else "If the model was trained on them, it will do worse on new rows."
    if held_out:
        caveat = "Each was predicted only by networks that had not been trained on it."
    if len(results.data) < scores.rows:
        caveat += f" The plots show a random {len(results.data):,}."
    title = "Classifier" if model.target.task == "classification" else "Regressor"
    if model.target.names[0] not in ("y", "y0"):
        title += " of " + listed([f"“{shortened(each, 60)}”" for each in model.target.names], 3)
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    page: jinja2.Template = jinja2.Template(
        template, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return page.render(
        title=title,
        rows=f"{scores.rows:,} {shortened(rows or 'held-out ' * held_out + 'rows', 200)}",
        caveat=caveat,
        scores=headlines(model, scores),
        panels=panels,
        facts=facts_of(model, name),
        version=version("ranvier"),
    )


def _panels(results: Results) -> Iterator[Panel]:
    model, members = results.model, len(results.model.ensemble.members)
    classifies = model.target.task == "classification"
    yield from _of_classes(results.classes) if classifies else _of_regression(results)
    results = replace(results, model=columns.explainable(model, results.data.X))
    yield from _of_images(results) if results.image_shape else _of_columns(results)
    caption = "Recorded during training." + " Each line is one network's." * (members > 1)
    yield Panel("learning", "Learning curves", caption, _svg(network.learning_curves, model))
    caption = f"The first of {members:,}. " * (members > 1) + "Blue weights are positive."
    yield Panel("network", "Network", caption, _svg(network.diagram, model))


def _of_drift(changes: Sequence[Change]) -> Iterator[Panel]:
    lines = [
        (
            shortened(each.column),
            each.condition.rstrip(","),
            percent(each.share),
            percent(each.training_share),
        )
        for each in changes[:MOST_LISTED]
    ]
    caption = "Each differs from the training rows by more than chance would explain."
    if any(each.alarming for each in changes):
        caption += " The model has seen few such rows, so its predictions for them may be poor."
    if lines:
        header = ("Column", "Value", "These rows", "Training rows")
        yield Panel("drift", "Columns that moved most", caption, lines=[header, *lines], wide=True)


def _of_classes(classes: Classes) -> Iterator[Panel]:
    def plot(key: str, title: str, caption: str, draw: Callable[..., None]) -> Panel:
        return Panel(key, title, caption, _svg(draw, classes))

    if has_curves := bool(classes.commonest(1)):
        caption, own = "Of each class against the rest.", 0
        if classes.positive is not None:
            name = f"“{shortened(classes.names[classes.positive])}”"
            lines, own = classification.threshold_table(classes)
            caption = f"A row is flagged if its score for {name} is the threshold or more. "
            caption += "The bold line is the model's own." if own else "The model's own flags none."
            yield Panel("thresholds", "Thresholds", caption, lines=lines, marked=own)
            caption = f"Of {name}. The dashed line is chance."
        caption += " The dot is the model's threshold." * bool(own)
        draw = classification.precision_recall
        yield plot("precision-recall", "Precision and recall", caption, draw)
    caption = "Counts, shaded by their share of the row."
    if len(classes.names) > classification.MOST_IN_MATRIX:
        caption += " The most mistaken classes are shown."
    yield plot("confusion", "Confusion matrix", caption, classification.confusion_matrix)
    if has_curves:
        caption = "How much of a class is found, as more false positives are let in."
        yield plot("roc", "ROC", caption, classification.roc)
    if classes.are_probabilities:
        caption = "On the diagonal, probabilities mean what they say. Bars are 95% intervals."
        yield plot("calibration", "Calibration", caption, classification.calibration)


def _of_regression(results: Results) -> Iterator[Panel]:
    model, names = results.model, results.model.target.names
    is_forecast = model.held_out is not None and model.held_out.split == "times"
    date = next((each for each in model.columns if each.kind == "date" and is_forecast), None)
    for target, name in enumerate(names[:MOST_TARGETS]):
        which = f" for “{shortened(name)}”, of {len(names):,} targets" * (len(names) > 1)
        pair = results.of_target(target)
        if date:
            table = as_table(results.data.X, [each.name for each in model.columns])
            times = read_strictly(date, table).astype("datetime64[s]")
            plots = _svg(regression.over_time, *pair, times, date.name, size=(11.2, 3.2))
            caption = "Rows of about the same time are averaged."
            yield Panel(f"time-{target}", f"Over time{which}", caption, plots, wide=True)
        caption = "A perfect model would put every row on the diagonal."
        plots = _svg(regression.predictions, *pair)
        yield Panel(f"predictions-{target}", f"Predictions{which}", caption, plots)
        caption = "A median away from zero is a bias. The band shows how the error varies."
        plots = _svg(regression.residuals, *pair)
        yield Panel(f"residuals-{target}", f"Residuals{which}", caption, plots)


def _of_images(results: Results) -> Iterator[Panel]:
    model, shape = results.model, results.image_shape
    assert shape is not None
    caption = "The images that it got most wrong."
    yield Panel("mistakes", "Worst mistakes", caption, _svg(mistakes.worst_mistakes, results))
    rows = sample_indices(len(results.data), EXPLAINED_IMAGES)
    main = main_outputs(model.target, results.outputs[rows])[:, 0]
    explanation, names = explain(model, results.data.take(rows).X, main), output_names(model.target)
    words = [(style.literal(names[output], 14), "") for output in main]
    plots = _svg(style.image_tiles, explanation.data.reshape(-1, *shape), words)
    plots += _svg(style.signed_tiles, explanation.values.reshape(-1, *shape), words)
    caption = "Beside an average image, blue pixels speak for the label, and orange ones against."
    yield Panel("contributions", "Some predictions, explained", caption, plots, wide=True)
    caption = "The strongest units. Blue pixels raise a unit, and orange ones lower it."
    yield Panel("weights", "First-layer weights", caption, _svg(network.first_layer, model, shape))


def _of_columns(results: Results) -> Iterator[Panel]:
    model, data = results.model, results.data
    found = columns.Importances.of(model, data.X)
    caption = f"Each column's share of {found.measure}."
    caption += " Whiskers are two standard errors." * (found.errors is not None)
    yield Panel("importances", "Feature importances", caption, _svg(columns.importances, found))

    main = main_outputs(model.target, results.outputs)[:, 0]
    output = int(np.bincount(main).argmax())
    unit, leading = columns.unit_of(model, output), found.ranked[:MOST_COLUMNS]
    classifies = model.target.task == "classification"
    top = (results.classes.scores if classifies else results.outputs)[:, [output]].argmax(axis=0)
    plots = _svg(columns.contributions, explain(model, data.take(top).X, output)[0], unit)
    caption = f"Row {data.positions[top[0]] + 1:,}, which scores highest. Blue columns raise it."
    yield Panel("contributions", "One prediction, explained", caption, plots)

    explanation = explain(model, data.take(columns.some_rows(model, data.X)).X, output)
    effect = partial(_svg, columns.effect, explanation, size=(3.6, 2.7))
    plots = [plot for column in leading for plot in effect(column, "")]
    caption = f"Each dot is a column's contribution to one row's {unit}."
    yield Panel("effects", "Effects of the most important columns", caption, plots, wide=True)

    lines = mistakes.table_of_mistakes(results, leading)
    caption = "With their most important columns. Rows count from 1." if lines else "None."
    yield Panel("mistakes", "Worst mistakes", caption, lines=lines, wide=True)


def _svg(
    draw: Callable[..., None], *arguments: Any, size: tuple[float, float] = (5.4, 3.7)
) -> list[str]:
    figure, text = Figure(size, layout="constrained"), io.StringIO()
    draw(*arguments, ax=figure.subplots())
    figure.savefig(text, format="svg", dpi=160, metadata=_NO_METADATA)
    return ["<svg" + text.getvalue().partition("<svg")[2]]
