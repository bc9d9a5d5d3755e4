"""How well a model does, beside one that ignores its inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ranvier.auto.metrics import AMOUNT_METRICS, CLASS_METRICS
from ranvier.cli.models import Model
from ranvier.cli.truth import Known
from ranvier.engines.interface import Array
from ranvier.messages import counted

_TITLES = {"rmse": "RMSE", "mae": "MAE", "r2": "R2", "roc_auc": "ROC AUC", "brier": "Brier score"}


class Scores(NamedTuple):
    rows: int
    scores: dict[str, float]
    baseline: dict[str, float]
    """For always answering with the classes' shares, or with the mean."""

    def lines(self, title: str) -> Iterator[str]:
        """The share of wrong classes, or the root mean squared error; and then the rest."""
        lead = "accuracy" if "accuracy" in self.scores else "rmse"
        guess = "the commonest class" if lead == "accuracy" else "the mean"
        score, baseline = (error_of(lead, each[lead]) for each in (self.scores, self.baseline))
        yield (
            f"{title} {'error' if lead == 'accuracy' else 'RMSE'} {score} on "
            f"{counted(self.rows, 'row')} (baseline, always {guess}: {baseline})"
        )
        for name, value in self.scores.items():
            if name != lead and not math.isnan(value):
                line = f"  {_TITLES.get(name, name.replace('_', ' ')):17}  {_figure(value)}"
                has_baseline = name in self.baseline and name != "r2"  # Which is one of its own.
                yield line + (f" (baseline {_figure(self.baseline[name])})" if has_baseline else "")


def error_of(metric: str, score: float) -> str:
    return f"{1 - score:.2%}" if metric == "accuracy" else _figure(score)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def held_out_scores(model: Model) -> Scores | None:
    held_out = model.held_out
    return Scores(held_out.rows, held_out.scores, held_out.baseline) if held_out else None


def score(model: Model, known: Known) -> Scores:
    """With several targets, each score is the mean over them."""
    answer, truth = model.answer(known.rows, None), np.stack(known.truth, axis=1)
    if not model.labels:
        metrics, given = AMOUNT_METRICS, list(answer.predicted)
        guesses = [np.array(column.mean()) for column in known.truth]
    else:
        metrics, given, guesses = CLASS_METRICS, [], []
        if not answer.probabilities:
            metrics = {name: metrics[name] for name in ("accuracy", "balanced_accuracy")}
        for place, (labels, column) in enumerate(zip(model.labels, known.truth, strict=True)):
            width = max(len(labels), int(column.max()) + 1)  # An unknown class is given nothing.
            given.append(_padded(answer.probabilities, answer.predicted[place], place, width))
            shares = np.bincount(column, minlength=width) / len(column)
            guesses.append(np.broadcast_to(shares, (len(column), width)))
    scores, baseline = ({n: m(truth, p) for n, m in metrics.items()} for p in (given, guesses))
    if (bounds := dict(answer.bounds)).keys() == {"lower", "upper"}:
        inside = (np.array(bounds["lower"]) <= truth.T) & (np.array(bounds["upper"]) >= truth.T)
        scores["within_interval"] = float(inside.mean())
    return Scores(len(truth), scores, baseline)


def _padded(probabilities: Sequence[Array], predicted: Array, place: int, width: int) -> Array:
    if not probabilities:
        return np.asarray(predicted[:, None] == np.arange(width))
    given = probabilities[place].astype(np.float64)
    return np.pad(given, ((0, 0), (0, width - given.shape[1])))
