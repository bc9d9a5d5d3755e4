"""A network's numbers, in one flat array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ranvier.network.layers import Network

CACHE_LINE = 64


def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line. One more line follows, so a vector may read past them."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype)


class Parameters:
    """One number for each weight and bias: their values, a gradient, or an optimiser's moment.

    `flat` holds every layer's weights (inputs by outputs), then every layer's bias. `weights` and
    `biases` are contiguous views of it. All three are edited in place and never replaced.
    """

    def __init__(self, network: Network, dtype: DTypeLike, flat: ArrayLike | None = None) -> None:
        self.network = network
        self.dtype = np.dtype(dtype)
        if self.dtype not in (np.float32, np.float64):
            raise TypeError(f"parameters are float32 or float64, not {self.dtype}")
        self.flat = aligned_zeros(network.n_parameters, dtype)
        if flat is not None:
            self.flat[:] = flat
        shapes: list[tuple[int, ...]] = [(each.inputs, each.outputs) for each in network.layers]
        shapes += [(each.outputs,) for each in network.layers]
        views, start = [], 0
        for shape in shapes:
            views.append(self.flat[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)
        self.weights = tuple(views[: len(network.layers)])
        self.biases = tuple(views[len(network.layers) :])

    def copy(self) -> Parameters:
        return Parameters(self.network, self.dtype, self.flat)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (self.network, self.dtype, self.flat)
