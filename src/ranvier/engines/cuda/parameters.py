"""Parameters on the GPU, and their way between the host's flat arrays and the kernels' patches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ranvier.engines.codegen.control import loop, when
from ranvier.engines.cuda.driver import Queue
from ranvier.engines.cuda.kernels.machine import THREADS, address, argument, block, index, thread
from ranvier.engines.cuda.kernels.matrix import offset_in_patches
from ranvier.engines.cuda.launching import Launcher, Partition
from ranvier.engines.cuda.passes import Layout
from ranvier.engines.cuda.programs import Program
from ranvier.formulas.vocabulary import where
from ranvier.network import Parameters


class _Rearranging(NamedTuple):
    """One kernel serves every network: it reads the arrays' shapes from a table."""

    def program(self, itemsize: int, blocks: int) -> Program:
        def emit() -> None:
            inward = argument("inward", "i32") != 0
            for array in loop(index(0), argument("arrays", "i32")):
                entry = address("table", "i64") + array * 5
                flat_start, start, count, columns, stride = (entry[field] for field in range(5))
                for number in loop(
                    (block() * THREADS + thread()).to("i64"), count, blocks * THREADS
                ):
                    row, column = number // columns, number % columns
                    place = where(stride > 0, offset_in_patches(row, column, stride), number)
                    flat, own = address("flat") + flat_start, address("plane") + start
                    with when(inward):
                        own[place] = flat[number]
                    with when(inward ^ 1):
                        flat[number] = own[place]

        return Program(emit, Layout(), blocks, 0, 0, 0)


class DeviceParameters:
    """The values, and then any moments."""

    def __init__(self, partition: Partition, queue: Queue, like: Parameters, count: int) -> None:
        layout, self._queue = Layout(like.network), queue
        rows, flat_start = [], 0
        for matrix in layout.parameters.values():
            numbers, stride = matrix.rows * matrix.columns, matrix.stride * matrix.in_patches
            rows.append((flat_start, matrix.start, numbers, matrix.columns, stride))
            flat_start += numbers
        table, self._size = np.array(rows, np.int64), layout.sizes["values"] * like.dtype.itemsize
        size = (count + 1) * self._size + table.nbytes
        self._memory = queue.allocate(size, "the network's parameters")
        *planes, self._flat, place = (
            self._memory.address + i * self._size for i in range(count + 2)
        )
        names = ["values", *(f"moment{i}" for i in range(count - 1))]
        self.addresses = dict(zip(names, planes, strict=True))
        queue.clear(self._memory.address, count * self._size)
        queue.upload(place, table)
        self._mover = Launcher(partition, queue, _Rearranging(), like.dtype)
        self._mover.set({"table": place, "arrays": len(table), "flat": self._flat})

    def load(self, arrays: Sequence[Parameters]) -> None:
        for plane, array in zip(self.addresses.values(), arrays, strict=True):
            self._queue.upload(self._flat, array.flat)
            self._mover.launch(plane=plane, inward=1)

    def clear(self) -> None:
        """A step that diverges leaves NaN in the padding too."""
        self._queue.clear(self._memory.address, len(self.addresses) * self._size)

    def store(self, plane: int, out: Parameters) -> None:
        self._mover.launch(plane=plane, inward=0)
        self._queue.download(out.flat, self._flat)
