"""The passes of numerical and categorical embeddings. A numerical one has a column in each lane.

Blocks lie side by side with no padding, so a block's last vector spills over its end. Blocks are
written from left to right, and each covers the spill of the one before.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, lanes_within, spread
from ranvier.engines.cpu.kernels.batches import checked_index
from ranvier.engines.cpu.runtime.job import Step, share
from ranvier.formulas.activations import Activation
from ranvier.formulas.vocabulary import where


class NumericalTables(NamedTuple):
    line: Any
    mix: Any
    gain: Any
    offset: Any


def _unit(
    activation: Activation, tables: NumericalTables, unit: Value, column: Value, x: Value
) -> tuple[Value, Value]:
    z = x * tables.gain.row(unit).vector(column) + tables.offset.row(unit).vector(column)
    return z, activation.value(z)


def embed_numerical(
    v: Vectors,
    activation: Activation,
    size: int,
    /,
    step: Step,
    *,
    x: Matrix,
    tables: NumericalTables,
    columns: Value,
    units: Value,
    out: Matrix,
) -> None:
    last = (columns - 1) & -v.lanes
    for back in loop(0, columns, v.lanes):
        column = last - back  # The ragged vector goes first, so that the others cover its spill.
        for row in loop(step.begin, step.end):
            number = x.row(row).vector(column)
            curves = [Variable(number * tables.line.row(d).vector(column)) for d in range(size)]
            for unit in loop(0, units):
                _, a = _unit(activation, tables, unit, column, number)
                mixes = (tables.mix.row(unit * size) + column).every(tables.mix.row_stride, size)
                for curve, mix in zip(curves, mixes, strict=True):
                    curve.value += a * mix.vector(0)
            for place, curve in zip(
                (out.row(row) + column).every(columns, size), curves, strict=True
            ):
                place[0] = curve.value


def numerical_gradient(
    v: Vectors,
    activation: Activation,
    size: int,
    /,
    step: Step,
    *,
    x: Matrix,
    tables: NumericalTables,
    columns: Value,
    units: Value,
    deltas: Matrix,
    sums: NumericalTables,
) -> None:
    """Sum the gradient over the chunk. Parts share out the vectors of columns."""
    for column in loop(*share(step, columns, v.lanes), v.lanes):
        inside = lanes_within(v.lanes, columns - column)

        def add_up(
            places: list[Pointer], terms: Any, column: Value = column, inside: Value = inside
        ) -> None:
            totals = [
                Variable(where(step.rows_before > 0, place.vector(column), 0)) for place in places
            ]
            for row in loop(0, step.rows):
                delta = [each.vector(column) for each in deltas.row(row).every(columns, size)]
                for total, term in zip(
                    totals, terms(x.row(row).vector(column), delta), strict=True
                ):
                    total.value += term
            for place, total in zip(places, totals, strict=True):
                place[column] = where(inside, total.value, 0)

        add_up(
            [sums.line.row(d) for d in range(size)],
            lambda number, delta: [number * each for each in delta],
        )
        for unit in loop(0, units):

            def terms(
                number: Value, delta: list[Value], unit: Value = unit, column: Value = column
            ) -> list[Value]:
                z, a = _unit(activation, tables, unit, column, number)
                mixes = [tables.mix.row(unit * size + d).vector(column) for d in range(size)]
                upstream = sum(mix * each for mix, each in zip(mixes, delta, strict=True))
                unit_delta = upstream * activation.slope(z, a)
                return [number * unit_delta, unit_delta, *(a * each for each in delta)]

            mix_rows = [sums.mix.row(unit * size + d) for d in range(size)]
            add_up([sums.gain.row(unit), sums.offset.row(unit), *mix_rows], terms)


def _row_in_table(step: Step, code: Value, starts: Pointer, column: Value) -> Value:
    # A float too large for an integer, or NaN, has no defined conversion.
    index = where(abs(code) < 2.0**40, code, -1).to("i64")
    row: Value = starts[column] + checked_index(step, index, starts[column + 1] - starts[column])
    return row


def embed_categorical(
    v: Vectors,
    /,
    step: Step,
    *,
    x: Matrix,
    vectors: Matrix,
    starts: Pointer,
    columns: Value,
    size: Value,
    out: Matrix,
) -> None:
    for row in loop(step.begin, step.end):
        for column in loop(0, columns):
            found = vectors.row(_row_in_table(step, x.row(row)[column], starts, column))
            for d in loop(0, size, v.lanes):
                out.row(row)[column * size + d] = found.vector(d)


def categorical_gradient(
    v: Vectors,
    /,
    step: Step,
    *,
    x: Matrix,
    sums: Matrix,
    starts: Pointer,
    columns: Value,
    size: Value,
    deltas: Matrix,
) -> None:
    """Add each row's deltas to its categories' sums. Parts share out the columns."""
    for column in loop(*share(step, columns, 1)):
        with when(step.rows_before == 0):
            for category in loop(starts[column], starts[column + 1]):
                for d in loop(0, size, v.lanes):
                    sums.row(category)[d] = spread(0, v.real, v.lanes)
        for row in loop(0, step.rows):
            total = sums.row(_row_in_table(step, x.row(row)[column], starts, column))
            for d in loop(0, size, v.lanes):
                inside = lanes_within(v.lanes, size - d)
                total[d] = total.vector(d) + where(
                    inside, deltas.row(row).vector(column * size + d), 0
                )
