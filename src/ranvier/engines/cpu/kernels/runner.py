"""The loop that every thread runs: for each chunk, for each phase, do a part and wait for the rest.

A part belongs to whichever thread claims it first. Each thread tries its own, so data stays in one
core's cache, and then any that are left. So a thread that starts late, or has lost its core to
another process, holds nobody up.
"""

from __future__ import annotations

from enum import IntFlag

from ranvier.engines.codegen.control import Variable, as_long_as, loop, when
from ranvier.engines.codegen.function import Vectors, current
from ranvier.engines.codegen.memory import Fields, Matrix, Pointer
from ranvier.engines.codegen.values import Value
from ranvier.engines.cpu.intrinsics import denormals_flushed, pause
from ranvier.engines.cpu.kernels.job import STEP_LAYOUT, Job, share
from ranvier.engines.cpu.routines import Callee
from ranvier.formulas.vocabulary import minimum, where


class When(IntFlag):
    """The chunks in which a phase runs."""

    ALWAYS = 1
    BATCH_END = 2
    RUN_START = 4
    RUN_END = 8
    JOB_END = 16


COUNTER_SPACING = 16
"""Words between the counters that threads share, so that each has its own pair of cache lines."""

SPINS_BEFORE_YIELDING = 2000


def run(
    v: Vectors,
    /,
    job_address: Pointer,
    counters: Pointer,
    thread: Value,
    *,
    phases: Matrix,
    n_phases: Value,
    routines: Pointer,
    chunk_rows: Value,
    scratch: Matrix,
    give_way: Value,
) -> None:
    """A row of `phases` is a `When` and a range of `routines`.

    `counters` starts as zeros: the number of parts finished, then each part's next phase.
    """
    job, step, counters = Fields(Job, job_address), Fields(STEP_LAYOUT), counters.to("i64")
    parts, threads = job.parts, job.threads
    own = thread * parts // threads
    step.job, step.parts, step.scratch = job_address, parts, scratch.row(thread)
    chunks_in_batch = (job.batch_size + chunk_rows - 1) // chunk_rows
    first_chunk, stop_chunk = job.first_chunk, job.stop_chunk
    first_batch = first_chunk // chunks_in_batch
    turn = Variable(0)

    def do_part(part: Value, phase: Pointer) -> None:
        step.part = part
        step.begin, step.end = share(step, step.rows)
        for index in loop(phase[1], phase[2]):
            Callee(routines.follow(index, "i64"))(step)

    with denormals_flushed():
        for chunk in loop(first_chunk, stop_chunk):
            batch = chunk // chunks_in_batch
            batch_rows = minimum(job.batch_size, job.rows - batch * job.batch_size)
            step.rows_before = rows_before = (chunk - batch * chunks_in_batch) * chunk_rows
            step.first = batch * job.batch_size + rows_before
            step.rows = minimum(chunk_rows, batch_rows - rows_before)
            step.ends_batch = (rows_before + chunk_rows >= batch_rows).to("i64", signed=False)
            step.number = job.steps_before + batch
            sizes = job.step_sizes.to("double") + 2 * (batch - first_batch)
            step.size, step.rate = sizes[0], sizes[1]
            step.scale = 1 / (batch_rows.to("double") * job.mean_weight)
            now = (
                step.ends_batch * When.BATCH_END
                | (chunk == first_chunk).to("i64", signed=False) * When.RUN_START
                | (chunk + 1 == stop_chunk).to("i64", signed=False) * When.RUN_END
                | (chunk + 1 == job.chunks).to("i64", signed=False) * When.JOB_END
                | When.ALWAYS
            )
            for index in loop(0, n_phases):
                phase = phases.row(index)
                with when((phase[0] & now) != 0):
                    with when(threads == 1):
                        for part in loop(0, parts):
                            do_part(part, phase)
                    with when(threads > 1):
                        for offset in loop(own, own + parts):
                            part = where(offset < parts, offset, offset - parts)
                            claim = counters + (part + 1) * COUNTER_SPACING
                            with (
                                when(claim.load_acquire() == turn.value),
                                when(claim.exchange_if(turn.value, turn.value + 1)),
                            ):
                                do_part(part, phase)
                                counters.add_release(1)
                        turn.value += 1
                        _wait(counters, turn.value * parts, give_way)


def _wait(counter: Pointer, goal: Value, give_way: Value) -> None:
    spins = Variable(0)
    with as_long_as(lambda: counter.load_acquire() < goal):
        pause()
        spins.value += 1
        with when(spins.value > SPINS_BEFORE_YIELDING):
            current().do(f"call void {current().compute(f'inttoptr {give_way} to ptr')}()")
