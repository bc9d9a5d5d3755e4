"""`coefs_` and `intercepts_`: views of the parameters, until a user assigns other arrays."""

from __future__ import annotations

from dataclasses import replace
from operator import is_
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.engines.interface import Array
from ranvier.network import Network, Parameters

if TYPE_CHECKING:
    from ranvier.estimators.base import MLP


def are_views(model: MLP, parameters: Parameters) -> bool:
    coefs, intercepts = model.coefs_, model.intercepts_
    return (
        len(coefs) == len(intercepts) == len(parameters.weights)
        and all(map(is_, coefs, parameters.weights))
        and all(map(is_, intercepts, parameters.biases))
    )


def assigned_arrays(model: MLP) -> tuple[list[Array], list[Array]]:
    """`coefs_` and `intercepts_`, checked to be numbers in a chain of layers."""
    coefs, intercepts = _numbers(model.coefs_, "coefs_"), _numbers(model.intercepts_, "intercepts_")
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


def resized(network: Network, coefs: list[Array]) -> Network:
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
    for view, values in zip(
        parameters.weights + parameters.biases, coefs + intercepts, strict=True
    ):
        view[:] = values
    return parameters


def current_parameters(model: MLP) -> Parameters:
    """What `coefs_` and `intercepts_` now hold: the model's own parameters, or else a new copy."""
    parameters = model._run.state.parameters
    if are_views(model, parameters):
        return parameters
    coefs, intercepts = assigned_arrays(model)
    return fill(Parameters(resized(parameters.network, coefs), parameters.dtype), coefs, intercepts)
