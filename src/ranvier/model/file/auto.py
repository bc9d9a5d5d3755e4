"""The document of an Auto estimator's ensemble."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.features.drift import Profile
from ranvier.features.encoders import MatrixInputs
from ranvier.features.ngrams import TextEmbedding
from ranvier.formulas.losses import LOSSES
from ranvier.model.ensemble import Ensemble
from ranvier.model.file.records import (
    CategoricalEmbeddingRecord,
    ClassificationRecord,
    LayerRecord,
    NumericalEmbeddingRecord,
    ScaleRecord,
    Tensors,
    block_record,
    restore_network,
    scaled,
    take,
    take_parameters,
    tensors_of,
)
from ranvier.model.intervals import Intervals, mirrored
from ranvier.model.model import HeldOut, LearningCurve, Model
from ranvier.model.targets import ClassificationTarget, Decision, RegressionTarget, Target
from ranvier.serialization.records import decode_setting, encode_setting

_TABLES, _TEXT_TABLES = ("knots", "errors", "factors", "growth"), ("ngrams", "vectors", "offsets")


@dataclass(frozen=True)
class ClassesRecord:
    names: tuple[str, ...]
    columns: tuple[ClassificationRecord, ...]
    multilabel: bool
    decisions: tuple[Decision, ...] = ()
    kind: Literal["classification"] = "classification"

    def restore(self, tensors: Tensors) -> tuple[Target, None]:
        if self.multilabel and len(self.names) < 2:
            raise ValueError("multilabel targets are several, with two classes each")
        classes = tuple(column.class_array() for column in self.columns)
        target = ClassificationTarget.for_log_loss(self.names, classes, self.multilabel)
        return replace(target, decisions=self.decisions), None


@dataclass(frozen=True)
class MemberRecord:
    weight: float
    embedding: tuple[NumericalEmbeddingRecord | CategoricalEmbeddingRecord, ...]
    layers: tuple[LayerRecord, ...]
    curve: LearningCurve | None
    columns: tuple[int, ...] | None = None


def _members(
    ensemble: Ensemble, curves: Sequence[LearningCurve], prefix: str, tensors: Tensors
) -> tuple[MemberRecord, ...]:
    """Their weights go into `tensors`."""
    records = []
    for i, (member, curve) in enumerate(zip_longest(ensemble.members, curves)):
        tensors |= tensors_of(member, f"{prefix}.{i}")
        blocks = tuple(map(block_record, member.network.embedding))
        layers = tuple(map(LayerRecord.of, member.network.layers))
        records.append(
            MemberRecord(ensemble.weights[i], blocks, layers, curve, ensemble.columns[i])
        )
    return tuple(records)


def _ensemble(records: Sequence[MemberRecord], prefix: str, tensors: Tensors) -> Ensemble:
    members = []
    for i, record in enumerate(records):
        network = restore_network(record.layers, record.embedding)
        members.append(take_parameters(tensors, f"{prefix}.{i}", network, "float32"))
        if not np.isfinite(members[-1].flat).all():
            raise ValueError(f"the tensors {prefix}.{i} hold numbers that are not finite")
    weights, columns = tuple(r.weight for r in records), tuple(r.columns for r in records)
    return Ensemble(tuple(members), weights, columns)


@dataclass(frozen=True)
class ScalesRecord:
    amounts: tuple[ScaleRecord, ...]
    knots: int
    factors: int
    growth: int = 0
    """With `knots` and `factors`, the rows of the intervals' tensors."""
    signed: bool = False
    """If not, the factors are those of the errors' sizes, as in version 1."""
    spread: tuple[MemberRecord, ...] = ()
    link: Literal["identity", "exp"] = "identity"
    lows: tuple[float, ...] = ()
    highs: tuple[float, ...] = ()
    kind: Literal["regression"] = "regression"

    @classmethod
    def of(cls, target: RegressionTarget, intervals: Intervals, tensors: Tensors) -> ScalesRecord:
        tables = {name: getattr(intervals, name) for name in _TABLES}
        tensors |= {f"intervals.{name}": table for name, table in tables.items() if table.size}
        return cls(
            ScaleRecord.all_of(target),
            len(intervals.knots),
            len(intervals.factors),
            len(intervals.growth),
            signed=True,
            spread=_members(intervals.spread, (), "spread", tensors) if intervals.spread else (),
            link="exp" if target.output.name == "exp" else "identity",
            lows=target.lows,
            highs=target.highs,
        )

    def restore(self, tensors: Tensors) -> tuple[Target, Intervals]:
        counts, targets = (self.knots, self.knots, self.factors, self.growth), len(self.amounts)
        knots, errors, factors, growth = (
            take(tensors, f"intervals.{name}", (count, targets), np.float64)
            if count
            else np.zeros((0, targets))
            for name, count in zip(_TABLES, counts, strict=True)
        )
        if len(self.lows) not in (0, targets):
            raise ValueError("each target needs one lowest and one highest prediction")
        loss = LOSSES["poisson" if self.link == "exp" else "squared_error"]
        target = scaled(RegressionTarget(("y",), loss), self.amounts)
        factors = factors if self.signed else mirrored(factors)
        spread = _ensemble(self.spread, "spread", tensors) if self.spread else None
        intervals = Intervals(knots, errors, factors, growth, spread)
        return replace(target, lows=self.lows, highs=self.highs), intervals


@dataclass(frozen=True)
class TextRecord:
    source: int
    words: tuple[str, ...]
    ngrams: int
    size: int

    @classmethod
    def of(cls, text: TextEmbedding, prefix: str, tensors: Tensors) -> TextRecord:
        tensors |= {f"{prefix}.{name}": getattr(text, name) for name in _TEXT_TABLES}
        return cls(text.source, text.words, len(text.ngrams), text.size)

    def restore(self, prefix: str, tensors: Tensors) -> TextEmbedding:
        shapes = (self.ngrams,), (self.ngrams, self.size), (self.size,)
        names = (f"{prefix}.{name}" for name in _TEXT_TABLES)
        tables = map(take, [tensors] * 3, names, shapes, ("uint32", "float32", "float32"))
        return TextEmbedding(self.source, self.words, *tables)


@dataclass(frozen=True)
class AutoDocument:
    format_version: int
    model: Literal["auto"]
    inputs: EmbeddedInputs | ImageInputs | MatrixInputs
    named: bool
    target: ClassesRecord | ScalesRecord
    members: tuple[MemberRecord, ...]
    held_out: HeldOut
    importances: tuple[float, ...] | None
    settings: dict[str, Any]
    importance_errors: tuple[float, ...] = ()
    profile: Profile | None = None
    texts: tuple[TextRecord, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.inputs, ImageInputs) and (self.inputs.scale != 1 or self.named):
            raise ValueError("an ensemble takes pixels as they are, and by position")
        if (self.importances is None) == isinstance(self.inputs, EmbeddedInputs):
            raise ValueError("each column of a table needs one importance")
        if not all(each.curve for each in self.members[:-1] or self.members):
            raise ValueError("each member needs a learning curve, unless it continues trends")

    @classmethod
    def of(cls, model: Model, version: int) -> tuple[AutoDocument, Tensors]:
        """The held-out sample and the notes are left out, since they quote the user's rows."""
        assert (
            isinstance(model.inputs, EmbeddedInputs | ImageInputs | MatrixInputs) and model.held_out
        )
        ensemble, target, intervals = model.ensemble, model.target, model.intervals
        tensors: Tensors = {}
        inputs, texts = model.inputs, []
        if isinstance(inputs, EmbeddedInputs):
            texts = [TextRecord.of(t, f"texts.{i}", tensors) for i, t in enumerate(inputs.texts)]
            inputs = replace(inputs, texts=())
        record: ClassesRecord | ScalesRecord
        if isinstance(target, ClassificationTarget):
            columns = tuple(map(ClassificationRecord.of, target.classes))
            record = ClassesRecord(target.names, columns, target.multilabel, target.decisions)
        else:
            assert intervals is not None
            record = ScalesRecord.of(target, intervals, tensors)
        document = cls(
            format_version=version,
            model="auto",
            inputs=inputs,
            texts=tuple(texts),
            named=model.named,
            target=record,
            members=_members(ensemble, model.curves, "members", tensors),
            held_out=model.held_out,
            importances=model.importances,
            importance_errors=model.importance_errors,
            settings={name: encode_setting(value, name) for name, value in model.settings.items()},
            profile=model.profile,
        )
        return document, tensors

    def restore(self, tensors: Tensors) -> Model:
        inputs, ensemble = self.inputs, _ensemble(self.members, "members", tensors)
        if isinstance(inputs, EmbeddedInputs):
            texts = (each.restore(f"texts.{i}", tensors) for i, each in enumerate(self.texts))
            inputs = replace(inputs, texts=tuple(texts))
        target, intervals = self.target.restore(tensors)
        return Model(
            inputs,
            ensemble,
            target,
            intervals,
            named=self.named,
            settings={name: decode_setting(value, name) for name, value in self.settings.items()},
            curves=tuple(each.curve for each in self.members if each.curve),
            held_out=self.held_out,
            importances=self.importances,
            importance_errors=self.importance_errors,
            profile=self.profile,
        )
