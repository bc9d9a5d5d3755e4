"""Schedules: the learning rate of each epoch, or of each step."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Schedule:
    """A constant learning rate. Each subclass lowers it in its own way."""

    initial: float

    def rate(self, epoch: int, rows: int, cuts: int) -> float:
        """The rate after `epoch` epochs of this schedule, once the network has seen `rows` rows in
        its life, and the rate has been cut `cuts` times for stalling."""
        return self.initial

    def can_cut(self, cuts: int) -> bool:
        """Whether training that has stalled should go on at a lower rate."""
        return False


@dataclass(frozen=True)
class InverseScaling(Schedule):
    """initial / (rows + 1)^power. Its first epoch is at the full rate, as in scikit-learn."""

    power: float = 0.5

    def rate(self, epoch: int, rows: int, cuts: int) -> float:
        return self.initial * math.pow(rows + 1, -self.power) if epoch else self.initial


@dataclass(frozen=True)
class Adaptive(Schedule):
    """A fifth of the rate after each stall, until it is 1e-6 or less."""

    def rate(self, epoch: int, rows: int, cuts: int) -> float:
        return self.initial / math.pow(5, cuts)

    def can_cut(self, cuts: int) -> bool:
        return self.rate(0, 0, cuts) > 1e-6


@dataclass(frozen=True)
class Harmonic(Schedule):
    """initial / (epoch + 1)."""

    def rate(self, epoch: int, rows: int, cuts: int) -> float:
        return self.initial / (epoch + 1)


@dataclass(frozen=True)
class Cosine(Schedule):
    """Half a cosine wave, which would reach zero just after the last of `epochs` epochs."""

    epochs: int

    def rate(self, epoch: int, rows: int, cuts: int) -> float:
        return self.initial * (0.5 + 0.5 * math.cos(math.pi * epoch / self.epochs))


# A shape gives each step's learning-rate multiplier from t, the fraction of training done.

Shape: TypeAlias = Callable[[NDArray[np.float64]], NDArray[np.float64]]

WARM_UP = 0.05


def cosine(t: NDArray[np.float64]) -> NDArray[np.float64]:
    """A linear warm-up, then cosine annealing to zero."""
    return np.asarray(np.minimum(t / WARM_UP, 1) * (1 + np.cos(np.pi * t)) / 2)


def level(t: NDArray[np.float64]) -> NDArray[np.float64]:
    """A linear warm-up, then constant. It suits a weight EMA."""
    return np.asarray(np.minimum(t / WARM_UP, 1))


SHAPES: dict[str, Shape] = {shape.__name__: shape for shape in (cosine, level)}
