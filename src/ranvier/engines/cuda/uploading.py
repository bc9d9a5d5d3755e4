"""Copying a caller's arrays to the GPU, in the form that the kernels read.

All that the kernels rely on is checked here. An array may have any type and strides, and no second
copy of it is made on the host.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.checks import check_array, check_rows
from ranvier.engines.cuda.driver import Gpu, Memory, Queue
from ranvier.engines.cuda.launching import Partition
from ranvier.engines.cuda.passes import InputFormat
from ranvier.engines.interface import OUT_OF_RANGE, Array, Rows
from ranvier.network import Network


class Uploaded(NamedTuple):
    form: InputFormat
    memory: dict[str, Memory]
    """By the names of the kernel's arguments."""

    @property
    def addresses(self) -> dict[str, int]:
        return {name: each.address for name, each in self.memory.items()}


def upload_rows(
    partition: Partition,
    queue: Queue,
    X: Rows,
    network: Network,
    dtype: np.dtype[Any],
    targets: Array | None = None,
    weights: Array | None = None,
) -> Uploaded:
    check_rows(X, network)
    is_sparse, has_bytes = not isinstance(X, np.ndarray), X.dtype in (np.uint8, np.bool_)
    kept_as, memory = np.uint8 if has_bytes else dtype, {}
    if is_sparse:
        X = _without_repeats(X)
        memory["X"] = upload_array(partition, queue, X.data, dtype, "the rows")
        memory["indptr"] = upload_array(partition, queue, X.indptr, np.int64, "the rows")
        memory["indices"] = upload_array(partition, queue, X.indices, np.int32, "the rows")
    elif partition.ways > 1 and not X.flags.writeable:
        memory["X"] = _in_common(partition, queue, X, kept_as)
    else:
        memory["X"] = upload_array(partition, queue, X, kept_as, "the rows")
    one_hot = targets is not None and targets.ndim == 1
    if targets is not None:
        check_array(targets, (X.shape[0], network.outputs)[: 2 - one_hot], "the target array")
        memory["targets"] = upload_array(partition, queue, targets, dtype, "the targets")
    if weights is not None:
        check_array(weights, (X.shape[0],), "the weight array")
        memory["weights"] = upload_array(partition, queue, weights, dtype, "the rows' weights")
    return Uploaded(
        InputFormat(has_bytes and not is_sparse, is_sparse, one_hot, weights is not None), memory
    )


def _without_repeats(X: Rows) -> Rows:
    try:
        X = type(X)((X.data, X.indices, X.indptr), X.shape)
        X.check_format()
    except ValueError as error:
        raise ValueError(OUT_OF_RANGE) from error
    if not X.has_canonical_format:
        X = X.astype(np.float64, copy=True)
        X.sum_duplicates()
    return X


_common: dict[tuple[Any, ...], Memory] = {}
_common_lock = Lock()


def _in_common(partition: Partition, queue: Queue, X: Array, dtype: Any) -> Memory:
    """An ensemble's members keep one copy of rows that are read-only, for as long as they exist."""
    key = (queue.gpu, id(X), dtype)
    with _common_lock:
        if key not in _common:
            memory = upload_array(partition, queue, X, dtype, "the rows")
            queue.wait()
            _common[key] = memory
            weakref.finalize(X, _common.pop, key)
        return _common[key]


PIECE_BYTES, MOST_THREADS = 1 << 20, 8

_idle: defaultdict[Gpu, list[tuple[Queue, Array]]] = defaultdict(list)
"""Pinned buffers, each with a queue. They are kept, since pinning is slow."""


def upload_array(
    partition: Partition, queue: Queue, array: Array, dtype: Any, purpose: str
) -> Memory:
    row_bytes = array[:1].size * np.dtype(dtype).itemsize
    memory = queue.allocate(len(array) * row_bytes, purpose)
    step = max(PIECE_BYTES // max(row_bytes, 1), 1)
    starts = range(0, len(array), step)
    threads = min(partition.threads, len(starts) // 2, MOST_THREADS)
    if threads < 2 or row_bytes > PIECE_BYTES:
        for start in starts:
            with np.errstate(over="ignore"):  # The kernel finds the infinity.
                piece = np.ascontiguousarray(array[start : start + step], dtype)
            queue.upload(memory.address + start * row_bytes, piece)
        return memory

    # The driver would copy to pinned memory too, but one thread cannot keep the bus busy.
    def send(own: range) -> None:
        with partition.gpu.active(), np.errstate(over="ignore"):
            own_queue, pinned = staging = _staging_buffer(partition.gpu)
            for start in own:
                rows = array[start : start + step]
                piece = pinned[: len(rows) * row_bytes].view(dtype).reshape(rows.shape)
                piece[...] = rows
                own_queue.upload(memory.address + start * row_bytes, piece)
                own_queue.wait()
            _idle[partition.gpu].append(staging)

    queue.wait()  # Until then the memory may be in use as something else.
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(send, [starts[first::threads] for first in range(threads)]))
    return memory


def _staging_buffer(gpu: Gpu) -> tuple[Queue, Array]:
    try:
        return _idle[gpu].pop()
    except IndexError:
        return gpu.queue(concurrent=False), gpu.pinned(PIECE_BYTES)
