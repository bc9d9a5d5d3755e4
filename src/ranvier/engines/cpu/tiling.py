"""How a matrix product is cut into register tiles and cache blocks. No choice here alters a sum."""

from __future__ import annotations

import functools
from itertools import accumulate, zip_longest

import numpy as np

from ranvier.engines.cpu.kernels import operands, product, tiles
from ranvier.engines.cpu.kernels.job import SHARING_UNIT
from ranvier.engines.cpu.kernels.operands import WORD, Dense, Listed, Marked, Operand
from ranvier.engines.cpu.kernels.product import Blocks, Extent, Share
from ranvier.engines.cpu.program import Program, Split
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.workspace import repeated
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up
from ranvier.network.parameters import CACHE_LINE, aligned_zeros

TILE_HEIGHTS = (1, 2, 4, 6, tiles.TALLEST_TILE)

PANEL_BYTES = 27_000
"""Of b at a time: most of a first-level cache. With 16 kB, skipping zeros was a fifth slower."""
SUMS_BYTES, GROUP_BYTES = 16_384, 196_608
"""For a block of sums, and for the panels of b that it needs, which stay in the second level."""
DENSE_ROWS, SPARSE_ROWS = 96, 256

SPARSE_EFFICIENCY = 0.92
"""Corrects `_tile_cycles` for a tile that skips zeros, which then wins up to about 70% nonzero."""
LEAST_VECTORS, LEAST_DEPTH, LEAST_WORK = 6, 24, 20_000
"""Below these, looking for zeros costs more than it is likely to save."""


def _tile_cycles(height: int, width: int) -> float:
    """For one term, at two multiply-adds or loads a cycle, and over four to finish a sum."""
    return max(height * width / 2, (height + width) / 2, 4.5) + (height + 3 * width) / 20


@functools.lru_cache(maxsize=1024)
def _panels(
    registers: int, rows: int, vectors: int, widest: int
) -> tuple[float, list[tuple[int, int]]]:
    """The cheapest cut of a row of vectors into near-equal panels: cycles, and each one's tile."""

    def best_tile(width: int) -> tuple[float, tuple[int, int]]:
        heights = [h for h in TILE_HEIGHTS if h * width + min(h, width) + 1 <= registers]
        return min((-(-rows // h) * _tile_cycles(h, width), (h, width)) for h in heights)

    def cut(count: int) -> tuple[float, list[tuple[int, int]]]:
        width, wider = divmod(vectors, count)
        chosen = [best_tile(width + 1)] * wider if wider else []
        chosen += [best_tile(width)] * (count - wider)
        return sum(cycles for cycles, _ in chosen), [tile for _, tile in chosen]

    return min(map(cut, {-(-vectors // width) for width in range(1, widest + 1)}))


class Product:
    """a @ b, on its way to a finisher. `a` has the chunk's rows as its rows or, if `over_chunk`, as
    its columns. `b` is a matrix or the transpose of one."""

    def __init__(
        self,
        program: Program,
        b: Array,
        finish: Routine,
        *,
        over_chunk: int = 0,
        totals: Array | None = None,
        part_spacing: int = 0,
        destination: Array | None = None,
    ) -> None:
        """`over_chunk` is the number of rows in the result of a sum over the chunk."""
        self.program, self.b, self.finish, self.part_spacing = program, b, finish, part_spacing
        self.totals = repeated(0, b.dtype) if totals is None else totals
        self.destination = self.totals if destination is None else destination
        self.depth, self.vectors = len(b), -(-b.shape[1] // program.v.lanes)
        if over_chunk:
            sliced = program.split is Split.SLICES
            self.extent = Extent(
                Share.TRANSPOSED_DEPTH if sliced else Share.TRANSPOSED_ROWS, over_chunk
            )
        else:
            by_columns = program.split is Split.COLUMNS
            self.extent = Extent(Share.COLUMNS if by_columns else Share.CHUNK_ROWS, len(b))
        self.all_rows = self.rows = over_chunk or program.chunk_rows
        if self.extent.share in (Share.CHUNK_ROWS, Share.TRANSPOSED_ROWS):
            self.rows = min(self.rows, round_up(-(-self.rows // program.parts), SHARING_UNIT))
        self.column_shares = program.parts if self.extent.share is Share.COLUMNS else 1

    def of(self, a: Array | Listed, zeros_likely: bool = False) -> Routine:
        if isinstance(a, Listed):
            return self.by_tiles(a)
        dense = self.by_tiles(Dense(a))
        work = self.all_rows * self.depth * self.vectors
        small = self.vectors < LEAST_VECTORS or self.depth < LEAST_DEPTH or work < LEAST_WORK
        if small or not zeros_likely or self.extent.share is Share.TRANSPOSED_DEPTH:
            return dense
        break_even = SPARSE_EFFICIENCY * self._cut(True)[0] / (self.rows * self._cut(False)[0])
        marked, across = self.marked(a), self.extent.share is Share.TRANSPOSED_ROWS
        return self.program.bind(
            product.skip_zeros,
            extent=self.extent,
            mark=self.program.bind(
                operands.mark_across if across else operands.mark_along, a=marked
            ),
            marks=marked.marks,
            break_even=break_even,
            sparse=self.by_tiles(marked),
            dense=dense,
        )

    def marked(self, a: Array) -> Marked:
        shape = -(-self.depth // WORD), round_up(self.all_rows + 2 * self.program.v.lanes, 8)
        return Marked(a, aligned_zeros(shape[0] * shape[1], np.int64).reshape(shape))

    def by_tiles(self, a: Operand) -> Routine:
        program, b, v = self.program, self.b, self.program.v
        _, shapes = self._cut(isinstance(a, Dense))
        multiply = {shape: program.bind(tiles.multiply, *shape, a=a) for shape in set(shapes)}
        edges = accumulate((width * v.lanes for _, width in shapes), initial=0)
        addresses = [multiply[shape].address for shape in shapes]

        transposed = b.strides[1] > b.strides[0]
        packs = transposed or (not isinstance(a, Listed) and self._worth_packing())
        blocks = self._blocks(a, shapes[0][1] * v.lanes, len(shapes), packs)
        packed_rows = self.depth + v.lanes if packs else 0
        program.need_scratch(blocks.stride * (blocks.rows + tiles.TALLEST_TILE + packed_rows))
        routine = program.bind(
            product.product,
            extent=self.extent,
            blocks=blocks,
            panels=np.array(list(zip_longest(edges, addresses, fillvalue=0)), np.int64),
            n_panels=len(shapes),
            b=b,
            packs=packs,
            pack=program.bind(tiles.transpose if transposed else tiles.copy),
            totals=self.totals,
            part_spacing=self.part_spacing,
            finish=self.finish,
            destination=self.destination,
        )
        routine.keep(multiply)
        return routine

    def _cut(self, dense: bool) -> tuple[float, list[tuple[int, int]]]:
        target = self.program.v.target
        widest = min(target.registers - 2, -(-self.vectors // self.column_shares))
        if not dense and self.rows > 1:  # The rows take turns at a panel, which must stay in cache.
            widest = min(widest, PANEL_BYTES // (WORD * target.vector_bytes))
        return _panels(target.registers, self.rows if dense else 1, self.vectors, widest)

    def _worth_packing(self) -> bool:
        """The rows of a padded matrix are as quick to read in place, until they lie pages apart."""
        stride = self.b.strides[0]
        awkward = stride % self.program.v.target.vector_bytes or stride % (4 * CACHE_LINE) == 0
        return self.rows >= 32 if awkward else self.rows >= 192 and stride >= 2048

    def _blocks(self, a: Operand, width: int, n_panels: int, packs: bool) -> Blocks:
        row_bytes = width * self.program.v.itemsize
        depth = max(1, PANEL_BYTES // row_bytes // WORD) * WORD
        if isinstance(a, Listed) or (self.rows == 1 and not packs):
            depth = round_up(self.depth, WORD)
        if isinstance(a, Marked) and self.rows > 1:
            return Blocks(1, min(self.rows, SPARSE_ROWS), depth, width)
        rows = min(self.rows, DENSE_ROWS)
        panels = SUMS_BYTES // (rows * row_bytes)
        if self.rows > rows:
            panels = min(panels, GROUP_BYTES // (self.depth * row_bytes))
        panels = max(1, min(panels, n_panels))
        return Blocks(panels, rows, depth, panels * width)
