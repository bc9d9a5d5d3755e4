"""The padded arrays that kernels work in."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up
from ranvier.network import Network, Parameters
from ranvier.network.layers import Key
from ranvier.network.parameters import CACHE_LINE, aligned_zeros

PAGE = 4096
TALLEST_TILE, WORD = 8, 64
"""The most rows in a GEMM's register tile, and the columns in a word of a bitmap."""

Pieces: TypeAlias = Mapping[Key, tuple[slice, slice]]
"""Some rows and columns of each of some arrays."""


def vector(v: Vectors, count: int) -> Array:
    return aligned_zeros(round_up(count, v.lanes), f"f{v.itemsize}")


def filled(v: Vectors, count: int, numbers: Any) -> Array:
    array = vector(v, count)
    array[:count] = numbers
    return array


def _matrices(v: Vectors, count: int, rows: int, columns: int) -> tuple[Array, list[Array]]:
    """Their memory, and zero matrices of one shape."""
    stride, line = round_up(columns, v.lanes), CACHE_LINE // v.itemsize
    if stride % (4 * line) == 0:
        stride += line  # Rows a power of two apart would crowd into a few sets of the cache.
    size = round_up((rows + max(v.lanes, TALLEST_TILE)) * stride + WORD, line)
    memory, strides = vector(v, count * size), (stride * v.itemsize, v.itemsize)
    starts = [i * size * v.itemsize for i in range(count)]
    return memory, [np.ndarray((rows, columns), memory.dtype, memory, at, strides) for at in starts]


def matrix(v: Vectors, rows: int, columns: int) -> Array:
    """Zeros. Kernels may read a tile's worth of rows past the last, and a word of marks' worth of
    numbers past the end of a row."""
    return _matrices(v, 1, rows, columns)[1][0]


def apart(v: Vectors, count: int, size: int) -> Array:
    """Rows for different cores, with a page between them: a core reads ahead up to a page's end."""
    return matrix(v, count, size + (count > 1) * PAGE // v.itemsize)


@functools.cache
def nowhere(dtype: np.dtype[Any]) -> Array:
    """A matrix whose strides are zero, which tells a kernel that there is none."""
    return np.broadcast_to(np.zeros((), dtype), (2, 2))


def matrix_shapes(network: Network, transposed: Collection[int]) -> dict[Key, tuple[int, ...]]:
    shapes = {key: (1, *shape)[-2:] for key, shape in network.shapes.items()}
    return shapes | {("weights", i): shapes["weights", i][::-1] for i in transposed}


class PaddedParameters:
    """Padded stand-ins for `count` sets of a network's `Parameters`, or for pieces of them. A bias
    is a one-row matrix."""

    def __init__(
        self,
        v: Vectors,
        network: Network,
        count: int,
        pieces: Pieces | None = None,
        transposed: Collection[int] = (),
    ) -> None:
        """The weights of the `transposed` layers are transposed."""
        shapes, self.transposed = matrix_shapes(network, transposed), transposed
        self.pieces = (
            dict.fromkeys(shapes, (slice(None), slice(None))) if pieces is None else pieces
        )
        self.planes, self._memories = {}, []
        for key, piece in self.pieces.items():
            sides = zip(shapes[key], piece, strict=True)
            rows, columns = (len(range(side)[cut]) for side, cut in sides)
            memory, self.planes[key] = _matrices(v, count, rows, columns)
            self._memories.append(memory)
        self.first = {key: planes[0] for key, planes in self.planes.items()}
        self._paired: tuple[Sequence[Parameters], list[tuple[Array, Array]]] = (), []

    def _pairs(self, sets: Sequence[Parameters]) -> list[tuple[Array, Array]]:
        """Each of our arrays, beside its view of `sets`. Views take longer to make than to copy."""
        if self._paired[0] != sets:
            self._paired = sets, list(self._views(sets))
        return self._paired[1]

    def _views(self, sets: Sequence[Parameters]) -> Iterator[tuple[Array, Array]]:
        for key, piece in self.pieces.items():
            for plane, parameters in zip(self.planes[key], sets, strict=True):
                array = parameters.arrays[key]
                array = array.T if key[0] == "weights" and key[1] in self.transposed else array
                yield plane, array[piece[-array.ndim :]]

    def load(self, sets: Sequence[Parameters]) -> None:
        for memory in self._memories:
            memory.fill(0)  # Steps that diverged have left NaN in the padding too.
        for ours, theirs in self._pairs(sets):
            ours[...] = theirs

    def store(self, sets: Sequence[Parameters]) -> None:
        for ours, theirs in self._pairs(sets):
            theirs[...] = ours
