"""A list of routines in phases, and the running of it on threads."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from enum import Enum, auto
from time import perf_counter
from typing import Any

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu import threads
from ranvier.engines.cpu.kernels import runner
from ranvier.engines.cpu.kernels.job import Job
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.pacing import Pacer
from ranvier.engines.cpu.routines import Routine, bind
from ranvier.engines.cpu.workspace import matrix
from ranvier.engines.interface import OUT_OF_RANGE

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Split(Enum):
    """What the parts share out."""

    ROWS = auto()
    """The chunk's rows in both passes, then the rows of each weight matrix."""
    COLUMNS = auto()
    """Each layer's outputs in both passes, as suits a small batch."""
    SLICES = auto()
    """The chunk's rows throughout, each part with a gradient of its own, as suits few weights."""


class Program:
    """What to do for each chunk of rows. Add routines, `seal`, then `run` with `job` filled in.

    Within a phase, each part runs the routines in order. All parts end a phase before the next.
    """

    def __init__(self, v: Vectors, chunk_rows: int, parts: int, split: Split, pacer: Pacer) -> None:
        self.v, self.chunk_rows, self.parts, self.split, self.pacer = (
            v,
            chunk_rows,
            parts,
            split,
            pacer,
        )
        self.job = Job(threads=1, parts=1)
        self.step_sizes = np.zeros((pacer.chunks_in_run + 1, 2))
        self.job.step_sizes = self.step_sizes.ctypes.data
        self._phases: list[list[int]] = []
        self._routines: list[Routine] = []
        self._scratch = 1
        self.start_phase()

    def bind(self, kernel: Callable[..., None], /, *fixed: Any, **arguments: Any) -> Routine:
        return bind(kernel, self.v, *fixed, **arguments)

    def add(self, routine: Routine) -> None:
        self._routines.append(routine)
        self._phases[-1][2] += 1

    def start_phase(self, when: When = When.ALWAYS) -> None:
        if self._phases and self._phases[-1][1] == self._phases[-1][2]:
            self._phases.pop()
        if not (self._phases and self.parts == 1 and self._phases[-1][0] == when):
            self._phases.append([when, len(self._routines), len(self._routines)])

    def keep_parts(self) -> None:
        """Have a lone thread go part by part too, as it must if parts keep sums of their own."""
        self.job.parts = self.parts

    def need_scratch(self, count: int) -> None:
        self._scratch = max(self._scratch, count)

    def seal(self) -> None:
        self.runner = self.bind(
            runner.run,
            phases=np.array(self._phases, np.int64),
            n_phases=len(self._phases),
            routines=np.array([routine.address for routine in self._routines], np.int64),
            chunk_rows=self.chunk_rows,
            scratch=matrix(self.v, self.pacer.threads, self._scratch),
            give_way=threads.give_way(),
        )
        self._enter = _Entry(self.runner.entry)
        self._alone = (self.runner.address, ctypes.addressof(self.job), None, 0)

    def run(self, chunks: int, before_each: Callable[[int, int], None] | None = None) -> None:
        """Do all the job's chunks, in runs of some milliseconds. Ctrl-C falls between runs."""
        job, pacer, stop = self.job, self.pacer, 0
        job.chunks = chunks
        while stop < chunks:
            count, most = pacer.next_run()
            job.first_chunk = first = stop
            job.stop_chunk = stop = min(first + most, chunks)
            if before_each:
                before_each(first, stop)
            if pacer.threads == 1:
                self._enter(*self._alone)
            else:
                started = perf_counter()
                self._run_on(count)
                pacer.note(count, stop - first, perf_counter() - started)
            if job.out_of_range:
                raise ValueError(OUT_OF_RANGE)

    def _run_on(self, count: int) -> None:
        if count == 1:
            self._enter(*self._alone)
            return
        # A helper may wake after the run is over, so each run has a job and counters of its own.
        ours, job = self.job, Job.from_buffer_copy(self.job)
        job.threads, job.parts = count, self.parts
        counters = (ctypes.c_int64 * ((self.parts + 1) * runner.COUNTER_SPACING))()

        def join(thread: int) -> None:
            self._enter(self.runner.address, ctypes.byref(job), counters, thread)

        try:
            threads.helpers().ask(join, count - 1)
        finally:  # Even on Ctrl-C: no helper may be left at work on the caller's arrays.
            join(0)
        ours.loss, ours.penalty = job.loss, job.penalty
        ours.not_finite, ours.out_of_range = job.not_finite, job.out_of_range
