"""Conformal prediction intervals, from the residuals of held-out rows.

An interval is as wide as errors usually are at its predicted value, times a factor that covered
the wanted share of held-out rows. All is in the units of the logits.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ranvier.engines.interface import Array

MOST_KNOTS, ROWS_FOR_A_KNOT = 10, 100
MOST_FACTORS = 999
FLOOR = 0.1
"""This share of each width is the overall mean error, so that no interval shrinks to nothing."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each array has a column for each target, and `knots` and `factors` rise down it."""

    knots: Array
    errors: Array
    """The mean size of the error where the prediction is at each knot."""
    factors: Array
    """Of m factors, number j covers a share j / (m + 1) of new rows."""

    def __post_init__(self) -> None:
        arrays = (self.knots, self.errors, self.factors)
        if not all(each.size and np.isfinite(each).all() for each in arrays):
            raise ValueError("the tables of the prediction intervals must hold finite numbers")
        if self.errors.min() < 0 or self.factors.min() < 0:
            raise ValueError("a prediction interval cannot have a negative width")

    @classmethod
    def fit(cls, z: Array, targets: Array, weights: Array | None) -> Intervals:
        n, sizes = len(z), abs(targets - z)
        order = np.argsort(z, axis=0, kind="stable")
        bins = np.array_split(order, min(max(n // ROWS_FOR_A_KNOT, 1), MOST_KNOTS))
        knots, errors = (
            np.array([np.take_along_axis(values, rows, axis=0).mean(axis=0) for rows in bins])
            for values in (z, sizes)
        )
        errors = (1 - FLOOR) * errors + FLOOR * sizes.mean(axis=0) + 1e-30
        m = min(n, MOST_FACTORS)
        # A new row is one of n + 1 alike, and so needs a little more than the plain quantile.
        levels = np.arange(1, m + 1) / (m + 1) * (n + 1) / n - 1e-12
        ratios = sizes / _usual_errors(z, knots, errors)
        factors = np.quantile(ratios, levels, axis=0, method="inverted_cdf", weights=weights)
        return cls(knots, errors, factors)

    @property
    def most_coverage(self) -> float:
        return len(self.factors) / (len(self.factors) + 1)

    def around(self, z: Array, coverage: float) -> tuple[Array, Array]:
        """Lower and upper bounds."""
        m = len(self.factors)
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be above 0 and below 1; got {coverage!r}.")
        if (number := max(math.ceil(coverage * (m + 1) - 1e-9), 1)) > m:
            raise ValueError(
                f"The held-out rows vouch for a coverage of at most {m}/{m + 1}; got {coverage}."
            )
        reach = self.factors[number - 1] * _usual_errors(z, self.knots, self.errors)
        return z - reach, z + reach


def _usual_errors(z: Array, knots: Array, errors: Array) -> Array:
    return np.stack([np.interp(*each) for each in zip(z.T, knots.T, errors.T, strict=True)], axis=1)
