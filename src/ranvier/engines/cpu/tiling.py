"""How a matrix product is cut into register tiles and cache blocks. No choice here alters a sum."""

from __future__ import annotations

import functools
import os

import numpy as np

from ranvier.engines.cpu.codegen.kernel import Routine
from ranvier.engines.cpu.kernels import operands, product, tiles
from ranvier.engines.cpu.kernels.job import SHARING_UNIT
from ranvier.engines.cpu.kernels.operands import WORD, Dense, Listed, Marked, Operand
from ranvier.engines.cpu.kernels.product import Blocks, Extent, Share
from ranvier.engines.cpu.program import Program, Split
from ranvier.engines.cpu.workspace import repeated, round_up
from ranvier.engines.interface import Array
from ranvier.network.parameters import aligned_zeros

T = lambda k, d: type(d)(os.environ.get(k, d))
TILE_HEIGHTS = (1, 2, 4, 6, tiles.TALLEST_TILE)
PANEL_BYTES = T("PANEL", 24576)
GROUP_BYTES = T("GROUP", 196608)
SUMS_BYTES = T("SUMS", 16384)
ROWS = T("ROWS", 96)
PACK_ROWS = T("PACK_ROWS", 32)
SPARSE_PANEL_BYTES = T("SPANEL", 27000)
SPARSE_ROWS = T("SROWS", 256)
EVEN = T("EVEN", 0.92)


def _tile_cycles(height: int, width: int) -> float:
    """For one term, at two multiply-adds or loads a cycle, and four cycles to finish a sum."""
    return max(height * width / 2, (height + width) / 2, 4) + (height + 3 * width) / 20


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

    def __init__(self, program: Program, b: Array, finish: Routine, *, over_chunk: int = 0, totals: Array | None = None, part_spacing: int = 0) -> None:
        """`over_chunk` is the number of rows in the result of a sum over the chunk."""
        self.program, self.b, self.finish, self.part_spacing = program, b, finish, part_spacing
        self.totals = repeated(0, b.dtype) if totals is None else totals
        self.depth, self.vectors = len(b), -(-b.shape[1] // program.v.lanes)
        if over_chunk:
            sliced = program.split is Split.SLICES
            self.extent = Extent(Share.TRANSPOSED_DEPTH if sliced else Share.TRANSPOSED_ROWS, over_chunk)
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
        v = self.program.v
        dense = self._cut(self.rows, v.target.registers - 2)[0] / self.rows
        sparse = self._cut(1, self._sparse_width())[0]
        break_even = EVEN * dense / sparse
        if (
            not zeros_likely
            or self.extent.share is Share.TRANSPOSED_DEPTH
            or break_even < 0.45
            or self.depth < 24
            or self.all_rows * self.depth * self.vectors < 20000
        ):
            return self.by_tiles(Dense(a))
        marked = self.marked(a)
        mark = operands.mark_across if self.extent.share is Share.TRANSPOSED_ROWS else operands.mark_along
        return self.program.bind(
            product.skip_zeros,
            extent=self.extent,
            mark=self.program.bind(mark, a=marked),
            marks=marked.marks,
            break_even=break_even,
            sparse=self.by_tiles(marked),
            dense=self.by_tiles(Dense(a)),
        )

    def marked(self, a: Array) -> Marked:
        shape = -(-self.depth // WORD), round_up(self.all_rows + 2 * self.program.v.lanes, 8)
        return Marked(a, aligned_zeros(shape[0] * shape[1], np.int64).reshape(shape))

    def _sparse_width(self) -> int:
        target = self.program.v.target
        return min(target.registers - 2, SPARSE_PANEL_BYTES // (WORD * target.vector_bytes))

    def _cut(self, rows: int, widest: int) -> tuple[float, list[tuple[int, int]]]:
        widest = min(widest, -(-self.vectors // self.column_shares))
        return _panels(self.program.v.target.registers, rows, self.vectors, widest)

    def by_tiles(self, a: Operand) -> Routine:
        program, b, v = self.program, self.b, self.program.v
        dense = isinstance(a, Dense)
        _, shapes = (
            self._cut(self.rows, v.target.registers - 2)
            if dense
            else self._cut(1, self._sparse_width())
        )
        multiply = {shape: program.bind(tiles.multiply, *shape, a=a) for shape in set(shapes)}
        panels = np.zeros((len(shapes) + 1, 2), np.int64)
        panels[1:, 0] = np.cumsum([width * v.lanes for _, width in shapes])
        panels[:-1, 1] = [multiply[shape].address for shape in shapes]

        width = shapes[0][1] * v.lanes
        row_bytes = width * v.itemsize
        transposed = b.strides[1] > b.strides[0]
        contiguous = b.strides[0] == row_bytes
        packs = transposed or (
            self.rows >= PACK_ROWS
            and not contiguous
            and not isinstance(a, Listed)
            and self.depth * b.strides[0] > PANEL_BYTES
        )
        if isinstance(a, Listed):
            depth = self.depth
        else:
            depth = (
                max(1, (PANEL_BYTES if dense else SPARSE_PANEL_BYTES) // row_bytes // WORD) * WORD
            )
        if isinstance(a, Marked) and self.rows > 1:
            rows, group = min(self.rows, SPARSE_ROWS), 1
        else:
            rows = min(self.rows, ROWS)
            group = SUMS_BYTES // (rows * row_bytes)
            if self.rows > rows:
                group = min(group, GROUP_BYTES // (self.depth * row_bytes))
        group = max(1, min(group, len(shapes)))
        if self.rows == 1 and not transposed:
            depth = round_up(self.depth, WORD)
        program.need_scratch(
            group * width * (rows + tiles.TALLEST_TILE + (self.depth + v.lanes if packs else 0))
        )
        routine = program.bind(
            product.product,
            extent=self.extent,
            blocks=Blocks(group, rows, depth, group * width),
            panels=panels,
            n_panels=len(shapes),
            b=b,
            packs=packs,
            pack=program.bind(tiles.transpose if transposed else tiles.copy),
            totals=self.totals,
            part_spacing=self.part_spacing,
            finish=self.finish,
        )
        routine.keep(multiply)
        return routine
