"""Networks whose raw scores are added up, each times its weight."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ranvier.engines import choose_engine, is_gpu, name_for_predicting
from ranvier.engines.interface import Array, Predictor
from ranvier.network import Parameters

BLOCK_ROWS, BLOCK_SCORES = 1 << 14, 1 << 21
"""Every member reads a block of rows before any goes on, so few raw scores are held at once."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: tuple[Parameters, ...]
    weights: tuple[float, ...]
    """They add up to 1 for amounts. For classes, their sum is the factor that calibrates."""
    _choruses: dict[tuple[str, int], Predictor] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self) -> None:
        if not self.members or len(self.members) != len(self.weights):
            raise ValueError("an ensemble needs members, and a weight for each")
        if not all(0 < weight < math.inf for weight in self.weights):
            raise ValueError("each member's weight must be positive and finite")

    def scores(self, X: Array, threads: int = 1, engine: str = "auto") -> Array:
        """The weighted sum of the members' raw scores, in float64."""
        if is_gpu(engine):
            engine = name_for_predicting(engine, len(X) * sum(len(m.flat) for m in self.members))
        if (engine, threads) not in self._choruses:
            self._choruses[engine, threads] = choose_engine(engine, threads).chorus(self.members)
        chorus, outputs = self._choruses[engine, threads], self.members[0].network.outputs
        step = min(BLOCK_ROWS, BLOCK_SCORES // (len(self.members) * outputs) + 1)
        z = np.empty((len(X), outputs))
        for start in range(0, len(X), step):
            np.add.reduce(
                self._factors * chorus(X[start : start + step]), out=z[start : start + step]
            )
        return z

    @cached_property
    def _factors(self) -> Array:
        return np.array(self.weights)[:, None, None]

    def __reduce__(self) -> tuple[Any, ...]:
        return Ensemble, (self.members, self.weights)
