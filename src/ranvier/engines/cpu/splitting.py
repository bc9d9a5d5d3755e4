"""Whether a training step is split in slices or in bands, and in how many.

The split sets the order of sums, so it depends on sizes alone and never on the number of threads.
Each way is priced by what it adds to the time of two threads, in the units of `sharing`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.sharing import FEWEST_ROWS, UPDATE_WORK, Work
from ranvier.engines.cpu.workspace import matrix_shapes
from ranvier.engines.sizes import pieces, round_up
from ranvier.network import Layer, Network
from ranvier.network.parameters import CACHE_LINE

LINE_WORK, MEETING_WORK = 35, 2500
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
MOST_PARTS, PRICE_OF_DOUBLING = 8, 0.02
"""More than two parts serve more threads, and may cost two threads this share of their time."""
LEAST_WORK_IN_BANDS = 30_000
"""A layer with less is left whole."""


def band_edges(v: Vectors, inputs: int, count: int) -> list[int]:
    """Bands meet at the edges of cache lines."""
    line = CACHE_LINE // v.itemsize
    return [*(round(inputs * part / count / line) * line for part in range(count)), inputs]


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

    def price_of_slices(self, count: int) -> float:
        if self.work.chunk_rows < count * FEWEST_ROWS // 2:
            return math.inf
        lines = self._parameter_lines()
        copying = COPY_WORK * (SLOWER_IN_MEMORY if lines > CACHED_LINES else 1)
        for_line = LINE_WORK + copying * CACHE_LINE / self.v.target.vector_bytes
        for_pair = lines * for_line + LAYER_WORK * len(self.network.layers)
        return 2 * MEETING_WORK + for_pair * count / 2

    def bands(self, count: int) -> list[int]:
        """How many parts share each layer."""
        line, layers = CACHE_LINE // self.v.itemsize, self.network.layers
        return [
            max(1, min(count, round(layer.inputs / line), 2 * work // LEAST_WORK_IN_BANDS))
            for layer, work in zip(layers, map(self._layer_work, layers), strict=True)
        ]

    def price_of_bands(self, count: int) -> float:
        counts, price = self.bands(count), MEETING_WORK + 0.0
        if max(counts) < count:
            return math.inf
        for layer, (own, after) in zip(self.network.layers, pairwise([*counts, 1]), strict=True):
            widths = [
                right - left for left, right in pairwise(band_edges(self.v, layer.inputs, own))
            ]
            heavier = max(sum(widths[::2]), sum(widths[1::2])) / layer.inputs
            price += self._layer_work(layer) * (heavier - 0.5 + UNEVENNESS)
            if max(own, after) > 1:
                lines = self._lines(self.work.chunk_rows, layer.outputs)
                price += (MEETING_WORK + lines * LINE_WORK) * max(own, after)
        return price

    def count(self, price: Callable[[int], float]) -> int:
        """1 if it does not pay at all."""
        half, count = self.work.in_chunk / 2, 2
        if (half + price(2)) * LEAST_GAIN > self.work.in_chunk:
            return 1
        while count < MOST_PARTS and price(2 * count) - price(2) < PRICE_OF_DOUBLING * half:
            count *= 2
        return count
