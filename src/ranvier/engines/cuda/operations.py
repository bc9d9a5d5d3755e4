"""A step's operations, the strategies that cut each into tasks, and a model of their cycles.

One block does the whole of a task.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ranvier.engines.codegen.control import loop
from ranvier.engines.codegen.values import Value
from ranvier.engines.cuda.kernels.gemm import SIDE, WIDEST, Epilogue, Operand, Tile, gemm
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.kernels.machine import THREADS, WARPS, index
from ranvier.engines.cuda.kernels.matrix import PATCH
from ranvier.engines.sizes import pieces, round_up
from ranvier.formulas.vocabulary import Element, minimum

LATENCY = 550
"""Of a load from the second-level cache, which is where one operation's results meet the next."""
BYTES_A_CYCLE = 40
"""From that cache to one multiprocessor."""
FRAGMENTS_CYCLES = 9
"""To multiply one pair, when all four of a multiprocessor's tensor cores are busy."""
STEP_CYCLES = 60
"""The least that one warp takes for a step."""


def tiles(height: int, width: int, steps: int, itemsize: int) -> Iterator[Tile]:
    """For a result of this size."""
    sides = (SIDE, 2 * SIDE) if itemsize == 4 else (SIDE,)
    counts = [1 << power for power in range(WARPS.bit_length())]
    for warp_height, warp_width, down, across in itertools.product(sides, sides, counts, counts):
        tall, wide = warp_height * down, warp_width * across
        if (
            down * across <= WARPS
            and tall < max(2 * height, 17)
            and wide < min(max(2 * width, 17), WIDEST + 1)
        ):
            each = pieces(steps, WARPS // (down * across))
            for own_steps in {each, min(max(each, 2), steps)}:
                yield Tile(warp_height, warp_width, down, across, pieces(steps, own_steps))


def tile_cycles(
    tile: Tile, height: int, width: int, steps: int, finishing: int, itemsize: int
) -> float:
    height = min(tile.height, round_up(height, tile.warp_height))
    width = min(tile.width, round_up(width, tile.warp_width))
    warps = height * width // (tile.warp_height * tile.warp_width) * tile.parts
    own_steps, fragments = pieces(steps, tile.parts), tile.warp_height * tile.warp_width // SIDE**2
    # Small warp tiles cut each float in two more often, and read more for each sum.
    effort = fragments * FRAGMENTS_CYCLES + (tile.warp_height + tile.warp_width) / 4
    arithmetic = own_steps * max(round_up(warps, 4) * effort, STEP_CYCLES)
    traffic = (height + width) * steps * PATCH * itemsize / BYTES_A_CYCLE
    waiting = (pieces(own_steps, tile.steps_ahead(itemsize)) - 1) * LATENCY
    summing = max(arithmetic, traffic, waiting) + min(arithmetic, traffic) / 4
    meeting = warps * (15 + fragments * SIDE**2 * itemsize / 48)
    quads = height * width // 4
    return LATENCY + summing + meeting + max(pieces(quads, THREADS // 4), 3) * (finishing + 40)


class Strategy(NamedTuple):
    tasks: int
    cycles: float
    """A guess, for one task."""
    emit: Callable[[Iteration, Value], None]
    """Given the task's number."""
    shared: int = 0
    """How many numbers it keeps in shared memory."""
    operations: int = 1
    """How many it does, one after another."""

    def time(self, grid: int) -> float:
        return pieces(self.tasks, grid) * self.cycles


@dataclass(frozen=True)
class Gemm:
    operands: tuple[Operand, Operand]
    epilogue: Epilogue
    itemsize: int

    def strategies(self) -> list[Strategy]:
        return [self._strategy(tile, tile.height, tile.width) for tile in self._tiles()]

    def by_slabs(self, height: int) -> Strategy:
        """Task i makes all of the result's i-th slab of rows."""
        tiles = [tile for tile in self._tiles() if height % tile.height == 0]
        strategies = [self._strategy(tile, height, self.operands[1].length) for tile in tiles]
        return min(strategies, key=lambda strategy: strategy.cycles)

    def _tiles(self) -> list[Tile]:
        left, right = self.operands
        return list(tiles(left.length, right.length, left.steps, self.itemsize))

    def _strategy(self, tile: Tile, tall: int, wide: int) -> Strategy:
        (height, width), steps = (each.length for each in self.operands), self.operands[0].steps
        tasks_across, tiles_across = pieces(width, wide), pieces(wide, tile.width)
        count = tall // tile.height * tiles_across

        def emit(iteration: Iteration, task: Value) -> None:
            for each in loop(index(0), count) if count > 1 else [index(0)]:
                top = task // tasks_across * tall + each // tiles_across * tile.height
                left = task % tasks_across * wide + each % tiles_across * tile.width
                gemm(iteration, self.operands, self.epilogue, tile, (top, left), self.itemsize)

        finishing = self.epilogue.instructions
        cycles = count * tile_cycles(tile, height, width, steps, finishing, self.itemsize)
        return Strategy(pieces(height, tall) * tasks_across, cycles, emit, tile.scratch.size)


@dataclass(frozen=True)
class Rowwise:
    """Each row is done on its own."""

    emit: Callable[[Iteration, Value, Element], None]
    """Given a first row and a number of rows, both even."""
    rows: int
    threads_a_row: float
    instructions: int
    """For each of those threads."""
    loads_in_a_row: int = 1
    """That each wait for the one before."""

    def strategies(self) -> list[Strategy]:
        return [self.by_slabs(1 << power) for power in range(1, self.rows.bit_length() + 1)]

    def by_slabs(self, height: int) -> Strategy:
        threads = int(min(height, self.rows) * self.threads_a_row) + 1
        waiting = pieces(threads - 1 or 1, THREADS) * self.loads_in_a_row * LATENCY
        cycles = waiting + max(pieces(threads, 128), 3) * self.instructions
        return Strategy(pieces(self.rows, height), cycles, partial(self._slab, height))

    def _slab(self, height: int, iteration: Iteration, task: Value) -> None:
        top = task * height
        self.emit(
            iteration, top, minimum(self.rows - top, height) if self.rows % height else height
        )


Operation = Gemm | Rowwise
