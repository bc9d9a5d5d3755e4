"""From an estimator's arguments to a network, its first weights and a training config."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ranvier.engines.interface import StepConfig
from ranvier.estimators.mlp.arguments import Arguments
from ranvier.estimators.rules import as_list, is_sequence, refuse
from ranvier.formulas import optimizers, schedules
from ranvier.formulas.activations import ACTIVATIONS, Activation
from ranvier.messages import InvalidArgumentError
from ranvier.model import Target
from ranvier.network import Layer, Network, Parameters
from ranvier.network.initial import INITS, initial_parameters
from ranvier.resources import total_memory
from ranvier.training.loop import TrainingConfig

AUTO_BATCH = 200
NARROWEST_AUTO, WIDEST_AUTO = 16, 1024


class NetworkTooLargeError(MemoryError, ValueError):
    """Training would need more memory than the machine has."""


def _hidden_widths(arguments: Arguments, inputs: int) -> list[int]:
    if isinstance(arguments.hidden_layer_sizes, str):
        return [min(max(round(1.5 * inputs), NARROWEST_AUTO), WIDEST_AUTO)]
    return [int(width) for width in as_list(arguments.hidden_layer_sizes)]


def _for_each(arguments: Arguments, name: str, count: int, what: str) -> list[Any]:
    value = getattr(arguments, name)
    if not is_sequence(value):
        return [value] * count
    if len(value) != count:
        raise InvalidArgumentError(
            f"{name} must be one value, or one for each of the {count} {what}; got {len(value)}."
        )
    return list(value)


def _activation(choice: str | Activation) -> Activation:
    return ACTIVATIONS[choice] if isinstance(choice, str) else choice


def network(
    arguments: Arguments, inputs: int, outputs: int, hidden: Sequence[int] | None = None
) -> Network:
    hidden = _hidden_widths(arguments, inputs) if hidden is None else hidden
    activations = _for_each(arguments, "activation", len(hidden), "hidden layers")
    dropouts = _for_each(arguments, "dropout", len(hidden), "hidden layers")
    biases = _for_each(arguments, "fit_intercept", len(hidden) + 1, "layers, the last included")
    if not hidden and np.any(arguments.dropout):
        refuse(arguments, "dropout", "hidden_layer_sizes")
    layers = []
    for width, activation, bias, dropout in zip(
        hidden, activations, biases, dropouts, strict=False
    ):
        layers.append(Layer(inputs, width, _activation(activation), bool(bias), float(dropout)))
        inputs = width
    return Network((*layers, Layer(inputs, outputs, has_bias=bool(biases[-1]))))


def first_weights(
    arguments: Arguments, network: Network, dtype: np.dtype[Any], random: np.random.RandomState
) -> Parameters:
    scales = [float(arguments.init_scale)] * len(network.layers)
    if arguments.init == "glorot":
        # scikit-learn has 2 for Glorot's 6 in a logistic network, in its output layer too.
        choices = as_list(arguments.activation) or ["identity"]
        for i in range(len(scales)):
            if _activation(choices[min(i, len(choices) - 1)]) == ACTIVATIONS["logistic"]:
                scales[i] *= math.sqrt(2 / 6)
    return initial_parameters(network, dtype, random, INITS[arguments.init], scales)


def optimizer(arguments: Arguments) -> optimizers.Optimizer:
    match arguments.solver:
        case "adam" | "adamw":
            return optimizers.Adam(
                float(arguments.beta_1), float(arguments.beta_2), float(arguments.epsilon)
            )
        case "adagrad":
            return optimizers.AdaGrad(float(arguments.epsilon))
        case "rmsprop":
            return optimizers.RMSProp(float(arguments.rho), float(arguments.epsilon))
        case "sgd" if arguments.momentum:
            kind = optimizers.Nesterov if arguments.nesterovs_momentum else optimizers.Momentum
            return kind(float(arguments.momentum))
        case _:
            return optimizers.SGD()


def _schedule(arguments: Arguments) -> schedules.Schedule:
    rate = float(arguments.learning_rate_init)
    match arguments.learning_rate:
        case "harmonic":
            return schedules.Harmonic(rate)
        case "cosine":
            return schedules.Cosine(rate, int(arguments.max_iter))
        case "invscaling" if arguments.solver == "sgd":
            return schedules.InverseScaling(rate, float(arguments.power_t))
        case "adaptive" if arguments.solver == "sgd":
            return schedules.Adaptive(rate)
        case _:
            return schedules.Schedule(rate)


def _batch_size(arguments: Arguments, rows: int, incremental: bool) -> int:
    if arguments.solver == "lbfgs" or arguments.batch_size == "full":
        size = rows
    else:
        size = AUTO_BATCH if arguments.batch_size == "auto" else int(arguments.batch_size)
    if incremental:  # Not cut to the rows, so that chunks of many sizes share one trainer.
        return min(size, max(rows, AUTO_BATCH))
    if size > rows and arguments.batch_size != "auto":
        warnings.warn(f"batch_size={size} is clipped to the {rows} training rows.", stacklevel=7)
    return min(size, rows)


def training_config(
    arguments: Arguments, target: Target, rows: int, dropout_seed: int, incremental: bool
) -> TrainingConfig:
    for name, setting in target.loss.settings:
        if np.ndim(setting) and np.shape(setting) != (target.outputs,):
            raise InvalidArgumentError(
                f"The setting {name} of loss={target.loss!r} must be one number, or one for each "
                f"of the {target.outputs} outputs; got {setting!r}."
            )
    step_config = StepConfig(
        target.loss,
        optimizer(arguments),
        _batch_size(arguments, rows, incremental),
        float(arguments.alpha),
        float(arguments.weight_decay) if arguments.solver == "adamw" else 0.0,
        None if arguments.max_gradient_norm is None else float(arguments.max_gradient_norm),
        dropout_seed,
        bfloat16=arguments.precision == "bfloat16",
    )
    # L-BFGS has its own test of convergence, on the gradient.
    counts_stalls = arguments.solver != "lbfgs" or arguments.early_stopping
    return TrainingConfig(
        step_config,
        _schedule(arguments),
        epochs=1 if incremental else int(arguments.max_iter),
        shuffle=bool(arguments.shuffle),
        tolerance=float(arguments.tol),
        patience=arguments.n_iter_no_change if counts_stalls else math.inf,
        early_stopping=bool(arguments.early_stopping),
        loss_scale=target.loss_scale,
        max_evaluations=int(arguments.max_fun) if arguments.solver == "lbfgs" else None,
    )


def check_memory(arguments: Arguments, network: Network, dtype: np.dtype[Any]) -> None:
    """Refuse now what the system would otherwise grant, and later kill the process for using."""
    # The weights and moments, an engine's copy of each, and a gradient for each of two threads.
    per_parameter = (2 * (1 + optimizer(arguments).n_moments) + 2) * dtype.itemsize
    if arguments.solver == "lbfgs":
        per_parameter += 35 * 8  # SciPy's ten pairs of past steps, its bounds and its workspace.
    needed = network.n_parameters * per_parameter
    if needed > total_memory():
        raise NetworkTooLargeError(
            f"hidden_layer_sizes={arguments.hidden_layer_sizes!r} gives {network.n_parameters:,} "
            f"parameters, which need about {needed >> 20:,} MiB of memory to train. "
            f"There are {int(total_memory()) >> 20:,} MiB."
        )
