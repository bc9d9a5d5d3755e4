"""The plain data that training carries from one epoch, and from one call, to the next."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ranvier.engines.interface import State
from ranvier.formulas.optimizers import Optimizer

Snapshot: TypeAlias = dict[str, Any]
"""Named arrays, numbers, lists of numbers and generators, copied from a training that goes on."""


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
    """Higher is better. None when there are no validation rows."""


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


@dataclass(eq=False)
class TrainingState:
    """Everything that training resumes from, except what is kept for each row."""

    state: State
    random: np.random.RandomState
    seed: int | None = None
    """What `random` started from, if that was a number."""
    split_random: np.random.RandomState | None = None
    """`random` as it was at the first validation split, so that a warm start repeats it."""
    dropout_seed: int | None = None
    optimizer: str | None = None
    """The name of the optimiser that the state's moments belong to."""

    epoch: int = 0
    """Epochs since the schedule began."""
    cuts: int = 0
    """How often a stall has lowered the learning rate."""
    rows_seen: int = 0
    weight_sum: float = 0.0
    weight_count: int = 0
    """With `weight_sum`, the running mean of the rows' weights."""

    iterations: int = 0
    """Epochs in the latest call."""
    loss: float = math.nan
    stalls: int = 0
    best_loss: float | None = None
    """None under early stopping."""
    best_score: float | None = None
    """None when the latest call had no validation rows."""
    history: History = field(default_factory=History)

    def restart(self) -> None:
        """Keep the weights, the generator and the history. Forget all that described old data."""
        self.dropout_seed = self.optimizer = self.best_loss = self.best_score = None
        self.epoch = self.cuts = self.stalls = self.weight_count = 0
        self.weight_sum = 0.0

    def use(self, optimizer: Optimizer) -> None:
        """Start the moments afresh, unless they already belong to this kind of optimiser."""
        if self.optimizer != type(optimizer).__name__:
            self.optimizer = type(optimizer).__name__
            self.state = State.start(self.state.parameters, optimizer)

    def mean_weight(self, weight_sum: float, count: int) -> float:
        """Count some more rows into the running mean weight, and give it."""
        self.weight_sum += weight_sum
        self.weight_count += count
        return self.weight_sum / self.weight_count

    def undo_point(self, draws: bool = True) -> Callable[[], None]:
        """A function that puts everything back as it is now, in the same arrays.

        The generator is slow to copy, and is left out unless what follows `draws` from it.
        """
        fields, state, random = vars(self).copy(), self.state, self.random
        arrays = [(each.flat, each.flat.copy()) for each in (state.parameters, *state.moments)]
        steps, epochs = state.steps, len(self.history.loss)
        drawn = random.get_state(legacy=False) if draws else None

        def undo() -> None:
            vars(self).update(fields)
            for array, values in arrays:
                array[:] = values
            state.steps = steps
            if drawn:
                random.set_state(drawn)
            self.history.truncate(epochs)

        return undo
