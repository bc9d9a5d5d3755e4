"""Everything that training carries from one epoch to the next, and from one call to the next."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ranvier.engines.interface import State
from ranvier.formulas.optimizers import Optimizer
from ranvier.training.history import History


@dataclass(eq=False)
class Run:
    """Plain data, with nothing in it for each row."""

    state: State
    random: np.random.RandomState
    seed: int | None = None
    """What `random` started from, if that was a number."""
    split_random: np.random.RandomState | None = None
    """`random` as it was when rows were first held out, so that the same ones can be again."""
    dropout_seed: int | None = None
    optimizer: str | None = None
    """The name of the optimiser that the state's moments belong to."""

    epoch: int = 0
    """Epochs since the schedule began."""
    cuts: int = 0
    """How often a stall has lowered the rate."""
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
    """None when the latest call held no rows out."""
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

    def undo_point(self) -> Callable[[], None]:
        """A function that puts everything back as it is now, in the same arrays."""
        fields, state, random = vars(self).copy(), self.state, self.random
        arrays = [(each.flat, each.flat.copy()) for each in (state.parameters, *state.moments)]
        steps, drawn, epochs = state.steps, random.get_state(legacy=False), len(self.history.loss)

        def undo() -> None:
            vars(self).update(fields)
            for array, values in arrays:
                array[:] = values
            state.steps = steps
            random.set_state(drawn)
            self.history.truncate(epochs)

        return undo
