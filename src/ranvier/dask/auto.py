"""`DaskAutoClassifier` and `DaskAutoRegressor`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from distributed import Client

from ranvier.auto.crew import Brief, Crew
from ranvier.dask.base import OnCluster, lazily
from ranvier.dask.chunks import in_memory
from ranvier.dask.crew import ClusterCrew
from ranvier.dask.team import Team
from ranvier.estimators.auto import Auto, AutoClassifier, AutoRegressor

if TYPE_CHECKING:
    _Ensemble = Auto
else:  # As a base, Auto would put its own fields in place of the classifier's.
    _Ensemble = object


class DaskAuto(OnCluster, _Ensemble):
    """
    client : distributed.Client, optional
        By default, the current one.
    """

    predict = lazily(Auto, "predict")

    @wraps(Auto.fit)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Self:
        self._check_arguments()
        with Team(self._client()) as team:
            given = in_memory(team, {"X": X, "y": y, "sample_weight": sample_weight} | options)
            self._team = team
            try:
                return super().fit(**given)
            finally:
                del self._team

    def _crew(self, brief: Brief) -> Crew:
        if brief.problem.streamed:
            raise ValueError(
                "The rows do not fit in max_memory, so they cannot be sent to the cluster, where "
                "each worker needs them all. Raise it, or let one machine stream them."
            )
        return ClusterCrew(brief, self._team, self.n_jobs)

    def _for_workers(self) -> Auto:
        self._fitted_model()
        local: Auto = self._as_local()
        local.n_jobs = 1
        return local

    def _sample(self, ask: Callable[[Any, Any], Any], X: Any) -> Any:
        """From scores of zero, since a made-up row need not suit the columns' meanings."""
        local: Any = self._for_workers()
        local._scores = lambda X: np.zeros((1, self.model_.target.outputs))
        return ask(local, None)


@dataclass(eq=False, repr=False, kw_only=True)
class DaskAutoClassifier(DaskAuto, AutoClassifier):
    """An `AutoClassifier` whose networks train on a cluster's workers. The model is the same.

    Parameters
    ----------
    """

    client: Client | None = None

    _LOCAL = AutoClassifier
    predict_proba = lazily(AutoClassifier, "predict_proba")


@dataclass(eq=False, repr=False, kw_only=True)
class DaskAutoRegressor(DaskAuto, AutoRegressor):
    """An `AutoRegressor` whose networks train on a cluster's workers. The model is the same.

    Parameters
    ----------
    """

    client: Client | None = None

    _LOCAL = AutoRegressor
    predict_interval = lazily(AutoRegressor, "predict_interval")


for _kind in (DaskAutoClassifier, DaskAutoRegressor):
    _kind.__doc__ = f"{_kind.__doc__}".rstrip() + f"{DaskAuto.__doc__}"
