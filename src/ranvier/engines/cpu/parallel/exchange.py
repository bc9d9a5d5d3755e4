"""How parts with arrays of their own pass numbers to one another.

Each part has a copy of a matrix, and owns one region of all the copies. It adds its region up, and
hands the result back through the same memory. So a cache line changes cores once each way, and is
written by the core that last read it, which took half the time of two one-way buffers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ranvier.engines.codegen.control import loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix
from ranvier.engines.codegen.values import Value
from ranvier.engines.cpu.runtime.binding import BoundKernel, Callee
from ranvier.engines.cpu.runtime.job import Step, share, share_of
from ranvier.engines.cpu.runtime.program import Listing
from ranvier.engines.cpu.step.gemm import SUMS_BYTES
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up
from ranvier.formulas.vocabulary import minimum
from ranvier.network.parameters import CACHE_LINE


class Region(NamedTuple):
    copies: Any
    """The region in each copy."""
    rows: Any
    """None for this part's rows of the chunk."""
    width: Any

    def span(self, step: Step) -> tuple[Any, Any]:
        return (step.begin, step.end) if self.rows is None else (0, self.rows)


def take_rows(v: Vectors, /, step: Step, *, part: Value, parts: Value) -> None:
    """Keep to a share of the chunk's rows until the phase ends."""
    first, stop = share_of(step.rows, part, parts)
    step.begin, step.end = (first + edge for edge in share(step, stop - first))


def _claim(v: Vectors, /, step: Step, *, region: Region) -> None:
    """Ask other cores for a region's lines all at once, where a kernel would wait for each."""
    with when((step.job.threads > 1) & (step.parts == 1)):
        for row in loop(*region.span(step)):
            lines = [copy.row(row) for copy in region.copies]
            for column in loop(0, region.width, CACHE_LINE // v.itemsize):
                for line in lines:
                    (line + column).prefetch(to_write=True)


def _add_up(v: Vectors, /, step: Step, *, region: Region, block: Value, epilogue: Callee) -> None:
    """Add the copies in order, and finish the sums, `block` rows at a time."""
    (begin, end), width, sums = region.span(step), region.width, step.scratch.to(v.real)
    for top in loop(begin, end, block):
        bottom = minimum(top + block, end)
        for row in loop(top, bottom):
            total, (first, *others) = (
                sums + (row - top) * width,
                [c.row(row) for c in region.copies],
            )
            for column in loop(0, width, v.lanes):
                total[column] = sum((each.vector(column) for each in others), first.vector(column))
        epilogue(step, sums, width, top, bottom, 0, width)


def _hand_out(v: Vectors, /, step: Step, *, source: Matrix, region: Region) -> None:
    for row in loop(*region.span(step)):
        read, lines = source.row(row), [copy.row(row) for copy in region.copies]
        for column in loop(0, region.width, v.lanes):
            numbers = read.vector(column)
            for line in lines:
                line[column] = numbers


MOST_CLAIMED_BYTES = 1 << 19
"""More would be out of the core's cache again before it was used."""


class Exchange:
    """One part's region in some copies of a matrix. If `of_chunk`, its rows are the chunk's."""

    def __init__(self, listing: Listing, copies: Sequence[Array], of_chunk: bool = False) -> None:
        rows, width = copies[0].shape
        self.listing = listing
        self.region = Region(
            tuple(copies), None if of_chunk else rows, round_up(width, listing.v.lanes)
        )

    def claim(self) -> None:
        if sum(copy.nbytes for copy in self.region.copies) <= MOST_CLAIMED_BYTES:
            self.listing.add(_claim, region=self.region)

    def add_up(self, epilogue: BoundKernel) -> None:
        block = max(SUMS_BYTES // 2 // (self.region.width * self.listing.v.itemsize), 1)
        self.listing.need_scratch(block * self.region.width)
        self.listing.add(_add_up, region=self.region, block=block, epilogue=epilogue)

    def hand_out(self, source: Array) -> None:
        self.listing.add(_hand_out, source=source, region=self.region)
