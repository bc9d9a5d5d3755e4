"""What kernels are told: the job, which Python fills in, and each thread's current step.

A job is one epoch or more. A batch is processed in chunks of rows, usually just one, and each chunk
is shared out in parts. A caller's arrays enter only here, where types and shapes are checked.
"""

from __future__ import annotations

from ctypes import POINTER, Structure, c_double, c_int64, c_void_p
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ranvier.engines.checks import check_array, check_indices, check_rows
from ranvier.engines.codegen.memory import Fields
from ranvier.engines.codegen.values import Number, Value
from ranvier.engines.interface import Array, Rows
from ranvier.formulas.vocabulary import minimum
from ranvier.network import Network


class Source(Structure):
    """A caller's array, dense or CSR. Strides are in bytes."""

    _fields_ = (
        ("data", c_void_p),
        ("row_stride", c_int64),
        ("column_stride", c_int64),
        ("indptr", c_void_p),
        ("indices", c_void_p),
        ("entries", c_int64),
    )


class Job(Structure):
    _fields_ = (
        ("X", Source),
        ("targets", Source),
        ("weights", Source),
        ("result", Source),
        ("available", c_int64),  # The number of rows in each source.
        ("order", c_void_p),
        ("rows", c_int64),  # The length of the order.
        ("batch_size", c_int64),
        ("draw", c_void_p),  # NumPy's function for 32 random bits.
        ("generator", c_int64),  # The address of its state, or 0 to leave the order as it is.
        ("chunks", c_int64),  # In an epoch.
        ("first_chunk", c_int64),  # The range that this run does, counted through all epochs.
        ("stop_chunk", c_int64),
        ("threads", c_int64),
        ("parts", c_int64),  # In all listings. A lone thread may take each listing as one part.
        ("steps_before", c_int64),  # Steps taken before the order's first batch.
        ("step_sizes", c_void_p),  # A step size and a rate for each batch in this run.
        ("mean_weight", c_double),
        ("not_finite", c_int64),  # Faults in the input. Kernels carry on safely; Python raises.
        ("out_of_range", c_int64),
    )


class _Step(Structure):
    """To a slice's kernels, the slice is the chunk."""

    _fields_ = (
        ("job", POINTER(Job)),
        ("scratch", c_void_p),  # This thread's own memory, which holds nothing between kernels.
        ("part", c_int64),
        ("parts", c_int64),
        ("first", c_int64),  # Where the chunk starts in the order.
        ("rows", c_int64),
        ("begin", c_int64),  # The rows of the chunk that fall to this part.
        ("end", c_int64),
        ("rows_before", c_int64),  # Rows of the batch in earlier chunks.
        ("place", c_int64),  # Where the chunk starts in the batch.
        ("ends_batch", c_int64),
        ("epoch", c_int64),  # Of the job.
        ("number", c_int64),  # Steps taken before this one.
        ("size", c_double),
        ("rate", c_double),
        ("scale", c_double),  # Turns a sum over the batch into a mean.
    )


if TYPE_CHECKING:
    Step = Fields
else:
    Step = _Step
STEP_LAYOUT = _Step

SHARING_UNIT = 4
"""Rows are shared out in multiples of this, so that few tiles are left part empty."""


def share_of(count: Any, part: Any, parts: Any, unit: int = SHARING_UNIT) -> tuple[Any, Any]:
    """The range of `count` things that falls to a part."""
    units = (count + (unit - 1)) // unit
    return units * part // parts * unit, minimum(units * (part + 1) // parts * unit, count)


def share(step: Step, count: Number, unit: int = SHARING_UNIT) -> tuple[Value, Value]:
    return share_of(count, step.part, step.parts, unit)


SAMPLED_ROWS = 16


class InputFormat(NamedTuple):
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


def describe_rows(X: Rows, network: Network) -> tuple[InputFormat, Source]:
    if isinstance(X, np.ndarray):
        return InputFormat(X.dtype), describe(X, (len(X), network.inputs), "X")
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
    return InputFormat(
        X.dtype, index_type(X.indices, "X.indices"), 1 << longest.bit_length()
    ), source


def describe_targets(targets: Array, rows: int, outputs: int) -> Source:
    return describe(targets, (rows,) if targets.ndim == 1 else (rows, outputs), "the target array")


def has_many_zeros(X: Rows) -> bool:
    """A guess from a few rows. It decides only whether kernels look for zeros to skip."""
    if not isinstance(X, np.ndarray):
        return False
    sample = X[:: max(1, len(X) // SAMPLED_ROWS)]
    return bool(np.count_nonzero(sample) < 0.75 * sample.size)
