"""The document of an Auto estimator's ensemble."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.features.drift import Profile
from ranvier.formulas.losses import LOSSES
from ranvier.model.ensemble import Ensemble
from ranvier.model.file.records import (
    ClassificationRecord,
    CurvesRecord,
    LayerRecord,
    LookupsRecord,
    ScaleRecord,
    Tensors,
    block_record,
    restore_network,
    scaled,
    take,
    take_parameters,
    tensors_of,
)
from ranvier.model.intervals import Intervals
from ranvier.model.model import HeldOut, LearningCurve, Model
from ranvier.model.targets import ClassificationTarget, RegressionTarget, Target
from ranvier.network import Parameters
from ranvier.serialization.records import decode_setting, encode_setting


@dataclass(frozen=True)
class ClassesRecord:
    names: tuple[str, ...]
    columns: tuple[ClassificationRecord, ...]
    multilabel: bool
    kind: Literal["classification"] = "classification"

    def restore(self, tensors: Tensors) -> tuple[Target, None]:
        if self.multilabel and len(self.names) < 2:
            raise ValueError("multilabel targets are several, with two classes each")
        classes = tuple(column.class_array() for column in self.columns)
        return ClassificationTarget.for_log_loss(self.names, classes, self.multilabel), None


@dataclass(frozen=True)
class ScalesRecord:
    amounts: tuple[ScaleRecord, ...]
    knots: int
    factors: int
    """With `knots`, the rows of the intervals' tensors."""
    kind: Literal["regression"] = "regression"

    def restore(self, tensors: Tensors) -> tuple[Target, Intervals]:
        rows = {"knots": self.knots, "errors": self.knots, "factors": self.factors}
        tables = [
            take(tensors, f"intervals.{name}", (count, len(self.amounts)), np.float64)
            for name, count in rows.items()
        ]
        target = scaled(RegressionTarget(("y",), LOSSES["squared_error"]), self.amounts)
        return target, Intervals(*tables)


@dataclass(frozen=True)
class MemberRecord:
    weight: float
    embedding: tuple[CurvesRecord | LookupsRecord, ...]
    layers: tuple[LayerRecord, ...]
    curve: LearningCurve

    @classmethod
    def of(cls, member: Parameters, weight: float, curve: LearningCurve) -> MemberRecord:
        network = member.network
        embedding = tuple(map(block_record, network.embedding))
        return cls(weight, embedding, tuple(map(LayerRecord.of, network.layers)), curve)

    def take_parameters(self, tensors: Tensors, prefix: str) -> Parameters:
        network = restore_network(self.layers, self.embedding)
        parameters = take_parameters(tensors, prefix, network, "float32")
        if not np.isfinite(parameters.flat).all():
            raise ValueError(f"the tensors {prefix} hold numbers that are not finite")
        return parameters


@dataclass(frozen=True)
class AutoDocument:
    format_version: int
    model: Literal["auto"]
    inputs: EmbeddedInputs | ImageInputs
    named: bool
    target: ClassesRecord | ScalesRecord
    members: tuple[MemberRecord, ...]
    held_out: HeldOut
    importances: tuple[float, ...] | None
    settings: dict[str, Any]
    importance_errors: tuple[float, ...] = ()
    profile: Profile | None = None

    def __post_init__(self) -> None:
        if isinstance(self.inputs, ImageInputs) and (self.inputs.scale != 1 or self.named):
            raise ValueError("an ensemble takes pixels as they are, and by position")
        if (self.importances is None) == isinstance(self.inputs, EmbeddedInputs):
            raise ValueError("each column of a table needs one importance")

    @classmethod
    def of(cls, model: Model, version: int) -> tuple[AutoDocument, Tensors]:
        """The held-out sample and the notes are left out, since they quote the user's rows."""
        assert isinstance(model.inputs, EmbeddedInputs | ImageInputs) and model.held_out
        ensemble, target, intervals = model.ensemble, model.target, model.intervals
        tensors: Tensors = {}
        for i, member in enumerate(ensemble.members):
            tensors |= tensors_of(member, f"members.{i}")
        record: ClassesRecord | ScalesRecord
        if isinstance(target, ClassificationTarget):
            columns = tuple(map(ClassificationRecord.of, target.classes))
            record = ClassesRecord(target.names, columns, target.multilabel)
        else:
            assert intervals is not None
            scales = ScaleRecord.all_of(target)
            record = ScalesRecord(scales, len(intervals.knots), len(intervals.factors))
            tensors |= {f"intervals.{name}": table for name, table in vars(intervals).items()}
        document = cls(
            format_version=version,
            model="auto",
            inputs=model.inputs,
            named=model.named,
            target=record,
            members=tuple(map(MemberRecord.of, ensemble.members, ensemble.weights, model.curves)),
            held_out=model.held_out,
            importances=model.importances,
            importance_errors=model.importance_errors,
            settings={name: encode_setting(value, name) for name, value in model.settings.items()},
            profile=model.profile,
        )
        return document, tensors

    def restore(self, tensors: Tensors) -> Model:
        members = self.members
        ensemble = Ensemble(
            tuple(each.take_parameters(tensors, f"members.{i}") for i, each in enumerate(members)),
            tuple(each.weight for each in members),
        )
        target, intervals = self.target.restore(tensors)
        return Model(
            self.inputs,
            ensemble,
            target,
            intervals,
            named=self.named,
            settings={name: decode_setting(value, name) for name, value in self.settings.items()},
            curves=tuple(each.curve for each in members),
            held_out=self.held_out,
            importances=self.importances,
            importance_errors=self.importance_errors,
            profile=self.profile,
        )
