"""What happened in each epoch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Epoch(NamedTuple):
    """One pass over the training rows, or one iteration of L-BFGS."""

    number: int
    """Counted from 1 in each call."""
    loss: float
    """The mean over the training rows, with the penalty."""
    learning_rate: float | None
    """None for L-BFGS."""
    seconds: float
    """Spent on training, without validation and callbacks."""
    validation_score: float | None
    """Higher is better. None when no rows are held out."""


@dataclass
class History:
    """The fields of every `Epoch` so far, as columns of equal length."""

    loss: list[float] = field(default_factory=list)
    learning_rate: list[float | None] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    validation_score: list[float | None] = field(default_factory=list)

    def add(
        self,
        losses: Sequence[float],
        rates: Iterable[float | None],
        seconds: float,
        score: float | None,
    ) -> None:
        """Epochs that share a time and a score."""
        self.loss += losses
        self.learning_rate += rates
        self.seconds += [seconds] * len(losses)
        self.validation_score += [score] * len(losses)

    def truncate(self, epochs: int) -> None:
        for column in vars(self).values():
            del column[epochs:]
