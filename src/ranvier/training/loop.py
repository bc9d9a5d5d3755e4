"""The training loop: gradient descent or L-BFGS, and the monitor that says when to stop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import count, islice, repeat, tee
from time import perf_counter
from typing import Any

import numpy as np

from ranvier.engines.interface import Array, State, StepConfig
from ranvier.formulas.schedules import Schedule
from ranvier.messages import Note
from ranvier.network import Parameters
from ranvier.resources import serial_blas
from ranvier.training.checkpoint import Checkpointer, restore_training, snapshot_training
from ranvier.training.progress import Progress, ProgressTracker
from ranvier.training.sources import Pauses, RowSource
from ranvier.training.state import Epoch, Snapshot, TrainingState

WORK_BETWEEN_PAUSES, LEAST_WORK_IN_A_ROW, FEWEST_STEPS = 10**10, 5_000, 8
"""Work is parameters times rows. This much takes some tenths of a second."""


@dataclass(frozen=True)
class TrainingConfig:
    """What one call to `train` should do."""

    step_config: StepConfig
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
    max_evaluations: int | None = None
    """If given, L-BFGS replaces gradient descent, and computes at most this many gradients."""


class StopReason(Enum):
    EXHAUSTED = "the limit on iterations was reached"
    OUT_OF_TIME = "the time limit was reached"
    CONVERGED = "the loss is at a minimum"
    STALLED = "there was too little improvement for too many epochs"
    STUCK = "the line search found no lower loss"
    STOPPED = "a callback asked to stop"
    DIVERGED = "the loss or the weights are no longer finite"


def train(
    state: TrainingState,
    config: TrainingConfig,
    source: RowSource,
    *,
    score: Callable[[], float] | None = None,
    callback: Callable[[Epoch], bool] | None = None,
    checkpointer: Checkpointer | None = None,
    time_limit: float | None = None,
    note: Note | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> tuple[StopReason, KeyboardInterrupt | None]:
    """Train, and leave the final weights in `state`. `score` and `callback` are `Monitor`'s.

    `time_limit` is in seconds, and counts those of the attempts that `checkpointer` resumes from.
    Ctrl-C is returned and not raised, so that the caller can first make the model usable.
    """
    tracker = None
    if progress or time_limit is not None:
        began = perf_counter() - (checkpointer.seconds_before if checkpointer else 0.0)
        end = math.inf if time_limit is None else began + time_limit
        tracker = ProgressTracker(progress, began, end)
    monitor = Monitor(state, config, source, score, callback, tracker)
    reason, interrupt = StopReason.STOPPED, None
    try:
        if config.max_evaluations is not None:
            reason = lbfgs(monitor, config.max_evaluations)
        elif checkpointer:
            reason = _descend_with_checkpoints(monitor, checkpointer, note)
        else:
            reason = descend(monitor)
    except KeyboardInterrupt as error:
        interrupt = error
    return monitor.finish(reason), interrupt


@dataclass
class Monitor:
    """Records each epoch, scores it, reports it, and decides whether to go on."""

    state: TrainingState
    config: TrainingConfig
    source: RowSource
    score: Callable[[], float] | None = None
    """Scores the state's weights on the validation rows. Higher is better."""
    callback: Callable[[Epoch], bool] | None = None
    """May read and edit the state's weights. Returns whether to stop."""
    tracker: ProgressTracker | None = None

    def __post_init__(self) -> None:
        state = self.state
        state.iterations = 0
        state.best_score = None if self.score is None else -math.inf
        if self.config.early_stopping:
            state.best_loss = None
            self.best_weights = state.state.parameters.flat.copy()
        elif state.best_loss is None:
            state.best_loss = math.inf

    def mean_loss(self, cost: Iterable[Any], rows: int) -> Any:
        """The loss as it is reported, from one `Cost` or from an array of each of its parts."""
        loss, penalty = cost
        return (loss * self.config.loss_scale + penalty) / rows

    def epochs_to_next_decision(self) -> int:
        """How many epochs may be trained in a row, since only the last could end the training."""
        if self.score or self.callback or self.tracker:
            return 1
        left = self.config.epochs - self.state.iterations
        return max(int(min(left, self.config.patience + 1 - self.state.stalls)), 1)

    def end_epoch(self, loss: float, rate: float | None, seconds: float) -> StopReason | None:
        """Gives the reason to stop, if there is one."""
        state, score = self.state, None
        diverged = not math.isfinite(loss)
        if self.score or self.callback:
            self.source.store()
        if self.score:
            score = math.nan if diverged else self.score()
            self._compare_score(score)
        self.record([loss], [rate], seconds, score)

        if self.tracker:
            epoch = Epoch(state.iterations, loss, rate, seconds, score)
            self.tracker.report(state.iterations / self.config.epochs, epoch)
        if diverged:
            return StopReason.DIVERGED
        if self.callback:
            try:
                if self.callback(Epoch(state.iterations, loss, rate, seconds, score)):
                    return StopReason.STOPPED
            finally:
                self.source.load()
        if self.tracker and self.tracker.is_out_of_time():
            return StopReason.OUT_OF_TIME
        if state.stalls > self.config.patience:
            if not self.config.schedule.can_cut(state.cuts):
                return StopReason.STALLED
            state.cuts, state.stalls = state.cuts + 1, 0
        return None

    def end_stretch(self) -> bool:
        """Gives whether the epoch should end where it stands."""
        if not self.tracker or not self.source.position.rows:
            return False
        epochs = self.state.iterations + self.source.position.rows / len(self.source)
        self.tracker.report(epochs / self.config.epochs)
        return self.tracker.is_out_of_time()

    def record(
        self,
        losses: Sequence[float],
        rates: Iterable[float | None],
        seconds: float,
        score: float | None = None,
    ) -> None:
        """Add some epochs to the history and to the count of stalls, and decide nothing."""
        state, tolerance = self.state, self.config.tolerance
        best, stalls = state.best_loss, state.stalls
        if best is not None:
            for loss in losses:
                stalls = 0 if loss <= best - tolerance else stalls + 1
                best = loss if loss < best else best
        state.best_loss, state.stalls, state.loss = best, stalls, losses[-1]
        state.iterations += len(losses)
        state.history.add(losses, rates, seconds, score)

    def _compare_score(self, score: float) -> None:
        state, best = self.state, self.state.best_score
        assert best is not None
        if self.config.early_stopping:
            # Written so that NaN is a stall.
            state.stalls = 0 if score >= best + self.config.tolerance else state.stalls + 1
            if score > best:
                self.best_weights[:] = state.state.parameters.flat
        if score > best:
            state.best_score = score

    def finish(self, reason: StopReason) -> StopReason:
        """Leave the final weights in the state: under early stopping, the best ones."""
        state = self.state
        self.source.store()
        weights = state.state.parameters.flat
        if not np.isfinite(weights).all():  # No loss has seen the last step yet.
            reason = StopReason.DIVERGED
        diverged = reason is StopReason.DIVERGED
        if diverged:
            state.state, state.optimizer = State(state.state.parameters), None
        if self.config.early_stopping and (state.best_score != -math.inf or diverged):
            weights[:] = self.best_weights
        return reason

    def snapshot(self) -> Snapshot:
        """All that gradient descent resumes from. The source must have stored the state."""
        best = self.best_weights.copy() if self.config.early_stopping else None
        return snapshot_training(self.state) | self.source.snapshot() | {"best_weights": best}

    def restore(self, snapshot: Snapshot) -> None:
        """Copy a snapshot into a training that has been set up afresh, in the same way."""
        restore_training(snapshot, self.state)
        if self.config.early_stopping:
            self.best_weights[:] = snapshot["best_weights"]
        self.source.restore(snapshot)
        self.source.load()


def descend(
    monitor: Monitor, pause: Callable[[], bool] | None = None, step_multiple: int = 1
) -> StopReason:
    """Gradient descent, from wherever the monitor and its source stand.

    `pause` is called between epochs and between stretches, when a snapshot may be taken. It returns
    whether to end the epoch where it stands. A stretch has a multiple of `step_multiple` steps.
    """
    state, config, source = monitor.state, monitor.config, monitor.source
    batch_size, random = config.step_config.batch_size, state.random if config.shuffle else None
    step_work = max(len(state.state.parameters.flat), LEAST_WORK_IN_A_ROW) * max(batch_size, 8)
    steps = max(WORK_BETWEEN_PAUSES // step_work, FEWEST_STEPS)
    steps += -steps % step_multiple
    pauses = Pauses(pause or monitor.end_stretch, pause is not None, steps, batch_size)

    while state.iterations < config.epochs:
        most = monitor.epochs_to_next_decision()
        epochs, seen = range(state.epoch, state.epoch + most), count(state.rows_seen, len(source))
        offered, rates = tee(map(config.schedule.rate, epochs, seen, repeat(state.cuts)))
        rows, costs, seconds = source.train_epochs(most, offered, random, pauses)
        earlier, seconds = [], seconds / len(costs)
        if len(costs) == 1:
            loss = float(monitor.mean_loss(costs[0], rows))
        else:
            *earlier, loss = _until_divergence(monitor, costs, rows)
        state.epoch += len(earlier) + 1
        state.rows_seen += (len(earlier) + 1) * rows
        if earlier:
            monitor.record(earlier, islice(rates, len(earlier)), seconds)
        if reason := monitor.end_epoch(loss, next(rates), seconds):
            return reason
        if pause:
            pause()
    return StopReason.EXHAUSTED


def _until_divergence(monitor: Monitor, costs: Any, rows: int) -> list[float]:
    """The losses of some epochs, up to and with the first that is not finite."""
    with np.errstate(all="ignore"):
        losses = monitor.mean_loss(np.transpose(costs), rows)
    finite = np.isfinite(losses)
    kept: list[float] = losses[: None if finite.all() else finite.argmin() + 1].tolist()
    return kept


def _descend_with_checkpoints(
    monitor: Monitor, checkpointer: Checkpointer, note: Note | None
) -> StopReason:
    def take(reason: StopReason | None = None) -> dict[str, Snapshot]:
        monitor.source.store()
        return {"network": monitor.snapshot() | {"outcome": reason and reason.name}}

    def pause() -> bool:
        if checkpointer.is_due():
            checkpointer.save(take)
        return monitor.end_stretch()

    if checkpointer.resumes:
        saved = checkpointer.saved["network"]
        monitor.restore(saved)
        if note:
            note(checkpointer.resume_note)
        if checkpointer.is_finished:
            return StopReason[saved["outcome"]]
    with checkpointer:
        reason = descend(monitor, pause)
        checkpointer.save(lambda: take(reason), finished=True)
    return reason


def lbfgs(monitor: Monitor, max_evaluations: int) -> StopReason:
    """SciPy's L-BFGS, on all the rows at once. Each iteration counts as an epoch."""
    from scipy.optimize import OptimizeResult, minimize  # Slow to import, and ensembles do without.

    state, config, source = monitor.state, monitor.config, monitor.source
    parameters = state.state.parameters
    gradient = Parameters(parameters.network, parameters.dtype)
    accepted = parameters.flat.astype(np.float64)
    latest_loss, started = math.nan, perf_counter()
    reason: StopReason | None = None

    def move_to(point: Array) -> None:
        with np.errstate(over="ignore"):  # A trial step may be too long for float32.
            parameters.flat[:] = point
        source.load()

    def evaluate(point: Array) -> tuple[float, Array]:
        nonlocal latest_loss
        move_to(point)
        cost = source.gradient(gradient)
        latest_loss = monitor.mean_loss(cost, len(source))
        return sum(cost) / len(source), gradient.flat.astype(np.float64)

    def end_iteration(intermediate_result: OptimizeResult) -> None:
        """A line search ends on the point that it accepts, so that is where the state stands."""
        nonlocal reason, started
        accepted[:] = intermediate_result.x
        reason = monitor.end_epoch(latest_loss, None, perf_counter() - started)
        started = perf_counter()
        if reason is not None:
            raise StopIteration

    options = {"maxiter": config.epochs, "maxfun": max_evaluations, "gtol": config.tolerance}
    try:
        # SciPy's vector work wakes BLAS threads, which then spin on the cores the engine needs.
        with serial_blas:
            result = minimize(
                evaluate,
                accepted.copy(),
                method="L-BFGS-B",
                jac=True,
                callback=end_iteration,
                options=options,
            )
    finally:
        move_to(accepted)  # An interrupt or a failed search leaves the state at a trial point.
    if not state.iterations:
        evaluate(accepted)
        state.loss = latest_loss
    if not math.isfinite(state.loss):
        return StopReason.DIVERGED
    return reason or (StopReason.CONVERGED, StopReason.EXHAUSTED, StopReason.STUCK)[result.status]
