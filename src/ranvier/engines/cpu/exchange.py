"""Python's side of `kernels.exchange`."""

from __future__ import annotations

from collections.abc import Sequence

from ranvier.engines.cpu.kernels import exchange
from ranvier.engines.cpu.listing import Listing
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.tiling import SUMS_BYTES
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up

MOST_CLAIMED_BYTES = 1 << 19
"""More would be out of the core's cache again before it was used."""


class Exchange:
    """One part's region in some copies of a matrix. If `of_chunk`, its rows are the chunk's."""

    def __init__(self, listing: Listing, copies: Sequence[Array], of_chunk: bool = False) -> None:
        rows, width = copies[0].shape
        self.listing = listing
        self.region = exchange.Region(
            tuple(copies), None if of_chunk else rows, round_up(width, listing.v.lanes)
        )

    def claim(self) -> None:
        if sum(copy.nbytes for copy in self.region.copies) <= MOST_CLAIMED_BYTES:
            self.listing.add(exchange.claim, region=self.region)

    def add_up(self, finish: Routine) -> None:
        block = max(SUMS_BYTES // 2 // (self.region.width * self.listing.v.itemsize), 1)
        self.listing.need_scratch(block * self.region.width)
        self.listing.add(exchange.add_up, region=self.region, block=block, finish=finish)

    def hand_out(self, source: Array) -> None:
        self.listing.add(exchange.hand_out, source=source, region=self.region)
