"""Shuffling between epochs: on tiny data, going back to Python for it costs as much as an epoch."""

from __future__ import annotations

from ranvier.engines.codegen.control import Variable, as_long_as, loop, when
from ranvier.engines.codegen.function import Vectors, current
from ranvier.engines.codegen.memory import Pointer
from ranvier.engines.codegen.values import Value, intrinsic, spread
from ranvier.engines.cpu.kernels.job import Step
from ranvier.formulas.vocabulary import maximum

MOST_ROWS = 1 << 32
"""For more, NumPy draws 64 bits."""
SWAPS_IN_BLOCK = 256


def shuffle(v: Vectors, index_type: str, /, step: Step) -> None:
    """If the job has a generator."""
    job = step.job
    with when((step.part == 0) & (job.generator != 0)):
        _swap_all(job.order.to(index_type), job.rows, job.draw, job.generator)


def _swap_all(order: Pointer, rows: Value, draw: Pointer, generator: Value) -> None:
    """The very swaps of NumPy's `shuffle`, from its generator's function for 32 bits.

    A draw that is too large is written over, where NumPy takes a branch that no processor can
    predict. Places are drawn a block at a time, so that no swap waits for a draw.
    """
    state = Pointer(current().compute(f"inttoptr {generator} to ptr"), "i8")
    last = Variable(rows - 1)
    places = Pointer(current().reserve(f"[{SWAPS_IN_BLOCK} x i64]"), "i64")
    with as_long_as(lambda: last.value > 0):
        first = last.value
        stop = maximum(first - SWAPS_IN_BLOCK, 0)
        with as_long_as(lambda: last.value > stop):
            mask = spread(-1, "i64") >> intrinsic("ctlz", last.value, spread(1, "i1"))
            drawn = Value(current().compute(f"call i32 {draw.name}({state})"), "i32")
            places[first - last.value] = place = drawn.to("i64", signed=False) & mask
            last.value -= (place <= last.value).to("i64", signed=False)
        for done in loop(0, first - stop):
            top, other = first - done, places[done]
            order[top], order[other] = order[other], order[top]
