"""The one door for a caller's arrays: all that emitted code relies on is checked here."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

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


def _check_numbers(array: Array, name: str) -> None:
    dtype = array.dtype
    if dtype.kind not in "biuf" or dtype.itemsize > 8 or not dtype.isnative:
        raise TypeError(f"{name} must hold numbers of up to 64 bits in native order, not {dtype}")


def index_type(indices: Array, name: str) -> str:
    if (
        indices.dtype not in (np.int32, np.int64)
        or indices.ndim != 1
        or not indices.flags.c_contiguous
    ):
        raise TypeError(f"{name} must be a contiguous vector of 32- or 64-bit integers")
    return f"i{8 * indices.itemsize}"


def describe(array: Array, shape: tuple[int, ...], name: str) -> Source:
    _check_numbers(array, name)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return Source(array.ctypes.data, array.strides[0], array.strides[-1])


def describe_rows(X: Rows, network: Network) -> tuple[Form, Source]:
    width = network.inputs
    if isinstance(X, np.ndarray):
        return Form(X.dtype), describe(X, (len(X), width), "X")
    if getattr(X, "format", None) != "csr":
        raise TypeError(f"X must be an array or a CSR matrix, not {type(X).__name__}")
    if network.embedding:
        raise TypeError("a network with an embedding takes dense rows")
    rows, entries = X.shape[0], min(len(X.data), len(X.indices))
    if X.shape != (rows, width) or X.indptr.shape != (rows + 1,):
        raise ValueError(
            f"X has shape {X.shape} and {len(X.indptr)} row pointers; need {width} columns"
        )
    source = describe(X.data, (len(X.data),), "X")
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
