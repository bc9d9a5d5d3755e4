"""A program: the lists of kernels to run for each chunk of rows, and their running on threads."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.runtime import runner, threads
from ranvier.engines.cpu.runtime.binding import BoundKernel, bind
from ranvier.engines.cpu.runtime.job import Job
from ranvier.engines.cpu.runtime.runner import When
from ranvier.engines.cpu.runtime.threads import Autotuner
from ranvier.engines.cpu.runtime.workspace import apart
from ranvier.engines.interface import OUT_OF_RANGE


class Listing:
    """Each of `parts` runs a phase's kernels in order, on its share of the chunk's rows or, if
    `by_columns`, of a layer's outputs. All of a program's parts end a phase before the next."""

    def __init__(
        self, v: Vectors, chunk_rows: int, parts: int = 1, by_columns: bool = False
    ) -> None:
        self.v, self.chunk_rows, self.parts, self.by_columns = v, chunk_rows, parts, by_columns
        self.phases: list[tuple[When, list[BoundKernel]]] = [(When.ALWAYS, [])]
        self.scratch = 1

    def bind(self, kernel: Callable[..., None], /, *fixed: Any, **arguments: Any) -> BoundKernel:
        return bind(kernel, self.v, *fixed, **arguments)

    def add(self, kernel: Callable[..., None], /, *fixed: Any, **arguments: Any) -> None:
        self.append(self.bind(kernel, *fixed, **arguments))

    def append(self, bound: BoundKernel) -> None:
        self.phases[-1][1].append(bound)

    def barrier(self, when: When = When.ALWAYS) -> None:
        """Wait for all the program's parts. Their listings must all have as many barriers."""
        self.phases.append((when, []))

    def start_phase(self, when: When = When.ALWAYS) -> None:
        """Wait for the parts that share this listing, if there are any."""
        if self.parts > 1 or when != self.phases[-1][0]:
            self.barrier(when)

    def need_scratch(self, count: int) -> None:
        self.scratch = max(self.scratch, count)


_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Program:
    """Fill the listings, `seal`, then `run` with `job` filled in.

    If `sliced`, each listing takes a slice of the chunk's rows for a whole chunk.
    """

    def __init__(
        self, listings: list[Listing], chunk_rows: int, sliced: bool, autotuner: Autotuner
    ) -> None:
        self.listings, self.chunk_rows, self.autotuner = listings, chunk_rows, autotuner
        self.sliced = sliced
        self.parts = len(listings) * listings[0].parts
        self.job = Job(threads=1, parts=len(listings))
        self.step_sizes = np.zeros((autotuner.chunks_in_run + 1, 2))
        self.job.step_sizes = self.step_sizes.ctypes.data

    def keep_parts(self) -> None:
        """Have a lone thread go part by part too, as it must if parts keep sums of their own."""
        self.job.parts = self.parts

    def seal(self) -> None:
        phases, addresses, first = [], list[int](), self.listings[0]
        for phase in zip(*(listing.phases for listing in self.listings), strict=True):
            edges = [len(addresses)]
            for _, kernels in phase:
                addresses += [bound.address for bound in kernels]
                edges.append(len(addresses))
            if edges[-1] > edges[0]:
                phases.append([phase[0][0], *edges])
        scratch = max(listing.scratch for listing in self.listings)
        do_part = first.bind(
            runner.do_part,
            kernels=np.array(addresses, np.int64),
            n_listings=len(self.listings),
            sliced=self.sliced,
        )
        self._runner = first.bind(
            runner.run_job,
            phases=np.array(phases, np.int64),
            n_phases=len(phases),
            do_part=do_part,
            n_listings=len(self.listings),
            chunk_rows=self.chunk_rows,
            scratch=apart(first.v, self.autotuner.threads, scratch),
            give_way=threads.give_way(),
        )
        self._enter = _Entry(self._runner.entry)
        self._alone = (self._runner.address, ctypes.addressof(self.job), None, 0)

    def run(
        self,
        chunks: int,
        epochs: int = 1,
        before_each: Callable[[int, int], None] | None = None,
        after_each: Callable[[float], None] | None = None,
    ) -> None:
        """Do each epoch's `chunks`, in runs of some milliseconds. Ctrl-C falls between runs.

        `before_each` gets a run's range of chunks, and `after_each` the seconds that it took.
        """
        job, autotuner, stop = self.job, self.autotuner, 0
        job.chunks, total = chunks, chunks * epochs
        while stop < total:
            count, most = autotuner.next_run()
            job.first_chunk = first = stop
            job.stop_chunk = stop = min(first + most, total)
            if before_each:
                before_each(first, stop)
            started = perf_counter()
            if count == 1:
                self._enter(*self._alone)
            else:
                self._run_on(count)
            seconds = perf_counter() - started
            if autotuner.threads > 1:
                # The shuffle of a long epoch would weigh on a few of its chunks.
                shuffled = first == 0 and 4 * stop < chunks
                autotuner.note(count, stop - first, None if shuffled else seconds)
            if job.out_of_range:
                raise ValueError(OUT_OF_RANGE)
            if after_each:
                after_each(seconds)

    def _run_on(self, count: int) -> None:
        # A worker may wake after the run is over, so each run has a job and counters of its own.
        ours, job = self.job, Job.from_buffer_copy(self.job)
        job.threads, job.parts = count, self.parts
        counters = (ctypes.c_int64 * ((2 * self.parts + 1) * runner.COUNTER_SPACING))()
        sealed = self._runner  # A late worker keeps it alive, should the program be sealed anew.

        def join(thread: int) -> None:
            self._enter(sealed.address, ctypes.byref(job), counters, thread)

        try:
            threads.worker_pool().submit(join, count - 1)
        finally:  # Ctrl-C could skip `join`, and leave workers at work on the caller's arrays.
            self._enter(sealed.address, ctypes.byref(job), counters, 0)
        ours.not_finite, ours.out_of_range = job.not_finite, job.out_of_range
