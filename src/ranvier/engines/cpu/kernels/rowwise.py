"""Formulas of a whole row of logits: losses and output functions.

Most of these kernels transpose a few rows, so that each lane holds one row. A row's sum or
maximum is then plain arithmetic between vectors, and no lane is idle however few the outputs.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence

from ranvier.engines.codegen.control import Variable, loop
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, lane_numbers, lanes_within, spread
from ranvier.engines.cpu.runtime.binding import Callee
from ranvier.engines.cpu.runtime.job import Step
from ranvier.formulas.expression import Expression, merge, operands_of
from ranvier.formulas.vocabulary import REDUCTIONS, Element, maximum, minimum, where

SCRATCH_STRIPS = 3
"""Scores, targets, and a spare one."""


def evaluate(
    v: Vectors,
    formulas: Sequence[Expression],
    width: Value,
    spare: Pointer,
    arguments: Callable[[Value], list[Value]],
    along: bool = False,
) -> Iterator[tuple[Value, list[Value]]]:
    """One loop over the columns for each reduction, then one that gives each column's results.

    If `along`, the lanes hold columns of one row, and results past the last column are zero.
    """
    formula, result_steps = merge(formulas)
    of_row: dict[int, Element] = {}
    saved: list[int] = []  # One exp, such as softmax's, is worth keeping from loop to loop.
    stride, spacing = (v.lanes, 1) if along else (1, v.lanes)

    def known_at(column: Value) -> dict[int, Element]:
        return of_row | {index: spare.vector(column * spacing) for index in saved}

    def inside(column: Value, number: Element, otherwise: float) -> Value:
        number = spread(number, v.real, v.lanes)
        if along:
            number = where(lanes_within(v.lanes, width - column), number, otherwise)
        return number  # type: ignore[no-any-return]

    for index, step in enumerate(formula.steps):
        if step[0] in REDUCTIONS:
            combine, nothing = (operator.add, 0) if step[0] == "row_sum" else (maximum, -math.inf)
            total = Variable(spread(nothing, v.real, v.lanes))
            for column in loop(0, width, stride):
                term = formula.evaluate(step[1], arguments(column), known_at(column))
                total.value = combine(inside(column, term, nothing), total.value)
                if not saved and formula.steps[step[1]][0] == "exp":
                    spare[column * spacing] = spread(term, v.real, v.lanes)
                    saved.append(step[1])
            of_row[index] = total.value.fold(combine) if along else total.value
        elif step[0] != "argument" and all(operand in of_row for operand in operands_of(step)):
            formula.evaluate(index, (), of_row)
    for column in loop(0, width, stride):
        known, given = known_at(column), arguments(column)
        results = (formula.evaluate(index, given, known) for index in result_steps)
        yield column, [inside(column, result, 0) for result in results]


class _Strips:
    """A thread's scratch memory, for as many rows at a time as a vector has lanes."""

    def __init__(self, v: Vectors, step: Step, width: Value, transpose: Callee) -> None:
        self.v, self.width, self.transpose = v, width, transpose
        self.padded = (width + (v.lanes - 1)) & -v.lanes
        self.logits, self.targets, self.spare = (
            step.scratch.to(v.real) + self.padded * (strip * v.lanes)
            for strip in range(SCRATCH_STRIPS)
        )

    def read(self, matrix: Matrix, top: Value, strip: Pointer) -> None:
        self.transpose(matrix.row(top), matrix.row_stride, strip, self.v.lanes, self.width, 1)

    def write(self, out: Pointer, stride: Value, rows: Value, columns: Value) -> None:
        """Put what has replaced the logits in exactly `rows` by `columns` of a matrix."""
        lanes = self.v.lanes
        self.transpose(self.logits, lanes, self.spare, self.padded, 1, self.width)
        for start, stop, count in ((0, columns & -lanes, lanes), (columns & -lanes, columns, 1)):
            for column in loop(start, stop, count):
                for row in loop(0, rows):
                    out[row * stride + column] = self.spare.load(row * self.padded + column, count)


def compute_loss(
    v: Vectors,
    value_and_slope: tuple[Expression, Expression],
    one_hot: bool,
    /,
    step: Step,
    *,
    logits: Matrix,
    targets: Matrix,
    weights: Pointer,
    settings: Sequence[Pointer],
    width: Value,
    transpose: Callee,
    deltas: Matrix,
    losses: Pointer,
) -> None:
    """Add each row's loss to `losses`, and write its slopes to `deltas`."""
    strips, end = _Strips(v, step, width, transpose), step.end
    for top in loop(step.begin, end, v.lanes):
        strips.read(logits, top, strips.logits)
        if not one_hot:
            strips.read(targets, top, strips.targets)

        def arguments(column: Value, top: Value = top) -> list[Value]:
            if one_hot:
                y = where(targets.data.vector(top) == column.to(v.real), 1, 0)
            else:
                y = strips.targets.vector(column * v.lanes)
            return [strips.logits.vector(column * v.lanes), y, *(each[column] for each in settings)]

        weight, loss = weights.vector(top), Variable(spread(0, v.real, v.lanes))
        for column, (value, slope) in evaluate(v, value_and_slope, width, strips.spare, arguments):
            loss.value += value
            strips.logits[column * v.lanes] = slope * weight
        rows = minimum(end - top, v.lanes)
        strips.targets[0] = loss.value * weight
        for row in loop(0, rows):
            losses[top + row] += strips.targets[row].to("double")
        for column in loop(width, strips.padded):
            strips.logits[column * v.lanes] = spread(0, v.real, v.lanes)
        strips.write(deltas.row(top), deltas.row_stride, rows, strips.padded)


def compute_loss_along(
    v: Vectors,
    value_and_slope: tuple[Expression, Expression],
    one_hot: bool,
    /,
    step: Step,
    *,
    logits: Matrix,
    targets: Matrix,
    weights: Pointer,
    settings: Sequence[Pointer],
    width: Value,
    deltas: Matrix,
    losses: Pointer,
) -> None:
    """The same, a row at a time, for rows that are too few to fill the lanes."""
    for row in loop(step.begin, step.end):

        def arguments(column: Value, row: Value = row) -> list[Value]:
            if one_hot:
                numbers = (lane_numbers(v.lanes) + column.to("i32")).to(v.real)
                y = where(numbers == targets.data[row], 1, 0)
            else:
                y = targets.row(row).vector(column)
            return [logits.row(row).vector(column), y, *(each.vector(column) for each in settings)]

        weight, loss = weights[row], Variable(spread(0, v.real, v.lanes))
        spare, out = step.scratch.to(v.real), deltas.row(row)
        for column, (value, slope) in evaluate(v, value_and_slope, width, spare, arguments, True):
            loss.value += value
            out[column] = slope * weight
        losses[row] += (loss.value.sum() * weight).to("double")


def write_predictions(
    v: Vectors,
    output: Expression,
    /,
    step: Step,
    *,
    logits: Matrix,
    width: Value,
    transpose: Callee,
) -> None:
    """Write the output function of each row to the job's result."""
    strips, end = _Strips(v, step, width, transpose), step.end
    result = step.job.result.data.to(v.real) + step.first * width
    for top in loop(step.begin, end, v.lanes):
        strips.read(logits, top, strips.logits)
        for column, (prediction,) in evaluate(
            v,
            [output],
            width,
            strips.spare,
            lambda column: [strips.logits.vector(column * v.lanes)],
        ):
            strips.logits[column * v.lanes] = prediction
        strips.write(result + top * width, width, minimum(end - top, v.lanes), width)
