"""Dealing a step's operations out to a team of blocks, in phases with a barrier after each.

A block that takes a slab of rows through several layers waits for no other, but reads all their
weights. Spreading a layer over the team divides the reading, and costs barriers. Small layers do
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
from ranvier.engines.cuda.kernels.machine import TeamBarrier, block, wait_for_block
from ranvier.engines.cuda.kernels.product import SIDE
from ranvier.engines.cuda.kernels.turn import Turn
from ranvier.engines.cuda.operations import Operation, Way
from ranvier.engines.sizes import pieces, round_up

BARRIER_CYCLES, ARRIVING_CYCLES = 1700, 800


class Phase(NamedTuple):
    """Work whose tasks do not depend on one another. They go round the team like cards."""

    ways: tuple[Way, ...]
    fillers: tuple[Way, ...] = ()
    """The next phase does not need these, so they are done inside the barrier."""

    def time(self, team: int) -> float:
        loads = np.zeros((2, team))
        for place, (way, dealt) in enumerate(self._dealing()):
            own = loads[int(place >= len(self.ways))]
            own += way.cycles * ((way.tasks + team - 1 - (np.arange(team) - dealt) % team) // team)
        return float(
            max(loads[0].max() + BARRIER_CYCLES, loads.sum(axis=0).max() + ARRIVING_CYCLES)
        )

    def emit(self, turn: Turn, barrier: TeamBarrier) -> None:
        team, dealing = barrier.team, list(self._dealing())

        def deal(some: Sequence[tuple[Way, int]]) -> None:
            for way, dealt in some:
                first = (block() + -dealt % team) % team
                if way.tasks > team:
                    for task in loop(first, way.tasks, team):
                        way.emit(turn, task)
                else:
                    with when(first < way.tasks):
                        way.emit(turn, first)

        deal(dealing[: len(self.ways)])
        with barrier.crossing():
            deal(dealing[len(self.ways) :])

    @property
    def every_way(self) -> tuple[Way, ...]:
        return self.ways + self.fillers

    def _dealing(self) -> Iterator[tuple[Way, int]]:
        """With the number of tasks before each."""
        counts = accumulate((way.tasks for way in self.every_way), initial=0)
        return zip(self.every_way, counts, strict=False)


class Errand(NamedTuple):
    """Work that nothing else in the step needs."""

    ways: Sequence[Way]
    after: int
    """How many of the step's operations must be done first."""


def chained(ways: Sequence[Way]) -> Way:
    """Each task does its part of every one, in order."""

    def emit(turn: Turn, task: Value) -> None:
        for way in ways:
            way.emit(turn, task)
            if not way.shared:  # Those that use shared memory have waited already.
                wait_for_block()

    cycles, shared = sum(way.cycles for way in ways), max(way.shared for way in ways)
    return Way(ways[0].tasks, cycles, emit, shared, sum(way.operations for way in ways))


def in_order(operations: Sequence[Operation], rows: int, team: int) -> list[Phase]:
    """For operations that each need the one before, on the same rows."""
    spread = [min(each.ways(), key=lambda way: way.time(team)) for each in operations]
    even_share = round_up(pieces(rows, team), SIDE)
    heights = sorted({SIDE, 2 * SIDE, 4 * SIDE, even_share, round_up(even_share, 4 * SIDE)})
    plans = (_mixed([op.by_slabs(h) for op in operations], spread, team) for h in heights)
    return min(plans, key=lambda phases: sum(phase.time(team) for phase in phases))


def _mixed(slabs: Sequence[Way], spread: Sequence[Way], team: int) -> list[Phase]:
    # The quickest choices so far that end by slabs, and those that end spread out.
    by_slabs: tuple[float, tuple[bool, ...]] = (BARRIER_CYCLES, ())
    by_team: tuple[float, tuple[bool, ...]] = (0, ())
    for slab, whole in zip(slabs, spread, strict=True):
        joined = min(by_slabs, (by_team[0] + BARRIER_CYCLES, by_team[1]))
        apart = min(by_slabs, by_team)
        by_slabs = (joined[0] + slab.time(team), (*joined[1], True))
        by_team = (apart[0] + BARRIER_CYCLES + whole.time(team), (*apart[1], False))
    phases, choices = [], zip(min(by_slabs, by_team)[1], slabs, spread, strict=True)
    for is_slab, run in groupby(choices, key=lambda choice: choice[0]):
        ways = [slab if is_slab else whole for _, slab, whole in run]
        phases += [Phase((way,)) for way in ([chained(ways)] if is_slab else ways)]
    return phases


def with_errands(phases: Sequence[Phase], errands: Sequence[Errand], team: int) -> list[Phase]:
    """One more phase does the errands, save those that cost less as an earlier one's fillers."""
    done, last = (
        list(accumulate((phase.ways[0].operations for phase in phases), initial=0)),
        len(phases),
    )
    choices = [_worth_trying(errand.ways) for errand in errands]

    @cache
    def filled(place: int, own: tuple[int, ...]) -> tuple[float, Phase]:
        options = [
            Phase(ways) if place == last else Phase(phases[place].ways, ways)
            for ways in _selections([choices[i] for i in own])
        ]
        return min(((phase.time(team), phase) for phase in options), key=itemgetter(0))

    def plan(places: Sequence[int]) -> list[tuple[float, Phase]]:
        return [
            filled(p, tuple(i for i, at in enumerate(places) if at == p)) for p in range(last + 1)
        ]

    places = [last] * len(errands)
    for i in sorted(range(len(errands)), key=lambda i: errands[i].after):
        allowed = [place for place in range(last + 1) if done[place] >= errands[i].after]
        trials = ([*places[:i], place, *places[i + 1 :]] for place in allowed)
        places = min(trials, key=lambda trial: sum(time for time, _ in plan(trial)))
    return [phase for _, phase in plan(places)]


def _worth_trying(ways: Sequence[Way]) -> list[Way]:
    """Shortest tasks first. A way with longer ones must take less time in all."""
    kept: list[Way] = []
    for way in sorted(ways, key=lambda way: way.cycles):
        if not kept or way.time(1) < kept[-1].time(1):
            kept.append(way)
    return kept


def _selections(choices: Sequence[Sequence[Way]]) -> Iterator[tuple[Way, ...]]:
    """Large tasks waste the least and small ones share out best, so try each limit on a task."""
    limit = 0.0
    for length in sorted(way.cycles for ways in choices for way in ways) or [1.0]:
        if length > limit:
            limit = 1.05 * length
            chosen = ([ways[0], *(w for w in ways if w.cycles <= limit)][-1] for ways in choices)
            yield tuple(sorted(chosen, key=lambda way: -way.cycles))
