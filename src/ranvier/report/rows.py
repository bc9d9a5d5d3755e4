"""Taking rows from whatever holds them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from ranvier.engines.interface import Array
from ranvier.features import Table, as_table


def some_of(count: int, most: int) -> Array:
    """The indices of all the rows, or of a random few, in order and the same on every call."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def indexable(data: Any) -> Any:
    if isinstance(data, Mapping):
        return as_table(data)
    return data.tocsr() if sparse.issparse(data) else data


def count_of(data: Any) -> int:
    return int(data.shape[0]) if sparse.issparse(data) else len(data)


def take(data: Any, rows: Array) -> Any:
    return data.take(rows) if isinstance(data, Table) else _safe_indexing(data, rows)


def dense(data: Any) -> Array:
    if isinstance(data, Table):
        columns = list(data.columns.values())
        is_mixed = len({cells.dtype.kind for cells in columns} - {"i", "u", "f"}) > 0
        return np.stack(columns, axis=1, dtype=object if is_mixed else None)
    return np.asarray(data.toarray() if sparse.issparse(data) else data)
