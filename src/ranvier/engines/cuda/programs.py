"""Whole kernels: a loop over chunks of rows, around the phases of one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.values import Value, spread
from ranvier.engines.cuda.kernels.gemm import SIDE
from ranvier.engines.cuda.kernels.iteration import TALLIES, Iteration
from ranvier.engines.cuda.kernels.machine import (
    WARPS,
    GridBarrier,
    address,
    argument,
    block,
    real,
    sum_in_block,
    thread,
)
from ranvier.engines.cuda.kernels.matrix import Matrix
from ranvier.engines.cuda.operations import Strategy
from ranvier.engines.cuda.passes import InputFormat, Layout, Passes
from ranvier.engines.cuda.schedule import Phase, SideWork, chained
from ranvier.engines.cuda.updates import Goal, with_updates
from ranvier.engines.sizes import round_up
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.augmentation import Augmentation
from ranvier.formulas.expression import Expression
from ranvier.formulas.optimizers import Optimizer
from ranvier.formulas.vocabulary import minimum
from ranvier.network import Network

MOST_ROWS, MOST_NUMBERS = 4096, 1 << 26
"""In a chunk, and in all its activations."""
TALLEST_SLAB = 128


@dataclass(frozen=True, eq=False)
class Program:
    emit: Callable[[], None]
    layout: Layout
    grid: int
    shared_bytes: int
    capacity: int
    """Rows in a chunk."""
    cycles: float
    """A guess, for a chunk."""
    cooperative: bool = False
    """Whether the blocks wait for one another."""
    settings: Matrix | None = None
    """Where the loss's settings belong."""


def most_rows(network: Network) -> int:
    numbers = network.inputs + sum(layer.inputs + layer.outputs for layer in network.layers)
    return max(MOST_NUMBERS // numbers // SIDE, 1) * SIDE


def without_rates(network: Network, drops: bool) -> Network:
    """Kernels depend on which layers drop units, but take the rates as arguments."""
    layers = (replace(each, dropout=0.5 * bool(drops and each.dropout)) for each in network.layers)
    return replace(network, layers=tuple(layers))


class Training(NamedTuple):
    """All that a training kernel is specialised for."""

    network: Network
    form: InputFormat
    value_and_slope: tuple[Expression, Expression]
    n_settings: int
    optimizer: type[Optimizer]
    augmentation: Augmentation | None
    goal: Goal
    capacity: int

    def program(self, itemsize: int, blocks: int) -> Program:
        passes = Passes(self.network, self.capacity, itemsize, self.form, is_ordered=True)
        if self.augmentation:
            passes.augment(self.augmentation)
        passes.forward(learning=True)
        settings = passes.compute_loss(self.value_and_slope, self.n_settings)
        passes.backward(to_inputs=bool(self.network.embedding))

        def iteration_of(chunk: Value, tallies: dict[str, Variable]) -> Iteration:
            return self._turn(chunk, tallies, passes.layout.sizes["batch"])

        def next_chunk(strategy: Strategy, iteration: Iteration, task: Value) -> None:
            with when(iteration.chunk + 1 < argument("stop", "i64")):
                strategy.emit(iteration_of(iteration.chunk + 1, iteration.tallies), task)

        # The next chunk's rows are on their way while this one is worked on.
        ahead = [
            SideWork(
                [
                    strategy._replace(emit=partial(next_chunk, strategy))
                    for strategy in gather.strategies()
                ],
                0,
            )
            for gather in passes.gathers
        ]
        phases = with_updates(passes, self.optimizer, self.goal, blocks, ahead)
        grid = min(
            blocks,
            max(sum(strategy.tasks for strategy in phase.every_strategy) for phase in phases),
        )
        gathers = Phase(tuple(gather.by_slabs(SIDE) for gather in passes.gathers))

        def emit() -> None:
            barrier, start = GridBarrier(grid), argument("start", "i64")
            with _tallying() as totals:
                gathers.emit(iteration_of(start, {}), barrier)
                for chunk in loop(start, argument("stop", "i64")):
                    with _adding_to(totals) as tallies:
                        iteration = iteration_of(chunk, tallies)
                        for phase in phases:
                            phase.emit(iteration, barrier)

        shared, cycles = _shared_bytes(phases, itemsize), sum(each.time(grid) for each in phases)
        return Program(emit, passes.layout, grid, shared, self.capacity, cycles, True, settings)

    def _turn(self, chunk: Value, tallies: dict[str, Variable], batch_region: int) -> Iteration:
        in_batch = 1 if self.goal is Goal.STEP else argument("chunks_in_batch", "i64")
        step, before = chunk // in_batch, chunk % in_batch * self.capacity
        batch_size = argument("batch_size", "i64")
        rows = minimum(argument("rows", "i64") - step * batch_size, batch_size)
        rates, weight = address("rates"), argument("mean_weight")
        return Iteration(
            chunk,
            step * batch_size + before,
            minimum(rows - before, self.capacity).to("i32"),
            tallies,
            {"batch": address("batch") + chunk % 2 * batch_region},
            before.to("i32"),
            (argument("steps_before", "i64") + step).to("i32"),
            1 / (rows.to(weight.element) * weight),
            rate=rates[2 * step],
            size=rates[2 * step + 1],
            ends_batch=before + self.capacity >= rows,
        )


class Predicting(NamedTuple):
    """Each block takes its own slabs of rows through the whole network, and waits for no other."""

    network: Network
    form: InputFormat
    output: Expression
    depth: int | None = None
    backward: bool = False
    """Give the gradient by the inputs. `output` is then the output function's backward rule."""

    def program(self, itemsize: int, blocks: int) -> Program:
        room = most_rows(self.network)
        height = min(max(room // blocks // SIDE, 1) * SIDE, TALLEST_SLAB)
        grid = min(blocks, room // height)
        passes = Passes(self.network, grid * height, itemsize, self.form, is_ordered=False)
        passes.forward(self.backward, self.depth)
        if self.backward:
            passes.compute_loss((self.output, self.output), 0)
            passes.backward(to_inputs=True)
        passes.write_predictions(ACTIVATIONS["identity"].value if self.backward else self.output)
        strategy = chained(
            [each.by_slabs(height) for each in (*passes.gathers, *passes.operations)]
        )

        def emit() -> None:
            rows = argument("rows", "i64")
            with _tallying() as totals:
                for first in loop(0, rows - (block() * height).to("i64"), passes.capacity):
                    with _adding_to(totals) as tallies:
                        count = minimum(rows - first, passes.capacity).to("i32")
                        strategy.emit(
                            Iteration(first // passes.capacity, first, count, tallies), block()
                        )

        shared = _shared_bytes([Phase((strategy,))], itemsize)
        return Program(emit, passes.layout, grid, shared, passes.capacity, strategy.cycles)


def chunk_capacity(network: Network, batch_size: int) -> int:
    return min(round_up(batch_size, SIDE), MOST_ROWS, most_rows(network))


def _shared_bytes(phases: Sequence[Phase], itemsize: int) -> int:
    return max(
        8 * WARPS,
        *(strategy.shared * itemsize for phase in phases for strategy in phase.every_strategy),
    )


@contextmanager
def _tallying() -> Iterator[dict[str, Variable]]:
    """Each block ends by writing its totals to the argument "tallies"."""
    totals = {name: Variable(spread(0, "double")) for name in TALLIES}
    yield totals
    for place, total in enumerate(totals.values()):
        in_block = sum_in_block(total.value)
        with when(thread() == 0):
            address("tallies", "double")[block() * len(TALLIES) + place] = in_block


@contextmanager
def _adding_to(totals: dict[str, Variable]) -> Iterator[dict[str, Variable]]:
    """An iteration adds up real numbers, and only then doubles, at which most GPUs are slow."""
    tallies = {name: Variable(real(0)) for name in (*TALLIES, "length", "clipping")}
    yield tallies
    for name, total in totals.items():
        total.value += tallies[name].value.to("double")
