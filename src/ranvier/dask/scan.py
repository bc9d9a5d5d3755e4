"""Checking each chunk on its worker, and learning what a fit needs to know of them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from distributed import Future
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from ranvier.dask.chunks import align
from ranvier.dask.pool import WorkerPool
from ranvier.data.dataset import Dataset, from_arrays, target_matrix
from ranvier.engines.interface import Array, Rows
from ranvier.estimators.validation import check_finite, checked_matrix
from ranvier.model.targets import distinct_labels


@dataclass(frozen=True, eq=False)
class ScannedChunks:
    datasets: list[Future]
    """A checked `Dataset` for each chunk."""
    spans: list[range]
    """The positions of each chunk's rows."""
    sample: Dataset
    """X is a row of zeros with the real type and names. y has a row for each class, weighted by
    the total of its rows, or else a row of zeros."""

    @property
    def rows(self) -> int:
        return self.spans[-1].stop


class _Layout(NamedTuple):
    """What all chunks must agree on."""

    columns: int
    column_names: tuple[str, ...] | None
    targets: tuple[str, ...]
    label_type: str


class _Summary(NamedTuple):
    layout: _Layout
    dtype: np.dtype[Any]
    labels: Array | None
    totals: Array | None
    """The weight of each label's rows."""


def scan(pool: WorkerPool, kind: type, given: Sequence[Any], suffix: str = "") -> ScannedChunks:
    """`kind` is the estimator's class. In messages, `suffix` follows the arguments' names."""
    X, y, weights = given
    if y is None:
        target_matrix(y, f"y{suffix}")  # Raises the usual error.
    chunks = align(pool, X, **{f"y{suffix}": y, f"sample_weight{suffix}": weights})
    datasets, pending = [], []
    for chunk, worker in zip(chunks, pool.holders([each.X for each in chunks]), strict=True):
        data = pool.submit(worker, _check, kind, suffix, chunk.first, chunk.X, *chunk.others)
        datasets.append(data)
        pending.append(pool.submit(worker, _summarise, kind, chunk.X, data))
    spans = [range(chunk.first, chunk.first + chunk.rows) for chunk in chunks]
    return ScannedChunks(datasets, spans, _sample(pool.gather(pending)))


def with_names(X: Rows, names: Sequence[str] | None) -> Any:
    return X if names is None else pd.DataFrame(X, columns=list(names), copy=False)


def _check(kind: type, suffix: str, first: int, X: Any, y: Any, weights: Any) -> Dataset:
    estimator = kind(n_jobs=1)
    X = checked_matrix(estimator, X, True, None if isinstance(X, np.ndarray) else "C")
    check_finite(estimator, X, "X")
    data = from_arrays(X, y, weights, suffix=suffix)
    replace(data, row_numbers=np.arange(len(data)) + first + 1).check_targets(f"y{suffix}")
    return data


def _summarise(kind: type, given_X: Any, data: Dataset) -> _Summary:
    estimator, labels, totals = kind(), None, None
    validate_data(estimator, given_X, skip_check_array=True)
    names = tuple(estimator.feature_names_in_) if hasattr(estimator, "feature_names_in_") else None
    if is_classifier(estimator) and data.y.shape[1] == 1:
        labels = distinct_labels(data.y[:, 0])
        totals = np.bincount(labels.searchsorted(data.y[:, 0].astype(labels.dtype)), data.weights)
    label_type = "text" if labels is not None and labels.dtype.kind == "U" else "numbers"
    layout = _Layout(data.X.shape[1], names, data.target_names, label_type)
    return _Summary(layout, data.X.dtype, labels, totals)


def _sample(summaries: Sequence[Any]) -> Dataset:
    layout = summaries[0].layout
    for name, expected in layout._asdict().items():
        if others := {getattr(each.layout, name) for each in summaries} - {expected}:
            raise ValueError(
                f"The chunks differ in their {name.replace('_', ' ')}: one has {expected}, "
                f"and another {others.pop()}."
            )
    dtype = np.result_type(*{each.dtype for each in summaries})
    X = with_names(np.zeros((1, layout.columns), dtype), layout.column_names)
    if summaries[0].labels is None:
        return Dataset(X, np.zeros((1, len(layout.targets))), layout.targets)
    seen = np.concatenate([each.labels for each in summaries])
    labels, indices = np.unique(seen, return_inverse=True)
    totals = np.bincount(indices, np.concatenate([each.totals for each in summaries]))
    return Dataset(X, labels[:, np.newaxis], layout.targets, totals)
