"""The padded arrays that kernels work in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ranvier.engines.cpu.codegen.function import Vectors
from ranvier.engines.cpu.kernels.operands import WORD
from ranvier.engines.cpu.kernels.tiles import TALLEST_TILE
from ranvier.engines.interface import Array
from ranvier.network import Network, Parameters
from ranvier.network.parameters import CACHE_LINE, aligned_zeros


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def vector(v: Vectors, count: int) -> Array:
    return aligned_zeros(round_up(count, v.lanes), f"f{v.itemsize}")


def matrices(v: Vectors, count: int, rows: int, columns: int) -> list[Array]:
    """Zero matrices of one shape. Kernels may read a tile's worth of rows past the last, and a
    word of marks' worth of numbers past the end of a row."""
    stride, line = round_up(columns, v.lanes), CACHE_LINE // v.itemsize
    if stride % (4 * line) == 0:
        stride += line  # Rows a power of two apart would crowd into a few sets of the cache.
    size = round_up((rows + max(v.lanes, TALLEST_TILE)) * stride + WORD, line)
    memory = vector(v, count * size)
    return [
        memory[i * size : i * size + rows * stride].reshape(rows, stride)[:, :columns]
        for i in range(count)
    ]


def matrix(v: Vectors, rows: int, columns: int) -> Array:
    return matrices(v, 1, rows, columns)[0]


class Padded:
    """Padded stand-ins for `count` sets of a network's `Parameters`.

    `weights[layer]` and `biases[layer]` each hold a matrix for every set.
    """

    def __init__(self, v: Vectors, network: Network, count: int) -> None:
        self.weights = [matrices(v, count, each.inputs, each.outputs) for each in network.layers]
        self.biases = [matrices(v, count, 1, each.outputs) for each in network.layers]

    def _pairs(self, sets: Sequence[Parameters]) -> Iterator[tuple[Array, Array]]:
        for copies, originals in zip(
            zip(*self.weights, *self.biases, strict=True), sets, strict=True
        ):
            yield from zip(copies, originals.weights + originals.biases, strict=True)

    def load(self, sets: Sequence[Parameters]) -> None:
        for copy, original in self._pairs(sets):
            copy[...] = original

    def store(self, sets: Sequence[Parameters]) -> None:
        for copy, original in self._pairs(sets):
            original[...] = copy
