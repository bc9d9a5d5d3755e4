"""The empty program for a training step, and the layout of its state."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.bands import Bands
from ranvier.engines.cpu.kernels.job import SHARING_UNIT
from ranvier.engines.cpu.layouts import Layout
from ranvier.engines.cpu.listing import Listing
from ranvier.engines.cpu.products import suits_turning
from ranvier.engines.cpu.program import Program
from ranvier.engines.cpu.sharing import FEWEST_ROWS, new_program, work_of
from ranvier.engines.cpu.slices import Slices
from ranvier.engines.cpu.splitting import Splits
from ranvier.engines.sizes import pieces, round_up
from ranvier.network import Network


@dataclass
class Arrangement:
    v: Vectors
    network: Network
    batch_size: int
    entries: int
    """In a row, if rows are sparse."""
    n_planes: int

    def __post_init__(self) -> None:
        self.work = work_of(self.v, self.network.layers, self.batch_size, self.entries, True)
        self.chunked = self.work.chunk_rows < self.batch_size

    def for_one_thread(self) -> tuple[Program, Layout]:
        program = self.work.program([Listing(self.v, self.work.chunk_rows)], 1)
        return program, Layout(**self._shared(program, turned=(), shareable=False))

    def for_threads(self, threads: int, distorts: bool) -> tuple[Program, Layout]:
        v, work, layers, rows = self.v, self.work, self.network.layers, self.work.chunk_rows
        plain = not (self.entries or self.network.embedding or distorts)
        turned = {
            i for i, layer in enumerate(layers) if (i or plain) and suits_turning(v, layer, rows)
        }
        splits = Splits(v, self.network, work)
        n_slices = 1 if self.entries else splits.count(splits.price_of_slices)
        n_bands = splits.count(splits.price_of_bands) if plain and not self.chunked else 1

        if n_bands > 1 and splits.price_of_bands(2) < splits.price_of_slices(2):
            program, shareable = self._split(n_bands, rows, threads, sliced=False)
            shared = self._shared(program, turned, shareable)
            return program, Bands(**shared, counts=splits.bands(n_bands))
        if n_slices > 1:
            rows = round_up(pieces(rows, n_slices), SHARING_UNIT)
            program, shareable = self._split(n_slices, rows, threads, sliced=True)
            return program, Slices(**self._shared(program, turned, shareable))
        program = new_program(
            v, layers, self.batch_size, threads, entries=self.entries, learning=True
        )
        shareable = work.most_threads > 1 or self.entries > 0  # Other rows may have more entries.
        return program, Layout(**self._shared(program, turned, shareable))

    def _split(self, count: int, rows: int, threads: int, sliced: bool) -> tuple[Program, bool]:
        """Threads beyond `count` share each listing's rows. Also tells whether any could."""
        most = min(self.work.most_threads // count, rows // FEWEST_ROWS)
        parts = max(min(threads // count, most), 1)
        listings = [Listing(self.v, rows, parts) for _ in range(count)]
        return self.work.program(listings, threads, sliced), most > 1

    def _shared(self, program: Program, turned: Collection[int], shareable: bool) -> dict[str, Any]:
        if self.chunked:
            program.keep_parts()
        return {
            "network": self.network,
            "listings": program.listings,
            "n_planes": self.n_planes,
            "chunked": self.chunked,
            "turned": turned,
            "shareable": shareable,
        }
