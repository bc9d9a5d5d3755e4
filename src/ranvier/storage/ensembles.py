"""The ensemble of an `AutoClassifier` or an `AutoRegressor` in the model file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ranvier.auto.ensemble import Ensemble
from ranvier.auto.intervals import Intervals
from ranvier.auto.model import AutoModel, Curve, HeldOut
from ranvier.auto.targets import AmountTarget, ClassTarget
from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.features.targets import Amount
from ranvier.network import Parameters
from ranvier.serialization.records import decode_setting, encode_setting
from ranvier.storage.networks import (
    CurvesRecord,
    LayerRecord,
    LookupsRecord,
    Tensors,
    block_record,
    restore_network,
    take,
    take_parameters,
    tensors_of,
)
from ranvier.storage.tasks import ClassificationRecord


@dataclass(frozen=True, eq=False)
class SavedEnsemble:
    model: AutoModel
    settings: dict[str, Any]


@dataclass(frozen=True)
class ClassesRecord:
    names: tuple[str, ...]
    columns: tuple[ClassificationRecord, ...]
    multilabel: bool
    kind: Literal["classification"] = "classification"

    @classmethod
    def of(cls, target: ClassTarget) -> ClassesRecord:
        columns = tuple(ClassificationRecord.of(each, False, False) for each in target.classes)
        return cls(target.names, columns, target.multilabel)

    def restore(self) -> ClassTarget:
        classes = tuple(column.class_array() for column in self.columns)
        return ClassTarget(self.names, classes, self.multilabel)


@dataclass(frozen=True)
class AmountsRecord:
    amounts: tuple[Amount, ...]
    knots: int
    factors: int
    """With `knots`, the rows of the intervals' tensors."""
    kind: Literal["regression"] = "regression"

    def take_intervals(self, tensors: Tensors) -> Intervals:
        rows = {"knots": self.knots, "errors": self.knots, "factors": self.factors}
        return Intervals(
            **{
                name: take(tensors, f"intervals.{name}", (count, len(self.amounts)), np.float64)
                for name, count in rows.items()
            }
        )


@dataclass(frozen=True)
class MemberRecord:
    weight: float
    embedding: tuple[CurvesRecord | LookupsRecord, ...]
    layers: tuple[LayerRecord, ...]
    curve: Curve

    @classmethod
    def of(cls, member: Parameters, weight: float, curve: Curve) -> MemberRecord:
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
class EnsembleDocument:
    format_version: int
    model: Literal["auto"]
    inputs: EmbeddedInputs | ImageInputs
    named: bool
    target: ClassesRecord | AmountsRecord
    members: tuple[MemberRecord, ...]
    held_out: HeldOut
    importances: tuple[float, ...] | None
    settings: dict[str, Any]

    def restore(self, tensors: Tensors) -> SavedEnsemble:
        target, members = self.target, self.members
        ensemble = Ensemble(
            tuple(each.take_parameters(tensors, f"members.{i}") for i, each in enumerate(members)),
            tuple(each.weight for each in members),
        )
        model = AutoModel(
            self.inputs,
            target.restore() if isinstance(target, ClassesRecord) else AmountTarget(target.amounts),
            ensemble,
            self.held_out,
            tuple(each.curve for each in members),
            self.named,
            self.importances,
            None if isinstance(target, ClassesRecord) else target.take_intervals(tensors),
        )
        settings = {name: decode_setting(value, name) for name, value in self.settings.items()}
        return SavedEnsemble(model, settings)


def describe_ensemble(saved: SavedEnsemble, version: int) -> tuple[EnsembleDocument, Tensors]:
    """The held-out sample and the notes are left out, since they quote the user's rows."""
    model, ensemble = saved.model, saved.model.ensemble
    tensors: Tensors = {}
    for i, member in enumerate(ensemble.members):
        tensors |= tensors_of(member, f"members.{i}")
    target: ClassesRecord | AmountsRecord
    if isinstance(model.target, ClassTarget):
        target = ClassesRecord.of(model.target)
    else:
        intervals = model.intervals
        assert intervals is not None
        target = AmountsRecord(model.target.amounts, len(intervals.knots), len(intervals.factors))
        tensors |= {f"intervals.{name}": table for name, table in vars(intervals).items()}
    document = EnsembleDocument(
        format_version=version,
        model="auto",
        inputs=model.inputs,
        named=model.named,
        target=target,
        members=tuple(map(MemberRecord.of, ensemble.members, ensemble.weights, model.curves)),
        held_out=model.held_out,
        importances=model.importances,
        settings={name: encode_setting(value, name) for name, value in saved.settings.items()},
    )
    return document, tensors
