"""Compiling a training step for its exact shape, once it has run long enough to repay that.

Each phase becomes one function with constant sizes, from the same kernels and with the same
results. It compiles in the background, while the general kernels go on.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ranvier.engines.codegen.control import when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Fields
from ranvier.engines.codegen.values import Value
from ranvier.engines.cpu.runtime.binding import (
    BoundKernel,
    Callee,
    Shape,
    compile_for_shape,
    describe,
)
from ranvier.engines.cpu.runtime.job import STEP_LAYOUT, Step, share_of
from ranvier.engines.cpu.runtime.program import Program
from ranvier.engines.cpu.runtime.runner import When

SECONDS_PER_KERNEL = 0.1
"""A shape is compiled after this long in this process, over any number of fits, for each kernel in
its step. That is about ten times as long as compiling takes."""
MOST_WORK = 1_000_000
"""Vector multiply-adds in a step. Larger steps gained under 3%."""


def _run_phase(v: Vectors, /, step: Step, *, rows: Value, kernels: Sequence[Callee]) -> None:
    """The exact code takes a whole batch, on one thread for each listing."""
    constants = {"rows": rows, "parts": 1, "rows_before": 0, "ends_batch": 1}
    fits = functools.reduce(
        Value.__and__, (getattr(step, name) == value for name, value in constants.items())
    )
    with when(fits):
        constants |= {"part": 0, "begin": 0, "end": rows}
        exact = Fields(STEP_LAYOUT)
        exact.job = step.job.address
        for name, *_ in STEP_LAYOUT._fields_[1:]:
            setattr(exact, name, constants[name] if name in constants else getattr(step, name))
        for kernel in kernels:
            kernel(exact)
    with when(fits ^ 1):
        for kernel in kernels:
            Callee(kernel.record)(step)


@dataclass
class _Compilation:
    """Shared by all the programs whose phases have these shapes."""

    shapes: tuple[Shape, ...]
    seconds_left: float
    thread: threading.Thread | None = None
    entries: list[int] | None = None

    def count_down(self, seconds: float) -> None:
        self.seconds_left -= seconds
        if self.seconds_left <= 0 and not self.thread:
            # Not a daemon: the process must not tear LLVM down while this thread is inside it.
            self.thread = threading.Thread(target=self._compile, name="ranvier", daemon=False)
            with suppress(RuntimeError):  # The system may have no thread to give.
                self.thread.start()

    def _compile(self) -> None:
        self.entries = [compile_for_shape(shape) for shape in self.shapes]


_compilation = functools.lru_cache(maxsize=64)(_Compilation)


class Specializer:
    """Puts the exact code into a program, between two of its runs."""

    def __init__(self, program: Program) -> None:
        self._program, shapes = program, []
        self._phases: list[tuple[list[BoundKernel], list[int]]] = []
        for i, listing in enumerate(program.listings):
            begin, end = 0, program.chunk_rows
            if program.sliced:
                begin, end = map(int, share_of(end, i, len(program.listings)))
            for occasion, kernels in listing.phases:
                if kernels and occasion in (When.ALWAYS, When.BATCH_END):
                    arguments = {"rows": end - begin, "kernels": tuple(kernels)}
                    words, shape = describe(_run_phase, listing.v, **arguments)
                    self._phases.append((kernels, words))
                    shapes.append(shape)
        delay = SECONDS_PER_KERNEL * sum(len(kernels) for kernels, _ in self._phases)
        self._compilation = _compilation(tuple(shapes), delay)
        self.note(0)

    def note(self, seconds: float) -> None:
        """Count the time of a run."""
        compilation = self._compilation
        compilation.count_down(seconds)
        if compilation.entries and self._phases:
            ready = zip(self._phases, compilation.entries, compilation.shapes, strict=True)
            for (kernels, words), entry, shape in ready:
                kernels[:] = [BoundKernel([entry, *words[1:]], shape, tuple(kernels))]
            self._phases = []
            self._program.seal()
