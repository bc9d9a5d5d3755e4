"""How a matrix product is cut into register tiles and cache blocks."""

from __future__ import annotations

import functools
from typing import TypeAlias

from ranvier.engines.cpu.kernels.product import Blocks
from ranvier.engines.cpu.kernels.tiles import TALLEST_TILE
from ranvier.engines.sizes import pieces, round_up

Tile: TypeAlias = tuple[int, int]

TILE_HEIGHTS, DOT_TILE_HEIGHTS = (1, 2, 4, 6, TALLEST_TILE), (1, 2, 3, 6)

PANEL_BYTES = 16_384
"""Of b at a time. It stays in the first-level cache while the rows of a stream past."""
TRANSPOSED_PANEL_BYTES = 8192
"""The same where a is transposed, and so takes a line of its own for each term."""
SPARSE_PANEL_BYTES = 27_000
"""The same for a tile that skips zeros, which was a fifth slower with 16 kB."""
SUMS_BYTES, CARRIED_SUMS_BYTES = 16_384, 65_536
"""For a block of sums that is made in one go, and for one that takes a in several blocks. The wider
that is, the less often a comes from beyond the second level."""
DENSE_ROWS, SHALLOW_ROWS, SPARSE_ROWS = 96, 12, 256
SHALLOW, LONG_ROW_BYTES, SHALLOW_BYTES = 64, 256, 32_768
"""Sums of so few terms wait on memory, which is quicker in long rows."""


def _tile_cycles(height: int, width: int) -> float:
    """For one term, at two multiply-adds or loads a cycle, and over four to finish a sum."""
    return max(height * width / 2, (height + width) / 2, 4.5) + (height + 3 * width) / 20


@functools.lru_cache(maxsize=1024)
def cut_in_panels(registers: int, rows: int, vectors: int, widest: int) -> tuple[float, list[Tile]]:
    """The cheapest cut of a row of vectors into near-equal panels: cycles, and each one's tile."""

    def best_tile(width: int) -> tuple[float, Tile]:
        heights = [h for h in TILE_HEIGHTS if h * width + min(h, width) + 1 <= registers]
        return min((pieces(rows, h) * _tile_cycles(h, width), (h, width)) for h in heights)

    def cut(count: int) -> tuple[float, list[Tile]]:
        width, wider = divmod(vectors, count)
        chosen = [best_tile(width + 1)] * wider if wider else []
        chosen += [best_tile(width)] * (count - wider)
        return sum(cycles for cycles, _ in chosen), [tile for _, tile in chosen]

    return min(map(cut, {pieces(vectors, width) for width in range(1, widest + 1)}))


def dot_tile(registers: int, rows: int, columns: int, lanes: int) -> Tile:
    width = min(4, lanes, 1 << (columns - 1).bit_length())
    heights = [h for h in DOT_TILE_HEIGHTS if h * width + h + 1 <= registers]
    return min(heights, key=lambda h: pieces(rows, h) * _tile_cycles(h, width)), width


def even_depth(depth: int, most: int, unit: int) -> int:
    """For near-equal blocks of terms."""
    return round_up(pieces(depth, pieces(depth, max(most, unit))), unit)


def sparse_blocks(rows: int, width: int, itemsize: int, terms_in_word: int) -> Blocks:
    depth = max(1, SPARSE_PANEL_BYTES // (width * itemsize) // terms_in_word) * terms_in_word
    return Blocks(1, min(rows, SPARSE_ROWS), depth, width)


def dense_blocks(rows: int, widths: list[int], terms: int, depth: int, itemsize: int) -> Blocks:
    """For panels of these widths, and sums of `terms` that are taken `depth` at a time."""
    room = SUMS_BYTES if terms <= depth else CARRIED_SUMS_BYTES
    if terms <= SHALLOW and sum(widths) * itemsize > LONG_ROW_BYTES:
        rows, room = min(rows, SHALLOW_ROWS), SHALLOW_BYTES
    rows = min(rows, DENSE_ROWS)
    panels = max(1, min(room // (rows * widths[0] * itemsize), len(widths)))
    return Blocks(panels, rows, depth, sum(widths[:panels]))
