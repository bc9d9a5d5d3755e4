"""The padded arrays that kernels work in."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.kernels.operands import WORD
from ranvier.engines.cpu.kernels.tiles import TALLEST_TILE
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up
from ranvier.network import Network, Parameters
from ranvier.network.parameters import CACHE_LINE, aligned_zeros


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


@functools.cache
def repeated(number: int, dtype: np.dtype[Any]) -> Array:
    """A matrix of any size with one number throughout: its strides are zero."""
    return np.broadcast_to(np.array(number, dtype), (2, 2))


class Padded:
    """Padded stand-ins for `count` sets of a network's `Parameters`. A bias is a one-row matrix."""

    def __init__(self, v: Vectors, network: Network, count: int) -> None:
        self.planes = {
            key: matrices(v, count, *(1, *shape)[-2:]) for key, shape in network.shapes.items()
        }
        self.first = {key: planes[0] for key, planes in self.planes.items()}

    def load(self, sets: Sequence[Parameters]) -> None:
        for key, planes in self.planes.items():
            for plane, parameters in zip(planes, sets, strict=True):
                plane[...] = parameters.arrays[key]

    def store(self, sets: Sequence[Parameters]) -> None:
        for key, planes in self.planes.items():
            for plane, parameters in zip(planes, sets, strict=True):
                parameters.arrays[key][...] = plane
