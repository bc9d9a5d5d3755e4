"""Bringing numbers of any size to mean 0 and deviation 1."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


def mean_and_scale(values: NDArray[np.float64]) -> tuple[float, float]:
    """The mean and the standard deviation, for which 1 stands in if all values are the same."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    size = float(abs(values).max())
    shrunk = values / size  # Squares of 1e200 would overflow, and those of 1e-200 vanish.
    return float(shrunk.mean()) * size, float(shrunk.std()) * size or 1.0
