"""The end of each epoch: record it, score it, tell whoever listens, and decide whether to go on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.interface import Cost, State, Trainer
from ranvier.training.plan import StopReason, TrainingConfig
from ranvier.training.state import Epoch, TrainingState


class Place(NamedTuple):
    """How much of an epoch is done."""

    rows: int = 0
    cost: Cost = Cost(0.0, 0.0)
    seconds: float = 0.0


@dataclass
class Referee:
    run: TrainingState
    plan: TrainingConfig
    trainer: Trainer
    score: Callable[[], float] | None = None
    """Scores the state's weights on held-out rows. Higher is better."""
    callback: Callable[[Epoch], bool] | None = None
    """May read and edit the state's weights. Returns whether to stop."""
    progress: Callable[[Epoch], None] | None = None

    def __post_init__(self) -> None:
        run = self.run
        run.iterations, self.place = 0, Place()
        run.best_score = None if self.score is None else -math.inf
        if self.plan.early_stopping:
            run.best_loss = None
            self.best_weights = run.state.parameters.flat.copy()
        elif run.best_loss is None:
            run.best_loss = math.inf

    def reported(self, cost: Iterable[Any], rows: int) -> Any:
        """Of one `Cost`, or of two arrays."""
        loss, penalty = cost
        return (loss * self.plan.loss_scale + penalty) / rows

    def epochs_before_a_say(self) -> int:
        """How many may be trained before any is judged: only the last could change anything."""
        if self.score or self.callback or self.progress:
            return 1
        left = self.plan.epochs - self.run.iterations
        return max(int(min(left, self.plan.patience + 1 - self.run.stalls)), 1)

    def judge(self, loss: float, rate: float | None, seconds: float) -> StopReason | None:
        """Take note of an epoch. Gives the reason to stop, if there is one."""
        run, score, stop = self.run, None, False
        diverged = not math.isfinite(loss)
        if self.score or self.callback:
            self.trainer.store()
        if self.score:
            score = math.nan if diverged else self.score()
            self._compare_score(score)
        self.record([loss], [rate], seconds, score)

        if self.progress:
            self.progress(Epoch(run.iterations, loss, rate, seconds, score))
        if diverged:
            return StopReason.DIVERGED
        if self.callback:
            try:
                stop = self.callback(Epoch(run.iterations, loss, rate, seconds, score))
            finally:
                self.trainer.load()
        if stop:
            return StopReason.STOPPED
        if run.stalls > self.plan.patience:
            if not self.plan.schedule.can_cut(run.cuts):
                return StopReason.STALLED
            run.cuts, run.stalls = run.cuts + 1, 0
        return None

    def record(
        self,
        losses: Sequence[float],
        rates: Iterable[float | None],
        seconds: float,
        score: float | None = None,
    ) -> None:
        """Take note of some epochs, with no verdict."""
        run, tolerance = self.run, self.plan.tolerance
        best, stalls = run.best_loss, run.stalls
        if best is not None:
            for loss in losses:
                stalls = 0 if loss <= best - tolerance else stalls + 1
                best = loss if loss < best else best
        run.best_loss, run.stalls, run.loss = best, stalls, losses[-1]
        run.iterations += len(losses)
        run.history.add(losses, rates, seconds, score)

    def _compare_score(self, score: float) -> None:
        run = self.run
        assert run.best_score is not None
        if self.plan.early_stopping:
            # Written so that NaN is a stall.
            run.stalls = 0 if score >= run.best_score + self.plan.tolerance else run.stalls + 1
            if score > run.best_score:
                self.best_weights[:] = run.state.parameters.flat
        if score > run.best_score:
            run.best_score = score

    def finish(self, outcome: StopReason) -> StopReason:
        """Leave the final weights in the state: under early stopping, the best ones."""
        run = self.run
        self.trainer.store()
        weights = run.state.parameters.flat
        if not np.isfinite(weights).all():  # No loss has seen the last step yet.
            outcome = StopReason.DIVERGED
        if outcome is StopReason.DIVERGED:
            run.state, run.optimizer = State(run.state.parameters), None
        if self.plan.early_stopping and (
            run.best_score != -math.inf or outcome is StopReason.DIVERGED
        ):
            weights[:] = self.best_weights
        return outcome
