"""`MLPRegressor`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score
from sklearn.utils.metaestimators import available_if

from ranvier.engines.interface import Array
from ranvier.estimators import fitting, rules
from ranvier.estimators.arguments import Arguments
from ranvier.estimators.base import MLP, learns_in_steps
from ranvier.estimators.inputs import rows_to_predict
from ranvier.estimators.prediction import backward, check_columns
from ranvier.estimators.tasks import Regression, Task
from ranvier.formulas.losses import LOSSES, Loss

_RULES = {
    "loss": rules.one_of("squared_error", "poisson", "absolute_error", "huber", "quantile")
    | rules.instance_of(Loss),
    "huber_delta": rules.POSITIVE,
    "quantile": rules.one_or_several(rules.number("between 0 and 1", lambda x: 0 < x < 1)),
}


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, MLP):  # type: ignore[misc]
    """A dense neural network for one numeric target or several.

    It takes scikit-learn's arguments, and from the same seed learns the same weights.

    Parameters
    ----------
    loss : str or Loss, default="squared_error"
        "squared_error", "poisson", "absolute_error", "huber" or "quantile".
    huber_delta : float, default=1
        The size of error at which "huber" turns from squared to absolute.
    quantile : float or sequence of float, default=0.5
        What "quantile" predicts. A sequence adds a last axis to the predictions.
    """

    _: KW_ONLY
    huber_delta: float = 1.0
    quantile: float | Sequence[float] = 0.5

    @available_if(learns_in_steps)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        fitting.fit(self, fitting.Call(X, y, sample_weight, incremental=True))
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². For a sequence of quantiles, the mean share of the pinball loss explained (D²)."""
        task = self._fitted_task()
        if not (isinstance(task, Regression) and task.quantiles):
            return float(super().score(X, y, sample_weight))
        by_level = zip(task.quantiles, np.moveaxis(self.predict(X), -1, 0), strict=True)
        scores = [d2_pinball_score(y, p, sample_weight=sample_weight, alpha=q) for q, p in by_level]
        return float(np.mean(scores))

    def input_gradients(self, X: Any, output: Any = None) -> Array:
        """The gradient of the prediction by each row's inputs, in X's shape.

        With several outputs, `output` is the index of one, or an index for each row.
        """
        task = self._fitted_task()
        X = rows_to_predict(self, X)
        output = 0 if output is None and task.outputs == 1 else output
        return backward(
            self, X, self._output(task), check_columns(output, X.shape[0], task.outputs)
        )

    def _check_arguments(self) -> None:
        super()._check_arguments()
        rules.check_values(self, _RULES)
        rules.only_with(self, "huber_delta", MLPRegressor.huber_delta, "loss", "huber")
        rules.only_with(self, "quantile", MLPRegressor.quantile, "loss", "quantile")
        if rules.is_sequence(self.quantile) and not np.size(self.quantile):
            raise rules.InvalidArgumentError("quantile must not be an empty sequence.")

    def _design_task(self, y: Array, call: fitting.Call, previous: Task | None) -> Regression:
        return self._task_of(previous.columns if isinstance(previous, Regression) else y[:1].size)

    def _infer_task(self, outputs: int) -> Regression:
        return self._task_of(outputs // np.size(self.quantile))

    def _task_of(self, columns: int) -> Regression:
        if isinstance(self.loss, Loss):
            return Regression(self.loss, columns)
        loss = LOSSES[self.loss]
        if self.loss == "huber":
            return Regression(loss.with_settings(delta=float(self.huber_delta)), columns)
        if self.loss != "quantile":
            return Regression(loss, columns)
        levels = tuple(np.ravel(self.quantile).tolist())
        if not rules.is_sequence(self.quantile):
            return Regression(loss.with_settings(level=levels[0]), columns)
        return Regression(loss.with_settings(level=levels * columns), columns, levels)


MLPRegressor.__doc__ = f"{MLPRegressor.__doc__}".rstrip() + f"{Arguments.__doc__}"
