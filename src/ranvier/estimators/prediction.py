"""Running rows through a fitted network, with as little Python as possible on the way."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.engines import choose_engine, name_for_predicting
from ranvier.engines.interface import Array, NonFiniteInputError, Predictor, Rows, Trainer
from ranvier.estimators.inputs import FLOAT64, PRECISION_FOR, check_finite, is_path, rows_to_predict
from ranvier.estimators.rules import RULES, check_values
from ranvier.estimators.weights import are_views, assigned_arrays, fill, resized
from ranvier.formulas.outputs import Output
from ranvier.network import Parameters
from ranvier.resources import allowed_threads

if TYPE_CHECKING:
    from ranvier.estimators.base import MLP

FEW_ROWS = 16
"""Up to this many go on one thread: asking how many are allowed would take longer than they do."""

_ENGINE_RULES = {name: RULES[name] for name in ("engine", "device", "n_jobs")}


class Cache:
    """What an engine has made for one model. It holds no facts, so a copy starts empty."""

    def __init__(self) -> None:
        self.predictors: dict[tuple[Any, ...], tuple[Predictor, Output]] = {}
        self.mirrors: dict[tuple[Any, ...], Parameters] = {}
        self.trainer: tuple[tuple[Any, ...], Trainer] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()


def threads_for(model: MLP) -> int:
    check_values(model, _ENGINE_RULES)
    return allowed_threads(model.n_jobs)


def engine_name(model: MLP) -> str:
    return model.engine if model.device == "cpu" else model.device


def _name_for(model: MLP, parameters: Parameters, X: Rows) -> str:
    if model.device == "cpu":
        return model.engine
    check_values(model, _ENGINE_RULES)
    return name_for_predicting(model.device, X.shape[0] * len(parameters.flat))


def parameters_for(model: MLP, X: Rows) -> Parameters:
    """What `coefs_` and `intercepts_` hold now, in the precision in which to predict from X."""
    parameters = model._run.state.parameters
    dtype = parameters.dtype
    if X.dtype is not dtype and PRECISION_FOR[X.dtype] == FLOAT64 and model.precision == "auto":
        dtype = FLOAT64
    if not are_views(model, parameters):
        coefs, intercepts = assigned_arrays(model)
        return fill(_mirror(model, coefs, dtype), coefs, intercepts)
    if dtype == parameters.dtype:
        return parameters
    wider = _mirror(model, model.coefs_, dtype)
    wider.flat[:] = parameters.flat
    return wider


def _mirror(model: MLP, coefs: list[Array], dtype: np.dtype[Any]) -> Parameters:
    """Room for a copy that is filled at every call, and so is never stale. Keeping the room lets
    its predictor be kept. Threads that race to fill it write the same numbers."""
    key, mirrors = (dtype, *[each.shape for each in coefs]), model._cache.mirrors
    if key not in mirrors:
        mirrors[key] = Parameters(resized(model._run.state.parameters.network, coefs), dtype)
    return mirrors[key]


def run_network(
    model: MLP, parameters: Parameters, X: Rows, output: Output, depth: int | None = None
) -> Array:
    """For rows that are already checked."""
    threads = threads_for(model) if X.shape[0] > FEW_ROWS else 1
    name = _name_for(model, parameters, X)
    # Hashing an output would hash its formulas. The entry holds it, so that its id is not reused.
    key = (parameters, id(output), depth, threads, name)
    entry = model._cache.predictors.get(key)
    if entry is None:
        check_values(model, _ENGINE_RULES)
        predictor = choose_engine(name, threads).predictor(parameters, output, depth)
        entry = model._cache.predictors[key] = predictor, output
    try:
        return entry[0](X)
    except NonFiniteInputError:
        check_finite(model, X, "X")  # Says which of the faults it is.
        raise


def forward(model: MLP, X: Any, output: Output, depth: int | None = None) -> Array:
    if type(X) is not np.ndarray and is_path(X):
        from ranvier.estimators.network_files import rows_in_files  # It imports this module.

        return np.concatenate(
            [
                run_network(model, parameters_for(model, rows), rows, output, depth)
                for rows in rows_in_files(model, X)
            ]
        )
    X = rows_to_predict(model, X)
    return run_network(model, parameters_for(model, X), X, output, depth)


def backward(model: MLP, X: Rows, output: Output, upstream: Array) -> Array:
    """The gradient by X of the outputs that `upstream` picks, for rows that are already checked."""
    check_finite(model, X, "X")
    parameters = parameters_for(model, X)
    engine = choose_engine(_name_for(model, parameters, X), threads_for(model))
    return engine.input_gradient(parameters, output, X, upstream)


def check_columns(output: Any, rows: int, columns: int) -> Array:
    """An index below `columns` for each row, from one for all rows or one for each."""
    indices = np.asarray(output)
    if (
        indices.dtype.kind not in "iu"
        or indices.shape not in ((), (rows,))
        or not 0 <= indices.min() <= indices.max() < columns
    ):
        raise ValueError(
            f"output must be an index from 0 to {columns - 1}, or one for each row; got {output!r}."
        )
    return np.broadcast_to(indices, rows).astype(np.int32)
