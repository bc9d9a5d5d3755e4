"""Estimators to and from scikit-learn's, through their public attributes."""

from __future__ import annotations

import copy
import inspect
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.preprocessing import LabelBinarizer

from ranvier.estimators.mlp.weights import checked_arrays
from ranvier.estimators.rules import as_list
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.outputs import OUTPUTS
from ranvier.model import ClassificationTarget, Model, Target
from ranvier.training.state import History, TrainingState

_THEIR_ACTIVATIONS = ("identity", "logistic", "tanh", "relu")
_THEIR_CHOICES = {
    "solver": ("adam", "sgd", "lbfgs"),
    "learning_rate": ("constant", "invscaling", "adaptive"),
    "loss": ("squared_error", "poisson"),
}
_ONLY_FOR_SPEED = ("engine", "device", "n_jobs", "max_memory", "checkpoint", "checkpoint_interval")
_FITTED = (
    *("coefs_", "intercepts_", "n_layers_", "n_outputs_", "out_activation_", "classes_"),
    *("n_features_in_", "feature_names_in_", "n_iter_", "t_", "loss_", "loss_curve_"),
    *("best_loss_", "validation_scores_", "best_validation_score_"),
)


def _copy_fitted(source: Any, target: Any) -> None:
    for name in _FITTED:
        if hasattr(source, name):
            setattr(target, name, copy.deepcopy(getattr(source, name)))


def copy_from_sklearn(kind: type, estimator: Any) -> Any:
    name = "MLPClassifier" if issubclass(kind, ClassifierMixin) else "MLPRegressor"
    if not any(
        base.__name__ == name and base.__module__.startswith("sklearn.")
        for base in type(estimator).__mro__
    ):
        raise TypeError(f"from_sklearn takes scikit-learn's {name}, not {type(estimator)}.")
    ours = kind(**copy.deepcopy(estimator.get_params(deep=False)))
    _copy_fitted(estimator, ours)
    return ours


def with_history(training: TrainingState, estimator: Any) -> TrainingState:
    """With what scikit-learn's fitted estimator has recorded."""
    losses = [float(loss) for loss in getattr(estimator, "loss_curve_", [])]
    scores = getattr(estimator, "validation_scores_", None) or []
    unscored = [None] * (len(losses) - len(scores))
    return replace(
        training,
        history=History(losses, [None] * len(losses), [0.0] * len(losses), [*unscored, *scores]),
        iterations=int(estimator.n_iter_),
        rows_seen=int(estimator.t_),
        loss=float(estimator.loss_),
        best_loss=_number(getattr(estimator, "best_loss_", None)),
        best_score=_number(getattr(estimator, "best_validation_score_", None)),
    )


def _number(value: Any) -> float | None:
    return None if value is None else float(value)


def to_sklearn(estimator: Any, model: Model | None) -> Any:
    """Refuses what would change predictions, and warns of what would only change training."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    kind = MLPClassifier if is_classifier(estimator) else MLPRegressor
    if model:
        _check_output(model.target)
    arguments, lost = _their_arguments(estimator, kind, model)
    if lost and not model:
        raise ValueError(f"scikit-learn's MLP cannot train with {lost}.")
    if lost:
        warnings.warn(
            f"The copy predicts the same, but scikit-learn's MLP would train on without {lost}.",
            stacklevel=3,
        )
    theirs = kind(**arguments)
    if model:
        _copy_fitted(estimator, theirs)
        _set_private_state(theirs, model.target)
    return theirs


def _their_arguments(estimator: Any, kind: type, model: Model | None) -> tuple[dict[str, Any], str]:
    """The arguments that scikit-learn can take, and a list of those it cannot."""
    ours, activations = estimator.get_params(deep=False), as_list(estimator.activation)
    if model:
        layers = model.ensemble.members[0].network.layers[:-1]
        activations = [layer.activation for layer in layers]
        widths = [layer.outputs for layer in layers]
        if as_list(estimator.hidden_layer_sizes) != widths:
            ours["hidden_layer_sizes"] = tuple(widths)
    if activations:
        ours["activation"] = _their_activation(activations)
    theirs = inspect.signature(kind).parameters
    arguments, lost = {}, []
    for name, value in ours.items():
        if name in theirs and _they_take(name, value):
            arguments[name] = copy.deepcopy(value)
        elif name not in _ONLY_FOR_SPEED and not _is_default(estimator, name, value):
            lost.append(f"{name}={value!r}")
    return arguments, ", ".join(lost)


def _is_default(estimator: Any, name: str, value: Any) -> bool:
    return all(each == getattr(type(estimator), name, None) for each in as_list(value))


def _they_take(name: str, value: Any) -> bool:
    if name in _THEIR_CHOICES:
        return value in _THEIR_CHOICES[name]
    unknown = {"batch_size": "full", "hidden_layer_sizes": "auto"}
    return not (isinstance(value, str) and value == unknown.get(name))


def _their_activation(activations: list[Any]) -> str:
    for name in _THEIR_ACTIVATIONS:
        if all(each in (name, ACTIVATIONS[name]) for each in activations):
            return name
    raise ValueError(
        f"scikit-learn's MLP has one activation for all layers, from {_THEIR_ACTIVATIONS}; "
        f"this model has {activations}."
    )


def _check_output(target: Target) -> None:
    if isinstance(target, ClassificationTarget):
        if target.is_tuned:
            raise ValueError("scikit-learn's MLP has no threshold_, and would predict otherwise.")
        two_units = target.outputs <= 2 and not target.one_logit
        theirs = [] if two_units else ["logistic" if target.one_logit else "softmax"]
    else:
        theirs = [] if target.quantiles else ["identity", "exp"]
    if target.loss.output not in [OUTPUTS[name] for name in theirs]:
        raise ValueError(
            f"scikit-learn's MLP cannot express this model's loss, {target.loss.name}, over "
            f"{target.outputs} {target.loss.output.name} outputs."
        )


def _set_private_state(theirs: Any, target: Target) -> None:
    """What scikit-learn's `predict` and `partial_fit` read besides the public attributes."""
    theirs.coefs_, theirs.intercepts_ = checked_arrays(theirs.coefs_, theirs.intercepts_)
    theirs._best_coefs = copy.deepcopy(theirs.coefs_)
    theirs._best_intercepts = copy.deepcopy(theirs.intercepts_)
    theirs._no_improvement_count = 0
    if isinstance(target, ClassificationTarget):
        labels = np.eye(target.outputs, dtype=int) if target.multilabel else target.classes[0]
        theirs._label_binarizer = LabelBinarizer().fit(
            sparse.csr_matrix(labels) if target.sparse else labels
        )
