"""`DaskAutoClassifier` and `DaskAutoRegressor`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from distributed import Client

from ranvier.auto.executor import Executor, TrialContext
from ranvier.dask.base import TOO_LARGE_TO_SEND, DaskEstimator, lazily
from ranvier.dask.chunks import in_memory
from ranvier.dask.executor import ClusterExecutor
from ranvier.engines.interface import Array, Rows
from ranvier.estimators.auto import Auto, AutoClassifier, AutoRegressor

if TYPE_CHECKING:
    _Ensemble = Auto
else:  # As a base, Auto would put its own fields in place of the classifier's.
    _Ensemble = object


class _EncodedRows(NamedTuple):
    rows: Array


class DaskAuto(DaskEstimator, _Ensemble):
    """
    client : distributed.Client, optional
        By default, the current one.
    """

    predict = lazily(Auto, "predict")

    @wraps(Auto.fit)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Self:
        self._check_arguments()
        with self._worker_pool() as pool:
            given = in_memory(pool, {"X": X, "y": y, "sample_weight": sample_weight} | options)
            self._pool = pool
            try:
                return super().fit(**given)
            finally:
                del self._pool

    def _executor(self, context: TrialContext) -> Executor:
        if context.problem.stream:
            raise ValueError(TOO_LARGE_TO_SEND)
        return ClusterExecutor(context, self._pool, self.n_jobs)

    def _one_result(self, call: Callable[[Any, Any], Any], X: Any) -> Any:
        """From encoded inputs of zero, since a made-up row need not suit the columns' meanings."""
        return call(self, _EncodedRows(np.zeros((1, self.model_.inputs.width), np.float32)))

    def _by_block(self, X: Any, function: Callable[[Rows], Array]) -> Array:
        return function(X.rows) if isinstance(X, _EncodedRows) else super()._by_block(X, function)


@dataclass(eq=False, repr=False, kw_only=True)
class DaskAutoClassifier(DaskAuto, AutoClassifier):
    """An `AutoClassifier` whose networks train on a cluster's workers. The model is the same.

    Parameters
    ----------
    """

    client: Client | None = None

    predict_proba = lazily(AutoClassifier, "predict_proba")


@dataclass(eq=False, repr=False, kw_only=True)
class DaskAutoRegressor(DaskAuto, AutoRegressor):
    """An `AutoRegressor` whose networks train on a cluster's workers. The model is the same.

    Parameters
    ----------
    """

    client: Client | None = None

    predict_interval = lazily(AutoRegressor, "predict_interval")
    predict_quantiles = lazily(AutoRegressor, "predict_quantiles")


for _kind in (DaskAutoClassifier, DaskAutoRegressor):
    _kind.__doc__ = f"{_kind.__doc__}".rstrip() + f"{DaskAuto.__doc__}"
