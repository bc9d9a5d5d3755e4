"""The report: one HTML page, with its plots inside it as SVG."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ranvier.report import amounts, classes, diagram, importances, learning, mistakes, pictures
from ranvier.report.answers import Estimates, Verdicts
from ranvier.report.facts import facts_of
from ranvier.report.scores import scores_of
from ranvier.report.subject import Sample, Subject
from ranvier.report.wording import listed, shortened
from ranvier.storage.files import check_writable, write_atomically

MOST_TARGETS = 3
MOST_COLUMNS_OF_MISTAKES = 6

# Text stays text, for the browser to draw in any script. The salt makes the page repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "ranvier", "font.size": 10}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Panel(NamedTuple):
    key: str
    title: str
    caption: str
    svg: str = ""
    lines: Sequence[Sequence[str]] = ()
    """Of a table, beginning with its header."""


def write_report(
    subject: Subject, path: str | os.PathLike[str], X: Any, y: Any, rows: str | None, held_out: bool
) -> None:
    check_writable(path)
    sample = subject.held_out_sample(X, y) if held_out else subject.sample(X, y)
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        panels = list(_panels(subject, sample))
    words = shortened(rows or "held-out " * held_out + "rows", 200)
    shown = f"{sample.drawn_from:,} {words}"
    if len(sample.places) < sample.drawn_from:
        shown = f"a random {len(sample.places):,} of {shown}"
    caveat = "" if rows else "If the model was trained on them, it will do worse on new rows."
    if held_out:
        caveat = "Each was predicted only by networks that had not been trained on it."
    kind = "Classifier" if isinstance(sample.answers, Verdicts) else "Regressor"
    targets = listed([f"“{shortened(name, 60)}”" for name in subject.target_names], 3)
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        title=f"{kind} of {targets}" if targets else kind,
        rows=shown,
        caveat=caveat,
        scores=scores_of(sample.answers),
        plots=[panel for panel in panels if panel.svg],
        tables=[panel for panel in panels if not panel.svg],
        facts=facts_of(subject),
        version=version("ranvier"),
    )
    write_atomically(path, page.encode())


def _panels(subject: Subject, sample: Sample) -> Iterator[Panel]:
    answers = sample.answers
    yield from (
        _of_classes(answers)
        if isinstance(answers, Verdicts)
        else _of_amounts(answers, subject.target_names)
    )
    if subject.picture:
        shown = _svg(partial(mistakes.worst_mistakes, subject, sample))
        yield Panel("mistakes", "Worst mistakes", "The pictures that it got most wrong.", shown)
        yield Panel(
            "weights",
            "First-layer weights",
            "The strongest units. Blue pixels raise a unit, and orange ones lower it.",
            _svg(partial(pictures.first_layer, subject.members[0].weights[0], subject.picture)),
        )
    else:
        shares, measure = subject.importances(sample.X)
        yield Panel(
            "importances",
            "Feature importances",
            f"Each column's share of {measure} when it is shuffled.",
            _svg(partial(importances.importances, subject, shares)),
        )
    members = len(subject.members)
    yield Panel(
        "learning",
        "Learning curves",
        "Recorded during training." + " Each line is one network's." * (members > 1),
        _svg(partial(learning.learning_curves, subject)),
    )
    yield Panel(
        "network",
        "Network",
        f"The first of {members:,}. " * (members > 1)
        + "Blue weights are positive, orange negative.",
        _svg(partial(diagram.network, subject)),
    )
    if not subject.picture:
        columns = importances.leading(subject, shares, MOST_COLUMNS_OF_MISTAKES)
        lines = mistakes.table_of_mistakes(subject, sample, columns)
        caption = "With their most important columns. Rows count from 1." if lines else "None."
        yield Panel("mistakes", "Worst mistakes", caption, lines=lines)


def _of_classes(verdicts: Verdicts) -> Iterator[Panel]:
    some = len(verdicts.classes) > classes.MOST_IN_MATRIX
    yield Panel(
        "confusion",
        "Confusion matrix",
        "Counts, shaded by their share of the row."
        + " The most mistaken classes are shown." * some,
        _svg(partial(classes.confusion_matrix, verdicts)),
    )
    if verdicts.commonest(1):
        yield Panel(
            "roc",
            "ROC",
            "How much of a class is found, as more false alarms are let in.",
            _svg(partial(classes.roc, verdicts)),
        )
    if verdicts.are_probabilities:
        yield Panel(
            "calibration",
            "Calibration",
            "On the diagonal, probabilities mean what they say. Bars are 95% intervals.",
            _svg(partial(classes.calibration, verdicts)),
        )


def _of_amounts(estimates: Estimates, names: Sequence[str]) -> Iterator[Panel]:
    count = estimates.truth.shape[1]
    for target in range(min(count, MOST_TARGETS)):
        name = f"“{shortened(names[target])}”" if names else f"column {target}"
        which = f" for {name}, of {count:,} targets" if count > 1 else ""
        yield Panel(
            f"predictions-{target}",
            f"Predictions{which}",
            "A perfect model would put every row on the diagonal.",
            _svg(partial(amounts.predictions, estimates, target)),
        )
        yield Panel(
            f"residuals-{target}",
            f"Residuals{which}",
            "A median away from zero is a bias. The band shows how the error varies.",
            _svg(partial(amounts.residuals, estimates, target)),
        )


def _svg(draw: Callable[[Axes], None]) -> str:
    figure, text = Figure((5.4, 3.7), layout="constrained"), io.StringIO()
    draw(figure.subplots())
    figure.savefig(text, format="svg", dpi=160, metadata=_NO_METADATA)
    return "<svg" + text.getvalue().partition("<svg")[2]
