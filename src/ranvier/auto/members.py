"""Training one member on one fold."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ranvier.auto.importances import permutation_importances
from ranvier.auto.problem import Problem, read_only
from ranvier.data.splits import Fold
from ranvier.engines.interface import Array, Engine, Examples, State, StepConfig
from ranvier.formulas.outputs import OUTPUTS
from ranvier.formulas.schedules import Schedule, Shape
from ranvier.model.ensemble import Ensemble, take_columns
from ranvier.network import Parameters
from ranvier.training.annealing import AnnealingTrainer, Deadline
from ranvier.training.loop import Monitor, StopReason, TrainingConfig, descend
from ranvier.training.sources import ArraySource, StreamSource
from ranvier.training.state import Epoch, Snapshot, TrainingState


@dataclass(frozen=True, eq=False)
class Start:
    """A new network, and how to train it."""

    parameters: Parameters
    columns: Array | None
    """Those of X that it reads, or None for all."""
    step_config: StepConfig
    rate: float
    shape: Shape
    epochs: int
    patience: float = math.inf
    averaging: float = 0.0
    logit_scales: tuple[float, ...] = (1.0,)
    """An epoch is judged by its least loss with the logits times one of these, since
    calibration will mend mere overconfidence."""


@dataclass(frozen=True, eq=False)
class Member:
    parameters: Parameters
    columns: Array | None
    rows: Array
    z: Array
    """Its logits for `rows`, which it held out."""
    losses: tuple[float, ...]
    validation_losses: tuple[float, ...]
    is_complete: bool
    """False if it was stopped, or diverged, part of the way through its schedule."""
    importances: Array | None
    """For each column of a table, the rise in held-out loss when it is shuffled."""

    @property
    def best_epoch(self) -> int:
        """From 0."""
        return int(np.argmin(np.nan_to_num(self.validation_losses, nan=math.inf)))

    @property
    def least_loss(self) -> float:
        return float(np.nan_to_num(self.validation_losses[self.best_epoch], nan=math.inf))


def ensemble_of(members: Sequence[Member], weights: Sequence[float] = ()) -> Ensemble:
    """By default, their mean."""
    columns = [None if each.columns is None else tuple(each.columns.tolist()) for each in members]
    weights = weights or [1 / len(members)] * len(members)
    return Ensemble(tuple(each.parameters for each in members), tuple(weights), tuple(columns))


@dataclass(eq=False)
class SnapshotSlot:
    """A member starts from the snapshot, and leaves a new one at its next pause when wanted."""

    snapshot: Snapshot | None = None
    is_wanted: bool = False


def train_member(
    problem: Problem,
    fold: Fold,
    start: Start,
    random: np.random.Generator,
    engine: Engine,
    deadline: Deadline,
    watch: Callable[[AnnealingTrainer], object] = lambda trainer: None,
    slot: SnapshotSlot | None = None,
) -> Member:
    """Ends with the weights of the best epoch. `watch` is given the trainer before it begins."""
    parameters, rows = start.parameters, fold.validation
    stream = problem.stream if fold is problem.only_fold else None
    stream = stream and replace(stream, columns=start.columns)
    trainer = AnnealingTrainer(
        engine,
        parameters,
        start.step_config,
        shape=start.shape,
        steps=start.epochs * -(-len(stream or fold.training) // start.step_config.batch_size),
        averaging=start.averaging,
        deadline=deadline,
    )
    watch(trainer)
    predict = engine.predictor(parameters, OUTPUTS["identity"])
    X = read_only(take_columns(problem.X[rows], start.columns))
    judge = problem.judge(rows, start.logit_scales)

    @np.errstate(all="ignore")  # Diverging weights overflow, and the score shows it.
    def score() -> float:
        return -float(judge(predict(X)).min())

    def is_over(epoch: Epoch) -> bool:
        return trainer.is_over

    def pause() -> bool:
        if slot and slot.is_wanted and not trainer.is_over:
            slot.snapshot = trainer.snapshot() | monitor.snapshot()
            slot.is_wanted = False
        return trainer.is_over

    weights = problem.weights
    mean_weight = 1.0 if weights is None else float(weights[fold.training].mean())
    all_rows = take_columns(problem.common_X, start.columns)
    examples = Examples(all_rows, problem.targets, weights, mean_weight)
    source = (
        StreamSource(trainer, stream)
        if stream
        else ArraySource(trainer, examples, fold.training.copy())
    )
    state = TrainingState(State(parameters), np.random.RandomState(random.integers(2**32)))
    config = TrainingConfig(
        start.step_config,
        Schedule(start.rate),
        start.epochs,
        patience=start.patience,
        early_stopping=True,
    )
    monitor = Monitor(state, config, source, score, is_over)
    if slot and slot.snapshot:
        trainer.restore(slot.snapshot)
        monitor.restore(slot.snapshot)
    reason = monitor.finish(descend(monitor, pause, trainer.step_multiple))

    rows_seen = trainer.steps_taken * start.step_config.batch_size
    return Member(
        parameters,
        start.columns,
        rows,
        predict(X),
        tuple(problem.loss_scale * each for each in state.history.loss),
        tuple(-each for each in state.history.validation_score if each is not None),
        reason is StopReason.STALLED
        or (trainer.progress > 0.9 and reason is not StopReason.DIVERGED),
        permutation_importances(
            problem, predict, start.columns, rows, rows_seen, random, deadline.is_cancelled
        ),
    )
