"""Python's side of `kernels.epochs`."""

from __future__ import annotations

import ctypes
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np

from ranvier.engines.cpu.kernels import epochs
from ranvier.engines.cpu.program import Program
from ranvier.engines.interface import OUT_OF_RANGE, Array, Order
from ranvier.engines.shuffling import bits_of

MOST_EPOCHS, MOST_ROWS = 1024, 1 << 32
"""In one call. For more rows than this, NumPy draws 64 bits."""

_Entry = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64, c_void_p, c_void_p)


class Epochs:
    """For a sealed program, whose job is already aimed at an order."""

    def __init__(self, program: Program, order_type: str) -> None:
        self._job, self._costs = program.job, np.zeros((MOST_EPOCHS, 2))
        self._shuffle = program.listings[0].bind(epochs.shuffle, order_type)
        self._repeat = program.listings[0].bind(
            epochs.repeat, shuffle=self._shuffle, run=program.runner, costs=self._costs
        )

    def shuffle(self, order: Order, random: np.random.RandomState) -> None:
        with bits_of(random).lock:
            enter = _Entry(self._shuffle.entry)
            enter(self._shuffle.address, order.ctypes.data, len(order), *_generator(random))

    def repeat(self, count: int, chunks: int, random: np.random.RandomState | None) -> Array:
        """Gives each epoch's loss and squared weights."""
        job, enter = self._job, _Entry(self._repeat.entry)
        job.first_chunk, job.stop_chunk, job.chunks = 0, chunks, chunks
        if random is None:
            enter(self._repeat.address, ctypes.addressof(job), count, None, None)
        else:
            with bits_of(random).lock:
                enter(self._repeat.address, ctypes.addressof(job), count, *_generator(random))
        if job.out_of_range:
            raise ValueError(OUT_OF_RANGE)
        return self._costs[:count]


def _generator(random: np.random.RandomState) -> tuple[Any, Any]:
    interface = bits_of(random).ctypes
    return interface.next_uint32, interface.state
