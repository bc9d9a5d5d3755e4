"""Passes over sums that are already made: a whole gradient, and an epoch's costs."""

from __future__ import annotations

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, spread
from ranvier.engines.cpu.runtime.binding import Callee
from ranvier.engines.cpu.runtime.job import Step, share
from ranvier.formulas.optimizers import clipping_factor
from ranvier.formulas.vocabulary import minimum, where


def measure(
    v: Vectors, /, step: Step, *, sums: Matrix, rows: Value, width: Value, squares: Pointer
) -> None:
    """The sum of squares in each of this part's rows of a gradient."""
    for row in loop(*share(step, rows)):
        total = Variable(spread(0, v.real, v.lanes))
        for column in loop(0, width, v.lanes):
            total.value += sums.row(row).vector(column) ** 2
        squares[row] = total.value.sum().to("double")


def clip(v: Vectors, /, step: Step, *, squares: Pointer, count: Value, limit: Value) -> None:
    """Make the updates that follow scale the whole gradient to a length of at most `limit`."""
    step.scale = clipping_factor(_total_of(squares, count), limit)


def sweep(
    v: Vectors, /, step: Step, *, sums: Matrix, rows: Value, width: Value, epilogue: Callee
) -> None:
    """Finish this part's rows of a matrix that is already summed."""
    top, bottom = share(step, rows)
    epilogue(step, sums.row(top), sums.row_stride, top, bottom, 0, width)


def sum_columns(
    v: Vectors, /, step: Step, *, deltas: Matrix, width: Value, sums: Pointer, epilogue: Callee
) -> None:
    """A bias's gradient. Four vectors at a time keep the adders busy, and run on past `width`."""
    lanes = 4 * v.lanes
    with when(step.part == step.parts - 1):
        for column in loop(0, width, lanes):
            total = Variable(where(step.rows_before > 0, sums.load(column, lanes), 0))
            for row in loop(0, step.rows):
                total.value += deltas.row(row).load(column, lanes)
            sums[column] = total.value
        with when(step.ends_batch != 0):
            epilogue(step, sums, 0, 0, 1, 0, width)


def transpose_back(
    v: Vectors,
    /,
    step: Step,
    *,
    source: Matrix,
    sums: Matrix,
    rows: Value,
    width: Value,
    transpose: Callee,
    epilogue: Callee,
) -> None:
    """Finish a matrix that was summed as its transpose."""
    with when(step.ends_batch != 0):
        for top in loop(0, rows, 4 * v.lanes):
            bottom = minimum(top + 4 * v.lanes, rows)
            block = sums.row(top), sums.row_stride
            transpose(source.data + top, source.row_stride, *block, bottom - top, width)
            epilogue(step, *block, top, bottom, 0, width)


def _total_of(numbers: Pointer, count: Value) -> Value:
    total = Variable(spread(0, "double"))
    for index in loop(0, count):
        total.value += numbers[index]
    return total.value


def add_up_costs(
    v: Vectors,
    /,
    step: Step,
    *,
    losses: Pointer,
    n_losses: Value,
    squares: Pointer,
    n_squares: Value,
    costs: Matrix,
) -> None:
    """Hand in what each row has added up during the epoch, and start the rows afresh."""
    with when(step.part == 0):
        costs.row(step.epoch)[0] += _total_of(losses, n_losses)
        costs.row(step.epoch)[1] += _total_of(squares, n_squares)
        for numbers, count in ((losses, n_losses), (squares, n_squares)):
            for index in loop(0, count):
                numbers[index] = 0
