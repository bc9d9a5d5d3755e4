"""A program compiled once, and then given its memory and its arguments by each user."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ranvier.engines.cuda import compiler
from ranvier.engines.cuda.driver import Gpu, Memory, Queue
from ranvier.engines.cuda.kernels.gemm import HIGH_BITS
from ranvier.engines.cuda.kernels.iteration import TALLIES
from ranvier.engines.cuda.programs import Program
from ranvier.engines.interface import OUT_OF_RANGE, NonFiniteInputError

_C_TYPES = {
    "ptr": ctypes.c_uint64,
    "i64": ctypes.c_int64,
    "i32": ctypes.c_uint32,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}


class Specification(Protocol):
    """Hashable, and equal to any other that would give the same program."""

    def program(self, itemsize: int, blocks: int) -> Program: ...


@dataclass(frozen=True)
class Partition:
    """The part of a GPU that one network may use."""

    gpu: Gpu
    ways: int = 1
    threads: int = 1
    """The host's, for uploading."""

    @property
    def blocks(self) -> int:
        return max(self.gpu.multiprocessors // min(self.ways, self.gpu.hardware_queues), 1)

    def queue(self) -> Queue:
        return self.gpu.queue(concurrent=self.ways > 1)


class _Compiled:
    """Threads compile different kernels at once, and wait for each other on the same one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.kernel: tuple[Program, dict[str, str], Any] | None = None


_compiled: dict[tuple[Any, ...], _Compiled] = {}


def _compile(
    partition: Partition, wanted: Specification, itemsize: int
) -> tuple[Program, dict[str, str], Any]:
    entry = _compiled.setdefault((partition.gpu, wanted, itemsize, partition.blocks), _Compiled())
    with entry.lock:
        if entry.kernel is None:
            program = wanted.program(itemsize, partition.blocks)
            source = compiler.emit(program.emit, itemsize)
            entry.kernel = (
                program,
                source.parameters,
                partition.gpu.load(source, program.shared_bytes),
            )
    return entry.kernel


class Launcher:
    def __init__(
        self, partition: Partition, queue: Queue, wanted: Specification, dtype: np.dtype[Any]
    ) -> None:
        self.program, parameters, self._function = _compile(partition, wanted, dtype.itemsize)
        self.queue, self.dtype = queue, dtype
        self._slots: dict[str, Any] = {name: _C_TYPES[kind]() for name, kind in parameters.items()}
        addresses = map(ctypes.addressof, self._slots.values())
        self._arguments = (ctypes.c_void_p * len(parameters))(*addresses)
        self._tallies = np.zeros((self.program.grid, len(TALLIES)))
        self._memory = self._make_room()
        self.set({"high_bits": HIGH_BITS})

    def _make_room(self) -> Memory:
        layout, itemsize = self.program.layout, self.dtype.itemsize
        counts = {"work": layout.sizes["work"], "batch": 2 * layout.sizes["batch"]}
        counts |= dict.fromkeys(("sums", "gradient"), layout.sizes["values"])
        counts |= {"arrivals": 64, "tallies": 2 * self._tallies.size}
        sizes = {name: count * itemsize for name, count in counts.items() if name in self._slots}
        memory = self.queue.allocate(sum(sizes.values()), "the network's workspace")
        self.queue.clear(memory.address, sum(sizes.values()))
        self.set(
            dict(zip(sizes, np.cumsum([memory.address, *sizes.values()]).tolist(), strict=False))
        )
        for matrix, numbers in layout.constants:
            self.queue.upload(self["work"] + matrix.start * itemsize, numbers.astype(self.dtype))
        return memory

    def __getitem__(self, name: str) -> Any:
        return self._slots[name].value

    def set(self, arguments: Mapping[str, Any]) -> None:
        """The kernel takes those that it reads."""
        for name, value in arguments.items():
            if name in self._slots:
                self._slots[name].value = value

    def launch(self, **arguments: Any) -> None:
        self.set(arguments)
        program = self.program
        self.queue.launch(
            self._function, program.grid, program.shared_bytes, self._arguments, program.cooperative
        )

    def tallies(self) -> tuple[float, float]:
        """The loss and the weights' squares of the last launch. Raises if it met bad input."""
        self.queue.wait()  # This may sleep through the launch, where the copy would spin.
        self.queue.download(self._tallies, self["tallies"])
        with np.errstate(all="ignore"):  # Divergence shows in the cost.
            loss, squares, not_finite, bad_codes = self._tallies.sum(axis=0).tolist()
        if not_finite:
            raise NonFiniteInputError
        if bad_codes:
            raise ValueError(OUT_OF_RANGE)
        return loss, squares
