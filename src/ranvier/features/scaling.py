"""Bringing numbers of any size to a centre of 0 and a spread of 1."""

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


def median_and_spread(values: NDArray[np.float64]) -> tuple[float, float]:
    """A centre and a scale that outliers hardly move: the median and the interquartile range.

    Where most values are the same, half of the whole range stands in.
    """
    finite = np.clip(values[np.isfinite(values)], -1e300, 1e300)  # Differences must not overflow.
    if not len(finite):
        return 0.0, 1.0
    low, median, high = np.quantile(finite, (0.25, 0.5, 0.75)).tolist()
    if high > low:
        return median, high - low
    departures = abs(finite[finite != median] - median)
    if not len(departures):
        return median, 1.0
    # One wild value must not flatten all the others.
    usual = np.quantile(departures, 0.5, method="lower")
    return median, float(min(np.ptp(finite) / 2, 100 * usual)) or 1.0
