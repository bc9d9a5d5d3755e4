"""The story of `fit` and `partial_fit`: check, set up, train, publish; or else change nothing."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

import ranvier
from ranvier.data.stream import DiskCache
from ranvier.engines import choose_engine
from ranvier.engines.interface import Array, Examples, Order, Recipe, Rows, State, Trainer
from ranvier.estimators import design, holdout
from ranvier.estimators.holdout import Dataset
from ranvier.estimators.inputs import (
    NAMED_PRECISIONS,
    PRECISION_FOR,
    check_targets,
    check_weights,
    is_mapped,
    is_path,
    rows_to_learn,
)
from ranvier.estimators.prediction import Cache, engine_name, threads_for
from ranvier.estimators.rules import check_incremental
from ranvier.estimators.weights import current_parameters
from ranvier.messages import InvalidArgumentError
from ranvier.network import Network, Parameters
from ranvier.resources import Budget
from ranvier.training import checkpoint, loop
from ranvier.training.checkpoint import Checkpointer, Fingerprint
from ranvier.training.loop import StopReason, TrainingConfig
from ranvier.training.progress import Listener, ProgressDisplay
from ranvier.training.sources import ArraySource, RowSource, StreamSource
from ranvier.training.state import Epoch, TrainingState

if TYPE_CHECKING:
    from ranvier.estimators.base import MLP
    from ranvier.estimators.parts import Sampled


@dataclass(frozen=True, eq=False)
class Call:
    """What `fit` or `partial_fit` was given, not yet checked."""

    X: Any
    y: Any
    sample_weight: Any = None
    X_val: Any = None
    y_val: Any = None
    sample_weight_val: Any = None
    classes: Any = None
    incremental: bool = False
    whole: Sampled | None = None
    """Rows to stream, in place of X and y."""
    listener: Listener | None = None
    time_limit: float | None = None


def fit(model: MLP, call: Call) -> None:
    model._check_arguments()
    if call.incremental:
        check_incremental(model)
    if call.X_val is None:
        if call.y_val is not None or call.sample_weight_val is not None:
            raise ValueError("y_val and sample_weight_val need X_val.")
        if model.stopping_metric != "auto" and not (model.early_stopping or call.incremental):
            raise InvalidArgumentError("stopping_metric needs early_stopping=True, or X_val.")
    resuming = (call.incremental or bool(model.warm_start)) and hasattr(model, "coefs_")
    if resuming:
        model._fitted_task()
    attributes = vars(model).copy()
    undo = model._run.undo_point() if resuming else None
    interrupt = None
    try:
        interrupt = model._learn(call, resuming)
    except BaseException:
        if undo:
            undo()
        model.__dict__ = attributes
        raise
    if interrupt:
        raise interrupt


def learn(model: MLP, call: Call, resuming: bool) -> KeyboardInterrupt | None:
    """Gives back an interrupt that came during training, once the model is fit to use."""
    fingerprint, checkpointer, stream = check_checkpoint(model), None, None
    if call.whole or is_path(call.X) or is_mapped(call.X):
        from ranvier.estimators import network_files

        call = network_files.open_rows(model, call, resuming)
    X = rows_to_learn(model, call.X, reset=not resuming)
    y = check_targets(model, call.y, X)
    model._task = task = model._design_task(y, call, model._task if resuming else None)
    data, validation = _datasets(model, call, X, y)

    with ExitStack() as files:
        if call.whole:
            cache = DiskCache(Budget.of(model.max_memory).block_bytes, bool(model.shuffle))
            stream = network_files.stream_rows(model, call.whole, files.enter_context(cache))
        if fingerprint and model.checkpoint:
            arrays = checkpoint.named_arrays(
                None if stream else data.examples,
                validation.examples if validation else None,
                current_parameters(model).flat if resuming else None,
            )
            shape = len(stream or y), model.n_features_in_
            checkpointer = checkpoint.open_checkpoint(
                model.checkpoint, model.checkpoint_interval, fingerprint, shape, arrays, stream
            )
        seed = checkpointer.seed_for(model.random_state) if checkpointer else None
        run = set_up_run(model, X, resuming, call.incremental, seed)
        splits = model.early_stopping and validation is None
        if stream:
            if splits:
                stream, validation = network_files.hold_out(model, stream)
            rows = len(stream)
            stream = replace(stream, mean_weight=run.mean_weight(stream.mean_weight * rows, rows))
        else:
            order = data.order
            if splits:
                order, held_out = holdout.split(run, task, data, model.validation_fraction)
                validation = replace(data, order=held_out)
            rows, examples = len(order), _with_mean_weight(run, data.examples, order)
        plan = design.design_plan(model, task, rows, run.dropout_seed or 0, call.incremental)
        run.use(plan.recipe.optimizer)
        trainer = _trainer(model, plan.recipe, keep=call.incremental)
        score = holdout.scorer(model, validation) if validation else None
        source = StreamSource(trainer, stream) if stream else ArraySource(trainer, examples, order)
        return train(model, call, plan, source, score, checkpointer)


def check_checkpoint(model: Any) -> Fingerprint | None:
    """The fingerprint of the arguments, once the checkpoint has been found to agree with it."""
    if model.checkpoint is None:
        return None
    kind = next(each for each in type(model).__mro__ if each.__name__ in ranvier.__all__)
    arguments = {field.name: getattr(model, field.name) for field in fields(model)}
    fingerprint = Fingerprint.of(kind.__name__, arguments)
    checkpoint.check_early(model.checkpoint, fingerprint)
    return fingerprint


def train(
    model: MLP,
    call: Call,
    config: TrainingConfig,
    source: RowSource,
    score: Callable[[], float] | None,
    checkpointer: Checkpointer | None,
) -> KeyboardInterrupt | None:
    """Run the epochs, wherever the rows are, and publish what they leave."""
    model._publish()  # Scorers and callbacks predict with the model as it trains.
    with ProgressDisplay(line_per_epoch=True) if model.verbose else nullcontext() as display:
        listener = call.listener
        if display is not None:
            listener = Listener(lambda note: print(f"Note: {note}", flush=True), progress=display)
        outcome, interrupt = loop.train(
            model._run,
            config,
            source,
            score=score,
            callback=_callback(model),
            checkpointer=checkpointer,
            time_limit=call.time_limit,
            note=listener.note if listener else None,
            progress=listener.progress if listener else None,
        )
    model._publish()
    if interrupt and outcome is StopReason.DIVERGED and not model.early_stopping:
        raise interrupt
    if not interrupt:
        _report(model, outcome, call.incremental)
    return interrupt


def _datasets(model: MLP, call: Call, X: Rows, y: Array) -> tuple[Dataset, Dataset | None]:
    """The rows to learn from, and those given for validation."""
    targets = model._task.encode(y)
    weights = check_weights(model, call.sample_weight, len(y), "sample_weight")
    by_class = model._class_weights(targets, weights, call.incremental)

    def dataset(given_X: Any, X: Rows, y: Array, targets: Array, weights: Array | None) -> Dataset:
        if by_class is not None:
            weights = by_class[targets.ravel()] * (1.0 if weights is None else weights)
        return Dataset(Examples(X, targets, weights), _rows_that_count(y, weights), given_X, y)

    data = dataset(call.X, X, y, targets, weights)
    if call.X_val is None:
        return data, None
    try:
        if is_path(call.X_val):
            from ranvier.estimators.network_files import open_validation

            call = open_validation(model, call)
        X = rows_to_learn(model, call.X_val, reset=False)
        y = check_targets(model, call.y_val, X, "y_val")
        weights = check_weights(model, call.sample_weight_val, len(y), "sample_weight_val")
        return data, dataset(call.X_val, X, y, model._task.encode(y), weights)
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None


def _rows_that_count(y: Array, weights: Array | None) -> Order:
    order: Array = np.arange(len(y), dtype=np.int32 if len(y) < 2**31 else np.int64)
    if weights is not None:
        order = order[weights > 0]
    if not len(order):
        raise ValueError("Every row's weight is zero, from sample_weight or class_weight.")
    return order


def _with_mean_weight(run: TrainingState, examples: Examples, order: Order) -> Examples:
    weights = examples.weights
    mean = run.mean_weight(len(order) if weights is None else weights[order].sum(), len(order))
    return Examples(examples.X, examples.targets, weights, float(mean))


def new_run(model: MLP, parameters: Parameters, random: np.random.RandomState) -> TrainingState:
    return TrainingState(State(parameters), random, _seed(model))


def _seed(model: MLP) -> int | None:
    return int(model.random_state) if isinstance(model.random_state, (int, np.integer)) else None


def set_up_run(
    model: MLP, X: Rows, resuming: bool, incremental: bool, seed: int | None = None
) -> TrainingState:
    """A `seed` stands in for `random_state`."""
    inputs = X.shape[1]
    hidden = design.hidden_widths(model, inputs)
    network = design.design_network(model, inputs, hidden, model._task.outputs)
    if model.precision != "auto":
        dtype = NAMED_PRECISIONS[model.precision]
    else:
        dtype = model._run.state.parameters.dtype if resuming else PRECISION_FOR[X.dtype]
    design.check_memory(model, network, dtype)

    if resuming:
        _resume(model, network, dtype)
        if seed is not None:
            model._run.random = check_random_state(seed)
        if not incremental:
            model._run.restart()
    else:
        random = check_random_state(model.random_state if seed is None else seed)
        model._run = new_run(model, design.first_weights(model, network, dtype, random), random)
        model._cache = Cache()
    run = model._run
    if run.dropout_seed is None and any(layer.dropout for layer in network.layers):
        run.dropout_seed = int(run.random.randint(2**31 - 1))
    return run


def _resume(model: MLP, network: Network, dtype: np.dtype[Any]) -> None:
    """Bring the run into line with the arguments and weights, which may have been changed."""
    run, now = model._run, current_parameters(model)
    if run.seed != _seed(model) or isinstance(model.random_state, np.random.RandomState):
        run.random, run.seed = check_random_state(model.random_state), _seed(model)
    state = run.state
    if now is state.parameters and network == now.network and dtype == now.dtype:
        return
    if _widths(network) != _widths(now.network):
        raise InvalidArgumentError(
            f"hidden_layer_sizes and the outputs come to the widths {_widths(network)}, but "
            f"training would carry on from coefs_ of the widths {_widths(now.network)}."
        )
    if _widths(network) != _widths(state.parameters.network):
        state, run.optimizer = State(now), None
    moments = tuple(Parameters(network, dtype, moment.flat) for moment in state.moments)
    run.state = State(Parameters(network, dtype, now.flat), moments, state.steps)
    for i, (layer, before) in enumerate(zip(network.layers, now.network.layers, strict=True)):
        if before.has_bias and not layer.has_bias:
            for each in (run.state.parameters, *moments):
                each.biases[i][:] = 0
    model._cache = Cache()


def _widths(network: Network) -> list[int]:
    return [layer.outputs for layer in network.layers]


def _trainer(model: MLP, recipe: Recipe, keep: bool) -> Trainer:
    """`partial_fit` keeps its trainer, since making one takes longer than a small step does."""
    state, cache, threads = model._run.state, model._cache, threads_for(model)
    key = (state, recipe, engine_name(model), threads)
    if cache.trainer and cache.trainer[0] == key:
        trainer = cache.trainer[1]
        trainer.load()
    else:
        trainer = choose_engine(engine_name(model), threads).trainer(state, recipe)
    cache.trainer = (key, trainer) if keep else None
    return trainer


def _callback(model: MLP) -> Callable[[Epoch], bool] | None:
    if model.callbacks is None:
        return None
    callbacks, parameters = design.as_list(model.callbacks), model._run.state.parameters

    def call_all(epoch: Epoch) -> bool:
        model._publish()
        answers = [callback(model, epoch) for callback in callbacks]
        now = current_parameters(model)
        if now is not parameters:
            if now.network != parameters.network:
                raise ValueError("A callback may change the values in coefs_, but not the shapes.")
            parameters.flat[:] = now.flat
            model._publish()
        # Only True stops, so that a callback may end in a call that returns something else.
        return any(answer is True or answer is np.True_ for answer in answers)

    return call_all


def _report(model: MLP, outcome: StopReason, incremental: bool) -> None:
    epochs = model._run.iterations
    if outcome is StopReason.DIVERGED:
        cause = f"Training diverged at iteration {epochs}."
        if model.solver != "lbfgs":
            cause += (
                " A lower learning_rate_init, or max_gradient_norm, may prevent the divergence."
            )
        if not model.early_stopping:
            raise ValueError(
                "Solver produced non-finite parameter weights. The input data may contain large "
                f"values and need to be preprocessed. {cause}"
            )
        _warn(f"{cause} The best weights so far are restored.")
    elif incremental:
        return
    elif model.solver == "lbfgs" and outcome in (StopReason.EXHAUSTED, StopReason.STUCK):
        _warn(
            f"lbfgs failed to converge after {epochs} iterations: {outcome.value}. "
            "Scale the data, or raise max_iter and max_fun."
        )
    elif outcome is StopReason.EXHAUSTED and model.learning_rate != "cosine":
        _warn(f"Stochastic Optimizer: Maximum iterations ({epochs}) reached before converging.")
    elif model.verbose:
        print(f"Stopping: {outcome.value}.")


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=7)
