"""The loop that every thread runs: for each chunk, for each phase, do a part and wait for the rest.

A part belongs to whichever thread claims it first. Each thread takes its own, so data stays in one
core's cache, and then any that it has waited too long for. So a thread that starts late, or has
lost its core between two parts, holds nobody up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntFlag

from ranvier.engines.codegen.control import Variable, as_long_as, loop, when
from ranvier.engines.codegen.function import Vectors, current
from ranvier.engines.codegen.memory import Fields, Matrix, Pointer
from ranvier.engines.codegen.values import Value, call, intrinsic, spread
from ranvier.engines.cpu.runtime.binding import Callee
from ranvier.engines.cpu.runtime.job import STEP_LAYOUT, Job, Step, share, share_of
from ranvier.formulas.vocabulary import minimum


class When(IntFlag):
    """The chunks in which a phase runs."""

    ALWAYS = 1
    BATCH_END = 2
    RUN_START = 4
    RUN_END = 8
    EPOCH_START = 16
    EPOCH_END = 32


COUNTER_SPACING = 16
"""Words between the counters that threads share, so that each has its own pair of cache lines."""

SPINS_BEFORE_STEALING, SPINS_BEFORE_YIELDING = 100, 2000


def do_part(
    v: Vectors,
    /,
    step: Step,
    part: Value,
    edges: Pointer,
    first: Value,
    rows: Value,
    *,
    kernels: Pointer,
    n_listings: Value,
    sliced: Value,
) -> None:
    """Do a phase for a chunk. The parts go in turn to the listings, whose number is a power
    of two, and `edges` has each listing's range of `kernels`."""
    listing, begin, end = part & (n_listings - 1), Variable(0), Variable(rows)
    step.part = part >> intrinsic("cttz", n_listings, spread(1, "i1"))
    with when(sliced != 0):
        begin.value, end.value = share_of(rows, listing, n_listings)
    step.first, step.place = first + begin.value, step.rows_before + begin.value
    step.begin, step.end = 0, end.value - begin.value
    step.rows = step.end
    with when(step.parts > 1):
        step.begin, step.end = share(step, step.rows)
    edges = edges.to("i64") + listing
    for index in loop(edges[0], edges[1]):
        Callee(kernels.follow(index, "i64"))(step)


def run_job(
    v: Vectors,
    /,
    job_address: Pointer,
    counters: Pointer,
    thread: Value,
    *,
    phases: Matrix,
    n_phases: Value,
    do_part: Callee,
    n_listings: Value,
    chunk_rows: Value,
    scratch: Matrix,
    give_way: Value,
) -> None:
    """A row of `phases` is a `When`, then the `edges` for `do_part`.

    `counters` starts as zeros: for each part, the phases that are claimed, and those that are done.
    """
    job, step = Fields(Job, job_address), Fields(STEP_LAYOUT)
    parts, threads = job.parts, job.threads
    step.job, step.scratch, step.parts = job_address, scratch.row(thread), parts // n_listings
    chunks_in_batch = (job.batch_size + chunk_rows - 1) // chunk_rows
    first_chunk, stop_chunk = job.first_chunk, job.stop_chunk
    chunks, batches = job.chunks, (job.rows + job.batch_size - 1) // job.batch_size
    first_batch = first_chunk // chunks * batches + first_chunk % chunks // chunks_in_batch
    barrier = _Barrier(counters.to("i64"), thread, threads, parts, give_way)

    def do(part: Value) -> None:
        do_part(step, part, phase + 1, batch * job.batch_size + rows_before, rows)

    with denormals_flushed():
        for counted in loop(first_chunk, stop_chunk):
            step.epoch = epoch = counted // chunks
            chunk = counted - epoch * chunks
            batch = chunk // chunks_in_batch
            batch_rows = minimum(job.batch_size, job.rows - batch * job.batch_size)
            step.rows_before = rows_before = (chunk - batch * chunks_in_batch) * chunk_rows
            rows = minimum(chunk_rows, batch_rows - rows_before)
            step.ends_batch = (rows_before + chunk_rows >= batch_rows).to("i64", signed=False)
            step.number = job.steps_before + epoch * batches + batch
            sizes = job.step_sizes.to("double") + 2 * (epoch * batches + batch - first_batch)
            step.size, step.rate = sizes[0], sizes[1]
            step.scale = 1 / (batch_rows.to("double") * job.mean_weight)
            occasions = {
                When.BATCH_END: step.ends_batch != 0,
                When.RUN_START: counted == first_chunk,
                When.RUN_END: counted + 1 == stop_chunk,
                When.EPOCH_START: chunk == 0,
                When.EPOCH_END: chunk + 1 == chunks,
            }
            now = sum(
                (is_now.to("i64", signed=False) * flag for flag, is_now in occasions.items()),
                When.ALWAYS,
            )
            for index in loop(0, n_phases):
                phase = phases.row(index)
                with when((phase[0] & now) != 0):
                    with when(threads == 1):
                        for part in loop(0, parts):
                            do(part)
                    with when(threads > 1):
                        barrier.do_phase(do)


class _Barrier:
    """Only a thread that steals reads another's claim, so a barrier passes one line each way."""

    def __init__(
        self, counters: Pointer, thread: Value, threads: Value, parts: Value, give_way: Value
    ) -> None:
        self.counters, self.own, self.give_way = counters, (thread, parts, threads), give_way
        self.parts, self.turn, self.patience = parts, Variable(0), Variable(SPINS_BEFORE_STEALING)

    def _counters_of(self, part: Value) -> list[Pointer]:
        return [self.counters + (2 * part + line) * COUNTER_SPACING for line in (1, 2)]

    @contextmanager
    def _if_first_to_claim(self, part: Value) -> Iterator[None]:
        (claimed, done), turn = self._counters_of(part), self.turn.value
        with when(claimed.load_acquire() == turn), when(claimed.exchange_if(turn, turn + 1)):
            yield
            done.store_release(turn + 1)

    def do_phase(self, do_part: Callable[[Value], None]) -> None:
        for part in loop(*self.own):
            with self._if_first_to_claim(part):
                do_part(part)
        for part in loop(0, self.parts):
            done, spins = self._counters_of(part)[1], Variable(0)
            with as_long_as(lambda done=done: done.load_acquire() <= self.turn.value):  # type: ignore[misc]
                with when(spins.value == self.patience.value):
                    self.patience.value = SPINS_BEFORE_STEALING
                    with self._if_first_to_claim(part):
                        do_part(part)
                        self.patience.value = 0  # Its thread is likely to be away next time too.
                spins.value += 1
                pause()
                with when(spins.value > SPINS_BEFORE_YIELDING):
                    function = current().compute(f"inttoptr {self.give_way} to ptr")
                    current().do(f"call void {function}()")
        self.turn.value += 1


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Count numbers near 1e-38 as zero: Adam's moments decay there, where arithmetic is slow."""
    if current().vectors.target.is_x86:
        word = Pointer(current().reserve("i32"), "i32")
        call("llvm.x86.sse.stmxcsr", "void", Value(word.name, "ptr"))
        before, flush = word[0], 1 << 15 | 1 << 6  # Results, and operands.

        def write(flags: Value) -> None:
            word[0] = flags
            call("llvm.x86.sse.ldmxcsr", "void", Value(word.name, "ptr"))

    else:
        before, flush = Value(call("llvm.aarch64.get.fpcr", "i64"), "i64"), 1 << 24

        def write(flags: Value) -> None:
            call("llvm.aarch64.set.fpcr", "void", flags)

    write(before | flush)
    yield
    write(before)


def pause() -> None:
    """Tell the processor that this thread is only waiting."""
    if current().vectors.target.is_x86:
        call("llvm.x86.sse2.pause", "void")
    else:
        call("llvm.aarch64.hint", "void", spread(1, "i32"))
