"""The shape of a network, without its numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

from ranvier.formulas.activations import ACTIVATIONS, Activation
from ranvier.network.embedding import Block

Key: TypeAlias = tuple[str, int]
"""Names an array of parameters: its kind, and the index of its layer or embedding block."""


@dataclass(frozen=True)
class Layer:
    """`activation(x @ weights + bias)`, of which training then drops a fraction `dropout`."""

    inputs: int
    outputs: int
    activation: Activation = ACTIVATIONS["identity"]
    has_bias: bool = True
    """Without one, the bias array still exists, but training leaves it alone."""
    dropout: float = 0.0


@dataclass(frozen=True)
class Network:
    """Layers in a chain. The last gives logits, for a loss or an output function to read."""

    layers: tuple[Layer, ...]
    embedding: tuple[Block, ...] = ()
    """If there are blocks, the inputs pass through them on their way to the first layer."""

    def __post_init__(self) -> None:
        if not self.layers or min(min(each.inputs, each.outputs) for each in self.layers) < 1:
            raise ValueError("a network needs a layer, and each layer an input and an output")
        if any(one.outputs != other.inputs for one, other in pairwise(self.layers)):
            raise ValueError("each layer must have as many inputs as the one before has outputs")
        if self.embedding and sum(each.outputs for each in self.embedding) != self.layers[0].inputs:
            raise ValueError(
                "the embedding must have as many outputs as the first layer has inputs"
            )
        if not all(0 <= layer.dropout < 1 for layer in self.layers):
            raise ValueError("dropout must be at least 0 and less than 1")
        if self.layers[-1].activation != ACTIVATIONS["identity"] or self.layers[-1].dropout:
            raise ValueError("the last layer gives logits: it has no activation and no dropout")

    @cached_property
    def inputs(self) -> int:
        return sum(block.inputs for block in self.embedding) or self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs

    @property
    def shapes(self) -> dict[Key, tuple[int, ...]]:
        """Every array of parameters: all the weights, all the biases, then the embedding's."""
        layers, blocks = list(enumerate(self.layers)), enumerate(self.embedding)
        return {
            **{("weights", i): (layer.inputs, layer.outputs) for i, layer in layers},
            **{("bias", i): (layer.outputs,) for i, layer in layers},
            **{(name, i): shape for i, block in blocks for name, shape in block.shapes.items()},
        }

    @property
    def n_parameters(self) -> int:
        return sum(map(math.prod, self.shapes.values()))
