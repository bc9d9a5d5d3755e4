"""A list of routines in phases, and the running of it on threads."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from ranvier.engines.cpu import threads
from ranvier.engines.cpu.codegen.function import Vectors
from ranvier.engines.cpu.codegen.kernel import Routine, bind
from ranvier.engines.cpu.kernels import runner
from ranvier.engines.cpu.kernels.job import Job
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.workspace import matrix

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Program:
    """What to do for each chunk of rows. Add routines, `seal`, then `run` with `job` filled in.

    Within a phase, each part runs the routines in order. All parts end a phase before the next.
    """

    def __init__(self, v: Vectors, chunk_rows: int, parts: int, by_columns: bool = False) -> None:
        self.v, self.chunk_rows, self.parts = v, chunk_rows, parts
        self.by_columns = by_columns
        """Whether parts share out a layer's outputs, and not the rows, as suits a small batch."""
        self.job = Job()
        self._phases: list[list[int]] = []
        self._routines: list[Routine] = []
        self._scratch = 0
        self.start_phase()

    def bind(self, kernel: Callable[..., None], *fixed: Hashable, **arguments: Any) -> Routine:
        return bind(kernel, self.v, *fixed, **arguments)

    def add(self, routine: Routine) -> None:
        self._routines.append(routine)
        self._phases[-1][2] += 1

    def start_phase(self, when: When = When.ALWAYS) -> None:
        if self._phases and self._phases[-1][1] == self._phases[-1][2]:
            self._phases.pop()
        if not (self._phases and self.parts == 1 and self._phases[-1][0] == when):
            self._phases.append([when, len(self._routines), len(self._routines)])

    def need_scratch(self, count: int) -> None:
        self._scratch = max(self._scratch, count)

    def seal(self) -> None:
        self._runner = self.bind(
            runner.run,
            phases=np.array(self._phases, np.int64),
            n_phases=len(self._phases),
            routines=np.array([routine.address for routine in self._routines], np.int64),
            parts=self.parts,
            chunk_rows=self.chunk_rows,
            scratch=matrix(self.v, self.parts, max(self._scratch, 1)),
            give_way=threads.give_way(),
        )
        self._enter = _Entry(self._runner.entry)
        self._alone = (self._runner.address, ctypes.addressof(self.job), None, 0)

    def run(self) -> None:
        if self.parts == 1:
            self._enter(*self._alone)
            return
        # A helper may wake after the run is over, so each run has a job and counters of its own.
        job = Job.from_buffer_copy(self.job)
        counters = (ctypes.c_int64 * ((self.parts + 1) * runner.COUNTER_SPACING))()
        try:
            with suppress(RuntimeError):  # With no thread to be had, this one does every part.
                for thread in range(1, self.parts):
                    threads.helpers().submit(self._join, job, counters, thread)
        finally:  # Even on Ctrl-C: no helper may be left at work on the caller's arrays.
            self._enter(self._runner.address, ctypes.byref(job), counters, 0)
        ctypes.memmove(ctypes.byref(self.job), ctypes.byref(job), ctypes.sizeof(job))

    def _join(self, job: Job, counters: Any, thread: int) -> None:
        self._enter(self._runner.address, ctypes.byref(job), counters, thread)
