"""Copying an array of any type and strides to the GPU, with no second copy of it on the host."""

from __future__ import annotations

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ranvier.engines.cuda.driver import Gpu, Memory, Queue
from ranvier.engines.cuda.launching import Share
from ranvier.engines.interface import Array

PIECE_BYTES, MOST_THREADS = 1 << 20, 8

_idle: defaultdict[Gpu, list[tuple[Queue, Array]]] = defaultdict(list)
"""Pinned buffers, each with a queue. They are kept, since pinning is slow."""


def upload(share: Share, queue: Queue, array: Array, dtype: Any, purpose: str) -> Memory:
    row_bytes = array[:1].size * np.dtype(dtype).itemsize
    memory = queue.allocate(len(array) * row_bytes, purpose)
    step = max(PIECE_BYTES // max(row_bytes, 1), 1)
    starts = range(0, len(array), step)
    threads = min(share.threads, len(starts) // 2, MOST_THREADS)
    if threads < 2 or row_bytes > PIECE_BYTES:
        for start in starts:
            with np.errstate(over="ignore"):  # The kernel finds the infinity.
                piece = np.ascontiguousarray(array[start : start + step], dtype)
            queue.upload(memory.address + start * row_bytes, piece)
        return memory

    # The driver would copy to pinned memory too, but one thread cannot keep the bus busy.
    def send(own: range) -> None:
        with share.gpu.active(), np.errstate(over="ignore"):
            own_queue, pinned = belt = _belt(share.gpu)
            for start in own:
                rows = array[start : start + step]
                piece = pinned[: len(rows) * row_bytes].view(dtype).reshape(rows.shape)
                piece[...] = rows
                own_queue.upload(memory.address + start * row_bytes, piece)
                own_queue.wait()
            _idle[share.gpu].append(belt)

    queue.wait()  # Until then the memory may be in use as something else.
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(send, [starts[first::threads] for first in range(threads)]))
    return memory


def _belt(gpu: Gpu) -> tuple[Queue, Array]:
    try:
        return _idle[gpu].pop()
    except IndexError:
        return gpu.queue(in_crowd=False), gpu.pinned(PIECE_BYTES)
