"""Layers of a few units, turned on their side: each lane holds a row, and so none is idle.

A matrix here has a row for each unit and a column for each of the chunk's rows. Columns past the
chunk's last row are zero.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ranvier.engines.codegen.control import Variable, loop
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, lanes_within, spread
from ranvier.engines.cpu.kernels.job import Step
from ranvier.engines.cpu.kernels.rowwise import evaluate
from ranvier.engines.cpu.kernels.tiles import multiply_along
from ranvier.engines.cpu.routines import Callee
from ranvier.formulas.activations import Activation
from ranvier.formulas.expression import Expression
from ranvier.formulas.vocabulary import where


def _strips(v: Vectors, step: Step) -> Iterator[tuple[Value, Value]]:
    """The first row of each vector of rows, and which of its lanes hold one."""
    rows = step.rows
    for top in loop(0, rows, v.lanes):
        yield top, lanes_within(v.lanes, rows - top)


def _weighted_sum(
    v: Vectors, weights: Matrix, unit: Value, x: Matrix, top: Value, depth: Value
) -> Value:
    total, column = (
        Variable(spread(0, v.real, v.lanes)),
        weights.data + unit * weights.column_stride,
    )
    for k in loop(0, depth):
        total.value += column[k * weights.row_stride] * x.row(k).vector(top)
    return total.value


def forward(
    v: Vectors,
    activation: Activation,
    /,
    step: Step,
    *,
    x: Matrix,
    weights: Matrix,
    shape: tuple[Value, Value],
    bias: Pointer,
    out: Matrix,
    slopes: Matrix | None,
) -> None:
    for top, inside in _strips(v, step):
        for unit in loop(0, shape[1]):
            z = _weighted_sum(v, weights, unit, x, top, shape[0]) + bias[unit]
            a = spread(activation.value(z), v.real, v.lanes)
            out.row(unit)[top] = where(inside, a, 0)
            if slopes is not None:
                slopes.row(unit)[top] = spread(activation.slope(z, a), v.real, v.lanes)


def score(
    v: Vectors,
    value_and_slope: tuple[Expression, Expression],
    one_hot: bool,
    /,
    step: Step,
    *,
    scores: Matrix,
    targets: Matrix,
    weights: Pointer,
    settings: Sequence[Pointer],
    width: Value,
    deltas: Matrix,
    losses: Pointer,
) -> None:
    for top, inside in _strips(v, step):

        def arguments(unit: Value, top: Value = top) -> list[Value]:
            y = targets.row(0 if one_hot else unit).vector(top)
            y = where(y == unit.to(v.real), 1, 0) if one_hot else y
            return [scores.row(unit).vector(top), y, *(each[unit] for each in settings)]

        weight, loss = weights.vector(top), Variable(spread(0, v.real, v.lanes))
        spare = step.scratch.to(v.real)
        for unit, (value, slope) in evaluate(v, value_and_slope, width, spare, arguments):
            loss.value += value
            deltas.row(unit)[top] = where(inside, slope * weight, 0)
        losses[top] = losses.vector(top) + where(inside, loss.value * weight, 0).to("double")


def backward(
    v: Vectors,
    slope: Expression | None,
    /,
    step: Step,
    *,
    deltas: Matrix,
    weights: Matrix,
    shape: tuple[Value, Value],
    kept: Matrix,
    out: Matrix,
) -> None:
    """`weights` is transposed. `kept` holds the activations or, with no formula, the slopes."""
    for top, inside in _strips(v, step):
        for unit in loop(0, shape[1]):
            total, factor = (
                _weighted_sum(v, weights, unit, deltas, top, shape[0]),
                kept.row(unit).vector(top),
            )
            out.row(unit)[top] = where(
                inside, total * (slope(None, factor) if slope else factor), 0
            )


def gradient(
    v: Vectors,
    tile: tuple[int, int],
    /,
    step: Step,
    *,
    x: Matrix,
    deltas: Matrix,
    shape: tuple[Value, Value],
    sums: Matrix,
    padded_width: Value,
    finish: Callee,
) -> None:
    """`sums` is not turned: it is for the same finisher as any other layer's."""
    zero, into = spread(0, "i64"), (sums.data, sums.row_stride)
    ranges, b = (zero, shape[0], zero, step.rows), (deltas.data, deltas.row_stride)
    multiply_along(v, *tile, *ranges, *b, *into, zero, *into, a=x, columns=shape[1])
    finish(step, sums.data, sums.row_stride, 0, shape[0], 0, padded_width)
