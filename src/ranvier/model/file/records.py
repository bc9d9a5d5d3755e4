"""What both kinds of document hold: layers, embeddings, classes and scales, and their tensors."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from itertools import repeat
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ranvier.data.target_columns import Label
from ranvier.model.targets import RegressionTarget
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import Block, CategoricalEmbedding, NumericalEmbedding
from ranvier.network.layers import Key
from ranvier.serialization.records import ActivationRecord

Tensors: TypeAlias = dict[str, NDArray[Any]]

_NUMERIC_TYPES = {
    np.dtype(code).name for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
}


@dataclass(frozen=True)
class ClassificationRecord:
    classes: tuple[Label, ...]
    class_type: str
    """NumPy's name for the type of the classes, or "text"."""
    multilabel: bool
    sparse: bool
    kind: Literal["classification"] = "classification"

    @classmethod
    def of(
        cls, classes: NDArray[Any], multilabel: bool = False, sparse: bool = False
    ) -> ClassificationRecord:
        labels = classes.tolist()
        class_type = "text" if isinstance(labels[0], str) else classes.dtype.name
        if class_type == "object":
            class_type = np.array(labels).dtype.name
        return cls(tuple(labels), class_type, multilabel, sparse)

    def class_array(self) -> NDArray[Any]:
        if self.class_type in ("text", *_NUMERIC_TYPES):
            with np.errstate(all="ignore"), suppress(OverflowError, ValueError):
                dtype = str if self.class_type == "text" else self.class_type
                classes = np.array(self.classes, dtype)
                are_distinct = len(set(self.classes)) == len(classes)
                if are_distinct and classes.tolist() == list(self.classes):
                    return classes
        raise ValueError("the classes are not distinct values of their stated type")


@dataclass(frozen=True)
class ScaleRecord:
    """One regression target. The network learns (y - mean) / scale."""

    name: str
    mean: float
    scale: float
    unit: str = ""
    kind: Literal["regression"] = "regression"

    @classmethod
    def all_of(cls, target: RegressionTarget) -> tuple[ScaleRecord, ...]:
        units = target.units or repeat("")
        return tuple(map(cls, target.names, target.means, target.scales, units))


def scaled(target: RegressionTarget, records: Sequence[ScaleRecord]) -> RegressionTarget:
    names, means, scales, units, _ = zip(*map(astuple, records), strict=True)
    return replace(target, names=names, means=means, scales=scales, units=units)


@dataclass(frozen=True)
class LayerRecord:
    inputs: int
    outputs: int
    activation: ActivationRecord
    trains_bias: bool
    dropout: float

    @classmethod
    def of(cls, layer: Layer) -> LayerRecord:
        activation = ActivationRecord.of(layer.activation)
        return cls(layer.inputs, layer.outputs, activation, layer.has_bias, layer.dropout)


@dataclass(frozen=True)
class NumericalEmbeddingRecord:
    columns: int
    units: int
    size: int
    activation: ActivationRecord
    kind: Literal["curves"] = "curves"

    def restore(self) -> NumericalEmbedding:
        return NumericalEmbedding(self.columns, self.units, self.size, self.activation.restore())


@dataclass(frozen=True)
class CategoricalEmbeddingRecord:
    counts: tuple[int, ...]
    size: int
    kind: Literal["lookups"] = "lookups"

    def restore(self) -> CategoricalEmbedding:
        return CategoricalEmbedding(self.counts, self.size)


def block_record(block: Block) -> NumericalEmbeddingRecord | CategoricalEmbeddingRecord:
    if isinstance(block, CategoricalEmbedding):
        return CategoricalEmbeddingRecord(block.counts, block.size)
    activation = ActivationRecord.of(block.activation)
    return NumericalEmbeddingRecord(block.columns, block.units, block.size, activation)


def restore_network(
    records: Sequence[LayerRecord],
    embedding: Sequence[NumericalEmbeddingRecord | CategoricalEmbeddingRecord] = (),
) -> Network:
    return Network(
        tuple(
            Layer(
                each.inputs, each.outputs, each.activation.restore(), each.trains_bias, each.dropout
            )
            for each in records
        ),
        tuple(block.restore() for block in embedding),
    )


def _name(prefix: str, key: Key) -> str:
    return f"{prefix}.{key[1]}.{key[0]}"


def tensors_of(parameters: Parameters, prefix: str) -> Tensors:
    """An array with nothing in it gets no tensor."""
    return {_name(prefix, key): array for key, array in parameters.arrays.items() if array.size}


def take_parameters(tensors: Tensors, prefix: str, network: Network, dtype: str) -> Parameters:
    """Sizes are checked against the tensors before any memory is reserved on their word."""
    shapes = {key: shape for key, shape in network.shapes.items() if all(shape)}
    found = {key: take(tensors, _name(prefix, key), shape, dtype) for key, shape in shapes.items()}
    parameters = Parameters(network, dtype)
    for key, values in found.items():
        parameters.arrays[key][:] = values
    return parameters


def take(tensors: Tensors, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Remove a tensor, which must be just as the document describes it."""
    if name not in tensors:
        raise ValueError(f"the tensor {name} is missing")
    tensor = tensors.pop(name)
    if tensor.shape != shape or tensor.dtype != dtype:
        raise ValueError(
            f"the tensor {name} should be {np.dtype(dtype)} of shape {shape}, but is "
            f"{tensor.dtype} of shape {tensor.shape}"
        )
    return tensor
