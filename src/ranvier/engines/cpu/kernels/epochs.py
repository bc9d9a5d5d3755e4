"""Shuffling, and epoch after epoch in one call: on tiny data, Python between them costs as much."""

from __future__ import annotations

from ranvier.engines.codegen.control import Variable, as_long_as, loop, when
from ranvier.engines.codegen.function import Vectors, current
from ranvier.engines.codegen.memory import Fields, Matrix, Pointer
from ranvier.engines.codegen.values import Value, intrinsic, spread
from ranvier.engines.cpu.kernels.job import Job
from ranvier.engines.cpu.routines import Callee
from ranvier.formulas.vocabulary import maximum

SWAPS_IN_BLOCK = 256


def shuffle(
    v: Vectors, index_type: str, /, order: Pointer, rows: Value, draw: Pointer, generator: Pointer
) -> None:
    """The very swaps of NumPy's `shuffle`, from its generator's function for 32 bits.

    A draw that is too large is written over, where NumPy takes a branch that no processor can
    predict. Places are drawn a block at a time, so that no swap waits for a draw.
    """
    order, last = order.to(index_type), Variable(rows - 1)
    places = Pointer(current().reserve(f"[{SWAPS_IN_BLOCK} x i64]"), "i64")
    with as_long_as(lambda: last.value > 0):
        first = last.value
        stop = maximum(first - SWAPS_IN_BLOCK, 0)
        with as_long_as(lambda: last.value > stop):
            mask = spread(-1, "i64") >> intrinsic("ctlz", last.value, spread(1, "i1"))
            drawn = Value(current().compute(f"call i32 {draw.name}({generator})"), "i32")
            places[first - last.value] = place = drawn.to("i64", signed=False) & mask
            last.value -= (place <= last.value).to("i64", signed=False)
        for done in loop(0, first - stop):
            top, other = first - done, places[done]
            order[top], order[other] = order[other], order[top]


def repeat(
    v: Vectors,
    /,
    job_address: Pointer,
    epochs: Value,
    draw: Pointer,
    generator: Pointer,
    *,
    shuffle: Callee,
    run: Callee,
    costs: Matrix,
) -> None:
    """Do a job again and again on one thread, shuffling first if there is a generator."""
    job = Fields(Job, job_address)
    steps, sizes = (job.rows + job.batch_size - 1) // job.batch_size, job.step_sizes
    for epoch in loop(0, epochs):
        with when(Value(current().compute(f"icmp ne {generator}, null"), "i1")):
            shuffle(job.order, job.rows, draw, generator)
        job.loss = job.penalty = 0
        run(job_address, job_address, 0)
        costs.row(epoch)[0], costs.row(epoch)[1] = job.loss, job.penalty
        job.steps_before += steps
        job.step_sizes = job.step_sizes.to("double") + 2 * steps
    job.step_sizes = sizes
