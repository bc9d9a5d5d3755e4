"""scikit-learn's checks on X. Plain ndarrays go by a short path, and are never copied."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from ranvier.data.dataset import keeping_cells
from ranvier.engines.interface import Array, Rows
from ranvier.resources import allowed_threads

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

NAMED_PRECISIONS: dict[str, np.dtype[Any]] = {
    "bfloat16": FLOAT32,
    "float32": FLOAT32,
    "float64": FLOAT64,
}
"""The type of the weights. bfloat16 rounds only the operands of training's GEMMs."""

PRECISION_FOR: dict[np.dtype[Any], np.dtype[Any]] = {
    dtype: np.result_type(dtype, FLOAT32)
    for dtype in map(
        np.dtype, ("f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?")
    )
}
"""The types that engines read, each with the precision that suits it. Others become the first."""

PIECE_BYTES, MOST_THREADS = 1 << 21, 8
"""A large array is checked in pieces that stay in cache from one pass to the next."""


def checked_cells(estimator: Any, X: Any) -> Array:
    """An array of raw cells or of images, from an X that does not name its columns."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind != "c" and X.size:
        return X
    if isinstance(X, str) or not (hasattr(X, "__len__") or hasattr(X, "__array__")):
        raise TypeError(f"X must be a data frame, a dict or an array, not a {type(X).__name__}.")
    options = {"dtype": None, "ensure_all_finite": False, "allow_nd": True}
    return np.asarray(check_array(keeping_cells(X), estimator=estimator, **options))


def checked_matrix(estimator: Any, X: Any, reset: bool = False, order: str | None = None) -> Rows:
    """Numbers, perhaps not finite. With `reset`, the estimator takes on their width and names."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in PRECISION_FOR and X.size:
        if reset:
            estimator.n_features_in_ = X.shape[1]
            vars(estimator).pop("feature_names_in_", None)
        if X.shape[1] == estimator.n_features_in_ and "feature_names_in_" not in vars(estimator):
            return X
    options = {"accept_sparse": "csr", "dtype": list(PRECISION_FOR), "ensure_all_finite": False}
    return validate_data(estimator, X, reset=reset, order=order, **options)


def check_finite(estimator: object, array: Rows, name: str) -> None:
    values = array if isinstance(array, np.ndarray) else array.data
    if values.dtype.kind != "f" or not values.size:
        return
    if not _is_finite(values, getattr(estimator, "n_jobs", 1)):
        assert_all_finite(values, estimator_name=type(estimator).__name__, input_name=name)
        raise ValueError(f"Input {name} contains NaN or infinity.")


def _is_finite(values: Array, n_jobs: int | None) -> bool:
    """NaN spreads to both extremes. Unlike isfinite, they need no array as large as the input."""
    if values.nbytes <= 4 * PIECE_BYTES:
        return math.isfinite(values.min()) and math.isfinite(values.max())
    values = values.T if values.flags.f_contiguous else values
    pieces = np.array_split(values, min(values.nbytes // PIECE_BYTES, len(values)))
    threads = min(allowed_threads(n_jobs), MOST_THREADS)

    def are_finite(own: list[Array]) -> bool:
        return all(math.isfinite(each.min()) and math.isfinite(each.max()) for each in own)

    with ThreadPoolExecutor(threads) as pool:
        return all(pool.map(are_finite, [pieces[first::threads] for first in range(threads)]))
