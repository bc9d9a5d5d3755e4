"""An operation can be cut into tasks in several ways. One block does the whole of a task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ranvier.engines.codegen.control import loop
from ranvier.engines.codegen.values import Value
from ranvier.engines.cuda import tiling
from ranvier.engines.cuda.kernels.machine import THREADS, index
from ranvier.engines.cuda.kernels.product import Finisher, Operand, Tile, product
from ranvier.engines.cuda.kernels.turn import Turn
from ranvier.engines.sizes import pieces
from ranvier.formulas.vocabulary import Element, minimum


class Way(NamedTuple):
    tasks: int
    cycles: float
    """A guess, for one task."""
    emit: Callable[[Turn, Value], None]
    """Given the task's number."""
    shared: int = 0
    """How many numbers it keeps in shared memory."""
    operations: int = 1
    """How many it does, one after another."""

    def time(self, team: int) -> float:
        return pieces(self.tasks, team) * self.cycles


@dataclass(frozen=True)
class Product:
    operands: tuple[Operand, Operand]
    finisher: Finisher
    itemsize: int

    def ways(self) -> list[Way]:
        return [self._way(tile, tile.height, tile.width) for tile in self._tiles()]

    def by_slabs(self, height: int) -> Way:
        """Task i makes all of the result's i-th slab of rows."""
        tiles = [tile for tile in self._tiles() if height % tile.height == 0]
        ways = [self._way(tile, height, self.operands[1].length) for tile in tiles]
        return min(ways, key=lambda way: way.cycles)

    def _tiles(self) -> list[Tile]:
        left, right = self.operands
        return list(tiling.tiles(left.length, right.length, left.steps, self.itemsize))

    def _way(self, tile: Tile, tall: int, wide: int) -> Way:
        (height, width), steps = (each.length for each in self.operands), self.operands[0].steps
        tasks_across, tiles_across = pieces(width, wide), pieces(wide, tile.width)
        count = tall // tile.height * tiles_across

        def emit(turn: Turn, task: Value) -> None:
            for each in loop(index(0), count) if count > 1 else [index(0)]:
                top = task // tasks_across * tall + each // tiles_across * tile.height
                left = task % tasks_across * wide + each % tiles_across * tile.width
                product(turn, self.operands, self.finisher, tile, (top, left), self.itemsize)

        finishing = self.finisher.instructions
        cycles = count * tiling.cycles(tile, height, width, steps, finishing, self.itemsize)
        return Way(pieces(height, tall) * tasks_across, cycles, emit, tile.scratch.size)


@dataclass(frozen=True)
class Rowwise:
    """Each row is done on its own."""

    emit: Callable[[Turn, Value, Element], None]
    """Given a first row and a number of rows, both even."""
    rows: int
    threads_a_row: float
    instructions: int
    """For each of those threads."""
    loads_in_a_row: int = 1
    """That each wait for the one before."""

    def ways(self) -> list[Way]:
        return [self.by_slabs(1 << power) for power in range(1, self.rows.bit_length() + 1)]

    def by_slabs(self, height: int) -> Way:
        threads = int(min(height, self.rows) * self.threads_a_row) + 1
        waiting = pieces(threads - 1 or 1, THREADS) * self.loads_in_a_row * tiling.LATENCY
        cycles = waiting + max(pieces(threads, 128), 3) * self.instructions
        return Way(pieces(self.rows, height), cycles, partial(self._slab, height))

    def _slab(self, height: int, turn: Turn, task: Value) -> None:
        top = task * height
        self.emit(turn, top, minimum(self.rows - top, height) if self.rows % height else height)


Operation = Product | Rowwise
