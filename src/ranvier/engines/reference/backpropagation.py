"""Backpropagation for one batch. Every array has one row for each example."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ranvier.engines.interface import Array, Rows
from ranvier.network import Parameters


class Visit(NamedTuple):
    """What the forward pass leaves behind in one layer, for the backward pass to use."""

    x: Rows
    """The layer's input."""
    z: Array
    """Its weighted sums."""
    a: Array
    """Their activations."""
    kept: Array | float
    """Dropout's factor on each activation: 1 when there is no dropout."""


def forward(parameters: Parameters, x: Rows, kept: Sequence[Array | float] = ()) -> list[Visit]:
    visits = []
    for i, layer in enumerate(parameters.network.layers):
        z = x @ parameters.weights[i] + parameters.biases[i]
        a = layer.activation.value(z)
        visits.append(Visit(x, z, a, kept[i] if kept else 1.0))
        x = a * visits[i].kept
    return visits


def backward(parameters: Parameters, visits: list[Visit], delta: Array) -> list[Array]:
    """Each layer's delta, the gradient of the loss by its z, from the last layer's."""
    deltas = [delta]
    for i in range(len(visits) - 1, 0, -1):
        below, activation = visits[i - 1], parameters.network.layers[i - 1].activation
        upstream = delta @ parameters.weights[i].T
        delta = upstream * below.kept * activation.slope(below.z, below.a)
        deltas.insert(0, delta)
    return deltas


def gradient(parameters: Parameters, visits: list[Visit], deltas: list[Array]) -> Parameters:
    """The gradient of the batch's summed loss by every weight and bias."""
    total = Parameters(parameters.network, parameters.dtype)
    for i, layer in enumerate(parameters.network.layers):
        total.weights[i][:] = visits[i].x.T @ deltas[i]
        if layer.has_bias:
            total.biases[i][:] = deltas[i].sum(axis=0)
    return total
