"""Work on the parameters that is no product: biases, and a gradient that has been stored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.values import Value, shuffle
from ranvier.engines.cuda.kernels.finishers import Accumulate, Descend, count_squares, gradient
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
from ranvier.engines.cuda.kernels.turn import Turn
from ranvier.engines.sizes import pieces
from ranvier.formulas.optimizers import clipping_factor

COLUMNS_IN_A_TASK = WARPS * PATCH
NUMBERS_IN_A_TASK = 4 * THREADS


def sum_columns(deltas: Matrix, finisher: Descend | Accumulate, turn: Turn, task: Value) -> None:
    """A bias's gradient. Each warp goes down a strip one patch wide."""
    lane, left = thread() % LANES, task * COLUMNS_IN_A_TASK + thread() // LANES * PATCH
    with when(left < deltas.columns):
        column, row = left + lane % 4 * 2, index(0)
        fetched = finisher.fetch(turn, row, column, 2)
        load_now()
        first, total = turn.open(deltas).at(lane // 4 * 2, column), Variable(real(0, 4))
        for step in unrolled(pieces(deltas.rows, 2 * PATCH), 16):
            total.value += first.load(step * (2 * PATCH * deltas.stride), 4)
        quad = total.value
        pair = shuffle(quad, quad, [0, 1]) + shuffle(quad, quad, [2, 3])
        pair = across_lanes(pair, LANES // 4, apart=4)
        with when(lane < 4):
            finisher.finish(turn, row, column, pair, fetched)


Visit = Callable[[Turn, Descend, Value, Value], None]
"""Given an array as one long row, a place in it, and the gradient of the four numbers there."""


def sweep(array: Descend, visit: Visit, is_last: bool, turn: Turn, task: Value) -> None:
    """The last sweep of a step counts the weights' squares, and clears the sums for the next."""
    flat = replace(array.values, rows=1, columns=array.values.size, in_patches=False)
    place = task * NUMBERS_IN_A_TASK + thread() * 4
    with when(place < flat.size):
        sums, w = turn.open(flat.within("sums")).at(0, place), turn.open(flat).quad(0, place)
        g = gradient(turn, array.key, sums.load(0, 4), w)
        visit(turn, replace(array, values=flat), place, g)
        if is_last:
            count_squares(turn, array.key, w)
            sums[0] = real(0, 4)


def descend(turn: Turn, array: Descend, place: Value, g: Value) -> None:
    array.step(turn, index(0), place, g, array.fetch(turn, index(0), place))


def keep(turn: Turn, array: Descend, place: Value, g: Value) -> None:
    turn.open(array.values.within("gradient")).at(0, place)[0] = g


def measure(turn: Turn, array: Descend, place: Value, g: Value) -> None:
    turn.count("length", g * g)


def descend_clipped(turn: Turn, array: Descend, place: Value, g: Value) -> None:
    descend(turn, array, place, g * turn.tallies["clipping"].value)


def share_length(lengths: Matrix, turn: Turn, task: Value) -> None:
    """Every block publishes its part of the gradient's squared length."""
    total = sum_in_block(turn.tallies["length"].value)
    with when(thread() == 0):
        turn.open(lengths).at(0, block())[0] = total


def find_clipping(lengths: Matrix, team: int, turn: Turn, task: Value) -> None:
    total = Variable(real(0))
    for each in loop(thread() % LANES, team, LANES):
        total.value += turn.open(lengths).at(0, each)[0]
    squared = across_lanes(total.value, LANES)
    turn.tallies["clipping"].value = clipping_factor(squared, argument("max_gradient_norm"))
