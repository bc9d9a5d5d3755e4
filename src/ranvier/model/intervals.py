"""Conformal quantiles and prediction intervals, from the errors on held-out rows.

A quantile is the prediction plus a factor times the size of error that is usual for the row. The
factor is the one that the wanted share of held-out rows stayed below. All is in the outputs' units.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ranvier.engines.interface import Array, Rows
from ranvier.model.ensemble import Ensemble

MOST_KNOTS, ROWS_FOR_A_KNOT = 10, 100
MOST_FACTORS, FEWEST_FOR_SKEW = 1999, 100
FLOOR = 0.1
"""This share of each width is the overall mean error, so that no interval shrinks to nothing."""
MOST_SPREAD = 4.0
"""A row's width is within exp(this) of the usual one at its prediction."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each array has a column for each target, and `knots` and `factors` rise down it."""

    knots: Array
    errors: Array
    """The mean size of the error where the prediction is at each knot."""
    factors: Array
    """Of m factors, number j has a share j / (m + 1) of new rows below it."""
    growth: Array
    """How much that size grows with each of the last inputs, the distances along trends."""
    spread: Ensemble | None = None
    """Gives the logarithm of a factor on that size, for rows that are noisier or less so."""

    def __post_init__(self) -> None:
        arrays = (self.knots, self.errors, self.factors)
        if not all(each.size and np.isfinite(each).all() for each in arrays):
            raise ValueError("the tables of the prediction intervals must hold finite numbers")
        sizes = (self.errors, self.growth, np.diff(self.factors, axis=0))
        if not all((each >= 0).all() for each in sizes):
            raise ValueError("a prediction interval cannot have a negative width")

    @classmethod
    def of_sizes(cls, outputs: Array, sizes: Array) -> Intervals:
        """From the sizes of the errors. It has no width until it is `calibrated`."""
        order = np.argsort(outputs, axis=0, kind="stable")
        bins = np.array_split(order, min(max(len(order) // ROWS_FOR_A_KNOT, 1), MOST_KNOTS))
        knots, errors = (
            np.array([np.take_along_axis(values, rows, axis=0).mean(axis=0) for rows in bins])
            for values in (outputs, sizes)
        )
        errors = (1 - FLOOR) * errors + FLOOR * sizes.mean(axis=0) + 1e-30
        return cls(knots, errors, 0 * errors[:1], errors[:0])

    def calibrated(
        self, ratios: Array, weights: Array | None, is_symmetric: bool = False
    ) -> Intervals:
        """From the held-out rows' errors, each over its `width`."""
        n, m = len(ratios), min(len(ratios), MOST_FACTORS)
        if is_mirrored := is_symmetric or n < FEWEST_FOR_SKEW:
            ratios = abs(ratios)
        if weights is not None:  # A few heavy rows would be all the evidence.
            weights = np.minimum(weights, np.quantile(weights, 0.95, method="lower"))
        # A new row is one of n + 1 alike, and so needs a little more than the plain quantile.
        levels = np.arange(1, m + 1) / (m + 1) * (n + 1) / n - 0.5 / n
        factors = np.quantile(ratios, levels, axis=0, method="inverted_cdf", weights=weights)
        return replace(self, factors=mirrored(factors) if is_mirrored else factors)

    @property
    def most_coverage(self) -> float:
        return (len(self.factors) - 1) / (len(self.factors) + 1)

    def usual_errors(self, outputs: Array) -> Array:
        columns = zip(self.knots.T, self.errors.T, strict=True)
        return np.stack([np.interp(outputs[:, i], *each) for i, each in enumerate(columns)], axis=1)

    def width(self, outputs: Array, X: Rows, threads: int = 1) -> Array:
        """The size of error that is usual for each of these encoded rows."""
        width = self.usual_errors(outputs)
        if self.spread:
            width = width * np.exp(self.spread.logits(X, threads).clip(-MOST_SPREAD, MOST_SPREAD))
        return width + X[:, -len(self.growth) :] @ self.growth if len(self.growth) else width

    def factor(self, level: float) -> Array:
        """For a quantile. Between two, it takes the one that is further from the median."""
        m = len(self.factors)
        if not 0 < level < 1:
            raise ValueError(f"a quantile must be above 0 and below 1; got {level!r}.")
        place = level * (m + 1)
        number = math.ceil(place - 1e-9) if level > 0.5 else math.floor(place + 1e-9)
        if not 1 <= number <= m:
            raise ValueError(
                f"The held-out rows vouch for quantiles from 1/{m + 1} to {m}/{m + 1}; got {level}."
            )
        factor: Array = self.factors[number - 1]
        return factor

    def levels(self, coverage: float) -> tuple[float, float]:
        """The quantiles that bound an interval."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be above 0 and below 1; got {coverage!r}.")
        if coverage > self.most_coverage + 1e-12:
            most = f"{self.most_coverage:.4g}"
            raise ValueError(
                f"The held-out rows vouch for a coverage of at most {most}; got {coverage}."
            )
        return (1 - coverage) / 2, (1 + coverage) / 2


def mirrored(sizes: Array) -> Array:
    """The factors of symmetric intervals, from those of the errors' sizes."""
    return np.concatenate([-sizes[::-1], 0 * sizes[:1], sizes])
