"""A trainer that gives each step its own learning rate, and can finish by a deadline."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from ranvier.engines.interface import Array, Cost, Engine, Examples, Order, State, StepConfig
from ranvier.formulas.schedules import Shape
from ranvier.network import Parameters
from ranvier.training.checkpoint import restore_state, snapshot_state
from ranvier.training.state import Snapshot

FEWEST_STEPS = 4
"""The clock is read every ten milliseconds or so, but after no fewer steps than this."""

LEAST_FRACTION = 1 / 3
"""Rather than take fewer than this fraction of its steps, training runs on past its due time."""

_COUNTERS = ("_epochs", "steps_taken", "progress", "is_over")


@dataclass(frozen=True)
class Deadline:
    """Times are those of `perf_counter`."""

    due: float = math.inf
    latest: float = math.inf
    is_cancelled: Callable[[], bool] = lambda: False

    def has_passed(self) -> bool:
        return self.is_cancelled() or perf_counter() > self.latest


class AnnealingTrainer:
    """Scales the learning rate by `shape` over `steps` steps. If time is short it goes through the
    rest of the shape in fewer steps, so that training still ends at a low rate.

    The weights to use are `self.parameters`, as `store` leaves them at the end of an epoch. With
    `averaging`, they are an exponential moving average (EMA) over epochs, with that decay.
    """

    def __init__(
        self,
        engine: Engine,
        parameters: Parameters,
        step_config: StepConfig,
        *,
        shape: Shape,
        steps: int,
        averaging: float = 0.0,
        deadline: Deadline | None = None,
    ) -> None:
        self.parameters, self._state = (
            parameters,
            State.start(parameters.copy(), step_config.optimizer),
        )
        self._trainer = engine.trainer(self._state, step_config)
        self._batch_size, self._shape, self._steps = step_config.batch_size, shape, steps
        self._averaging, self._deadline = averaging, deadline or Deadline()
        step_work = parameters.network.n_parameters * step_config.batch_size
        self.step_multiple = max(FEWEST_STEPS, engine.work_in_a_moment // step_work)
        """Cutting an epoch after a multiple of this many steps changes no learning rate."""
        self._timed_from: tuple[float, int] | None = None
        self._epochs = self.steps_taken = 0
        self.progress = 0.0
        """How far along the shape training is, from 0 to 1."""
        self.is_over = self._in_epoch = False

    def train(self, examples: Examples, order: Order, rate: float | Array) -> Cost:
        """`rate` is the peak. If training is cut short, the cost is scaled to all of `order`."""
        done, cost, self._in_epoch = 0, np.zeros(2), True
        while done < len(order) and not self.is_over:
            left = self._steps_left()
            rows = order[done : done + min(self.step_multiple, left) * self._batch_size]
            steps, stride = -(-len(rows) // self._batch_size), (1 - self.progress) / left
            rates = rate * self._shape(self.progress + stride * (np.arange(steps) + 0.5))
            cost += self._trainer.train(examples, rows, rates)
            done += len(rows)
            self.steps_taken += steps
            self.progress = 1.0 if steps == left else self.progress + stride * steps
            self.is_over = steps == left or self._deadline.has_passed()
            # The first call is not timed, since it may include compiling.
            self._timed_from = self._timed_from or (perf_counter(), self.steps_taken)
        return Cost(*(cost * len(order) / max(done, 1)).tolist())

    def _steps_left(self) -> int:
        planned = self._steps - self.steps_taken
        if self._timed_from is None or self._timed_from[1] == self.steps_taken:
            return planned
        now, (since, steps_before) = perf_counter(), self._timed_from
        speed = (self.steps_taken - steps_before) / (now - since)
        least = LEAST_FRACTION * self._steps - self.steps_taken
        on_time, at_most = speed * (self._deadline.due - now), speed * (self._deadline.latest - now)
        return max(1, int(min(planned, max(on_time, least), at_most)))

    def store(self) -> None:
        """End the epoch, if one is under way."""
        if not self._in_epoch:
            return
        self._trainer.store_values()
        # At first the average is short, so that it forgets the random start.
        decay = min(self._averaging, self._epochs / (self._epochs + 3))
        weights, latest = self.parameters.flat, self._state.parameters.flat
        with np.errstate(all="ignore"):  # Divergence shows in the cost.
            weights[:] = decay * weights + (1 - decay) * latest if decay else latest
        self._epochs, self._in_epoch = self._epochs + 1, False

    def load(self) -> None:
        """Nothing to do: training never reads `parameters`."""

    def snapshot(self) -> Snapshot:
        """All but `parameters`, which the training state has. It may be taken within an epoch."""
        self._trainer.store()
        counters = {f"annealing.{name}": getattr(self, name) for name in _COUNTERS}
        return snapshot_state(self._state, "annealing") | counters

    def restore(self, snapshot: Snapshot) -> None:
        restore_state(snapshot, self._state, "annealing")
        vars(self).update({name: snapshot[f"annealing.{name}"] for name in _COUNTERS})
        self._trainer.load()

    def gradient(self, examples: Examples, order: Order, out: Parameters) -> Cost:
        return self._trainer.gradient(examples, order, out)
