"""The constructor arguments that both estimators share: defaults, and which go together."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from ranvier.estimators.rules import only_with, refuse
from ranvier.formulas import Activation, Loss
from ranvier.messages import InvalidArgumentError
from ranvier.training.state import Epoch

Callback: TypeAlias = Callable[[Any, Epoch], object]
"""`callback(model, epoch)`, which may return True to stop training."""


@dataclass(eq=False, repr=False)
class Arguments:
    """
    hidden_layer_sizes : int, sequence of int or "auto", default=(100,)
        The width of each hidden layer. "auto" is one layer, 1.5 times as wide as the input.
    activation : str, Activation, or one for each hidden layer, default="relu"
        "identity", "relu", "leaky_relu", "logistic", "tanh", "arctan", "gudermannian",
        "smoothstep", "softsign", "erf", "elu", "selu", "gelu", "silu", "mish", "hardswish" or
        "softplus".
    solver : {"adam", "adamw", "sgd", "adagrad", "rmsprop", "lbfgs"}, default="adam"
    alpha : float, default=1e-4
        The L2 penalty on weights, divided by the batch's rows.
    batch_size : int, "auto" or "full", default="auto"
        "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive", "harmonic", "cosine"}
        How the learning rate changes between epochs. "invscaling" and "adaptive" are for "sgd".
    learning_rate_init : float, default=1e-3
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs, or iterations of "lbfgs".
    shuffle : bool, default=True
    random_state : int, RandomState or None, default=None
    tol, n_iter_no_change : float and int, default=1e-4 and 10
        Stop after more than `n_iter_no_change` epochs in a row that gain less than `tol`.
    verbose : bool, default=False
        Show a progress bar or, off a terminal, a line an epoch.
    warm_start : bool, default=False
        Start `fit` from the current weights.
    momentum, nesterovs_momentum : float and bool, default=0.9 and True
        For "sgd".
    early_stopping, validation_fraction : bool and float, default=False and 0.1
        Stop by the score on validation rows, and keep the best epoch's weights.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999 and 1e-8
        For "adam" and "adamw". "adagrad" and "rmsprop" use `epsilon` too.
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".
    rho : float, default=0.9
        The share of its running mean that "rmsprop" keeps at each step.
    weight_decay : float, default=0.01
        Each step of "adamw" shrinks the weights by this times the learning rate.
    max_gradient_norm : float or None, default=None
        Shorten each batch's gradient to at most this length.
    dropout : float, or one for each hidden layer, default=0
    init, init_scale : {"glorot", "he", "normal", "uniform"} and float, default="glorot" and 1
        The scale is the deviation of "normal", the half-width of "uniform", or else a factor.
    fit_intercept : bool, or one for each layer, default=True
    stopping_metric : "auto", "loss", the name of a scorer, or a scorer, default="auto"
        The score on validation rows. "auto" is accuracy or R².
    callbacks : callable, sequence of callables or None, default=None
        `callback(model, epoch)` runs after each epoch, and returns True to stop.
    precision : {"auto", "bfloat16", "float32", "float64"}, default="auto"
        "auto" is float32 when that holds the input's type exactly. "bfloat16" keeps float32
        weights and multiplies in bfloat16 on AMD processors with `avx512_bf16`; elsewhere it warns.
    n_jobs : int or None, default=None
        The most threads. None is as many of the allowed cores as pay.
    engine : {"auto", "cpu", "reference"}, default="auto"
    device : {"cpu", "cuda", "cuda:N"}, default="cpu"
        Where to train. The model also predicts on a machine without that GPU.
    max_memory : int, str or None, default=None
        The most memory for rows from files or memory maps, in bytes or like "2GB". More are
        streamed from disk. None is half of the machine's, or of the container's.
    checkpoint : path or None, default=None
        A file to save training in, from which the same call resumes. In a folder, each fit
        keeps a file of its own.
    checkpoint_interval : float or None, default=None
        Seconds between checkpoints. None is 30, or more where that would cost over 1% of the time.
    """

    loss: str | Loss = "squared_error"
    hidden_layer_sizes: int | Sequence[int] | str = (100,)
    activation: str | Activation | Sequence[str | Activation] = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000

    rho: float = 0.9
    weight_decay: float = 0.01
    max_gradient_norm: float | None = None
    dropout: float | Sequence[float] = 0.0
    init: str = "glorot"
    init_scale: float = 1.0
    fit_intercept: bool | Sequence[bool] = True
    stopping_metric: str | Callable[..., float] = "auto"
    callbacks: Callback | Sequence[Callback] | None = None
    precision: str = "auto"
    n_jobs: int | None = None
    engine: str = "auto"
    device: str = "cpu"
    max_memory: int | str | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_interval: float | None = None


def check_solver(arguments: Arguments) -> None:
    """Combinations that scikit-learn accepts stay legal, even where it ignores one side."""
    only_with(arguments, "engine", Arguments.engine, "device", "cpu")
    only_with(arguments, "rho", Arguments.rho, "solver", "rmsprop")
    if arguments.weight_decay:
        only_with(arguments, "weight_decay", Arguments.weight_decay, "solver", "adamw")
    for_sgd = arguments.learning_rate in ("invscaling", "adaptive")
    if for_sgd and arguments.solver not in ("sgd", "adam", "lbfgs"):
        refuse(arguments, "learning_rate", "solver")
    if arguments.solver == "lbfgs":
        if arguments.learning_rate in ("harmonic", "cosine"):
            refuse(arguments, "learning_rate", "solver")
        if np.any(arguments.dropout):
            refuse(arguments, "dropout", "solver")
        if arguments.max_gradient_norm is not None:
            refuse(arguments, "max_gradient_norm", "solver")
        if arguments.checkpoint is not None:  # SciPy keeps its past steps to itself.
            refuse(arguments, "checkpoint", "solver")


def check_incremental(arguments: Arguments) -> None:
    if arguments.early_stopping:
        raise InvalidArgumentError("partial_fit does not support early_stopping=True")
    if arguments.checkpoint is not None:
        raise InvalidArgumentError(
            "partial_fit does not support checkpoint: between calls, `save` keeps all that it "
            "takes to resume."
        )
    if arguments.learning_rate == "cosine":
        raise InvalidArgumentError(
            "partial_fit does not support learning_rate='cosine', which falls to zero at the last "
            "epoch: partial_fit cannot know which call is the last. 'harmonic' needs no end."
        )
