"""The shape of a network, without its numbers."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from ranvier.formulas.activations import ACTIVATIONS, Activation


@dataclass(frozen=True)
class Layer:
    """`activation(x @ weights + bias)`, of which training then drops a share `dropout`."""

    inputs: int
    outputs: int
    activation: Activation = ACTIVATIONS["identity"]
    has_bias: bool = True
    """Without one, the bias array still exists, but training leaves it alone."""
    dropout: float = 0.0


@dataclass(frozen=True)
class Network:
    """Layers in a chain. The last gives raw scores, for a loss or an output function to read."""

    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        if not self.layers or min(min(each.inputs, each.outputs) for each in self.layers) < 1:
            raise ValueError("a network needs a layer, and each layer an input and an output")
        if any(one.outputs != other.inputs for one, other in pairwise(self.layers)):
            raise ValueError("each layer must have as many inputs as the one before has outputs")
        if not all(0 <= layer.dropout < 1 for layer in self.layers):
            raise ValueError("dropout must be at least 0 and less than 1")
        if self.layers[-1].activation != ACTIVATIONS["identity"] or self.layers[-1].dropout:
            raise ValueError("the last layer gives raw scores: it has no activation and no dropout")

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs

    @property
    def n_parameters(self) -> int:
        return sum((layer.inputs + 1) * layer.outputs for layer in self.layers)
