"""The ways to cut a product into tiles, and a guess at the cycles that each tile takes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ranvier.engines.cuda.kernels.machine import THREADS, WARPS
from ranvier.engines.cuda.kernels.matrix import PATCH
from ranvier.engines.cuda.kernels.product import SIDE, WIDEST, Tile
from ranvier.engines.sizes import pieces, round_up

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
    for warp_height, warp_width, down, across in product(sides, sides, counts, counts):
        tall, wide = warp_height * down, warp_width * across
        if (
            down * across <= WARPS
            and tall < max(2 * height, 17)
            and wide < min(max(2 * width, 17), WIDEST + 1)
        ):
            each = pieces(steps, WARPS // (down * across))
            for own_steps in {each, min(max(each, 2), steps)}:
                yield Tile(warp_height, warp_width, down, across, pieces(steps, own_steps))


def cycles(tile: Tile, height: int, width: int, steps: int, finishing: int, itemsize: int) -> float:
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
