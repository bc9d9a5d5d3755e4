"""Columns, targets and scores, as lines for the terminal."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ranvier.cli.console import printable
from ranvier.engines.interface import Array
from ranvier.features.drift import MOST_LISTED, Change
from ranvier.features.inference import WHY_IGNORED
from ranvier.features.numbers import CLOCK, STOPWATCH
from ranvier.features.schema import CategoryColumn, Column, DateColumn, NumberColumn
from ranvier.messages import counted, quote
from ranvier.model import ClassificationTarget, Target
from ranvier.model.metrics import METRICS, Scores, leading_metrics
from ranvier.model.model import HeldOut
from ranvier.training.state import Epoch

_MOST_LISTED = 60
"""In a table with more columns, the plain numbers share a line."""
_MOST_TARGETS = 20
_MOST_CLASSES = 12

_NUMBERS = "numbers"


def _first_few(values: Sequence[object], most: int = 4) -> str:
    shown = ["missing" if value == "" else quote(value) for value in values[:most]]
    return ", ".join(shown + ["..."] * (len(values) > most))


def of_columns(
    columns: Sequence[Column],
    others: Mapping[str, str] | None = None,
    importances: Sequence[float] | None = None,
) -> Iterator[str]:
    """`others` says what becomes of each column that the model does not know of."""
    lines = {column.name: _of_column(column) for column in columns} | dict(others or {})
    shares = dict(zip(lines, importances or (), strict=False))
    if shares:
        lines = dict(sorted(lines.items(), key=lambda line: -shares[line[0]]))
    rest = []
    if len(lines) > _MOST_LISTED:
        rest = [name for name in list(lines)[20 if shares else 0 :] if lines[name] == _NUMBERS]
        lines = {name: lines[name] for name in sorted(lines.keys() - rest, key=list(lines).index)}
    width = min(max((len(printable(name)) for name in lines), default=0), 30)
    for name, line in lines.items():
        share = f"{shares[name]:6.1%}  " if shares else ""
        yield f"  {printable(name):{width}}  {share}{line}"
    if rest:
        yield f"  {counted(len(rest), 'column')} of numbers: {_first_few(rest)}"


def _of_column(column: Column) -> str:
    if isinstance(column, NumberColumn):
        if column.unit in (CLOCK, STOPWATCH):
            return "times or durations, as seconds"
        unit = f" in {quote(column.unit)}" if column.unit else ""
        return _NUMBERS + unit + (" with decimal commas" if column.decimal == "," else "")
    if isinstance(column, DateColumn):
        order = f", {column.order.replace('_', ' ')}" if column.order else ""
        return f"dates{order}" + (f", in the zone {column.zone}" if column.zone else "")
    if isinstance(column, CategoryColumn):
        if not column.categories:
            return "categories, all too rare to learn from"
        count = counted(len(column.categories), "category", "categories")
        return f"{count}: {_first_few(column.categories)}"
    return f"ignored: it has {WHY_IGNORED[column.reason]}"


def of_targets(names: Sequence[str], classes: Sequence[Array] | None) -> Iterator[str]:
    for place, name in enumerate(names[:_MOST_TARGETS]):
        if classes is None:
            yield f"Task: regression of {quote(name)}"
        else:
            labels = classes[place].tolist()
            count = counted(len(labels), "class", "classes")
            yield f"Task: classification of {quote(name)} into {count}: {_first_few(labels, 10)}"
    if len(names) > _MOST_TARGETS:
        yield f"and {len(names) - _MOST_TARGETS:,} more targets"


def of_class_counts(labels: Array, is_sample: bool) -> Iterator[str]:
    """Of many classes, the commonest and the rarest."""
    classes, counts = np.unique(labels, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    shown = order if len(order) <= _MOST_CLASSES else np.r_[order[:5], order[-5:]]
    width = min(max(len(quote(classes[i])) for i in shown), 30)
    for i in shown:
        rows = f"{counts[i]:{len(f'{counts.max():,}')},}  {counts[i] / len(labels):6.1%}"
        yield f"  {quote(classes[i]):{width}}  {rows}" + " of the sample" * is_sample
        if len(shown) < len(order) and i == shown[4]:
            yield f"  ... {len(order) - len(shown):,} more"


def of_shape(shape: Sequence[int]) -> str:
    """Width first, as people say it."""
    size = "x".join(map(str, shape[:2][::-1])) + " pixels"
    return size + (f" in {counted(shape[2], 'channel')}" if len(shape) > 2 else "")


def of_epoch(epoch: Epoch) -> str:
    """The score by which the command's network stops is its validation loss, negated."""
    figures, score = f"epoch {epoch.number}  loss {epoch.loss:.4g}", epoch.validation_score
    return figures if score is None else f"{figures}  validation loss {-score:.4g}"


def of_scores(title: str, target: Target, found: Scores | HeldOut) -> Iterator[str]:
    """The most telling score first. Accuracy is then shown as the share of wrong classes."""
    scores, baseline = found.scores, found.baseline
    order = dict.fromkeys([*leading_metrics(target, baseline), *scores])
    names = [name for name in order if not math.isnan(scores[name])] or [*order]

    def figure(name: str, value: float) -> str:
        return f"{1 - value:.2%}" if name == names[0] == "accuracy" else _figure(value)

    for name in names:
        label = METRICS[name].title if name in METRICS else name.replace("_", " ").capitalize()
        own, trivial = figure(name, scores[name]), figure(name, baseline.get(name, math.nan))
        if name == names[0]:
            label = "error" if name == "accuracy" else label if label.isupper() else label.lower()
            guess = f"always {METRICS[name].guess(target)}: {trivial}"
            line = f"{title} {label} {own} on {counted(found.rows, 'row')} (baseline, {guess})"
        else:  # R2 is measured against its baseline, and any guess can have a recall of 1.
            has_baseline = name in baseline and name not in ("r2", "recall")
            line = f"  {label:17}  {own}" + (f" (baseline {trivial})" if has_baseline else "")
        if isinstance(found, HeldOut) and name == found.metric and found.standard_error:
            error = float(f"{found.standard_error:.2g}")
            line += f", standard error {f'{error:.2%}' if own.endswith('%') else _figure(error)}"
        yield line


def decision_keys(target: Target) -> dict[str, Any]:
    """For JSON: the positive class and its threshold, if there is one target of two classes."""
    if not (isinstance(target, ClassificationTarget) and target.is_binary):
        return {}
    positive = target.classes[0].tolist()[target.positives[0]]
    return {"positive": positive, "threshold": target.thresholds[0]}


def of_decision(target: Target) -> Iterator[str]:
    if keys := decision_keys(target):
        yield f"Positive class {quote(keys['positive'])}, at a threshold of {keys['threshold']:.4g}"


def of_drift(changes: Sequence[Change]) -> Iterator[str]:
    if changes:
        yield "The columns that moved most:"
        yield from (f"  {change}" for change in changes[:MOST_LISTED])


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
