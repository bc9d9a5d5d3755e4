"""A model in words and figures, for the page and for a notebook. It needs no matplotlib."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

import numpy as np

from ranvier.messages import counted, listed, number, shortened
from ranvier.model import Model, RegressionTarget, Target
from ranvier.model.metrics import METRICS, Scores, leading_metrics
from ranvier.network import Network

_KINDS = {"number": "of numbers", "category": "of categories", "date": "of dates"}
_PERCENTAGES = ("accuracy", "balanced_accuracy", "precision", "recall")

_CARD = (
    "display:inline-flex;flex-wrap:wrap;gap:8px 24px;align-items:center;padding:10px 14px;"
    "border:1px solid #8885;border-radius:8px;font:13px/1.5 system-ui,sans-serif"
)
_WIDTH, _HEIGHT = 180, 70


class Headline(NamedTuple):
    name: str
    value: str
    remark: str


def headlines(model: Model, scores: Scores) -> Iterator[Headline]:
    """The few scores at the top of the page, each beside what it should be compared with."""
    targets = len(model.target.names)
    over = f"mean of {targets:,} targets; " * (targets > 1)
    for name in leading_metrics(model.target, scores.baseline):
        if not math.isnan(value := scores.scores.get(name, math.nan)):
            metric, spell = METRICS[name], "{:.2%}".format if name in _PERCENTAGES else number
            guess = metric.guess(model.target)
            remark = f"{over}always {guess}: {spell(scores.baseline[name])}"
            yield Headline(metric.title, spell(value), remark)
    if (inside := scores.scores.get("within_interval")) is not None:
        assert isinstance(model.target, RegressionTarget)
        if levels := model.target.quantiles:
            name, aim = "Between the outer quantiles", max(levels) - min(levels)
        else:
            name, aim = "Within the interval", model.coverage(None) or 0
        yield Headline(name, f"{inside:.1%}", f"aim: {aim:.1%}")


def losses_of(model: Model) -> list[list[float]]:
    """Each member's training loss, by epoch."""
    return [model.state.history.loss] if model.state else [[*each.loss] for each in model.curves]


def facts_of(model: Model, name: str) -> dict[str, str]:
    networks = [member.network for member in model.ensemble.members]
    many = len(networks) > 1
    shapes = [
        f"{n} \N{MULTIPLICATION SIGN} ({shape})" if many else shape
        for shape, n in Counter(map(_shape, networks)).items()
    ]
    facts = {
        "Estimator": shortened(" ".join(name.split()), 300),
        "Reads": _reads(model),
        "Predicts": _predicts(model.target),
        "Networks" if many else "Network": listed(shapes, 4, "; "),
        "Parameters": f"{model.ensemble.n_parameters:,}",
        "Training": counted(sum(map(len, losses_of(model))), "epoch") + " in all" * many,
    }
    if held_out := model.held_out:
        score, baseline = (number(x[held_out.metric]) for x in (held_out.scores, held_out.baseline))
        facts[f"Held-out {held_out.metric}"] = (
            f"{score} on {counted(held_out.rows, 'row')}; a trivial baseline has {baseline}"
        )
    facts["Notes"] = listed([shortened(note, 300) for note in model.notes], 5, "; ")
    return {title: fact for title, fact in facts.items() if fact}


def _shape(network: Network) -> str:
    hidden = [f"{each.outputs:,} {shortened(each.activation.name)}" for each in network.layers[:-1]]
    inputs = f"{network.layers[0].inputs:,}" + " embedded" * bool(network.embedding)
    return " → ".join(filter(None, [inputs, listed(hidden, 6, " → "), f"{network.outputs:,}"]))


def _reads(model: Model) -> str:
    if model.image_shape:
        return "images of " + " \N{MULTIPLICATION SIGN} ".join(map(str, model.image_shape))
    kinds, columns = Counter(each.kind for each in model.columns), len(model.columns)
    if set(kinds) == {"number"}:
        return f"{counted(columns, 'column')} of numbers"
    parts = ", ".join(f"{count:,} {_KINDS.get(kind, kind)}" for kind, count in kinds.items())
    return f"{counted(columns, 'column')}: {parts}"


def _predicts(target: Target) -> str:
    def some(labels: list[object]) -> str:
        return listed([shortened(label, 24) for label in labels], 10)

    if isinstance(target, RegressionTarget):
        levels = f", at the quantiles {listed(target.quantiles, 9)}" * bool(target.quantiles)
        return counted(len(target.names), "number") + levels
    if target.multilabel:
        return f"any of {len(target.names):,} labels: {some([*target.names])}"
    each = [
        f"one of {len(classes):,} classes: {some(classes.tolist())}" for classes in target.classes
    ]
    return listed(each, 3, "; ")


def notebook_card(model: Model, name: str) -> str:
    """In the colours of the notebook's own theme."""
    facts = "".join(
        f'<span style="opacity:.65">{escape(title)}</span><span>{escape(fact)}</span>'
        for title, fact in facts_of(model, name).items()
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="{_CARD}">'
        f'<div style="display:grid;grid-template-columns:auto auto;gap:0 14px">{facts}</div>'
        f"{_sparkline([loss for loss in losses_of(model)[0] if math.isfinite(loss)])}</div>"
    )


def _sparkline(losses: list[float]) -> str:
    if len(losses) < 2:
        return ""
    x = np.arange(_WIDTH + 1)
    shown = np.interp(x, np.linspace(0, _WIDTH, len(losses)), losses)
    y = 2 + (_HEIGHT - 4) * (shown.max() - shown) / (np.ptp(shown) or 1)
    points = " ".join(map("{},{:.1f}".format, x, y))
    return (
        f'<div><svg width="{_WIDTH}" height="{_HEIGHT}"><polyline points="{points}" fill="none" '
        'stroke="#4a8ad4" stroke-width="2"/></svg><div style="opacity:.65">'
        f"Loss from {number(losses[0])} to {number(losses[-1])}</div></div>"
    )
