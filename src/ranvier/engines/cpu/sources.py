"""The one door for a caller's arrays: all that emitted code relies on is checked here."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.checks import check_array, check_indices, check_rows
from ranvier.engines.cpu.kernels.job import Source
from ranvier.engines.interface import Array, Rows
from ranvier.network import Network

SAMPLED_ROWS = 16


class Form(NamedTuple):
    """What a program must know of its rows beforehand."""

    dtype: np.dtype[Any]
    index_type: str | None = None
    """For a sparse matrix, the type of its indices."""
    room: int = 0
    """For a sparse matrix, a bound on the entries in a row."""


def index_type(indices: Array, name: str) -> str:
    check_indices(indices, name)
    return f"i{8 * indices.itemsize}"


def describe(array: Array, shape: tuple[int, ...], name: str) -> Source:
    check_array(array, shape, name)
    return Source(array.ctypes.data, array.strides[0], array.strides[-1])


def describe_rows(X: Rows, network: Network) -> tuple[Form, Source]:
    if isinstance(X, np.ndarray):
        return Form(X.dtype), describe(X, (len(X), network.inputs), "X")
    check_rows(X, network)
    source, entries = describe(X.data, X.data.shape, "X"), min(len(X.data), len(X.indices))
    source.indptr, source.indices, source.entries = (
        X.indptr.ctypes.data,
        X.indices.ctypes.data,
        entries,
    )
    if index_type(X.indptr, "X.indptr") != index_type(X.indices, "X.indices"):
        raise TypeError("X.indptr and X.indices must have the same type")
    longest = min(int(np.diff(X.indptr).max(initial=1)), entries)
    return Form(X.dtype, index_type(X.indices, "X.indices"), 1 << longest.bit_length()), source


def describe_targets(targets: Array, rows: int, outputs: int) -> Source:
    return describe(targets, (rows,) if targets.ndim == 1 else (rows, outputs), "the target array")


def has_many_zeros(X: Rows) -> bool:
    """A guess from a few rows. It decides only whether kernels look for zeros to skip."""
    if not isinstance(X, np.ndarray):
        return False
    sample = X[:: max(1, len(X) // SAMPLED_ROWS)]
    return bool(np.count_nonzero(sample) < 0.75 * sample.size)
