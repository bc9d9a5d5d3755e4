"""A matrix product as a routine: Python's side of `kernels.product`."""

from __future__ import annotations

from itertools import accumulate, zip_longest

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu import tiling
from ranvier.engines.cpu.kernels import bfloat16, finishers, operands, product, tiles
from ranvier.engines.cpu.kernels.job import SHARING_UNIT
from ranvier.engines.cpu.kernels.operands import WORD, Dense, Listed, Marked, Operand
from ranvier.engines.cpu.kernels.product import Blocks, Extent, Share
from ranvier.engines.cpu.listing import Listing
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.workspace import matrix, nowhere
from ranvier.engines.interface import Array
from ranvier.engines.sizes import pieces, round_up
from ranvier.network import Layer
from ranvier.network.parameters import CACHE_LINE, aligned_zeros

SPARSE_EFFICIENCY = 0.92
"""Corrects the cost of a tile that skips zeros, which then wins up to about 70% nonzero."""
LEAST_VECTORS, LEAST_DEPTH, LEAST_WORK = 6, 24, 20_000
"""Below these, looking for zeros costs more than it is likely to save."""
TERMS_FOR_A_DOT, MOST_SPARSE_ROWS_IN_DOTS = 4, 8
"""With this many terms for each row of a, adding across lanes costs less than transposing b. But
dots skip no zeros."""
UPDATE_CYCLES = 6
BFLOAT16_REUSE, BFLOAT16_DEPTH = 16, 16
"""Rounding the operands pays once each number is multiplied this often, in sums this long."""


def suits_turning(v: Vectors, layer: Layer, rows: int) -> bool:
    """Whether a layer is quicker with vectors along its inputs: its outputs would leave many lanes
    idle, or make too few sums to keep a core busy. Costs are in cycles for a row."""
    along, across = pieces(layer.inputs, v.lanes), pieces(layer.outputs, v.lanes)
    update = UPDATE_CYCLES / rows
    term = max(across / 2, 0.8)
    plain = layer.inputs * (max(term, 4 / rows) + term + update * across)
    dots = round_up(layer.outputs, min(layer.outputs, 4)) * (0.55 * along + 1.3)
    turned = dots + layer.outputs * along * (0.5 + update)

    return across < LEAST_VECTORS and turned < 0.95 * plain


def keep_sums(listing: Listing, out: Array) -> tuple[Routine, Array | None]:
    """The finisher and the totals with which a product leaves its sums in `out`."""
    if listing.parts == 1:
        return listing.bind(finishers.leave_sums), out
    # In place, a part's last tile would run into the next part's rows.
    return listing.bind(finishers.store_sums, out=out), None


class Product:
    """a @ b, on its way to a finisher. `a` has the chunk's rows as its rows or, if `over_chunk`, as
    its columns. `b` is a matrix or the transpose of one."""

    def __init__(
        self,
        listing: Listing,
        b: Array,
        finish: Routine,
        *,
        over_chunk: int = 0,
        totals: Array | None = None,
        part_spacing: int = 0,
        destination: Array | None = None,
        bfloat16: bool = False,
    ) -> None:
        """`over_chunk` is the number of rows in the result of a sum over the chunk."""
        self.listing, self.b, self.finish, self.part_spacing = listing, b, finish, part_spacing
        self.totals = nowhere(b.dtype) if totals is None else totals
        self.destination = self.totals if destination is None else destination
        self.depth, self.vectors = len(b), pieces(b.shape[1], listing.v.lanes)
        self.transposed, self.over_chunk = b.strides[1] > b.strides[0], over_chunk
        if over_chunk:
            self.extent = Extent(Share.TRANSPOSED_ROWS, over_chunk)
        else:
            self.extent = Extent(Share.COLUMNS if listing.by_columns else Share.CHUNK_ROWS, len(b))
        self.all_rows = self.rows = over_chunk or listing.chunk_rows
        # By sizes alone, and alike for the transposed product: threads must change no rounding.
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

    def of(self, a: Array | Listed, zeros_likely: bool = False) -> Routine:
        if isinstance(a, Listed):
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

    def _in_bfloat16(self, a: Array, skips: bool) -> Routine:
        v, rows, depth = self.listing.v, self.all_rows, pieces(self.depth, 2)
        if self.over_chunk:
            pair, room = bfloat16.pair_transposed_rows, matrix(v, depth, rows + bfloat16.OVERRUN).T
        else:
            pair, room = bfloat16.pair_rows, matrix(v, rows, depth)
        pairs = room.view(np.int32)
        return self.listing.bind(
            product.pair_first,
            extent=self.extent,
            pair=self.listing.bind(pair, a=a, out=pairs),
            then=self._dense_or_sparse(pairs, skips, paired=True),
        )

    def _dense_or_sparse(self, a: Array, skips: bool, paired: bool = False) -> Routine:
        dense = self.by_tiles(Dense(a), paired)
        if not skips:
            return dense
        marked, mark = (
            self.marked(a),
            operands.mark_across if self.over_chunk else operands.mark_along,
        )
        return self.listing.bind(
            product.skip_zeros,
            extent=self.extent,
            mark=self.listing.bind(mark, a=marked),
            marks=marked.marks,
            terms_per_mark=2 if paired else 1,
            break_even=SPARSE_EFFICIENCY * self._cut(True)[0] / (self.rows * self._cut(False)[0]),
            sparse=self.by_tiles(marked, paired),
            dense=dense,
        )

    def marked(self, a: Array) -> Marked:
        shape = pieces(self.depth, WORD), round_up(self.all_rows + 2 * self.listing.v.lanes, 8)
        return Marked(a, aligned_zeros(shape[0] * shape[1], np.int64).reshape(shape))

    def by_tiles(self, a: Operand, paired: bool = False) -> Routine:
        """Each sum takes its terms in order, so no choice here alters it. If `paired`, a holds
        bfloat16 pairs, and b is packed as pairs too."""
        listing, v, (_, shapes) = self.listing, self.listing.v, self._cut(isinstance(a, Dense))
        multiply = {
            shape: listing.bind(tiles.multiply, *shape, paired, a=a) for shape in set(shapes)
        }
        packs = paired or self.transposed or (not isinstance(a, Listed) and self._worth_packing())
        widths, itemsize = [vectors * v.lanes for _, vectors in shapes], 2 if paired else v.itemsize
        if isinstance(a, Marked) and (self.rows > 1 or packs):
            blocks = tiling.sparse_blocks(self.rows, widths[0], itemsize, WORD * (1 + paired))
        else:
            room = tiling.TRANSPOSED_PANEL_BYTES if self.over_chunk else tiling.PANEL_BYTES
            unit = 2 * v.lanes if paired else 8
            depth = tiling.even_depth(self.depth, room // (widths[0] * itemsize), unit)
            if isinstance(a, Listed) or (self.rows == 1 and not packs):
                depth = round_up(self.depth, WORD)
            blocks = tiling.dense_blocks(self.rows, widths, self.depth, depth, v.itemsize)
        return self._bind(widths, [multiply[shape] for shape in shapes], blocks, packs, paired)

    def by_dots(self, a: Array) -> Routine:
        """For a transposed b, where it lies. Its depth alone sets the order of the sums."""
        listing, v, columns = self.listing, self.listing.v, self.b.shape[1]
        room = tiling.PANEL_BYTES // v.target.vector_bytes
        depth = tiling.even_depth(self.depth, room, v.lanes)
        width = v.lanes * min(room // depth, self.own_vectors)
        counts = [min(width, columns - left) for left in range(0, columns, width)]
        tile = tiling.dot_tile(v.target.registers, self.rows, columns, v.lanes)
        multiply = {
            count: listing.bind(tiles.multiply_along, *tile, a=a, columns=count)
            for count in set(counts)
        }
        widths = [round_up(count, v.lanes) for count in counts]
        blocks = tiling.dense_blocks(self.rows, widths, self.depth, depth, v.itemsize)
        return self._bind(widths, [multiply[count] for count in counts], blocks, packs=False)

    def _bind(
        self,
        widths: list[int],
        multiply: list[Routine],
        blocks: Blocks,
        packs: bool,
        paired: bool = False,
    ) -> Routine:
        listing, edges = self.listing, accumulate(widths, initial=0)
        addresses = [each.address for each in multiply]
        copy = bfloat16.copy_pairs if paired else tiles.copy
        transpose = tiles.transpose_pairs if paired else tiles.transpose
        packed_rows = self.depth + listing.v.lanes if packs else 0
        listing.need_scratch(blocks.stride * (blocks.rows + tiles.TALLEST_TILE + packed_rows))
        routine = listing.bind(
            product.product,
            extent=self.extent,
            blocks=blocks,
            panels=np.array(list(zip_longest(edges, addresses, fillvalue=0)), np.int64),
            n_panels=len(widths),
            b=self.b,
            packs=packs,
            pack=listing.bind(transpose if self.transposed else copy),
            totals=self.totals,
            part_spacing=self.part_spacing,
            finish=self.finish,
            destination=self.destination,
            prefetches=listing.parts > 1 or self.over_chunk > 0 or paired,
        )
        routine.keep(multiply)
        return routine

    def _cut(self, dense: bool) -> tuple[float, list[tiling.Tile]]:
        target = self.listing.v.target
        widest = min(target.registers - 2, self.own_vectors)
        if not dense and self.rows > 1:  # The rows take turns at a panel, which must stay in cache.
            widest = min(widest, tiling.SPARSE_PANEL_BYTES // (WORD * target.vector_bytes))
        rows = self.rows if dense else 1
        if rows > 1:  # Tiles of one row gain nothing here, and each width is a kernel to compile.
            widest = min(widest, (target.registers - 3) // 2)
        return tiling.cut_in_panels(target.registers, rows, self.vectors, widest)

    def _worth_packing(self) -> bool:
        """The rows of a padded matrix are as quick to read in place, until they lie pages apart."""
        stride = self.b.strides[0]
        awkward = stride % self.listing.v.target.vector_bytes or stride % (4 * CACHE_LINE) == 0
        return self.rows >= 32 if awkward else self.rows >= 192 and stride >= 2048
