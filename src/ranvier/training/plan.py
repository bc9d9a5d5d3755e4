"""What one call to train should do, and the ways in which it can end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum

from ranvier.engines.interface import Recipe
from ranvier.formulas.schedules import Schedule


@dataclass(frozen=True)
class TrainingConfig:
    recipe: Recipe
    schedule: Schedule
    epochs: int
    shuffle: bool = True
    tolerance: float = 0.0
    """An epoch that does not beat the best so far by this much is a stall."""
    patience: float = math.inf
    """How many stalls in a row to put up with."""
    early_stopping: bool = False
    """Judge epochs by the validation score, not the loss, and end with the best one's weights."""
    loss_scale: float = 1.0
    """A factor on the loss as reported. It has no part in the gradient."""


class StopReason(Enum):
    EXHAUSTED = "the limit on iterations was reached"
    CONVERGED = "the loss is at a minimum"
    STALLED = "there was too little improvement for too many epochs"
    STUCK = "the line search found no lower loss"
    STOPPED = "a callback asked to stop"
    DIVERGED = "the loss or the weights are no longer finite"
