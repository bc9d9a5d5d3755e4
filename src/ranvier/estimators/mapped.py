"""A memory-mapped array that is too large to train on in place."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length

from ranvier.engines.interface import Array
from ranvier.estimators.parts import Part, Sampled
from ranvier.features import Table
from ranvier.storage.surveys import rows_in_a_sample, sample

BYTES_IN_A_PART = 1 << 22


def sample_mapped(
    X: Array, y: Any, others: Mapping[str, Any], classifies: bool, sample_bytes: int
) -> Sampled:
    """`others` are the fields of a `Part` that have a value for each row."""
    columns = [*(y.values() if isinstance(y, Mapping) else [y]), *others.values()]
    check_consistent_length(X, *(each for each in columns if not np.isscalar(each)))
    every = Part(None, np.asarray(X), y, **others)  # type: ignore[arg-type]
    step = BYTES_IN_A_PART // X[:1].nbytes + 1

    def parts() -> Iterator[Part]:
        for start in range(0, len(X), step):
            stop = min(start + step, len(X))
            numbers = np.arange(start + 1, stop + 1)
            yield every.take(slice(start, stop))._replace(row_numbers=numbers)

    def labels(block: Table) -> Table | None:
        rows = every._replace(X=None).take(block.row_numbers - 1)
        if not classifies or rows.y is None or sparse.issparse(rows.y):
            return None
        given = rows.y.values() if isinstance(rows.y, Mapping) else [rows.y]
        cells = [c for each in given for c in np.asarray(each).reshape(len(block), -1).T]
        table = Table({str(place): c for place, c in enumerate(cells)}, block.row_numbers)
        weights = rows.sample_weight
        return table.take(np.asarray(weights, float) > 0) if np.ndim(weights) == 1 else table

    # Only y is read, and then just the sampled rows of X.
    size = rows_in_a_sample(sample_bytes, X[:1].size * (8 if X.ndim == 2 else X.itemsize))
    numbers = sample((Table({}, part.row_numbers) for part in parts()), size, labels).table
    picked = every.take(numbers.row_numbers - 1)._replace(row_numbers=numbers.row_numbers)
    return Sampled(picked, len(X), parts)
