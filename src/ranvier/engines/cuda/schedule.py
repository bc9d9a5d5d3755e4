"""Assigning a step's operations to a grid of blocks, in phases with a barrier after each.

A block that takes a slab of rows through several layers waits for no other, but reads all their
weights. Spreading a layer over the grid divides the reading, and costs barriers. Small layers do
best the first way and large ones the second, so each is chosen by its guessed time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ranvier.engines.codegen.control import loop, when
from ranvier.engines.codegen.values import Value
from ranvier.engines.cuda.kernels.gemm import SIDE
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.kernels.machine import GridBarrier, block, wait_for_block
from ranvier.engines.cuda.operations import Operation, Strategy
from ranvier.engines.sizes import pieces, round_up

BARRIER_CYCLES, ARRIVING_CYCLES = 1700, 800


class Phase(NamedTuple):
    """Work whose tasks do not depend on one another. They go to the blocks round-robin."""

    strategies: tuple[Strategy, ...]
    fillers: tuple[Strategy, ...] = ()
    """The next phase does not need these, so they are done inside the barrier."""

    def time(self, grid: int) -> float:
        loads = np.zeros((2, grid))
        for place, (strategy, before) in enumerate(self._assignments()):
            own = loads[int(place >= len(self.strategies))]
            own += strategy.cycles * (
                (strategy.tasks + grid - 1 - (np.arange(grid) - before) % grid) // grid
            )
        return float(
            max(loads[0].max() + BARRIER_CYCLES, loads.sum(axis=0).max() + ARRIVING_CYCLES)
        )

    def emit(self, iteration: Iteration, barrier: GridBarrier) -> None:
        grid, assignments = barrier.grid, list(self._assignments())

        def deal(some: Sequence[tuple[Strategy, int]]) -> None:
            for strategy, before in some:
                first = (block() + -before % grid) % grid
                if strategy.tasks > grid:
                    for task in loop(first, strategy.tasks, grid):
                        strategy.emit(iteration, task)
                else:
                    with when(first < strategy.tasks):
                        strategy.emit(iteration, first)

        deal(assignments[: len(self.strategies)])
        with barrier.crossing():
            deal(assignments[len(self.strategies) :])

    @property
    def every_strategy(self) -> tuple[Strategy, ...]:
        return self.strategies + self.fillers

    def _assignments(self) -> Iterator[tuple[Strategy, int]]:
        """With the number of tasks before each."""
        counts = accumulate((strategy.tasks for strategy in self.every_strategy), initial=0)
        return zip(self.every_strategy, counts, strict=False)


class SideWork(NamedTuple):
    """Work that nothing else in the step needs."""

    strategies: Sequence[Strategy]
    after: int
    """How many of the step's operations must be done first."""


def chained(strategies: Sequence[Strategy]) -> Strategy:
    """Each task does its part of every one, in order."""

    def emit(iteration: Iteration, task: Value) -> None:
        for strategy in strategies:
            strategy.emit(iteration, task)
            if not strategy.shared:  # Those that use shared memory have waited already.
                wait_for_block()

    cycles, shared = (
        sum(strategy.cycles for strategy in strategies),
        max(strategy.shared for strategy in strategies),
    )
    return Strategy(
        strategies[0].tasks,
        cycles,
        emit,
        shared,
        sum(strategy.operations for strategy in strategies),
    )


def in_order(operations: Sequence[Operation], rows: int, grid: int) -> list[Phase]:
    """For operations that each need the one before, on the same rows."""
    spread = [
        min(each.strategies(), key=lambda strategy: strategy.time(grid)) for each in operations
    ]
    even_share = round_up(pieces(rows, grid), SIDE)
    heights = sorted({SIDE, 2 * SIDE, 4 * SIDE, even_share, round_up(even_share, 4 * SIDE)})
    plans = (_mixed([op.by_slabs(h) for op in operations], spread, grid) for h in heights)
    return min(plans, key=lambda phases: sum(phase.time(grid) for phase in phases))


def _mixed(slabs: Sequence[Strategy], spread: Sequence[Strategy], grid: int) -> list[Phase]:
    # The quickest choices so far that end by slabs, and those that end spread out.
    by_slabs: tuple[float, tuple[bool, ...]] = (BARRIER_CYCLES, ())
    by_grid: tuple[float, tuple[bool, ...]] = (0, ())
    for slab, whole in zip(slabs, spread, strict=True):
        joined = min(by_slabs, (by_grid[0] + BARRIER_CYCLES, by_grid[1]))
        apart = min(by_slabs, by_grid)
        by_slabs = (joined[0] + slab.time(grid), (*joined[1], True))
        by_grid = (apart[0] + BARRIER_CYCLES + whole.time(grid), (*apart[1], False))
    phases, choices = [], zip(min(by_slabs, by_grid)[1], slabs, spread, strict=True)
    for is_slab, run in groupby(choices, key=lambda choice: choice[0]):
        strategies = [slab if is_slab else whole for _, slab, whole in run]
        phases += [
            Phase((strategy,)) for strategy in ([chained(strategies)] if is_slab else strategies)
        ]
    return phases


def with_side_work(
    phases: Sequence[Phase], side_work: Sequence[SideWork], grid: int
) -> list[Phase]:
    """One more phase does the side work, save what costs less as an earlier one's fillers."""
    done, last = (
        list(accumulate((phase.strategies[0].operations for phase in phases), initial=0)),
        len(phases),
    )
    choices = [_worth_trying(work.strategies) for work in side_work]

    @cache
    def filled(place: int, own: tuple[int, ...]) -> tuple[float, Phase]:
        options = [
            Phase(strategies) if place == last else Phase(phases[place].strategies, strategies)
            for strategies in _selections([choices[i] for i in own])
        ]
        return min(((phase.time(grid), phase) for phase in options), key=itemgetter(0))

    def plan(places: Sequence[int]) -> list[tuple[float, Phase]]:
        return [
            filled(p, tuple(i for i, at in enumerate(places) if at == p)) for p in range(last + 1)
        ]

    places = [last] * len(side_work)
    for i in sorted(range(len(side_work)), key=lambda i: side_work[i].after):
        allowed = [place for place in range(last + 1) if done[place] >= side_work[i].after]
        trials = ([*places[:i], place, *places[i + 1 :]] for place in allowed)
        places = min(trials, key=lambda trial: sum(time for time, _ in plan(trial)))
    return [phase for _, phase in plan(places)]


def _worth_trying(strategies: Sequence[Strategy]) -> list[Strategy]:
    """Shortest tasks first. A strategy with longer ones must take less time in all."""
    kept: list[Strategy] = []
    for strategy in sorted(strategies, key=lambda strategy: strategy.cycles):
        if not kept or strategy.time(1) < kept[-1].time(1):
            kept.append(strategy)
    return kept


def _selections(choices: Sequence[Sequence[Strategy]]) -> Iterator[tuple[Strategy, ...]]:
    """Large tasks waste the least and small ones share out best, so try each limit on a task."""
    limit = 0.0
    for length in sorted(strategy.cycles for strategies in choices for strategy in strategies) or [
        1.0
    ]:
        if length > limit:
            limit = 1.05 * length
            chosen = (
                [strategies[0], *(w for w in strategies if w.cycles <= limit)][-1]
                for strategies in choices
            )
            yield tuple(sorted(chosen, key=lambda strategy: -strategy.cycles))
