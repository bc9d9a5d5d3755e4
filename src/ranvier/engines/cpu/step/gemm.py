"""Planning a GEMM: its microkernel, register tiles and cache blocks, chosen by a cost model."""

from __future__ import annotations

import functools
from typing import TypeAlias

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.kernels import bfloat16, epilogues, microkernels, operands
from ranvier.engines.cpu.kernels import gemm as kernels
from ranvier.engines.cpu.kernels.gemm import Blocks, Extent, Panels, Share
from ranvier.engines.cpu.kernels.operands import Bitmapped, Dense, Operand, SparseRows
from ranvier.engines.cpu.runtime.binding import BoundKernel
from ranvier.engines.cpu.runtime.job import SHARING_UNIT
from ranvier.engines.cpu.runtime.program import Listing
from ranvier.engines.cpu.runtime.workspace import TALLEST_TILE, WORD, matrix, nowhere
from ranvier.engines.interface import Array
from ranvier.engines.sizes import pieces, round_up
from ranvier.network import Layer
from ranvier.network.parameters import CACHE_LINE, aligned_zeros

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


SPARSE_EFFICIENCY = 0.92
"""Corrects the cost of a tile that skips zeros, which then wins up to about 70% nonzero."""
LEAST_VECTORS, LEAST_DEPTH, LEAST_WORK = 6, 24, 20_000
"""Below these, looking for zeros costs more than it is likely to save."""
TERMS_FOR_A_DOT, MOST_SPARSE_ROWS_IN_DOTS = 4, 8
"""With this many terms for each row of a, adding across lanes costs less than transposing b. But
dots skip no zeros."""
LOW_RANK = 5
"""The gradient of so few rows is mostly stores. Tiles of one row, with no prefetching, suit it."""
UPDATE_CYCLES = 6
BFLOAT16_REUSE, BFLOAT16_DEPTH = 16, 16
"""Rounding the operands pays once each number is multiplied this often, in sums this long."""


def suits_transposing(v: Vectors, layer: Layer, rows: int) -> bool:
    """Whether a layer is quicker with vectors along its inputs: its outputs would leave many lanes
    idle, or make too few sums to keep a core busy. Costs are in cycles for a row."""
    along, across = pieces(layer.inputs, v.lanes), pieces(layer.outputs, v.lanes)
    update = UPDATE_CYCLES / rows
    term = max(across / 2, 0.8)
    plain = layer.inputs * (max(term, 4 / rows) + term + update * across)
    dots = round_up(layer.outputs, min(layer.outputs, 4)) * (0.55 * along + 1.3)
    transposed = dots + layer.outputs * along * (0.5 + update)

    return across < LEAST_VECTORS and transposed < 0.95 * plain


def keep_sums(listing: Listing, out: Array) -> tuple[BoundKernel, Array | None]:
    """The epilogue and the totals with which a GEMM leaves its sums in `out`."""
    if listing.parts == 1:
        return listing.bind(epilogues.leave_sums), out
    # In place, a part's last tile would run into the next part's rows.
    return listing.bind(epilogues.store_sums, out=out), None


class Gemm:
    """a @ b, followed by an epilogue. `a` has the chunk's rows as its rows or, if `over_chunk`, as
    its columns. `b` is a matrix or the transpose of one."""

    def __init__(
        self,
        listing: Listing,
        b: Array,
        epilogue: BoundKernel,
        *,
        over_chunk: int = 0,
        totals: Array | None = None,
        part_spacing: int = 0,
        destination: Array | None = None,
        bfloat16: bool = False,
    ) -> None:
        """`over_chunk` is the number of rows in the result of a sum over the chunk."""
        self.listing, self.b, self.epilogue, self.part_spacing = listing, b, epilogue, part_spacing
        self.totals = nowhere(b.dtype) if totals is None else totals
        self.destination = self.totals if destination is None else destination
        self.depth, self.vectors = len(b), pieces(b.shape[1], listing.v.lanes)
        self.transposed, self.over_chunk = b.strides[1] > b.strides[0], over_chunk
        if over_chunk:
            self.extent = Extent(Share.TRANSPOSED_ROWS, over_chunk)
        else:
            self.extent = Extent(Share.COLUMNS if listing.by_columns else Share.CHUNK_ROWS, len(b))
        self.is_low_rank = over_chunk > 0 and self.depth <= LOW_RANK
        self.all_rows = self.rows = over_chunk or listing.chunk_rows
        # By sizes alone, and alike for the transposed GEMM: threads must change no rounding.
        reuse = self.all_rows * b.shape[1] / (self.all_rows + b.shape[1])
        self.bfloat16 = bfloat16 and reuse >= BFLOAT16_REUSE and self.depth >= BFLOAT16_DEPTH
        self.own_vectors = self.vectors
        if self.extent.share is Share.COLUMNS:
            self.own_vectors = pieces(self.vectors, listing.parts)
        else:
            self.rows = min(self.rows, round_up(pieces(self.rows, listing.parts), SHARING_UNIT))

    @property
    def could_skip(self) -> bool:
        work = self.all_rows * self.depth * self.vectors
        return self.vectors >= LEAST_VECTORS and self.depth >= LEAST_DEPTH and work >= LEAST_WORK

    def of(self, a: Array | SparseRows, zeros_likely: bool = False) -> BoundKernel:
        if isinstance(a, SparseRows):
            return self.by_tiles(a)
        skips = zeros_likely and self.could_skip
        few_rows = self.all_rows * TERMS_FOR_A_DOT < self.depth
        if (
            self.transposed
            and few_rows
            and not (skips and self.all_rows > MOST_SPARSE_ROWS_IN_DOTS)
        ):
            return self.by_dots(a)
        return self._in_bfloat16(a, skips) if self.bfloat16 else self._dense_or_sparse(a, skips)

    def _in_bfloat16(self, a: Array, skips: bool) -> BoundKernel:
        v, rows, depth = self.listing.v, self.all_rows, pieces(self.depth, 2)
        if self.over_chunk:
            pair, room = bfloat16.pair_transposed_rows, matrix(v, depth, rows + bfloat16.OVERRUN).T
        else:
            pair, room = bfloat16.pair_rows, matrix(v, rows, depth)
        pairs = room.view(np.int32)
        return self.listing.bind(
            kernels.pair_first,
            extent=self.extent,
            pair=self.listing.bind(pair, a=a, out=pairs),
            then=self._dense_or_sparse(pairs, skips, paired=True),
        )

    def _dense_or_sparse(self, a: Array, skips: bool, paired: bool = False) -> BoundKernel:
        dense = self.by_tiles(Dense(a), paired)
        if not skips:
            return dense
        marked, mark = (
            self.marked(a),
            operands.mark_across if self.over_chunk else operands.mark_along,
        )
        return self.listing.bind(
            kernels.skip_zeros,
            extent=self.extent,
            mark=self.listing.bind(mark, a=marked),
            marks=marked.marks,
            terms_per_mark=2 if paired else 1,
            break_even=SPARSE_EFFICIENCY * self._cut(True)[0] / (self.rows * self._cut(False)[0]),
            sparse=self.by_tiles(marked, paired),
            dense=dense,
        )

    def marked(self, a: Array) -> Bitmapped:
        shape = pieces(self.depth, WORD), round_up(self.all_rows + 2 * self.listing.v.lanes, 8)
        return Bitmapped(a, aligned_zeros(shape[0] * shape[1], np.int64).reshape(shape))

    def by_tiles(self, a: Operand, paired: bool = False) -> BoundKernel:
        """Each sum takes its terms in order, so no choice here alters it. If `paired`, a holds
        bfloat16 pairs, and b is packed as pairs too."""
        listing, v, (_, shapes) = self.listing, self.listing.v, self._cut(isinstance(a, Dense))
        multiply = {
            shape: listing.bind(microkernels.multiply, *shape, paired, a=a) for shape in set(shapes)
        }
        packs = (
            paired or self.transposed or (not isinstance(a, SparseRows) and self._worth_packing())
        )
        widths, itemsize = [vectors * v.lanes for _, vectors in shapes], 2 if paired else v.itemsize
        if isinstance(a, Bitmapped) and (self.rows > 1 or packs):
            blocks = sparse_blocks(self.rows, widths[0], itemsize, WORD * (1 + paired))
        else:
            room = TRANSPOSED_PANEL_BYTES if self.over_chunk else PANEL_BYTES
            unit = 2 * v.lanes if paired else 8
            depth = even_depth(self.depth, room // (widths[0] * itemsize), unit)
            if isinstance(a, SparseRows) or (self.rows == 1 and not packs):
                depth = round_up(self.depth, WORD)
            blocks = dense_blocks(self.rows, widths, self.depth, depth, v.itemsize)
        return self._bind(widths, [multiply[shape] for shape in shapes], blocks, packs, paired)

    def by_dots(self, a: Array) -> BoundKernel:
        """For a transposed b, where it lies. Its depth alone sets the order of the sums."""
        listing, v, columns = self.listing, self.listing.v, self.b.shape[1]
        room = PANEL_BYTES // v.target.vector_bytes
        depth = even_depth(self.depth, room, v.lanes)
        width = v.lanes * min(room // depth, self.own_vectors)
        counts = [min(width, columns - left) for left in range(0, columns, width)]
        tile = dot_tile(v.target.registers, self.rows, columns, v.lanes)
        multiply = {
            count: listing.bind(microkernels.multiply_along, *tile, a=a, columns=count)
            for count in set(counts)
        }
        widths = [round_up(count, v.lanes) for count in counts]
        blocks = dense_blocks(self.rows, widths, self.depth, depth, v.itemsize)
        return self._bind(widths, [multiply[count] for count in counts], blocks, packs=False)

    def _bind(
        self,
        widths: list[int],
        multiply: list[BoundKernel],
        blocks: Blocks,
        packs: bool,
        paired: bool = False,
    ) -> BoundKernel:
        listing, leading = self.listing, multiply.count(multiply[0])
        wide = Panels(leading, widths[0], multiply[0])
        narrow = Panels(len(widths) - leading, widths[-1], multiply[-1])
        copy = bfloat16.copy_pairs if paired else microkernels.copy
        transpose = microkernels.transpose_pairs if paired else microkernels.transpose
        packed_rows = self.depth + listing.v.lanes if packs else 0
        listing.need_scratch(blocks.stride * (blocks.rows + TALLEST_TILE + packed_rows))
        return listing.bind(
            kernels.gemm,
            extent=self.extent,
            blocks=blocks,
            panels=(wide, narrow),
            b=self.b,
            packs=packs,
            pack=listing.bind(transpose if self.transposed else copy),
            totals=self.totals,
            part_spacing=self.part_spacing,
            epilogue=self.epilogue,
            destination=self.destination,
            prefetches=listing.parts > 1
            or (self.over_chunk > 0 and not self.is_low_rank)
            or paired,
        )

    def _cut(self, dense: bool) -> tuple[float, list[Tile]]:
        target = self.listing.v.target
        widest = min(target.registers - 2, self.own_vectors)
        if not dense and self.rows > 1:  # The rows take turns at a panel, which must stay in cache.
            widest = min(widest, SPARSE_PANEL_BYTES // (WORD * target.vector_bytes))
        rows = self.rows if dense and not self.is_low_rank else 1
        if rows > 1:  # Tiles of one row gain nothing here, and each width is a kernel to compile.
            widest = min(widest, (target.registers - 3) // 2)
        return cut_in_panels(target.registers, rows, self.vectors, widest)

    def _worth_packing(self) -> bool:
        """The rows of a padded matrix are as quick to read in place, until they lie pages apart."""
        stride = self.b.strides[0]
        awkward = stride % self.listing.v.target.vector_bytes or stride % (4 * CACHE_LINE) == 0
        return self.rows >= 32 if awkward else self.rows >= 192 and stride >= 2048
