"""Listings made ready to run, and the running of them on threads."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from time import perf_counter

import numpy as np

from ranvier.engines.cpu import threads
from ranvier.engines.cpu.kernels import runner
from ranvier.engines.cpu.kernels.job import Job
from ranvier.engines.cpu.listing import Listing
from ranvier.engines.cpu.pacing import Pacer
from ranvier.engines.cpu.workspace import apart
from ranvier.engines.interface import OUT_OF_RANGE

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Program:
    """Fill the listings, `seal`, then `run` with `job` filled in.

    If `sliced`, each listing takes a slice of the chunk's rows for a whole chunk.
    """

    def __init__(
        self, listings: list[Listing], chunk_rows: int, sliced: bool, pacer: Pacer
    ) -> None:
        self.listings, self.chunk_rows, self.pacer = listings, chunk_rows, pacer
        self.sliced = sliced
        self.parts = len(listings) * listings[0].parts
        self.job = Job(threads=1, parts=len(listings))
        self.step_sizes = np.zeros((pacer.chunks_in_run + 1, 2))
        self.job.step_sizes = self.step_sizes.ctypes.data

    def keep_parts(self) -> None:
        """Have a lone thread go part by part too, as it must if parts keep sums of their own."""
        self.job.parts = self.parts

    def seal(self) -> None:
        phases, addresses, first = [], list[int](), self.listings[0]
        for phase in zip(*(listing.phases for listing in self.listings), strict=True):
            edges = [len(addresses)]
            for _, routines in phase:
                addresses += [routine.address for routine in routines]
                edges.append(len(addresses))
            if edges[-1] > edges[0]:
                phases.append([phase[0][0], *edges])
        scratch = max(listing.scratch for listing in self.listings)
        do_part = first.bind(
            runner.do_part,
            routines=np.array(addresses, np.int64),
            n_listings=len(self.listings),
            sliced=self.sliced,
        )
        self._runner = first.bind(
            runner.run,
            phases=np.array(phases, np.int64),
            n_phases=len(phases),
            do_part=do_part,
            n_listings=len(self.listings),
            chunk_rows=self.chunk_rows,
            scratch=apart(first.v, self.pacer.threads, scratch),
            give_way=threads.give_way(),
        )
        self._enter = _Entry(self._runner.entry)
        self._alone = (self._runner.address, ctypes.addressof(self.job), None, 0)

    def run(
        self, chunks: int, before_each: Callable[[int, int], None] | None = None, epochs: int = 1
    ) -> None:
        """Do each epoch's `chunks`, in runs of some milliseconds. Ctrl-C falls between runs."""
        job, pacer, stop = self.job, self.pacer, 0
        job.chunks, total = chunks, chunks * epochs
        while stop < total:
            count, most = pacer.next_run()
            job.first_chunk = first = stop
            job.stop_chunk = stop = min(first + most, total)
            if before_each:
                before_each(first, stop)
            if pacer.threads == 1:
                self._enter(*self._alone)
            else:
                started = perf_counter()
                self._run_on(count)
                # The shuffle of a long epoch would weigh on a few of its chunks.
                shuffled = first == 0 and 4 * stop < chunks
                pacer.note(count, stop - first, None if shuffled else perf_counter() - started)
            if job.out_of_range:
                raise ValueError(OUT_OF_RANGE)

    def _run_on(self, count: int) -> None:
        if count == 1:
            self._enter(*self._alone)
            return
        # A helper may wake after the run is over, so each run has a job and counters of its own.
        ours, job = self.job, Job.from_buffer_copy(self.job)
        job.threads, job.parts = count, self.parts
        counters = (ctypes.c_int64 * ((2 * self.parts + 1) * runner.COUNTER_SPACING))()
        arguments = self._runner.address, ctypes.byref(job), counters

        def join(thread: int) -> None:
            self._enter(*arguments, thread)

        try:
            threads.helpers().ask(join, count - 1)
        finally:  # Ctrl-C could skip `join`, and leave helpers at work on the caller's arrays.
            self._enter(*arguments, 0)
        ours.not_finite, ours.out_of_range = job.not_finite, job.out_of_range
