"""Models to and from scikit-learn's, and models whose weights were assigned by hand."""

from __future__ import annotations

import copy
import inspect
import warnings
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_random_state

from ranvier.estimators import design, fitting
from ranvier.estimators.inputs import FLOAT32, FLOAT64
from ranvier.estimators.prediction import Cache
from ranvier.estimators.tasks import Classification, Task
from ranvier.estimators.weights import assigned_arrays, current_parameters
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.outputs import OUTPUTS
from ranvier.network import Parameters
from ranvier.training.state import History

if TYPE_CHECKING:
    from ranvier.estimators.base import MLP

Model = TypeVar("Model", bound="MLP")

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


def adopt_attributes(model: MLP) -> None:
    """Make a fitted model of one that has only had its public attributes assigned."""
    model._check_arguments()
    coefs, _ = assigned_arrays(model)
    inputs, widths = coefs[0].shape[0], [each.shape[1] for each in coefs]
    task = model._infer_task(widths[-1])
    network = design.design_network(model, inputs, widths[:-1], task.outputs)
    parameters = Parameters(network, FLOAT32 if coefs[0].dtype == FLOAT32 else FLOAT64)
    model.out_activation_ = getattr(model, "out_activation_", task.loss.output.name)
    model.n_features_in_, model._task, model._cache = inputs, task, Cache()
    model._run = fitting.new_run(model, parameters, check_random_state(model.random_state))


def _copy_fitted(source: Any, target: Any) -> None:
    for name in _FITTED:
        if hasattr(source, name):
            setattr(target, name, copy.deepcopy(getattr(source, name)))


def from_sklearn(kind: type[Model], estimator: Any) -> Model:
    name = "MLPClassifier" if issubclass(kind, ClassifierMixin) else "MLPRegressor"
    if not any(
        base.__name__ == name and base.__module__.startswith("sklearn.")
        for base in type(estimator).__mro__
    ):
        raise TypeError(f"from_sklearn takes scikit-learn's {name}, not {type(estimator)}.")
    model = kind(**copy.deepcopy(estimator.get_params(deep=False)))
    if not hasattr(estimator, "coefs_"):
        return model
    _copy_fitted(estimator, model)
    adopt_attributes(model)
    run, output = model._run, model.out_activation_
    run.state.parameters.flat[:] = current_parameters(model).flat
    losses = [float(loss) for loss in getattr(estimator, "loss_curve_", [])]
    scores = getattr(estimator, "validation_scores_", None) or []
    unscored = [None] * (len(losses) - len(scores))
    run.history = History(losses, [None] * len(losses), [0.0] * len(losses), [*unscored, *scores])
    run.iterations, run.rows_seen = int(estimator.n_iter_), int(estimator.t_)
    run.loss = float(estimator.loss_)
    run.best_loss = _number(getattr(estimator, "best_loss_", None))
    run.best_score = _number(getattr(estimator, "best_validation_score_", None))
    model._publish()
    model.out_activation_ = output
    return model


def _number(value: Any) -> float | None:
    return None if value is None else float(value)


def to_sklearn(model: MLP) -> Any:
    """Refuses what would change predictions, and warns of what would only change training."""
    from sklearn import neural_network

    model._check_arguments()
    kind = neural_network.MLPClassifier if is_classifier(model) else neural_network.MLPRegressor
    fitted = model.__sklearn_is_fitted__()
    if fitted:
        _check_output(model._fitted_task())
    arguments, lost = _their_arguments(model, kind, fitted)
    if lost and not fitted:
        raise ValueError(f"scikit-learn's MLP cannot train with {lost}.")
    if lost:
        warnings.warn(
            f"The copy predicts the same, but scikit-learn's MLP would train on without {lost}.",
            stacklevel=3,
        )
    estimator = kind(**arguments)
    if fitted:
        _copy_fitted(model, estimator)
        _set_private_state(model, estimator)
    return estimator


def _their_arguments(model: MLP, kind: type, fitted: bool) -> tuple[dict[str, Any], str]:
    """The arguments that scikit-learn can take, and a list of those it cannot."""
    ours = model.get_params(deep=False)
    activations = design.as_list(model.activation)
    if fitted:
        layers = current_parameters(model).network.layers[:-1]
        activations = [layer.activation for layer in layers]
        widths = [layer.outputs for layer in layers]
        if design.as_list(model.hidden_layer_sizes) != widths:
            ours["hidden_layer_sizes"] = tuple(widths)
    if activations:
        ours["activation"] = _their_activation(activations)
    theirs = inspect.signature(kind).parameters
    arguments, lost = {}, []
    for name, value in ours.items():
        if name in theirs and _they_take(name, value):
            arguments[name] = copy.deepcopy(value)
        elif name not in _ONLY_FOR_SPEED and not _is_default(model, name, value):
            lost.append(f"{name}={value!r}")
    return arguments, ", ".join(lost)


def _is_default(model: MLP, name: str, value: Any) -> bool:
    return all(each == getattr(type(model), name, None) for each in design.as_list(value))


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


def _check_output(task: Task) -> None:
    if isinstance(task, Classification):
        two_units = len(task.classes) <= 2 and not task.yes_or_no
        theirs = [] if two_units else ["logistic" if task.yes_or_no else "softmax"]
    else:
        theirs = [] if task.quantiles else ["identity", "exp"]
    if task.loss.output not in [OUTPUTS[name] for name in theirs]:
        raise ValueError(
            f"scikit-learn's MLP cannot express this model's loss, {task.loss.name}, over "
            f"{task.outputs} {task.loss.output.name} outputs."
        )


def _set_private_state(model: MLP, estimator: Any) -> None:
    """What scikit-learn's `predict` and `partial_fit` read besides the public attributes."""
    estimator.coefs_, estimator.intercepts_ = assigned_arrays(estimator)
    estimator._best_coefs = copy.deepcopy(estimator.coefs_)
    estimator._best_intercepts = copy.deepcopy(estimator.intercepts_)
    estimator._no_improvement_count = 0
    if isinstance(task := model._task, Classification):
        labels = np.eye(task.outputs, dtype=int) if task.multilabel else task.classes
        estimator._label_binarizer = LabelBinarizer().fit(
            sparse.csr_matrix(labels) if task.sparse else labels
        )
