"""How a job is split: into chunks of rows, and into parts for threads.

A training step is data-parallel, tensor-parallel or neither, whichever costs two threads least.
The split sets the order of sums, so it depends on sizes alone, never on the thread count.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.parallel.data_parallel import DataParallel
from ranvier.engines.cpu.parallel.tensor_parallel import TensorParallel, band_edges
from ranvier.engines.cpu.runtime.job import SHARING_UNIT
from ranvier.engines.cpu.runtime.program import Listing, Program
from ranvier.engines.cpu.runtime.threads import MAX_THREADS, Autotuner
from ranvier.engines.cpu.runtime.workspace import matrix_shapes
from ranvier.engines.cpu.step.gemm import suits_transposing
from ranvier.engines.cpu.step.layout import Layout
from ranvier.engines.sizes import pieces, round_up
from ranvier.network import Layer, Network
from ranvier.network.parameters import CACHE_LINE

# Work is counted in vector multiply-adds, of which a core does some five thousand a microsecond.
WORK_FOR_A_THREAD = 40_000
WORK_IN_A_TRIAL = 3_000_000
WORK_IN_A_RUN = 450_000_000
"""Python regains control after about this much, to notice Ctrl-C."""
UPDATE_WORK, ROW_WORK, CHUNK_WORK = 16, 200, 2000

FEWEST_ROWS = 16
"""For a part. With fewer, reading all the weights would outweigh the arithmetic."""
MOST_ROWS, MOST_NUMBERS = 1024, 1 << 18
"""For a chunk, whose activations should stay in cache."""


def row_work(v: Vectors, layers: Sequence[Layer], entries: int = 0) -> int:
    """For one pass over one row, which has `entries` numbers if it is sparse."""
    depths = [entries or layers[0].inputs, *(layer.inputs for layer in layers[1:])]
    widths = [pieces(layer.outputs, v.lanes) for layer in layers]
    return ROW_WORK + sum((depth + 8) * width for depth, width in zip(depths, widths, strict=True))


def _numbers_in_row(layers: Sequence[Layer]) -> int:
    return layers[0].inputs + sum(layer.outputs for layer in layers)


def _suits_columns(v: Vectors, layers: Sequence[Layer], rows: int, parts: int) -> bool:
    """Whether layers are large enough to be worth a barrier after each."""
    return rows < SHARING_UNIT * parts or row_work(v, layers) > WORK_FOR_A_THREAD // 2 * len(layers)


class Work(NamedTuple):
    chunk_rows: int
    in_chunk: int

    @property
    def most_threads(self) -> int:
        return min(max(self.in_chunk // WORK_FOR_A_THREAD, 1), MAX_THREADS)

    def program(self, listings: list[Listing], threads: int, sliced: bool = False) -> Program:
        threads = min(threads, len(listings) * listings[0].parts)
        in_run, in_trial = WORK_IN_A_RUN // self.in_chunk, WORK_IN_A_TRIAL // self.in_chunk
        return Program(
            listings, self.chunk_rows, sliced, Autotuner(threads, max(1, in_run), in_trial)
        )


def work_of(
    v: Vectors, layers: Sequence[Layer], batch_size: int, entries: int, learning: bool
) -> Work:
    """Chunks set the order of sums, so the number of threads has no say in them."""
    per_row = row_work(v, layers, entries) * (3 if learning else 1)
    most_rows = max(MOST_ROWS // 4, min(MOST_ROWS, WORK_IN_A_RUN // per_row))
    if not learning:  # No gradient gains from long sums, so wide rows go fewer at a time.
        most_rows = min(most_rows, max(MOST_ROWS // 4, MOST_NUMBERS // _numbers_in_row(layers)))
    rows = min(batch_size, round_up(pieces(batch_size, pieces(batch_size, most_rows)), 8))
    update = UPDATE_WORK * row_work(v, layers) if learning else 0
    return Work(rows, CHUNK_WORK + rows * per_row + update)


def new_program(
    v: Vectors,
    layers: Sequence[Layer],
    batch_size: int,
    threads: int,
    *,
    entries: int = 0,
    learning: bool = False,
) -> Program:
    """An empty program, with one listing for all its threads."""
    work = work_of(v, layers, batch_size, entries, learning)
    rows, parts = work.chunk_rows, min(threads, work.most_threads)
    by_columns = parts > 1 and rows < FEWEST_ROWS * parts and _suits_columns(v, layers, rows, parts)
    return work.program([Listing(v, rows, parts, by_columns)], parts)


LINE_WORK, BARRIER_WORK = 35, 2500
"""To pass a cache line to another core and back, and to wait for one another."""
COPY_WORK = 8
"""For each vector of a slice's own weights: to transpose it, and to store and add its gradient."""
CACHED_LINES, SLOWER_IN_MEMORY = 1 << 18, 3
"""Copies of more weights than this stay in no cache."""
LAYER_WORK = 1500
"""For the calls that each slice makes, whatever the layer's size."""
UNEVENNESS = 0.04
"""Bands differ by about this share of the work, even where they are equally wide."""
LEAST_GAIN = 1.25
"""From a second thread. A split costs a lone thread something too."""
MOST_PARTS, COST_OF_DOUBLING = 8, 0.02
"""More than two parts serve more threads, and may cost two threads this share of their time."""
LEAST_WORK_IN_BANDS = 30_000
"""A layer with less is left whole."""


@dataclass
class Splits:
    v: Vectors
    network: Network
    work: Work

    def _lines(self, rows: int, width: int) -> float:
        return rows * round_up(width, self.v.lanes) * self.v.itemsize / CACHE_LINE

    def _layer_work(self, layer: Layer) -> int:
        vectors = layer.inputs * pieces(layer.outputs, self.v.lanes)
        return vectors * (3 * self.work.chunk_rows + UPDATE_WORK)

    def _parameter_lines(self) -> float:
        return sum(self._lines(*shape) for shape in matrix_shapes(self.network, ()).values())

    def data_parallel_cost(self, count: int) -> float:
        if self.work.chunk_rows < count * FEWEST_ROWS // 2:
            return math.inf
        lines = self._parameter_lines()
        copying = COPY_WORK * (SLOWER_IN_MEMORY if lines > CACHED_LINES else 1)
        for_line = LINE_WORK + copying * CACHE_LINE / self.v.target.vector_bytes
        for_pair = lines * for_line + LAYER_WORK * len(self.network.layers)
        return 2 * BARRIER_WORK + for_pair * count / 2

    def bands(self, count: int) -> list[int]:
        """How many parts share each layer."""
        line, layers = CACHE_LINE // self.v.itemsize, self.network.layers
        return [
            max(1, min(count, round(layer.inputs / line), 2 * work // LEAST_WORK_IN_BANDS))
            for layer, work in zip(layers, map(self._layer_work, layers), strict=True)
        ]

    def tensor_parallel_cost(self, count: int) -> float:
        counts, cost = self.bands(count), BARRIER_WORK + 0.0
        if max(counts) < count:
            return math.inf
        for layer, (own, after) in zip(self.network.layers, pairwise([*counts, 1]), strict=True):
            widths = [
                right - left for left, right in pairwise(band_edges(self.v, layer.inputs, own))
            ]
            heavier = max(sum(widths[::2]), sum(widths[1::2])) / layer.inputs
            cost += self._layer_work(layer) * (heavier - 0.5 + UNEVENNESS)
            if max(own, after) > 1:
                lines = self._lines(self.work.chunk_rows, layer.outputs)
                cost += (BARRIER_WORK + lines * LINE_WORK) * max(own, after)
        return cost

    def count(self, cost: Callable[[int], float]) -> int:
        """1 if it does not pay at all."""
        half, count = self.work.in_chunk / 2, 2
        if (half + cost(2)) * LEAST_GAIN > self.work.in_chunk:
            return 1
        while count < MOST_PARTS and cost(2 * count) - cost(2) < COST_OF_DOUBLING * half:
            count *= 2
        return count


@dataclass
class Planner:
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
        return program, Layout(**self._shared(program, transposed=(), shareable=False))

    def for_threads(self, threads: int, augments: bool) -> tuple[Program, Layout]:
        v, work, layers, rows = self.v, self.work, self.network.layers, self.work.chunk_rows
        plain = not (self.entries or self.network.embedding or augments)
        transposed = {
            i
            for i, layer in enumerate(layers)
            if (i or plain) and suits_transposing(v, layer, rows)
        }
        splits = Splits(v, self.network, work)
        n_slices = 1 if self.entries else splits.count(splits.data_parallel_cost)
        n_bands = splits.count(splits.tensor_parallel_cost) if plain and not self.chunked else 1

        if n_bands > 1 and splits.tensor_parallel_cost(2) < splits.data_parallel_cost(2):
            program, shareable = self._split(n_bands, rows, threads, sliced=False)
            shared = self._shared(program, transposed, shareable)
            return program, TensorParallel(**shared, counts=splits.bands(n_bands))
        if n_slices > 1:
            rows = round_up(pieces(rows, n_slices), SHARING_UNIT)
            program, shareable = self._split(n_slices, rows, threads, sliced=True)
            return program, DataParallel(**self._shared(program, transposed, shareable))
        program = new_program(
            v, layers, self.batch_size, threads, entries=self.entries, learning=True
        )
        shareable = work.most_threads > 1 or self.entries > 0  # Other rows may have more entries.
        return program, Layout(**self._shared(program, transposed, shareable))

    def _split(self, count: int, rows: int, threads: int, sliced: bool) -> tuple[Program, bool]:
        """Threads beyond `count` share each listing's rows. Also tells whether any could."""
        most = min(self.work.most_threads // count, rows // FEWEST_ROWS)
        parts = max(min(threads // count, most), 1)
        listings = [Listing(self.v, rows, parts) for _ in range(count)]
        return self.work.program(listings, threads, sliced), most > 1

    def _shared(
        self, program: Program, transposed: Collection[int], shareable: bool
    ) -> dict[str, Any]:
        if self.chunked:
            program.keep_parts()
        return {
            "network": self.network,
            "listings": program.listings,
            "n_planes": self.n_planes,
            "chunked": self.chunked,
            "transposed": transposed,
            "shareable": shareable,
        }
