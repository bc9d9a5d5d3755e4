"""From an estimator's arguments to a network, its first weights and a plan for training it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ranvier.engines.interface import Recipe
from ranvier.estimators.arguments import Arguments
from ranvier.estimators.rules import is_sequence, refuse
from ranvier.estimators.tasks import Task
from ranvier.formulas import optimizers, schedules
from ranvier.formulas.activations import ACTIVATIONS, Activation
from ranvier.messages import InvalidArgumentError
from ranvier.network import Layer, Network, Parameters
from ranvier.network.initial import INITS, initial_parameters
from ranvier.resources import total_memory
from ranvier.training.loop import TrainingConfig

AUTO_BATCH = 200
NARROWEST_AUTO, WIDEST_AUTO = 16, 1024


class NetworkTooLargeError(MemoryError, ValueError):
    """Training would need more memory than the machine has."""


def as_list(value: Any) -> list[Any]:
    return list(value) if is_sequence(value) else [value]


def hidden_widths(model: Arguments, inputs: int) -> list[int]:
    if isinstance(model.hidden_layer_sizes, str):
        return [min(max(round(1.5 * inputs), NARROWEST_AUTO), WIDEST_AUTO)]
    return [int(width) for width in as_list(model.hidden_layer_sizes)]


def _for_each(model: Arguments, name: str, count: int, what: str) -> list[Any]:
    value = getattr(model, name)
    if not is_sequence(value):
        return [value] * count
    if len(value) != count:
        raise InvalidArgumentError(
            f"{name} must be one value, or one for each of the {count} {what}; got {len(value)}."
        )
    return list(value)


def _activation(choice: str | Activation) -> Activation:
    return ACTIVATIONS[choice] if isinstance(choice, str) else choice


def design_network(model: Arguments, inputs: int, hidden: Sequence[int], outputs: int) -> Network:
    activations = _for_each(model, "activation", len(hidden), "hidden layers")
    dropouts = _for_each(model, "dropout", len(hidden), "hidden layers")
    biases = _for_each(model, "fit_intercept", len(hidden) + 1, "layers, the last included")
    if not hidden and np.any(model.dropout):
        refuse(model, "dropout", "hidden_layer_sizes")
    layers = []
    for width, activation, bias, dropout in zip(
        hidden, activations, biases, dropouts, strict=False
    ):
        layers.append(Layer(inputs, width, _activation(activation), bool(bias), float(dropout)))
        inputs = width
    return Network((*layers, Layer(inputs, outputs, has_bias=bool(biases[-1]))))


def first_weights(
    model: Arguments, network: Network, dtype: np.dtype[Any], random: np.random.RandomState
) -> Parameters:
    scales = [float(model.init_scale)] * len(network.layers)
    if model.init == "glorot":
        # scikit-learn has 2 for Glorot's 6 in a logistic network, in its output layer too.
        choices = as_list(model.activation) or ["identity"]
        for i in range(len(scales)):
            if _activation(choices[min(i, len(choices) - 1)]) == ACTIVATIONS["logistic"]:
                scales[i] *= math.sqrt(2 / 6)
    return initial_parameters(network, dtype, random, INITS[model.init], scales)


def design_optimizer(model: Arguments) -> optimizers.Optimizer:
    match model.solver:
        case "adam" | "adamw":
            return optimizers.Adam(float(model.beta_1), float(model.beta_2), float(model.epsilon))
        case "adagrad":
            return optimizers.AdaGrad(float(model.epsilon))
        case "rmsprop":
            return optimizers.RMSProp(float(model.rho), float(model.epsilon))
        case "sgd" if model.momentum:
            kind = optimizers.Nesterov if model.nesterovs_momentum else optimizers.Momentum
            return kind(float(model.momentum))
        case _:
            return optimizers.SGD()


def _schedule(model: Arguments) -> schedules.Schedule:
    rate = float(model.learning_rate_init)
    match model.learning_rate:
        case "harmonic":
            return schedules.Harmonic(rate)
        case "cosine":
            return schedules.Cosine(rate, int(model.max_iter))
        case "invscaling" if model.solver == "sgd":
            return schedules.InverseScaling(rate, float(model.power_t))
        case "adaptive" if model.solver == "sgd":
            return schedules.Adaptive(rate)
        case _:
            return schedules.Schedule(rate)


def _batch_size(model: Arguments, rows: int, incremental: bool) -> int:
    if model.solver == "lbfgs" or model.batch_size == "full":
        size = rows
    else:
        size = AUTO_BATCH if model.batch_size == "auto" else int(model.batch_size)
    if incremental:  # Not cut to the rows, so that chunks of many sizes share one trainer.
        return min(size, max(rows, AUTO_BATCH))
    if size > rows and model.batch_size != "auto":
        warnings.warn(f"batch_size={size} is clipped to the {rows} training rows.", stacklevel=6)
    return min(size, rows)


def design_plan(
    model: Arguments, task: Task, rows: int, dropout_seed: int, incremental: bool
) -> TrainingConfig:
    for name, setting in task.loss.settings:
        if np.ndim(setting) and np.shape(setting) != (task.outputs,):
            raise InvalidArgumentError(
                f"The setting {name} of loss={task.loss!r} must be one number, or one for each of "
                f"the {task.outputs} outputs; got {setting!r}."
            )
    recipe = Recipe(
        task.loss,
        design_optimizer(model),
        _batch_size(model, rows, incremental),
        float(model.alpha),
        float(model.weight_decay) if model.solver == "adamw" else 0.0,
        None if model.max_gradient_norm is None else float(model.max_gradient_norm),
        dropout_seed,
        bfloat16=model.precision == "bfloat16",
    )
    # L-BFGS has its own test of convergence, on the gradient.
    counts_stalls = model.solver != "lbfgs" or model.early_stopping
    return TrainingConfig(
        recipe,
        _schedule(model),
        epochs=1 if incremental else int(model.max_iter),
        shuffle=bool(model.shuffle),
        tolerance=float(model.tol),
        patience=model.n_iter_no_change if counts_stalls else math.inf,
        early_stopping=bool(model.early_stopping),
        loss_scale=task.loss_scale,
        max_evaluations=int(model.max_fun) if model.solver == "lbfgs" else None,
    )


def check_memory(model: Arguments, network: Network, dtype: np.dtype[Any]) -> None:
    """Refuse now what the system would otherwise grant, and later kill the process for using."""
    # The weights and moments, an engine's copy of each, and a gradient for each of two threads.
    per_parameter = (2 * (1 + design_optimizer(model).n_moments) + 2) * dtype.itemsize
    if model.solver == "lbfgs":
        per_parameter += 35 * 8  # SciPy's ten pairs of past steps, its bounds and its workspace.
    needed = network.n_parameters * per_parameter
    if needed > total_memory():
        raise NetworkTooLargeError(
            f"hidden_layer_sizes={model.hidden_layer_sizes!r} gives {network.n_parameters:,} "
            f"parameters, which need about {needed >> 20:,} MiB of memory to train. "
            f"There are {int(total_memory()) >> 20:,} MiB."
        )
