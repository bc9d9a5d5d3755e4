"""The counter-based random draws, with the kernels' indices as their 32-bit arguments."""

from __future__ import annotations

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.values import Number, Value, lane_numbers, spread
from ranvier.engines.cpu.kernels.job import Step
from ranvier.formulas import dropout


def row_key(step: Step, seed: Value, layer: Number, row: Value) -> Value:
    place = (seed, step.number, spread(layer, "i64"), step.place + row)
    key: Value = dropout.row_key(*(number.to("i32") for number in place))
    return key


def draws(v: Vectors, key: Value, column: Value) -> Value:
    """For a vector of units, starting at a column."""
    drawn: Value = dropout.draw(key, column.to("i32") + lane_numbers(v.lanes))
    return drawn
