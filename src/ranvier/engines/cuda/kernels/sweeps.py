"""Work on the parameters that is no GEMM: biases, and a gradient that has been stored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.values import Value, shuffle
from ranvier.engines.cuda.kernels.epilogues import Accumulate, Descend, count_squares, gradient
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.kernels.machine import (
    LANES,
    THREADS,
    WARPS,
    across_lanes,
    argument,
    block,
    index,
    load_now,
    real,
    sum_in_block,
    thread,
    unrolled,
)
from ranvier.engines.cuda.kernels.matrix import PATCH, Matrix
from ranvier.engines.sizes import pieces
from ranvier.formulas.optimizers import clipping_factor

COLUMNS_IN_A_TASK = WARPS * PATCH
NUMBERS_IN_A_TASK = 4 * THREADS


def sum_columns(
    deltas: Matrix, epilogue: Descend | Accumulate, iteration: Iteration, task: Value
) -> None:
    """A bias's gradient. Each warp goes down a strip one patch wide."""
    lane, left = thread() % LANES, task * COLUMNS_IN_A_TASK + thread() // LANES * PATCH
    with when(left < deltas.columns):
        column, row = left + lane % 4 * 2, index(0)
        fetched = epilogue.fetch(iteration, row, column, 2)
        load_now()
        first, total = iteration.open(deltas).at(lane // 4 * 2, column), Variable(real(0, 4))
        for step in unrolled(pieces(deltas.rows, 2 * PATCH), 16):
            total.value += first.load(step * (2 * PATCH * deltas.stride), 4)
        quad = total.value
        pair = shuffle(quad, quad, [0, 1]) + shuffle(quad, quad, [2, 3])
        pair = across_lanes(pair, LANES // 4, apart=4)
        with when(lane < 4):
            epilogue.finish(iteration, row, column, pair, fetched)


Action = Callable[[Iteration, Descend, Value, Value], None]
"""Given an array as one long row, a place in it, and the gradient of the four numbers there."""


def sweep(array: Descend, action: Action, is_last: bool, iteration: Iteration, task: Value) -> None:
    """The last sweep of a step counts the weights' squares, and clears the sums for the next."""
    flat = replace(array.values, rows=1, columns=array.values.size, in_patches=False)
    place = task * NUMBERS_IN_A_TASK + thread() * 4
    with when(place < flat.size):
        sums, w = (
            iteration.open(flat.within("sums")).at(0, place),
            iteration.open(flat).quad(0, place),
        )
        g = gradient(iteration, array.key, sums.load(0, 4), w)
        action(iteration, replace(array, values=flat), place, g)
        if is_last:
            count_squares(iteration, array.key, w)
            sums[0] = real(0, 4)


def descend(iteration: Iteration, array: Descend, place: Value, g: Value) -> None:
    array.step(iteration, index(0), place, g, array.fetch(iteration, index(0), place))


def keep(iteration: Iteration, array: Descend, place: Value, g: Value) -> None:
    iteration.open(array.values.within("gradient")).at(0, place)[0] = g


def measure(iteration: Iteration, array: Descend, place: Value, g: Value) -> None:
    iteration.count("length", g * g)


def descend_clipped(iteration: Iteration, array: Descend, place: Value, g: Value) -> None:
    descend(iteration, array, place, g * iteration.tallies["clipping"].value)


def share_length(lengths: Matrix, iteration: Iteration, task: Value) -> None:
    """Every block publishes its part of the gradient's squared length."""
    total = sum_in_block(iteration.tallies["length"].value)
    with when(thread() == 0):
        iteration.open(lengths).at(0, block())[0] = total


def find_clipping(lengths: Matrix, grid: int, iteration: Iteration, task: Value) -> None:
    total = Variable(real(0))
    for each in loop(thread() % LANES, grid, LANES):
        total.value += iteration.open(lengths).at(0, each)[0]
    squared = across_lanes(total.value, LANES)
    iteration.tallies["clipping"].value = clipping_factor(squared, argument("max_gradient_norm"))
