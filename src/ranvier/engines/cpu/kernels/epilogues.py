"""GEMM epilogues, which take a block of sums. This is where the formulas enter the kernels.

Each epilogue gets the sums for rows [top, bottom) and columns [left, right) of its result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import (
    Number,
    Value,
    concatenate,
    lane_numbers,
    lanes_within,
    shuffle,
    spread,
)
from ranvier.engines.cpu.kernels.microkernels import copy
from ranvier.engines.cpu.runtime.job import Step
from ranvier.formulas import dropout
from ranvier.formulas.activations import Activation
from ranvier.formulas.expression import Expression
from ranvier.formulas.optimizers import Optimizer
from ranvier.formulas.vocabulary import minimum, where


class Dropout(NamedTuple):
    seed: Any
    layer: Any
    first_unit: Any
    threshold: Any
    factor: Any


def activate(
    v: Vectors,
    activation: Activation,
    at_once: int,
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
    width: Value,
    slopes: Matrix | None,
    drop: Dropout | None,
) -> None:
    """The forward pass. It keeps any slopes that the backward pass could not tell from `out`."""
    for column in loop(left, right, v.lanes):
        offset, inside = bias.vector(column), lanes_within(v.lanes, width - column)
        for first in loop(top, bottom, at_once):
            rows = [first, *(minimum(first + i, bottom - 1) for i in range(1, at_once))]
            z = concatenate(
                [(sums + (column - left)).vector((row - top) * stride) + offset for row in rows]
            )
            a, mask = spread(activation.value(z), v.real, z.lanes), 1
            if drop is not None:
                keys = (row_key(step, drop.seed, drop.layer, row) for row in rows)
                drawn = concatenate([draws(v, key, drop.first_unit + column) for key in keys])
                mask = where(drawn >= drop.threshold.to("i32"), drop.factor.to(v.real), 0)
            results = [(out, where(concatenate([inside] * at_once), a * mask, 0))]
            if slopes is not None:
                results.append((slopes, spread(activation.slope(z, a) * mask, v.real, z.lanes)))
            for matrix, numbers in results:
                for i, row in enumerate(rows):
                    matrix.row(row)[column] = shuffle(
                        numbers, numbers, range(i * v.lanes, (i + 1) * v.lanes)
                    )


def backpropagate(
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
    cached: Matrix,
    deltas: Matrix,
    width: Value,
) -> None:
    """The backward pass. `cached` holds the activations, or the slopes if there is no formula."""
    for column in loop(left, right, v.lanes):
        # Deltas of zero keep the weights' padding at zero, and so out of the penalty.
        inside = lanes_within(v.lanes, width - column)
        for row in loop(top, bottom):
            total, factor = (
                (sums + (column - left)).vector((row - top) * stride),
                cached.row(row).vector(column),
            )
            deltas.row(row)[column] = where(
                inside, total * (slope(None, factor) if slope else factor), 0
            )


class Squares(NamedTuple):
    """Adds up a matrix's squares, in two sums that take turns, so that neither holds a loop up."""

    totals: Any
    """One for each row. Without `partial`, the first takes all."""
    partial: Any
    """Carries each row's sums from one block to the next, so that the blocks cannot alter its
    total. None where sizes alone decide them."""
    width: Any

    def over(
        self, v: Vectors, top: Value, bottom: Value, left: Value, right: Value
    ) -> Iterator[tuple[Value, Callable[[Value], None]]]:
        """A loop over a block's rows, with the function to give each vector to."""
        block = Variable(spread(0, v.real, v.lanes))
        for row in loop(top, bottom):
            one, other = (Variable(spread(0, v.real, v.lanes)) for _ in range(2))
            if self.partial:
                carried = self.partial + row * (2 * v.lanes)
                with when(left > 0):
                    one.value, other.value = carried.vector(0), carried.vector(v.lanes)

            def add(w: Value, one: Variable = one, other: Variable = other) -> None:
                one.value, other.value = other.value, one.value + w * w

            yield row, add
            if self.partial:
                with when(right < self.width):
                    carried[0], carried[v.lanes] = one.value, other.value
                with when(right >= self.width):
                    self.totals[row] += (one.value + other.value).sum().to("double")
            else:
                block.value += one.value + other.value
        if not self.partial:
            with when(top < bottom):  # An embedding's table may have no rows, and so no totals.
                self.totals[0] += block.value.sum().to("double")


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
    more_sums: tuple[Matrix, ...],
    mirrors: tuple[Matrix, ...],
    settings: tuple[Value, ...],
    alpha: Value,
    lr_multiplier: Value,
    decay: Value,
    squares: Squares,
) -> None:
    """Turn sums into the gradient, and take the optimiser's step. `planes` is the parameters, then
    their moments. With no optimiser, the second plane gets the gradient.

    Where parts have copies of their own, the others' sums are added, and all get the parameters.
    """

    def everywhere(number: Value) -> Value:
        return spread(number.to(v.real), v.real, v.lanes)

    optimizer = kind(*map(everywhere, settings)) if kind else None
    scale, pull = everywhere(step.scale), everywhere(alpha * step.scale)
    size, shrink = everywhere(step.size * lr_multiplier), everywhere(1 - step.rate * decay)
    for row, add_square in squares.over(v, top, bottom, left, right):
        read = sums + ((row - top) * stride - left)
        weights, *moments = (plane.row(row) for plane in planes)
        more, copies = ([each.row(row) for each in group] for group in (more_sums, mirrors))
        for column in loop(left, right, v.lanes):
            w = weights.vector(column)
            add_square(w)
            g = sum((each.vector(column) for each in more), read.vector(column)) * scale + w * pull
            if optimizer is None:
                moments[0][column] = g
            else:
                change, news = optimizer.change(g, [each.vector(column) for each in moments], size)
                w = w * shrink + change
                for plane, new in zip((weights, *moments), (w, *news), strict=True):
                    plane[column] = new
            for mirror in copies:
                mirror[column] = w


def store_sums(
    v: Vectors,
    /,
    step: Step,
    sums: Pointer,
    stride: Value,
    top: Value,
    bottom: Value,
    left: Value,
    right: Value,
    *,
    out: Matrix,
) -> None:
    copy(v, sums, stride, out.row(top) + left, out.row_stride, bottom - top, right - left)


def leave_sums(v: Vectors, /) -> None:
    """For sums that a later kernel reads where they lie."""


def row_key(step: Step, seed: Value, layer: Number, row: Value) -> Value:
    place = (seed, step.number, spread(layer, "i64"), step.place + row)
    key: Value = dropout.row_key(*(number.to("i32") for number in place))
    return key


def draws(v: Vectors, key: Value, column: Value) -> Value:
    """For a vector of units, starting at a column."""
    drawn: Value = dropout.draw(key, column.to("i32") + lane_numbers(v.lanes))
    return drawn
