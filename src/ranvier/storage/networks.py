"""A network in the model file: a record for each layer, and two tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ranvier.network import Layer, Network, Parameters
from ranvier.storage.formulas import ActivationRecord

Tensors: TypeAlias = dict[str, NDArray[Any]]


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


def restore_network(records: Sequence[LayerRecord]) -> Network:
    return Network(
        tuple(
            Layer(
                each.inputs, each.outputs, each.activation.restore(), each.trains_bias, each.dropout
            )
            for each in records
        )
    )


def tensors_of(parameters: Parameters, prefix: str) -> Tensors:
    weights = {f"{prefix}.{i}.weights": each for i, each in enumerate(parameters.weights)}
    return weights | {f"{prefix}.{i}.bias": each for i, each in enumerate(parameters.biases)}


def take_parameters(tensors: Tensors, prefix: str, network: Network, dtype: str) -> Parameters:
    """Sizes are checked against the tensors before any memory is reserved on their word."""
    layers = list(enumerate(network.layers))
    shapes: dict[str, tuple[int, ...]] = {
        **{f"{prefix}.{i}.weights": (layer.inputs, layer.outputs) for i, layer in layers},
        **{f"{prefix}.{i}.bias": (layer.outputs,) for i, layer in layers},
    }
    found = {name: take(tensors, name, shape, dtype) for name, shape in shapes.items()}
    parameters = Parameters(network, dtype)
    for name, view in tensors_of(parameters, prefix).items():
        view[:] = found[name]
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
