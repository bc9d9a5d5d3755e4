"""The padded arrays that kernels work in."""

from __future__ import annotations

import numpy as np

from ranvier.engines.cpu.codegen.function import Vectors
from ranvier.engines.cpu.kernels.operands import WORD
from ranvier.engines.interface import Array
from ranvier.network import Parameters
from ranvier.network.parameters import CACHE_LINE, aligned_zeros


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def vector(v: Vectors, count: int) -> Array:
    return aligned_zeros(round_up(count, v.lanes), f"f{v.itemsize}")


def matrices(v: Vectors, count: int, rows: int, columns: int) -> list[Array]:
    """Zero matrices of one shape. Kernels may read a vector's worth of rows past the last, and a
    word of marks' worth of numbers past the end of a row."""
    stride, line = round_up(columns, v.lanes), CACHE_LINE // v.itemsize
    if stride % (4 * line) == 0:
        stride += line  # Rows a power of two apart would crowd into a few sets of the cache.
    size = round_up((rows + v.lanes) * stride + WORD, line)
    memory = vector(v, count * size)
    return [
        memory[i * size : i * size + rows * stride].reshape(rows, stride)[:, :columns]
        for i in range(count)
    ]


def matrix(v: Vectors, rows: int, columns: int) -> Array:
    return matrices(v, 1, rows, columns)[0]


class Padded:
    """Padded copies of several `Parameters` of one network.

    `weights[layer]` and `biases[layer]` each hold a matrix for every one of them.
    """

    def __init__(self, v: Vectors, originals: list[Parameters]) -> None:
        layers, count = originals[0].network.layers, len(originals)
        self.weights = [matrices(v, count, each.inputs, each.outputs) for each in layers]
        self.biases = [matrices(v, count, 1, each.outputs) for each in layers]
        self._pairs = [
            (copies[i], original)
            for i, parameters in enumerate(originals)
            for copies, original in zip(
                self.weights + self.biases,
                [*parameters.weights, *(bias[np.newaxis] for bias in parameters.biases)],
                strict=True,
            )
        ]

    def load(self) -> None:
        for copy, original in self._pairs:
            copy[...] = original

    def store(self) -> None:
        for copy, original in self._pairs:
            original[...] = copy
