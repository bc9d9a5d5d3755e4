"""Checking each chunk where it lies, and learning what a fit needs to know of them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from ranvier.dask.chunks import align
from ranvier.dask.team import Pending, Team
from ranvier.engines.interface import Array, Rows
from ranvier.estimators.base import MLP
from ranvier.estimators.inputs import check_targets, check_weights, rows_to_learn
from ranvier.estimators.labels import class_indices, distinct_labels


class Part(NamedTuple):
    """Checked rows. Dask can tell the size of a tuple, and so what it costs to move or keep."""

    X: Rows
    y: Array
    weights: Array | None
    names: tuple[str, ...] | None


class Form(NamedTuple):
    """What all chunks must agree on."""

    columns: int
    column_names: tuple[str, ...] | None
    target_shape: tuple[int, ...]
    label_type: str


class Summary(NamedTuple):
    form: Form
    dtype: np.dtype[Any]
    labels: Array | None
    totals: Array | None
    """The weight of each label's rows."""


@dataclass(frozen=True, eq=False)
class Survey:
    parts: list[Pending]
    spans: list[range]
    """The positions of each part's rows."""
    X: Any
    """A row of zeros, with the type and the names of the real ones."""
    y: Array
    """A row for each class, or else a row of zeros."""
    totals: Array | None
    """The weight of each class's rows."""

    @property
    def rows(self) -> int:
        return self.spans[-1].stop


def survey(team: Team, kind: type[MLP], X: Any, y: Any, weights: Any, suffix: str = "") -> Survey:
    if y is None:
        check_targets(kind(), y, X, f"y{suffix}")
    chunks = align(team, X, **{f"y{suffix}": y, f"sample_weight{suffix}": weights})
    parts = [
        team.submit(worker, _check, kind, suffix, chunk.X, *chunk.beside)
        for chunk, worker in zip(chunks, team.holders([each.X for each in chunks]), strict=True)
    ]
    summaries = team.gather(team.map(None, partial(_summarise, is_classifier(kind())), parts))
    form = summaries[0].form
    if other := next((each.form for each in summaries if each.form != form), None):
        name = next(name for name in Form._fields if getattr(form, name) != getattr(other, name))
        raise ValueError(
            f"The chunks differ in their {name.replace('_', ' ')}: one has "
            f"{getattr(form, name)}, and another {getattr(other, name)}."
        )
    dtype = np.result_type(*{each.dtype for each in summaries})
    labels, totals = _classes(summaries) or (np.zeros((1, *form.target_shape)), None)
    spans = [range(chunk.first, chunk.first + chunk.rows) for chunk in chunks]
    row = named(np.zeros((1, form.columns), dtype), form.column_names)
    return Survey(parts, spans, row, labels, totals)


def named(X: Rows, names: Sequence[str] | None) -> Any:
    return X if names is None else pd.DataFrame(X, columns=list(names), copy=False)


def _check(kind: type[MLP], suffix: str, X: Any, y: Any, weights: Any) -> Part:
    model = kind()
    X = rows_to_learn(model, X, reset=True)
    if y.dtype == object and pd.isna(y).any():  # scikit-learn trips over the gaps in Dask's text.
        raise ValueError(f"Input y{suffix} contains NaN or no value.")
    y = check_targets(model, y, X, f"y{suffix}")
    weights = check_weights(model, weights, len(y), f"sample_weight{suffix}")
    names = tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    return Part(X, y, weights, names)


def _summarise(classifies: bool, part: Part) -> Summary:
    X, y, weights, names = part
    labels = totals = None
    if classifies and y.ndim == 1:
        labels = distinct_labels(y)
        totals = np.bincount(class_indices(y, labels), weights, len(labels))
    label_type = "text" if labels is not None and labels.dtype.kind == "U" else "numbers"
    return Summary(Form(X.shape[1], names, y.shape[1:], label_type), X.dtype, labels, totals)


def _classes(summaries: Sequence[Summary]) -> tuple[Array, Array] | None:
    if summaries[0].labels is None:
        return None
    seen = np.concatenate([each.labels for each in summaries])
    labels, places = np.unique(seen, return_inverse=True)
    return labels, np.bincount(places, np.concatenate([each.totals for each in summaries]))
