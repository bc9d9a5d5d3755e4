"""What becomes of a block of sums. This is where the formulas enter the kernels.

Each finisher gets the sums for rows [top, bottom) and columns [left, right) of its result.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, lane_numbers, spread
from ranvier.engines.cpu.kernels.draws import draws, row_key
from ranvier.engines.cpu.kernels.job import Step
from ranvier.formulas.activations import Activation
from ranvier.formulas.expression import Expression
from ranvier.formulas.optimizers import Optimizer
from ranvier.formulas.vocabulary import where


class Dropout(NamedTuple):
    seed: Any
    layer: Any
    threshold: Any
    factor: Any


def activate(
    v: Vectors,
    activation: Activation,
    /,
    step: Step,
    sums: Pointer,
    stride: Value,
    top: Value,
    bottom: Value,
    left: Value,
    right: Value,
    *,
    bias: Pointer,
    out: Matrix,
    slopes: Matrix | None,
    drop: Dropout | None,
) -> None:
    """The forward pass. It keeps any slopes that the backward pass could not tell from `out`."""
    for column in loop(left, right, v.lanes):
        offset = bias.vector(column)
        for row in loop(top, bottom):
            z = (sums + (column - left)).vector((row - top) * stride) + offset
            a, kept = spread(activation.value(z), v.real, v.lanes), 1
            if drop is not None:
                drawn = draws(v, row_key(step, drop.seed, drop.layer, row), column)
                kept = where(drawn >= drop.threshold.to("i32"), drop.factor.to(v.real), 0)
            out.row(row)[column] = a * kept
            if slopes is not None:
                slopes.row(row)[column] = spread(activation.slope(z, a) * kept, v.real, v.lanes)


def blame(
    v: Vectors,
    slope: Expression | None,
    /,
    step: Step,
    sums: Pointer,
    stride: Value,
    top: Value,
    bottom: Value,
    left: Value,
    right: Value,
    *,
    kept: Matrix,
    deltas: Matrix,
    width: Value,
) -> None:
    """The backward pass. `kept` holds the activations, or the slopes if there is no formula."""
    for column in loop(left, right, v.lanes):
        # Deltas of zero keep the weights' padding at zero, and so out of the penalty.
        inside = lane_numbers(v.lanes) < (width - column).to("i32")
        for row in loop(top, bottom):
            total, factor = (
                (sums + (column - left)).vector((row - top) * stride),
                kept.row(row).vector(column),
            )
            deltas.row(row)[column] = where(
                inside, total * (slope(None, factor) if slope else factor), 0
            )


class RowSquares(NamedTuple):
    """The sum of squares in each row of a matrix, in the same order however it is cut in blocks."""

    totals: Any
    partial: Any
    """A vector for each row, carried from one block to the next."""
    width: Any

    def resume(self, v: Vectors, row: Value, left: Value) -> Variable:
        squares = Variable(spread(0, v.real, v.lanes))
        with when(left > 0):
            squares.value = self.partial.vector(row * v.lanes)
        return squares

    def suspend(self, v: Vectors, row: Value, right: Value, squares: Variable) -> None:
        with when(right < self.width):
            self.partial[row * v.lanes] = squares.value
        with when(right >= self.width):
            self.totals[row] += squares.value.sum().to("double")


def update(
    v: Vectors,
    kind: type[Optimizer] | None,
    /,
    step: Step,
    sums: Pointer,
    stride: Value,
    top: Value,
    bottom: Value,
    left: Value,
    right: Value,
    *,
    planes: tuple[Matrix, ...],
    settings: tuple[Value, ...],
    alpha: Value,
    pace: Value,
    decay: Value,
    squares: RowSquares,
) -> None:
    """Turn sums into the gradient, and take the optimiser's step. `planes` is the parameters, then
    their moments. With no optimiser, the second plane gets the gradient."""

    def everywhere(number: Value) -> Value:
        return spread(number.to(v.real), v.real, v.lanes)

    optimizer = kind(*map(everywhere, settings)) if kind else None
    scale, pull = everywhere(step.scale), everywhere(alpha * step.scale)
    size, shrink = everywhere(step.size * pace), everywhere(1 - step.rate * decay)
    for row in loop(top, bottom):
        read = sums + ((row - top) * stride - left)
        weights, *moments = (plane.row(row) for plane in planes)
        total = squares.resume(v, row, left)
        for column in loop(left, right, v.lanes):
            w = weights.vector(column)
            total.value += w * w
            g = read.vector(column) * scale + w * pull
            if optimizer is None:
                moments[0][column] = g
                continue
            change, news = optimizer.change(g, [moment.vector(column) for moment in moments], size)
            weights[column] = w * shrink + change
            for moment, new in zip(moments, news, strict=True):
                moment[column] = new
        squares.suspend(v, row, right, total)


def leave_sums(v: Vectors, /) -> None:
    """For sums that a later routine reads where they lie."""
