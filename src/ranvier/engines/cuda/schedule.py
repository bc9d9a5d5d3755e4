"""Dealing a step's operations out to a team of blocks, in phases with a barrier after each.

A block that takes a slab of rows through several layers waits for no other, but reads all their
weights. Spreading a layer over the team divides the reading, and costs barriers. Small layers do
best the first way and large ones the second, so each is chosen by its guessed time.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from ranvier.engines.codegen.control import loop
from ranvier.engines.codegen.values import Value
from ranvier.engines.cuda.kernels.machine import block, wait_for_block
from ranvier.engines.cuda.kernels.matrix import pieces, round_up
from ranvier.engines.cuda.kernels.product import SIDE
from ranvier.engines.cuda.kernels.turn import Turn
from ranvier.engines.cuda.operations import Operation, Way

BARRIER_CYCLES = 2000


class Phase(NamedTuple):
    """Work whose tasks do not depend on one another. They go round the team like cards."""

    ways: tuple[Way, ...]

    def time(self, team: int) -> float:
        loads, dealt = [0.0] * team, 0
        for way in self.ways:
            rounds, left = divmod(way.tasks, team)
            for place in range(team if rounds else left):
                loads[(dealt + place) % team] += (rounds + (place < left)) * way.cycles
            dealt += way.tasks
        return max(loads) + BARRIER_CYCLES

    def emit(self, turn: Turn, team: int) -> None:
        dealt = 0
        for way in self.ways:
            for task in loop((block() + -dealt % team) % team, way.tasks, team):
                way.emit(turn, task)
            dealt += way.tasks


def chained(ways: Sequence[Way]) -> Way:
    """Each task does its part of every one, in order."""

    def emit(turn: Turn, task: Value) -> None:
        for way in ways:
            way.emit(turn, task)
            if not way.shared:  # Those that use shared memory have waited already.
                wait_for_block()

    cycles, shared = sum(way.cycles for way in ways), max(way.shared for way in ways)
    return Way(ways[0].tasks, cycles, emit, shared)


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


def side_by_side(choices: Sequence[Sequence[Way]], team: int) -> Phase:
    """For independent operations, each with its ways. Large tasks waste the least, and small ones
    share out best, so every limit on a task's length is tried."""

    def within(limit: float) -> Phase:
        chosen = (
            min(ways, key=lambda way: (max(way.cycles, limit), way.tasks * way.cycles))
            for ways in choices
        )
        return Phase(tuple(sorted(chosen, key=lambda way: -way.cycles)))

    lengths = sorted(way.cycles for ways in choices for way in ways)
    limits = [long for short, long in pairwise([0, *lengths]) if long > 1.02 * short]
    return min(map(within, limits), key=lambda phase: phase.time(team))
