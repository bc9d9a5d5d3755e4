"""The state of training in the model file: all that it takes to carry on as if never stopped."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

import numpy as np

from ranvier.engines.interface import State
from ranvier.formulas.optimizers import OPTIMIZERS
from ranvier.messages import quote
from ranvier.network import Parameters
from ranvier.serialization.records import GeneratorRecord
from ranvier.storage.networks import Tensors, take, take_parameters, tensors_of
from ranvier.training.state import History, TrainingState

_HISTORY = ("loss", "learning_rate", "seconds", "validation_score")


@dataclass(frozen=True)
class RunRecord:
    optimizer: str | None
    steps: int
    rows_seen: int
    epochs_recorded: int
    epochs_in_schedule: int
    epochs_in_last_call: int
    rate_cuts: int
    stalls: int
    loss: float
    best_loss: float | None
    best_score: float | None
    weight_sum: float
    weight_count: int
    seed: int | None
    dropout_seed: int | None
    generator: GeneratorRecord
    split_generator: GeneratorRecord | None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, int) and not 0 <= value < 2**62:
                raise ValueError(f"training.{field.name} cannot be {value}")
        if self.optimizer not in (None, *OPTIMIZERS):
            raise ValueError(f"the optimiser {quote(self.optimizer)} is unknown")
        if not 0 <= self.weight_sum < math.inf:
            raise ValueError(f"training.weight_sum cannot be {self.weight_sum}")

    @classmethod
    def of(cls, run: TrainingState) -> RunRecord:
        return cls(
            optimizer=run.optimizer,
            steps=run.state.steps,
            rows_seen=run.rows_seen,
            epochs_recorded=len(run.history.loss),
            epochs_in_schedule=run.epoch,
            epochs_in_last_call=run.iterations,
            rate_cuts=run.cuts,
            stalls=run.stalls,
            loss=run.loss,
            best_loss=run.best_loss,
            best_score=run.best_score,
            weight_sum=run.weight_sum,
            weight_count=run.weight_count,
            seed=run.seed,
            dropout_seed=run.dropout_seed,
            generator=GeneratorRecord.of(run.random),
            split_generator=GeneratorRecord.of(run.split_random) if run.split_random else None,
        )

    def restore(self, parameters: Parameters, tensors: Tensors) -> TrainingState:
        moments = tuple(
            take_parameters(tensors, f"moments.{i}", parameters.network, parameters.dtype.name)
            for i in range(OPTIMIZERS[self.optimizer].n_moments if self.optimizer else 0)
        )
        return TrainingState(
            state=State(parameters, moments, self.steps),
            optimizer=self.optimizer,
            rows_seen=self.rows_seen,
            epoch=self.epochs_in_schedule,
            iterations=self.epochs_in_last_call,
            cuts=self.rate_cuts,
            stalls=self.stalls,
            loss=self.loss,
            best_loss=self.best_loss,
            best_score=self.best_score,
            weight_sum=self.weight_sum,
            weight_count=self.weight_count,
            seed=self.seed,
            dropout_seed=self.dropout_seed,
            random=self.generator.restore(),
            split_random=self.split_generator.restore() if self.split_generator else None,
            history=_take_history(tensors, self.epochs_recorded),
        )


def training_tensors(run: TrainingState) -> Tensors:
    tensors: Tensors = {}
    for i, moment in enumerate(run.state.moments if run.optimizer else ()):
        tensors |= tensors_of(moment, f"moments.{i}")
    columns = [getattr(run.history, name) for name in _HISTORY]
    tensors["history.values"] = np.array(columns, np.float64).T
    # NaN cannot stand for None, since a score may truly be NaN.
    recorded = [[value is not None for value in column] for column in columns]
    tensors["history.recorded"] = np.array(recorded, np.uint8).T
    return tensors


def _take_history(tensors: Tensors, epochs: int) -> History:
    values = take(tensors, "history.values", (epochs, len(_HISTORY)), np.float64)
    recorded = take(tensors, "history.recorded", values.shape, np.uint8)
    columns = np.where(recorded, values, np.array(None)).T.tolist()
    return History(**dict(zip(_HISTORY, columns, strict=True)))
