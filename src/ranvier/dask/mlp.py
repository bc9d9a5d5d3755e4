"""`DaskMLPClassifier` and `DaskMLPRegressor`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from distributed import Client

from ranvier.dask import fitting, lazy
from ranvier.dask.base import OnCluster, lazily
from ranvier.engines.interface import State
from ranvier.estimators import rules
from ranvier.estimators.base import MLP
from ranvier.estimators.classifier import MLPClassifier
from ranvier.estimators.prediction import Cache
from ranvier.estimators.regressor import MLPRegressor
from ranvier.estimators.weights import current_parameters
from ranvier.training.state import History

if TYPE_CHECKING:
    _Network = MLP
else:  # As a base, MLP would put its own fields in place of the classifier's.
    _Network = object

_RULES = {
    "n_shards": rules.NONE | rules.COUNT,
    "rate_factor": rules.one_of("auto") | rules.POSITIVE,
    "rows_per_round": rules.one_of("auto") | rules.COUNT,
}


class DaskMLP(OnCluster, _Network):
    """
    client : distributed.Client, optional
        By default, the current one.
    n_shards : int, optional
        Into how many parts the rows are dealt. By default, one for each worker. The weights depend
        on this, and not on the workers.
    rate_factor : float or "auto", default="auto"
        Multiplies the learning rate, to make up for the fewer steps that each worker takes. "auto"
        is as near to the number of shards as short trials show that the network can bear.
    rows_per_round : int or "auto", default="auto"
        About how many rows a worker learns from before the workers' weights are averaged.
    """

    n_shards: int | None
    rate_factor: float | str
    rows_per_round: int | str
    rate_factor_: float
    n_shards_: int

    _learn = fitting.learn
    predict = lazily(MLP, "predict")
    hidden_activations = lazily(MLP, "hidden_activations")

    def to_sklearn(self) -> Any:
        """scikit-learn's estimator of the same name, with these arguments and weights."""
        return self.to_local().to_sklearn()

    def _check_arguments(self) -> None:
        super()._check_arguments()
        rules.check_values(self, _RULES)
        for name in ("rate_factor", "rows_per_round"):
            if self.solver == "lbfgs" and getattr(self, name) != "auto":
                rules.refuse(self, name, "solver")

    def _as_local(self) -> MLP:
        local: MLP = super()._as_local()
        for name in ("rate_factor_", "n_shards_"):
            local.__dict__.pop(name, None)
        return local

    def _for_workers(self) -> MLP:
        """Without the moments and the history, which would be most of its bytes."""
        self._fitted_task()
        local, state = self._as_local(), State(current_parameters(self).copy())
        local._run = replace(self._run, state=state, history=History())
        local._cache, local.n_jobs, local.callbacks = Cache(), 1, None
        local._publish()
        local.out_activation_ = self.out_activation_
        if isinstance(local, MLPClassifier):  # Dask's arrays are dense.
            local._task = replace(local._classification(), sparse=False)
        return local

    def _sample(self, ask: Callable[[Any, Any], Any], X: Any) -> Any:
        return ask(self._for_workers(), lazy.made_up_row(X))


@dataclass(eq=False, repr=False, kw_only=True)
class DaskMLPClassifier(DaskMLP, MLPClassifier):
    """An `MLPClassifier` that learns from Dask's arrays and frames, on the workers that hold them.

    Parameters
    ----------
    """

    client: Client | None = None
    n_shards: int | None = None
    rate_factor: float | str = "auto"
    rows_per_round: int | str = "auto"

    _LOCAL = MLPClassifier
    predict_proba = lazily(MLPClassifier, "predict_proba")
    predict_log_proba = lazily(MLPClassifier, "predict_log_proba")
    decision_function = lazily(MLPClassifier, "decision_function")
    input_gradients = lazily(MLPClassifier, "input_gradients")


@dataclass(eq=False, repr=False, kw_only=True)
class DaskMLPRegressor(DaskMLP, MLPRegressor):
    """An `MLPRegressor` that learns from Dask's arrays and frames, on the workers that hold them.

    Parameters
    ----------
    """

    client: Client | None = None
    n_shards: int | None = None
    rate_factor: float | str = "auto"
    rows_per_round: int | str = "auto"

    _LOCAL = MLPRegressor
    input_gradients = lazily(MLPRegressor, "input_gradients")


for _kind in (DaskMLPClassifier, DaskMLPRegressor):
    _kind.__doc__ = f"{_kind.__doc__}".rstrip() + f"{DaskMLP.__doc__}"
