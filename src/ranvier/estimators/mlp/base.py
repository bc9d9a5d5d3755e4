"""The methods and fitted attributes that the classifier and the regressor share."""

from __future__ import annotations

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ranvier.engines.interface import Array
from ranvier.estimators import conversion, fitting
from ranvier.estimators.arguments import Arguments
from ranvier.estimators.prediction import Cache, forward
from ranvier.estimators.presenting import Presenting
from ranvier.estimators.rules import RULES, check_solver, check_values
from ranvier.estimators.tasks import Task
from ranvier.estimators.weights import are_views
from ranvier.formulas.outputs import OUTPUTS, Output
from ranvier.training.state import TrainingState


def learns_in_steps(model: MLP) -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs a stochastic solver, which lbfgs is not.")
    return True


class MLP(Arguments, Presenting, BaseEstimator):  # type: ignore[misc]
    """All that is learnt lies in `_run` and `_task`, from which `_publish` sets the attributes.

    The exceptions are `n_features_in_`, `feature_names_in_`, and arrays that a user has assigned to
    `coefs_` or `intercepts_`, which `weights.current_parameters` reads.
    """

    _run: TrainingState
    _task: Task
    _cache: Cache
    coefs_: list[Array]
    intercepts_: list[Array]
    n_features_in_: int

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on the rows of X. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
            Or the path of a Parquet or CSV file, of a folder of them, or a list of paths. Then y
            and `sample_weight` name columns. Files and memory maps may be larger than memory.
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Rows of weight zero count as absent.
        X_val, y_val, sample_weight_val : optional
            Rows to score after each epoch. Early stopping uses them, and holds out no others.
        """
        fitting.fit(self, fitting.Call(X, y, sample_weight, X_val, y_val, sample_weight_val))
        return self

    def predict(self, X: Any) -> Array:
        """The class, the labels or the target values of each row."""
        task = self._fitted_task()
        prediction: Array = task.decode(forward(self, X, self._output(task)))
        return prediction

    def hidden_activations(self, X: Any, layer: int = -1) -> Array:
        """What comes out of one hidden layer, by default the last: a column for each unit."""
        self._fitted_task()
        hidden = len(self._run.state.parameters.weights) - 1
        if not isinstance(layer, (int, np.integer)) or not -hidden <= layer < hidden:
            raise ValueError(f"layer must index one of the {hidden} hidden layers; got {layer!r}.")
        return forward(self, X, OUTPUTS["identity"], depth=int(layer) % hidden + 1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `ranvier.load` opens."""
        from ranvier.estimators.saving import save  # It imports the estimators.

        save(self, path)

    def to_sklearn(self) -> Any:
        """scikit-learn's estimator of the same name, with these arguments and weights."""
        return conversion.to_sklearn(self)

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """A model with the arguments and weights of scikit-learn's estimator of the same name."""
        return conversion.from_sklearn(cls, estimator)

    def _check_arguments(self) -> None:
        check_values(self, RULES)
        check_solver(self)

    _learn = fitting.learn
    """The part of a fit that reads the rows, which a cluster does in its own way."""

    def _design_task(self, y: Array, call: fitting.Call, previous: Task | None) -> Task:
        """The task that the arguments and targets call for, to carry on from `previous`."""
        raise NotImplementedError

    def _infer_task(self, outputs: int) -> Task:
        """The task of weights that were assigned rather than trained."""
        raise NotImplementedError

    def _class_weights(
        self, targets: Array, weights: Array | None, incremental: bool
    ) -> Array | None:
        return None

    def _fitted_task(self) -> Task:
        if "_run" not in self.__dict__:
            if not self.__sklearn_is_fitted__():
                raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit.")
            conversion.adopt_attributes(self)
        return self._task

    def _output(self, task: Task) -> Output:
        """The loss's output function, unless a user has named another in `out_activation_`."""
        output, name = task.loss.output, self.out_activation_
        if name == output.name:
            return output
        if name not in OUTPUTS:
            raise ValueError(f"out_activation_ must be one of {', '.join(OUTPUTS)}; got {name!r}.")
        return OUTPUTS[name]

    def _publish(self) -> None:
        run, task = self._run, self._task
        self._publish_weights()
        self.n_layers_ = len(self.coefs_) + 1
        self.n_outputs_ = task.outputs
        self.out_activation_: str = task.loss.output.name
        self.n_iter_ = run.iterations
        self.t_ = run.rows_seen
        self.loss_ = run.loss
        self.best_loss_ = run.best_loss
        self.history_: dict[str, list[Any]] = vars(run.history).copy()
        self.loss_curve_ = run.history.loss
        self.best_validation_score_ = run.best_score
        self.validation_scores_: list[float] | None = None
        if run.best_score is not None:
            self.validation_scores_ = [s for s in run.history.validation_score if s is not None]

    def _publish_weights(self) -> None:
        parameters = self._run.state.parameters
        self.coefs_, self.intercepts_ = list(parameters.weights), list(parameters.biases)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # Pickled views would come back as separate arrays, so they are made anew instead.
        if "_run" in state and "coefs_" in state and are_views(self, self._run.state.parameters):
            del state["coefs_"], state["intercepts_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_run" in state and "coefs_" not in state:
            self._publish_weights()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_") and hasattr(self, "intercepts_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
