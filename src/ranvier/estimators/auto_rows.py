"""From the X that an Auto estimator is given to a table, or an array of pictures."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_array

from ranvier.engines.interface import Array
from ranvier.estimators.inputs import PRECISION_FOR, check_finite
from ranvier.features import EmbeddedInputs, ImageInputs, Table, as_table
from ranvier.features.containers import has_names

if TYPE_CHECKING:
    from ranvier.estimators.auto import Auto

BRIGHTEST = 1e15
"""The square of a pixel must fit in float32."""


def _as_array(model: Auto, X: Any) -> Array:
    if isinstance(X, str) or not (hasattr(X, "__len__") or hasattr(X, "__array__")):
        raise TypeError(f"X must be a data frame, a dict or an array, not a {type(X).__name__}.")
    X = keeping_cells(X)
    return np.asarray(
        check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True, estimator=model)
    )


def keeping_cells(values: Any) -> Any:
    """Left to itself, NumPy would make text of the numbers among text, and drop a mask."""
    if isinstance(values, list | tuple):
        plain = np.asarray(values)
        return plain if plain.dtype.kind in "biuf" else np.array(values, dtype=object)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.ma.filled(values.astype(float if values.dtype.kind in "iuf" else object), np.nan)
    return values


def read_rows(
    model: Auto, X: Any, inputs: EmbeddedInputs | ImageInputs | None = None
) -> Table | Array:
    """A table, or an array of pictures."""
    if isinstance(inputs, ImageInputs) or not has_names(X):
        X = _as_array(model, X)
    if isinstance(inputs, ImageInputs) or (isinstance(X, np.ndarray) and X.ndim > 2):
        if X.dtype.kind not in "biuf" or X.ndim > 4 or not X.size:
            raise ValueError(
                "Pictures must be numbers of shape (n, height, width) or (n, height, width, "
                f"channels); got {X.dtype} of shape {X.shape}."
            )
        pictures: Array = X if X.dtype in PRECISION_FOR else X.astype(np.float32)
        check_finite(model, pictures, "X")
        if pictures.dtype.kind == "f" and max(pictures.max(), -pictures.min()).item() > BRIGHTEST:
            raise ValueError(f"The size of a pixel must be at most {BRIGHTEST:g}.")
        return pictures
    table = as_table(X, inputs.schema.names if inputs else None)
    if not len(table):
        raise ValueError("X has no rows.")
    return table


def rows_to_predict(model: Auto, inputs: EmbeddedInputs | ImageInputs, named: bool, X: Any) -> Any:
    """In a form that `inputs` reads. Columns go by name if both sides have names."""
    if isinstance(inputs, ImageInputs):
        return X
    names = inputs.schema.names
    if has_names(X):
        if named:
            return X
        table = as_table(X)
        if table.columns.keys() >= set(names):
            return table
        _check_width(model, len(table.columns), len(names))
        return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype.kind == "c":
        X = _as_array(model, X)
    _check_width(model, X.shape[1], len(names))
    return X


def _check_width(model: Auto, found: int, wanted: int) -> None:
    if found != wanted:
        raise ValueError(
            f"X has {found} features, but {type(model).__name__} is expecting {wanted} features "
            "as input."
        )
