"""Weight initialisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ranvier.network.layers import Layer, Network
from ranvier.network.parameters import Parameters

Draw: TypeAlias = Callable[[np.random.RandomState, Layer, float, tuple[int, ...]], NDArray[Any]]
"""Draws a layer's weights or its bias, given a scale and the shape to fill."""


def uniform(
    random: np.random.RandomState, layer: Layer, scale: float, shape: tuple[int, ...]
) -> NDArray[Any]:
    return random.uniform(-scale, scale, shape)


def normal(
    random: np.random.RandomState, layer: Layer, scale: float, shape: tuple[int, ...]
) -> NDArray[Any]:
    return random.normal(0, scale, shape)


def glorot(
    random: np.random.RandomState, layer: Layer, scale: float, shape: tuple[int, ...]
) -> NDArray[Any]:
    """Keeps the variance of both passes about level (Glorot and Bengio, 2010)."""
    return uniform(random, layer, scale * math.sqrt(6 / (layer.inputs + layer.outputs)), shape)


def he(
    random: np.random.RandomState, layer: Layer, scale: float, shape: tuple[int, ...]
) -> NDArray[Any]:
    """Makes up for the half that ReLU cuts off (He et al., 2015). Biases start at zero."""
    if len(shape) == 1:
        return np.zeros(shape)
    return normal(random, layer, scale * math.sqrt(2 / layer.inputs), shape)


INITS: dict[str, Draw] = {draw.__name__: draw for draw in (glorot, he, normal, uniform)}


def initial_parameters(
    network: Network,
    dtype: DTypeLike,
    random: np.random.RandomState,
    draw: Draw,
    scales: Sequence[float],
) -> Parameters:
    """Layer by layer, weights before biases, and always in float64, so that a seed gives the same
    start in either precision. `scales` has an entry for each layer."""
    parameters = Parameters(network, dtype)
    for layer, scale, weights, bias in zip(
        network.layers, scales, parameters.weights, parameters.biases, strict=True
    ):
        weights[:] = draw(random, layer, scale, weights.shape)
        if layer.has_bias:
            bias[:] = draw(random, layer, scale, bias.shape)
    return parameters
