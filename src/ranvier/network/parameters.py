"""A network's numbers, in one flat array."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ranvier.network.layers import Key, Network

CACHE_LINE = 64


def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line. One more line follows, so a vector may read past them."""
    memory = np.zeros(count * np.dtype(dtype).itemsize + 2 * CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % CACHE_LINE
    return np.ndarray(count, dtype, memory, start)


class Parameters:
    """One number for each weight and bias: their values, a gradient, or an optimiser's moment.

    `flat` holds the arrays of `Network.shapes` end to end. `arrays`, `weights` (inputs by outputs)
    and `biases` are contiguous views of it. All are edited in place and never replaced.
    """

    def __init__(self, network: Network, dtype: DTypeLike, flat: ArrayLike | None = None) -> None:
        self.network = network
        self.dtype = np.dtype(dtype)
        if self.dtype not in (np.float32, np.float64):
            raise TypeError(f"parameters are float32 or float64, not {self.dtype}")
        self.flat = aligned_zeros(network.n_parameters, dtype)
        if flat is not None:
            self.flat[:] = flat
        self.arrays: dict[Key, NDArray[Any]] = {}
        start = 0
        for key, shape in network.shapes.items():
            self.arrays[key] = self.flat[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        self.weights = tuple(self.arrays["weights", i] for i in range(len(network.layers)))
        self.biases = tuple(self.arrays["bias", i] for i in range(len(network.layers)))

    def copy(self) -> Parameters:
        return Parameters(self.network, self.dtype, self.flat)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (self.network, self.dtype, self.flat)
