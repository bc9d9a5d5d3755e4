"""`MLPRegressor`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from ranvier.data.dataset import Dataset, numbered_targets
from ranvier.engines.interface import Array
from ranvier.estimators import rules
from ranvier.estimators.base import Regressor
from ranvier.estimators.mlp.arguments import Arguments
from ranvier.estimators.mlp.base import MLP, FitOptions, learns_in_steps
from ranvier.estimators.mlp.skl2onnx import convertible
from ranvier.formulas.losses import LOSSES, Loss
from ranvier.messages import InvalidArgumentError
from ranvier.model import Model, RegressionTarget, Target
from ranvier.model.explanation import checked_outputs

_RULES = rules.RULES | {
    "loss": rules.one_of("squared_error", "poisson", "absolute_error", "huber", "quantile")
    | rules.instance_of(Loss),
    "huber_delta": rules.POSITIVE,
    "quantile": rules.one_or_several(rules.number("between 0 and 1", lambda x: 0 < x < 1)),
}


@convertible
@dataclass(eq=False, repr=False)
class MLPRegressor(Regressor, MLP):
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

    _RULES: ClassVar = _RULES

    @available_if(learns_in_steps)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._partial_fit(X, y, sample_weight, None)

    def input_gradients(self, X: Any, output: Any = None) -> Array:
        """The gradient of the prediction by each row's inputs, in X's shape.

        With several outputs, `output` is the index of one, or an index for each row.
        """
        outputs, X = self._fitted().target.outputs, self._rows(X)
        output = 0 if output is None and outputs == 1 else output
        return self._input_gradients(X, checked_outputs(output, X.shape[0], outputs))

    def _check_arguments(self) -> None:
        super()._check_arguments()
        rules.only_with(self, "huber_delta", MLPRegressor.huber_delta, "loss", "huber")
        rules.only_with(self, "quantile", MLPRegressor.quantile, "loss", "quantile")
        if rules.is_sequence(self.quantile) and not np.size(self.quantile):
            raise InvalidArgumentError("quantile must not be an empty sequence.")

    def _target_for(
        self, data: Dataset, y: Any, options: FitOptions, previous: Model | None
    ) -> Target:
        target = self._target_of(previous.target.names if previous else data.target_names)
        units = data.target_units or getattr(previous and previous.target, "units", ())
        return replace(target, units=units) if units else target

    def _assigned_target(self, outputs: int) -> Target:
        return self._target_of(numbered_targets(outputs // np.size(self.quantile)))

    def _target_of(self, names: tuple[str, ...]) -> RegressionTarget:
        if isinstance(self.loss, Loss):
            return RegressionTarget(names, self.loss)
        loss = LOSSES[self.loss]
        if self.loss == "huber":
            return RegressionTarget(names, loss.with_settings(delta=float(self.huber_delta)))
        if self.loss != "quantile":
            return RegressionTarget(names, loss)
        levels = tuple(np.ravel(self.quantile).tolist())
        if not rules.is_sequence(self.quantile):
            return RegressionTarget(names, loss.with_settings(level=levels[0]))
        return RegressionTarget(names, loss.with_settings(level=levels * len(names)), levels)


MLPRegressor.__doc__ = f"{MLPRegressor.__doc__}".rstrip() + f"{Arguments.__doc__}"
