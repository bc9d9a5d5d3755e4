"""The forward and backward passes of an embedding's blocks. Gradients add up in the sums."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ranvier.engines.codegen.control import Variable, when
from ranvier.engines.codegen.values import Value, join, split
from ranvier.engines.cuda.kernels.batches import each_cell
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.kernels.machine import (
    THREADS,
    across_lanes,
    add_later,
    fetch_then_finish,
    in_groups,
    index,
    real,
    thread,
    unrolled,
)
from ranvier.engines.cuda.kernels.matrix import Matrix, View
from ranvier.engines.sizes import pieces
from ranvier.formulas.vocabulary import Element, minimum, where
from ranvier.network.embedding import CategoricalEmbedding, NumericalEmbedding

LOADS_TOGETHER = 48


@dataclass(frozen=True)
class Wiring:
    """One block's columns among the embedding's inputs and outputs, and its tables."""

    inputs: Matrix
    first_input: int
    first_output: int
    tables: Mapping[str, Matrix]

    def open(self, iteration: Iteration, region: str = "values") -> dict[str, View]:
        return {name: iteration.open(table.within(region)) for name, table in self.tables.items()}


def _unit(
    block: NumericalEmbedding, tables: Mapping[str, View], unit: Element, column: Value
) -> tuple[Value, Value, list[Value]]:
    gain, offset = (tables[name].at(unit, column)[0] for name in ("gain", "offset"))
    mix = [tables["mix"].at(unit * block.size + d, column)[0] for d in range(block.size)]
    return gain, offset, mix


def _outputs(block: NumericalEmbedding, wiring: Wiring, column: Value) -> list[Value]:
    return [wiring.first_output + d * block.columns + column for d in range(block.size)]


def embed_numerical(
    block: NumericalEmbedding,
    wiring: Wiring,
    out: Matrix,
    iteration: Iteration,
    top: Value,
    height: Element,
) -> None:
    tables = wiring.open(iteration)
    for row, column in each_cell(top, height, block.columns):
        x = iteration.open(wiring.inputs).at(row, wiring.first_input + column)[0]
        totals = [Variable(x * tables["line"].at(d, column)[0]) for d in range(block.size)]
        for unit in unrolled(block.units, pieces(LOADS_TOGETHER, block.size + 2)):
            gain, offset, mix = _unit(block, tables, unit, column)
            a = block.activation.value(gain * x + offset)
            for total, share in zip(totals, mix, strict=True):
                total.value += share * a
        for output, total in zip(_outputs(block, wiring, column), totals, strict=True):
            iteration.open(out).at(row, output)[0] = total.value


def numerical_gradient(
    block: NumericalEmbedding,
    wiring: Wiring,
    upstream: Matrix,
    lanes: int,
    iteration: Iteration,
    task: Value,
) -> None:
    """A group of lanes sums over the rows, for one unit of one column. The first unit's group
    does the column's lines too."""
    tables, sums, units = (
        wiring.open(iteration),
        wiring.open(iteration, "sums"),
        max(block.units, 1),
    )
    first, groups = task * (THREADS // lanes), THREADS // lanes
    for item, lane, is_real in in_groups(minimum(units * block.columns - first, groups), lanes):
        column, unit = (first + item) // units, (first + item) % units
        places = [sums["line"].at(d, column) for d in range(block.size)]
        if block.units:
            gain, offset, mix = _unit(block, tables, unit, column)
            places += [sums["mix"].at(unit * block.size + d, column) for d in range(block.size)]
            places += [sums[name].at(unit, column) for name in ("gain", "offset")]
        totals = Variable(real(0, max(len(places), 2)))
        for x, deltas in _rows(block, wiring, upstream, lanes, iteration, lane, column):
            terms = [x * delta for delta in deltas]
            if block.units:
                z = gain * x + offset
                a = real(block.activation.value(z))
                through = sum(share * delta for share, delta in zip(mix, deltas, strict=True))
                unit_delta = through * block.activation.slope(z, a)
                terms += [*(a * delta for delta in deltas), x * unit_delta, unit_delta]
            totals.value += join(terms) if len(terms) > 1 else terms[0]
        found = split(across_lanes(totals.value, lanes))
        for place, (where_to, total) in enumerate(zip(places, found, strict=False)):
            is_wanted = is_real & (lane == 0)
            with when(is_wanted & (unit == 0) if place < block.size else is_wanted):
                add_later(where_to, total)


def _rows(
    block: NumericalEmbedding,
    wiring: Wiring,
    upstream: Matrix,
    lanes: int,
    iteration: Iteration,
    lane: Value,
    column: Value,
) -> Iterator[tuple[Value, list[Value]]]:
    """One lane's rows. They are whole patches apart, so that each is a constant further on."""
    x = iteration.open(wiring.inputs).at(lane, wiring.first_input + column)
    deltas = [
        iteration.open(upstream).at(lane, output) for output in _outputs(block, wiring, column)
    ]
    for step in unrolled(pieces(upstream.rows, lanes), pieces(LOADS_TOGETHER // 2, block.size + 1)):
        row = step * lanes
        yield x[row * wiring.inputs.stride], [each[row * upstream.stride] for each in deltas]


def _code_range(iteration: Iteration, ranges: Matrix, column: Value) -> list[Value]:
    """`ranges` has each column's first row in the table, and its number of codes."""
    return [iteration.open(ranges).at(i, column)[0] for i in range(2)]


def _table_row(code: Value, start: Value, count: Value) -> tuple[Value, Value]:
    """And whether the code is in range. One that is not is never followed."""
    is_known = (code >= 0) & (code < count)
    return start.to("i32") + where(is_known, code, 0).to("i32"), is_known


def embed_categorical(
    block: CategoricalEmbedding,
    wiring: Wiring,
    ranges: Matrix,
    out: Matrix,
    iteration: Iteration,
    top: Value,
    height: Element,
) -> None:
    for row, column in each_cell(top, height, block.inputs):
        code = iteration.open(wiring.inputs).at(row, wiring.first_input + column)[0]
        found, is_known = _table_row(code, *_code_range(iteration, ranges, column))
        iteration.count("bad_codes", where(is_known, 0, 1))
        vector = [wiring.open(iteration)["vectors"].at(found, d)[0] for d in range(block.size)]
        for d, number in enumerate(vector):
            iteration.open(out).at(row, wiring.first_output + column * block.size + d)[0] = number


def categorical_gradient(
    block: CategoricalEmbedding,
    wiring: Wiring,
    ranges: Matrix,
    upstream: Matrix,
    iteration: Iteration,
    task: Value,
) -> None:
    """One thread adds up all the rows of an output, so that they are always added in order."""
    output = task * THREADS + thread()
    with when(output < block.outputs):
        column, d = output // block.size, output % block.size
        start, count = _code_range(iteration, ranges, column)

        def fetch(row: Value) -> Sequence[Value]:
            code = iteration.open(wiring.inputs).at(row, wiring.first_input + column)[0]
            return code, iteration.open(upstream).at(row, wiring.first_output + output)[0]

        def finish(row: Value, code: Value, delta: Value) -> None:
            found, _ = _table_row(code, start, count)
            add_later(wiring.open(iteration, "sums")["vectors"].at(found, d), delta)

        fetch_then_finish((index(0), upstream.rows, 1), 16, fetch, finish)
