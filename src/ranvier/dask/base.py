"""What all the Dask estimators share: a client, lazy predictions and scores, and `to_local`."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from operator import getitem
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import Client
from sklearn.utils.metaestimators import available_if

from ranvier.dask.chunks import align, is_frame, is_lazy, row_blocks
from ranvier.dask.pool import WorkerPool
from ranvier.engines.interface import Array
from ranvier.estimators import rules
from ranvier.estimators.base import Estimator
from ranvier.messages import Argument, Message
from ranvier.model import RegressionTarget, Target
from ranvier.model.metrics import default_score

TOO_LARGE_TO_SEND = Message(
    "The rows do not fit in ",
    Argument("max_memory"),
    ", so they cannot be sent to the cluster. Raise it, or let one machine stream them.",
)

_RULES = {
    "client": rules.NONE
    | rules.Rule("a Dask Client", lambda x: isinstance(x, Client) and not x.asynchronous),
    "device": rules.Rule("'cpu', on a cluster", lambda x: x == "cpu"),
}


def lazily(kind: type, name: str) -> Any:
    """The method of that name, which for a Dask array or frame gives a Dask array."""
    local = getattr(kind, name)

    @wraps(local)
    def method(self: DaskEstimator, X: Any, *arguments: Any, **options: Any) -> Any:
        def call(estimator: Any, rows: Any) -> Any:
            return local(estimator, rows, *arguments, **options)

        if not is_lazy(X):
            return call(self, X)
        return _map_chunks(self._for_workers(), call, X, self._one_result(call, X))

    def is_available(self: DaskEstimator) -> bool:
        return bool(vars(kind).get(name, local).__get__(self, type(self)))

    return available_if(is_available)(method)


class DaskEstimator(Estimator):
    """A mixin, which goes before the ordinary estimator."""

    client: Client | None

    def to_local(self) -> Any:
        """The ordinary estimator, with these arguments and a copy of all that has been learnt."""
        callbacks = getattr(self, "callbacks", None)  # Copies would record where nobody looks.
        return copy.deepcopy(self._as_local(), {id(callbacks): callbacks})

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """As the ordinary estimator's. For a Dask array or frame, the workers compute it."""
        if not is_lazy(X):
            return super().score(X, y, sample_weight)
        if y is None:
            raise ValueError("score needs y.")
        estimator = self._for_workers()
        with self._worker_pool() as pool:
            chunks = align(pool, X, y=y, sample_weight=sample_weight)
            (remote,) = pool.compute([delayed(estimator, traverse=False)])
            holders = pool.holders([chunk.X for chunk in chunks])
            results = [
                pool.submit(worker, _predict_labelled, remote, chunk.X, *chunk.others)
                for chunk, worker in zip(chunks, holders, strict=True)
            ]
            return float(pool.submit(None, _score, estimator.model_.target, *results).result())

    def report(self, path: Any, X: Any, y: Any = None, **options: Any) -> None:
        """As the ordinary estimator's, for rows in memory."""
        if is_lazy(X) or is_lazy(y):
            raise TypeError("report needs its rows in memory: compute them, or a sample of them.")
        self._as_local().report(path, X, y, **options)

    def _worker_pool(self) -> WorkerPool:
        rules.check_values(self, {"client": _RULES["client"]})
        try:
            client = self.client or Client.current()
        except ValueError:
            raise ValueError(
                f"{type(self).__name__} needs a cluster: pass client=, or make a dask Client."
            ) from None
        return WorkerPool(client)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        rules.check_values(self, _RULES)

    def _as_local(self) -> Any:
        """It shares this estimator's arrays."""
        local = self._own_class()()
        own = {each.name for each in fields(self)} - {each.name for each in fields(local)}
        vars(local).update({name: each for name, each in vars(self).items() if name not in own})
        return local

    def _for_workers(self) -> Estimator:
        """A fitted copy, to predict with on one thread: a worker runs a task on each."""
        self._fitted()
        local: Estimator = self._as_local().set_params(n_jobs=1)
        return local

    def _one_result(self, call: Callable[[Any, Any], Any], X: Any) -> Any:
        """One row of what `call` gives for X, with the right type and shape but any values."""
        raise NotImplementedError

    def __sklearn_clone__(self) -> Self:
        clone: Self = Estimator.__sklearn_clone__(copy.copy(self))
        clone.client = self.client
        return clone

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        twin.client = self.client
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A connection cannot be pickled."""
        return {**super().__getstate__(), "client": None}


def _map_chunks(estimator: Estimator, call: Callable[[Any, Any], Any], X: Any, like: Any) -> Any:
    """`call(estimator, rows)` as a Dask array in X's chunks, or a list of them if `like` is one."""
    remote = delayed(estimator, traverse=False)
    blocks = [delayed(_apply)(remote, call, block, like) for block in row_blocks(X, "X")]
    sizes = [math.nan] * len(blocks) if is_frame(X) else X.chunks[0]

    def array(blocks: list[Any], like: Array) -> da.Array:
        shapes = [(size, *like.shape[1:]) for size in sizes]
        pairs = zip(blocks, shapes, strict=True)
        chunks = [da.from_delayed(block, shape, meta=like[:0]) for block, shape in pairs]
        return da.concatenate(chunks)

    if isinstance(like, list):
        return [array([delayed(getitem)(b, i) for b in blocks], own) for i, own in enumerate(like)]
    return array(blocks, like)


def _apply(estimator: Estimator, call: Callable[[Any, Any], Any], rows: Any, like: Any) -> Any:
    if isinstance(like, list):
        return call(estimator, rows) if rows.shape[0] else [each[:0] for each in like]
    return call(estimator, rows).astype(like.dtype, copy=False) if rows.shape[0] else like[:0]


def _predict_labelled(estimator: Estimator, X: Any, y: Any, weights: Any) -> tuple[Any, ...]:
    """y_true, the outputs and the weights. Classes are chosen here, since fewer bytes then move."""
    data, model = estimator._labelled(X, y, weights), estimator.model_
    outputs, target = estimator._outputs_of(model.inputs.transform(data.X)), model.target
    predicted = outputs if isinstance(target, RegressionTarget) else target.choose(outputs)
    return target.y_true(data.y, True), predicted, data.weights


def _score(target: Target, *results: tuple[Any, ...]) -> float:
    """On one worker, since not every score is a mean over the rows."""
    y_true, predicted, weights = (
        None if each[0] is None else np.concatenate(each) for each in zip(*results, strict=True)
    )
    assert y_true is not None and predicted is not None
    if isinstance(target, RegressionTarget):
        return default_score(target, y_true, predicted, weights)
    return float(np.average((predicted == y_true).all(axis=1), weights=weights))
