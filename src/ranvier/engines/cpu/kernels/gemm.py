"""The one loop nest for every GEMM: forward, backward, and the weights' gradient.

It gathers a block of sums with register tiles, and hands the block to an epilogue while it is still
in the nearest cache. The epilogue applies the activation, or its slope, or the optimiser's update.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from ranvier.engines.codegen.control import Variable, as_long_as, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix
from ranvier.engines.codegen.values import Value, intrinsic
from ranvier.engines.cpu.runtime.binding import Callee
from ranvier.engines.cpu.runtime.job import Step, share
from ranvier.engines.cpu.runtime.workspace import TALLEST_TILE, WORD
from ranvier.formulas.vocabulary import maximum, minimum, where


class Share(IntEnum):
    """What falls to a part. The left operand has the chunk's rows, or is transposed."""

    CHUNK_ROWS = 0
    COLUMNS = 1
    TRANSPOSED_ROWS = 2


class Extent(NamedTuple):
    share: Any
    size: Any
    """The left operand's other side: the one that is not the chunk's rows."""

    def of_part(self, step: Step) -> tuple[Value, Value, Value]:
        """This part's range of the left operand's rows, and the number of its columns."""
        transposed, own = self.share == Share.TRANSPOSED_ROWS, self.share == Share.CHUNK_ROWS
        begin = Variable(where(own, step.begin, 0))
        end = Variable(where(own, step.end, where(transposed, self.size, step.rows)))
        with when(transposed & (step.parts > 1)):
            begin.value, end.value = share(step, self.size)
        return begin.value, end.value, where(transposed, step.rows, self.size)


class Blocks(NamedTuple):
    """How much to take at a time, so that operands stay in cache."""

    panels: Any
    rows: Any
    depth: Any
    stride: Any
    """The distance between rows in a block of sums."""


class Panels(NamedTuple):
    """Some panels of one width, and their microkernel."""

    number: Any
    width: Any
    multiply: Any


def gemm(
    v: Vectors,
    /,
    step: Step,
    *,
    extent: Extent,
    blocks: Blocks,
    panels: tuple[Panels, Panels],
    b: Matrix,
    packs: Value,
    pack: Callee,
    totals: Matrix,
    part_spacing: Value,
    epilogue: Callee,
    destination: Matrix,
    prefetches: Value,
) -> None:
    """The columns of b are cut into `panels` of at most two widths, from left to right.

    If `packs`, each panel of b is copied to contiguous memory when it is first needed. If `totals`
    has a row stride, sums gather there over a batch's chunks, and are finished after the last.
    Each part's rows there lie `part_spacing` further down than those of the part before.
    """
    begin, end, depth = extent.of_part(step)
    wide, narrow = panels
    n_panels, wide_columns = wide.number + narrow.number, wide.number * wide.width

    def first_column(panel: Value) -> Any:
        return panel * narrow.width + minimum(panel, wide.number) * (wide.width - narrow.width)

    def each_panel(left: Value, right: Value) -> Iterator[tuple[Value, Value, Any]]:
        following = Variable(left)
        with as_long_as(lambda: following.value < right):
            column = following.value
            is_wide = column < wide_columns
            width = where(is_wide, wide.width, narrow.width)
            following.value = column + width
            yield column, width, wide.multiply.choose(is_wide, narrow.multiply)

    first_panel, stop_panel = Variable(0), Variable(n_panels)
    with when((extent.share == Share.COLUMNS) & (step.parts > 1)):
        first_panel.value, stop_panel.value = share(step, n_panels, 1)
    scratch = step.scratch.to(v.real)
    packed = scratch + (blocks.rows + TALLEST_TILE) * blocks.stride
    gathers, packs = totals.row_stride != 0, packs != 0
    sums_stride = where(gathers, totals.row_stride, blocks.stride)
    ending_stride = where(prefetches != 0, where(gathers, sums_stride, destination.row_stride), 0)
    b_stride = maximum(b.row_stride, b.column_stride)
    carried = where(gathers, step.rows_before, 0)
    finishes = (totals.row_stride == 0) | (step.ends_batch != 0)
    # With a single block of rows no packed panel is used twice, so all can share one place.
    reused = (end - begin > blocks.rows).to("i64", signed=False)

    for group in loop(first_panel.value, stop_panel.value, blocks.panels):
        group_stop = minimum(group + blocks.panels, stop_panel.value)
        left, right = first_column(group), first_column(group_stop)
        for top in loop(begin, end, blocks.rows):
            bottom = minimum(top + blocks.rows, end)
            sums = (totals.row(top + part_spacing * step.part) + left).choose(gathers, scratch)
            ending = (sums + (0 - left)).choose(gathers, destination.row(top))
            for start in loop(0, maximum(depth, 1), blocks.depth):
                stop = minimum(start + blocks.depth, depth)
                for column, width, multiply in each_panel(left, right):
                    in_b = b.row(start) + column * b.column_stride
                    in_pack = (
                        packed + ((column - left) * (depth + v.lanes) + start * width) * reused
                    )
                    with when(packs & (top == begin)):
                        pack(in_b, b_stride, in_pack, width, stop - start, width)
                    factor = in_pack.choose(packs, in_b), where(packs, width, b_stride)
                    into = sums + (column - left), sums_stride
                    multiply(
                        top,
                        bottom,
                        start,
                        stop,
                        *factor,
                        *into,
                        start + carried,
                        ending + column,
                        where(stop == depth, ending_stride, 0),
                    )
            with when(finishes):
                epilogue(step, sums, sums_stride, top, bottom, left, right)


def pair_first(v: Vectors, /, step: Step, *, extent: Extent, pair: Callee, then: Callee) -> None:
    """Round this part's rows of the left operand to bfloat16 pairs, before a GEMM of them."""
    pair(*extent.of_part(step))
    then(step)


def skip_zeros(
    v: Vectors,
    /,
    step: Step,
    *,
    extent: Extent,
    mark: Callee,
    marks: Matrix,
    terms_per_mark: Value,
    break_even: Value,
    sparse: Callee,
    dense: Callee,
) -> None:
    """Mark the left operand's zeros, and take whichever GEMM is quicker for their share."""
    begin, end, depth = extent.of_part(step)
    depth = (depth + terms_per_mark - 1) // terms_per_mark
    mark(begin, end, depth)
    nonzeros = Variable(0)
    for base in loop(0, depth, WORD):
        for row in loop(begin, end):
            nonzeros.value += intrinsic("ctpop", marks.row(base // WORD)[row])
    pays = nonzeros.value.to("double") <= break_even * ((end - begin) * depth).to("double")
    sparse.choose(pays, dense)(step)
