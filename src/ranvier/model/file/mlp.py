"""The document of a single network, with all that its training needs to resume."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from ranvier.data.dataset import numbered_targets
from ranvier.data.target_columns import Label
from ranvier.engines.interface import State
from ranvier.features import ImageInputs, TableInputs
from ranvier.features.drift import Profile
from ranvier.features.encoders import Encoder, MatrixInputs
from ranvier.formulas import Loss
from ranvier.formulas.optimizers import OPTIMIZERS
from ranvier.formulas.outputs import OUTPUTS
from ranvier.messages import quote
from ranvier.model.ensemble import Ensemble
from ranvier.model.file.records import (
    ClassificationRecord,
    LayerRecord,
    ScaleRecord,
    Tensors,
    restore_network,
    scaled,
    take,
    take_parameters,
    tensors_of,
)
from ranvier.model.model import HeldOut, Model
from ranvier.model.targets import ClassificationTarget, Decision, RegressionTarget, Target
from ranvier.network import Parameters
from ranvier.serialization.records import (
    GeneratorRecord,
    LossRecord,
    decode_setting,
    encode_setting,
)
from ranvier.training.state import History, TrainingState

_HISTORY = ("loss", "learning_rate", "seconds", "validation_score")


@dataclass(frozen=True)
class RegressionRecord:
    columns: int
    quantiles: tuple[float, ...]
    units: tuple[str, ...] = ()
    kind: Literal["regression"] = "regression"


@dataclass(frozen=True)
class LabelsRecord:
    """One target of classes. The network learns each label's index."""

    name: str
    labels: tuple[Label, ...]
    kind: Literal["classification"] = "classification"


@dataclass(frozen=True)
class Preprocessing:
    """What stands between raw rows and the network, and between its outputs and predictions."""

    inputs: TableInputs | ImageInputs
    targets: tuple[LabelsRecord | ScaleRecord, ...]

    @classmethod
    def of(cls, inputs: TableInputs | ImageInputs, target: Target) -> Preprocessing:
        if isinstance(target, RegressionTarget):
            return cls(inputs, ScaleRecord.all_of(target))
        labels = (tuple(each.tolist()) for each in target.classes)
        return cls(inputs, tuple(map(LabelsRecord, target.names, labels)))

    def restore(self, inner: Target) -> Target:
        """The target in y's own terms, from that of the network inside."""
        scales = [each for each in self.targets if isinstance(each, ScaleRecord)]
        labels = [each for each in self.targets if isinstance(each, LabelsRecord)]
        if isinstance(inner, RegressionTarget):
            if len(scales) == len(inner.names) and not labels:
                return scaled(inner, scales)
        elif [len(each.labels) for each in labels] == list(map(len, inner.classes)) and not scales:
            classes = tuple(np.array(each.labels) for each in labels)
            return replace(inner, names=tuple(each.name for each in labels), classes=classes)
        raise ValueError("the target does not fit the network's task")


@dataclass(frozen=True)
class MLPDocument:
    format_version: int
    model: Literal["mlp"]
    task: ClassificationRecord | RegressionRecord
    precision: Literal["float32", "float64"]
    layers: tuple[LayerRecord, ...]
    loss: LossRecord
    output: str
    feature_names: tuple[str, ...] | None
    preprocessing: Preprocessing | None
    settings: dict[str, Any]
    training: TrainingRecord
    target_names: tuple[str, ...] | None = None
    held_out: HeldOut | None = None
    profile: Profile | None = None
    decisions: tuple[Decision, ...] = ()

    @classmethod
    def of(cls, model: Model, version: int) -> tuple[MLPDocument, Tensors]:
        assert model.state is not None
        (parameters,), inputs, target = model.ensemble.members, model.inputs, model.target
        preprocessing = None
        if isinstance(inputs, TableInputs | ImageInputs):
            preprocessing = Preprocessing.of(inputs, target)
        document = cls(
            format_version=version,
            model="mlp",
            task=_task_of(target.encoded() if preprocessing else target),
            precision="float32" if parameters.dtype == np.float32 else "float64",
            layers=tuple(map(LayerRecord.of, parameters.network.layers)),
            loss=LossRecord.of(target.loss),
            output=target.activation_name,
            feature_names=inputs.names if isinstance(inputs, MatrixInputs) else None,
            preprocessing=preprocessing,
            settings={name: encode_setting(value, name) for name, value in model.settings.items()},
            training=TrainingRecord.of(model.state),
            target_names=target.names,
            held_out=model.held_out,
            profile=model.profile,
            decisions=target.decisions if isinstance(target, ClassificationTarget) else (),
        )
        return document, tensors_of(parameters, "layers") | _training_tensors(model.state)

    def restore(self, tensors: Tensors) -> Model:
        network = restore_network(self.layers)
        parameters = take_parameters(tensors, "layers", network, self.precision)
        target = self._target(self.loss.restore(), network.outputs)
        inputs: Encoder = MatrixInputs(network.inputs, self.feature_names)
        if self.preprocessing:
            inputs, target = self.preprocessing.inputs, self.preprocessing.restore(target)
        return Model(
            inputs,
            Ensemble((parameters,)),
            target,
            named=self.feature_names is not None or isinstance(inputs, TableInputs),
            settings={name: decode_setting(value, name) for name, value in self.settings.items()},
            state=self.training.restore(parameters, tensors),
            held_out=self.held_out,
            profile=self.profile,
        )

    def _target(self, loss: Loss, outputs: int) -> Target:
        if self.output not in (loss.output.name, *OUTPUTS):
            raise ValueError(f"the output function {quote(self.output)} is unknown")
        task = self.task
        count = task.columns if isinstance(task, RegressionRecord) else 1
        if isinstance(task, ClassificationRecord) and task.multilabel:
            count = len(task.classes)
        if count > outputs or len(names := self.target_names or numbered_targets(count)) != count:
            raise ValueError(f"the task does not fit the network's {outputs} outputs")
        if isinstance(task, RegressionRecord):
            return RegressionTarget(
                names, loss, task.quantiles, units=task.units, output_name=self.output
            )
        classes = (np.arange(2),) * count if task.multilabel else (task.class_array(),)
        one_logit = task.multilabel or outputs == 1
        return ClassificationTarget(
            names, loss, classes, one_logit, task.sparse, self.decisions, output_name=self.output
        )


def _task_of(target: Target) -> ClassificationRecord | RegressionRecord:
    if isinstance(target, RegressionTarget):
        return RegressionRecord(len(target.names), target.quantiles, target.units)
    classes = np.arange(target.outputs) if target.multilabel else target.classes[0]
    return ClassificationRecord.of(classes, target.multilabel, target.sparse)


@dataclass(frozen=True)
class TrainingRecord:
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
    def of(cls, state: TrainingState) -> TrainingRecord:
        return cls(
            optimizer=state.optimizer,
            steps=state.state.steps,
            rows_seen=state.rows_seen,
            epochs_recorded=len(state.history.loss),
            epochs_in_schedule=state.epoch,
            epochs_in_last_call=state.iterations,
            rate_cuts=state.cuts,
            stalls=state.stalls,
            loss=state.loss,
            best_loss=state.best_loss,
            best_score=state.best_score,
            weight_sum=state.weight_sum,
            weight_count=state.weight_count,
            seed=state.seed,
            dropout_seed=state.dropout_seed,
            generator=GeneratorRecord.of(state.random),
            split_generator=GeneratorRecord.of(state.split_random) if state.split_random else None,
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


def _training_tensors(state: TrainingState) -> Tensors:
    tensors: Tensors = {}
    for i, moment in enumerate(state.state.moments if state.optimizer else ()):
        tensors |= tensors_of(moment, f"moments.{i}")
    columns = [getattr(state.history, name) for name in _HISTORY]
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
