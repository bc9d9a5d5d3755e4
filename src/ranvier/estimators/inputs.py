"""Checking the arrays that users pass. Plain ndarrays go by a short path, and are never copied."""

from __future__ import annotations

import math
import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.validation import validate_data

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


def is_path(X: Any) -> bool:
    """Whether X names a file, a folder, or several."""
    names = X if isinstance(X, list | tuple) and X else [X]
    return all(isinstance(name, str | os.PathLike) for name in names)


def is_mapped(X: Any) -> bool:
    """A view of a map is one, even as a plain array. A copy is none, even as an `np.memmap`."""
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


class NamedRows(NamedTuple):
    """Finite rows from a file. For a model that knows names, the columns were picked by those."""

    rows: Array
    names: list[str]

    def checked(self, model: Any) -> Array:
        if len(self.names) != model.n_features_in_:
            raise ValueError(
                f"The file has {len(self.names)} columns of inputs, but {type(model).__name__} "
                f"knows no names, and takes {model.n_features_in_} in order."
            )
        return self.rows

    def as_frame(self) -> Any:
        import pyarrow  # Only a scorer needs it.

        return pyarrow.table(list(self.rows.T), self.names)


PIECE_BYTES, MOST_THREADS = 1 << 21, 8
"""A large array is checked in pieces that stay in cache from one pass to the next."""


def rows_to_predict(model: Any, X: Any) -> Rows:
    """Rows of the fitted width. They may hold NaN: a predictor finds that as it reads them."""
    if (
        _is_plain(X)
        and X.shape[1] == model.n_features_in_
        and "feature_names_in_" not in model.__dict__
    ):
        return X
    return _convert(model, X, reset=False, order=None)


def rows_to_learn(model: Any, X: Any, reset: bool) -> Rows:
    """Finite rows. With `reset`, the model takes on their width and their names."""
    if isinstance(X, NamedRows):
        if reset:
            model.n_features_in_, model.feature_names_in_ = len(X.names), np.array(X.names, object)
        return X.checked(model)
    if not _is_plain(X):
        # Frames are column-major, and gathering shuffled rows from columns is slow.
        X = _convert(model, X, reset, order=None if isinstance(X, np.ndarray) else "C")
    elif reset:
        model.n_features_in_ = X.shape[1]
        vars(model).pop("feature_names_in_", None)
    else:
        X = rows_to_predict(model, X)
    check_finite(model, X, "X")
    return X


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in PRECISION_FOR and X.size > 0


def _convert(model: Any, X: Any, reset: bool, order: str | None) -> Rows:
    return validate_data(
        model,
        X,
        reset=reset,
        accept_sparse="csr",
        dtype=list(PRECISION_FOR),
        order=order,
        ensure_all_finite=False,
    )


def check_finite(model: object, array: Rows, name: str) -> None:
    values = array if isinstance(array, np.ndarray) else array.data
    if values.dtype.kind != "f" or not values.size:
        return
    if not _is_finite(values, getattr(model, "n_jobs", 1)):
        assert_all_finite(values, estimator_name=type(model).__name__, input_name=name)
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


def check_targets(model: object, y: Any, X: Rows, name: str = "y") -> Array:
    """A dense array with a row for each of X's: 1-D, or 2-D with several columns."""
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires {name} to be passed, but the target {name} is None."
        )
    if type(y) is not np.ndarray or y.dtype not in PRECISION_FOR or y.ndim not in (1, 2):
        y = y.toarray() if sparse.issparse(y) else y
        y = check_array(y, ensure_2d=False, dtype=None, input_name=name, estimator=model)
    if len(y) != X.shape[0]:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[X.shape[0], len(y)]} "
            f"(the rows, and {name})."
        )
    if not y.size:
        raise ValueError(f"{name} has no columns.")
    check_finite(model, y, name)
    targets: Array = column_or_1d(y, warn=True) if y.ndim == 2 and y.shape[1] == 1 else y
    return targets


def check_weights(model: object, weights: Any, rows: int, name: str) -> Array | None:
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = np.full(rows, weights)
    if type(weights) is not np.ndarray or weights.dtype != FLOAT64:
        weights = check_array(weights, ensure_2d=False, dtype=FLOAT64, input_name=name)
    if weights.shape != (rows,):
        raise ValueError(f"{name} must have the shape {(rows,)}; got {weights.shape}.")
    check_finite(model, weights, name)
    if weights.min() < 0:
        raise ValueError(f"Negative values in {name} are not allowed.")
    checked: Array = weights
    return checked
