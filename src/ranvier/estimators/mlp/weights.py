"""`coefs_` and `intercepts_`: views of the parameters, until a user assigns other arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from operator import is_
from typing import Any

import numpy as np

from ranvier.engines.interface import Array, State
from ranvier.messages import InvalidArgumentError
from ranvier.network import Network, Parameters
from ranvier.training.state import TrainingState


def are_views(coefs: Sequence[Any], intercepts: Sequence[Any], parameters: Parameters) -> bool:
    return (
        len(coefs) == len(intercepts) == len(parameters.weights)
        and all(map(is_, coefs, parameters.weights))
        and all(map(is_, intercepts, parameters.biases))
    )


def checked_arrays(coefs: Any, intercepts: Any) -> tuple[list[Array], list[Array]]:
    """They must be numbers, in a chain of layers."""
    coefs, intercepts = _numbers(coefs, "coefs_"), _numbers(intercepts, "intercepts_")
    shapes = [each.shape for each in coefs]
    if not coefs or any(len(shape) != 2 or 0 in shape for shape in shapes):
        raise ValueError(f"coefs_ must hold a matrix for each layer; got the shapes {shapes}.")
    widths = [shape[1] for shape in shapes]
    if widths[:-1] != [shape[0] for shape in shapes[1:]]:
        raise ValueError(f"The shapes of coefs_ do not lead from one layer to the next: {shapes}.")
    if widths != [each.size for each in intercepts]:
        raise ValueError(
            f"intercepts_ must have the sizes {widths} to go with coefs_; "
            f"got the shapes {[each.shape for each in intercepts]}."
        )
    return coefs, [each.ravel() for each in intercepts]


def _numbers(arrays: Any, name: str) -> list[Array]:
    converted = [np.asarray(each) for each in arrays]
    if any(each.dtype.kind not in "biuf" for each in converted):
        raise TypeError(f"{name} must hold arrays of real numbers.")
    return converted


def resized(network: Network, coefs: Sequence[Array]) -> Network:
    """The network with the hidden widths of `coefs`, from which a user may have pruned units."""
    found = len(coefs), coefs[0].shape[0], coefs[-1].shape[1]
    wanted = len(network.layers), network.inputs, network.outputs
    if found != wanted:
        raise ValueError(
            f"coefs_ must have the model's layers, inputs and outputs, {wanted}; got {found}."
        )
    return Network(
        tuple(
            replace(layer, inputs=each.shape[0], outputs=each.shape[1])
            for layer, each in zip(network.layers, coefs, strict=True)
        )
    )


def fill(parameters: Parameters, coefs: list[Array], intercepts: list[Array]) -> Parameters:
    views = parameters.weights + parameters.biases
    for view, values in zip(views, coefs + intercepts, strict=True):
        view[:] = values
    return parameters


def current(coefs: Any, intercepts: Any, parameters: Parameters) -> Parameters:
    """What the arrays hold: the very `parameters` if they are its views, or else a new copy."""
    if are_views(coefs, intercepts, parameters):
        return parameters
    coefs, intercepts = checked_arrays(coefs, intercepts)
    return fill(Parameters(resized(parameters.network, coefs), parameters.dtype), coefs, intercepts)


def with_parameters(training: TrainingState, parameters: Parameters) -> TrainingState:
    """A copy, to be saved. After pruning, the moments no longer fit and are left out."""
    if parameters.network == training.state.parameters.network:
        return replace(training, state=replace(training.state, parameters=parameters))
    return replace(training, state=State(parameters), optimizer=None)


def resume_from(training: TrainingState, now: Parameters, network: Network, dtype: Any) -> None:
    """Bring `training` into line with the weights `now`, and with what the arguments call for."""
    state = training.state
    if now is state.parameters and network == now.network and dtype == now.dtype:
        return
    if _widths(network) != _widths(now.network):
        raise InvalidArgumentError(
            f"hidden_layer_sizes and the outputs come to the widths {_widths(network)}, but "
            f"training would resume from coefs_ of the widths {_widths(now.network)}."
        )
    if _widths(network) != _widths(state.parameters.network):
        state, training.optimizer = State(now), None
    moments = tuple(Parameters(network, dtype, moment.flat) for moment in state.moments)
    training.state = State(Parameters(network, dtype, now.flat), moments, state.steps)
    for i, (layer, before) in enumerate(zip(network.layers, now.network.layers, strict=True)):
        if before.has_bias and not layer.has_bias:
            for each in (training.state.parameters, *moments):
                each.biases[i][:] = 0


def _widths(network: Network) -> list[int]:
    return [layer.outputs for layer in network.layers]
