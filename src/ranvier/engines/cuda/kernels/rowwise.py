"""Formulas of a whole row of logits: losses and output functions. A group of lanes takes a row."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import add

from ranvier.engines.codegen.control import Variable, when
from ranvier.engines.codegen.values import Value
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.kernels.machine import (
    LANES,
    across_lanes,
    address,
    in_groups,
    real,
    unrolled,
)
from ranvier.engines.cuda.kernels.matrix import Matrix
from ranvier.engines.sizes import pieces
from ranvier.formulas.expression import Expression, merge
from ranvier.formulas.vocabulary import REDUCTIONS, Element, maximum, minimum, where


def lanes_for(width: int) -> int:
    return min(1 << (width - 1).bit_length(), LANES)


def _evaluate(
    formulas: Sequence[Expression],
    width: int,
    lane: Value,
    arguments: Callable[[Value], list[Value]],
) -> Iterator[tuple[Value, list[Value]]]:
    """One loop over the columns for each reduction, then one that gives each column's results."""
    (formula, result_steps), lanes = merge(formulas), lanes_for(width)
    of_row: dict[int, Element] = {}

    def columns() -> Iterator[tuple[Value, list[Value]]]:
        for k in unrolled(pieces(width, lanes), 2):
            column = lane + k * lanes
            yield column, arguments(minimum(column, width - 1))

    for index, step in enumerate(formula.steps):
        if step[0] in REDUCTIONS:
            combine, nothing = (add, 0.0) if step[0] == "row_sum" else (maximum, -math.inf)
            total = Variable(real(nothing))
            for column, given in columns():
                term = real(formula.evaluate(step[1], given, of_row.copy()))
                total.value = combine(where(column < width, term, nothing), total.value)
            of_row[index] = across_lanes(total.value, lanes, combine)
    for column, given in columns():
        known = of_row.copy()
        results = [real(formula.evaluate(index, given, known)) for index in result_steps]
        with when(column < width):
            yield column, results


@dataclass(frozen=True)
class ComputeLoss:
    """Count each row's loss, and write its slopes to `deltas`."""

    value_and_slope: tuple[Expression, Expression]
    logits: Matrix
    targets: Matrix
    one_hot: bool
    weights: Matrix | None
    settings: Matrix
    """A row for each of the loss's settings."""
    deltas: Matrix

    def __call__(self, iteration: Iteration, top: Value, height: Element) -> None:
        logits, targets, settings = map(iteration.open, (self.logits, self.targets, self.settings))
        width = self.logits.columns
        for item, lane, is_real in in_groups(height, lanes_for(width)):
            row = top + item
            weight = iteration.open(self.weights).at(row, 0)[0] if self.weights else 1

            def arguments(column: Value, row: Value = row) -> list[Value]:
                y = targets.at(row, 0 if self.one_hot else column)[0]
                y = where(y == column.to(y.element), 1, 0) if self.one_hot else y
                own = (settings.at(i, column)[0] for i in range(self.settings.rows))
                return [logits.at(row, column)[0], y, *own]

            for column, (value, slope) in _evaluate(self.value_and_slope, width, lane, arguments):
                iteration.count("loss", where(is_real & (row < iteration.rows), value * weight, 0))
                delta = where(row < iteration.rows, slope * weight, 0)
                iteration.open(self.deltas).at(row, column)[0] = delta


def write_predictions(
    output: Expression, logits: Matrix, iteration: Iteration, top: Value, height: Element
) -> None:
    """Write the output function of each row to the argument "predictions"."""
    width, view = logits.columns, iteration.open(logits)
    for item, lane, _ in in_groups(height, lanes_for(width)):
        row = top + item

        def arguments(column: Value, row: Value = row) -> list[Value]:
            return [view.at(row, column)[0]]

        for column, (prediction,) in _evaluate([output], width, lane, arguments):
            with when(row < iteration.rows):
                place = (iteration.first + row.to("i64")) * width + column.to("i64")
                address("predictions")[place] = prediction
