"""`MLPClassifier`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ranvier.engines.interface import Array
from ranvier.estimators import fitting, rules
from ranvier.estimators.arguments import Arguments
from ranvier.estimators.base import MLP, learns_in_steps
from ranvier.estimators.inputs import rows_to_predict
from ranvier.estimators.labels import distinct_labels, weight_of_each_class
from ranvier.estimators.objectives import (
    HINGES,
    classification_loss,
)
from ranvier.estimators.prediction import (
    backward,
    check_columns,
    forward,
    parameters_for,
    run_network,
)
from ranvier.estimators.tasks import Classification, Task
from ranvier.formulas import Activation, Loss
from ranvier.formulas.activations import softplus
from ranvier.formulas.decisions import PROBABILITIES, competing, gives_probabilities
from ranvier.formulas.outputs import OUTPUTS, Output, log_softmax

_RULES = {
    "loss": rules.one_of("log_loss", "squared_error", "focal", *HINGES) | rules.instance_of(Loss),
    "output_activation": rules.one_of("auto", *OUTPUTS) | rules.instance_of(Activation),
    "label_smoothing": rules.SHARE,
    "focal_gamma": rules.NOT_NEGATIVE,
    "class_weight": rules.CLASS_WEIGHT,
}


def _gives_probabilities(model: MLPClassifier) -> bool:
    if "_task" in model.__dict__:
        return gives_probabilities(model._task.loss)
    if isinstance(model.loss, Loss):
        return gives_probabilities(model.loss)
    return model.loss not in [*HINGES] and model.output_activation in ("auto", *PROBABILITIES)


def _gives_margins(model: MLPClassifier) -> bool:
    """Never both: scikit-learn's tools would then prefer these scores to the probabilities."""
    return not _gives_probabilities(model)


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, MLP):  # type: ignore[misc]
    """A dense neural network for two classes, many classes, or many labels a row.

    It takes scikit-learn's arguments, and from the same seed learns the same weights.

    Parameters
    ----------
    loss : str or Loss, default="log_loss"
        "log_loss", "focal", "squared_error", or a margin: "hinge" (Weston and Watkins),
        "squared_hinge" or "crammer_singer". Margins give `decision_function`, not `predict_proba`.
    output_activation : str or Activation, default="auto"
        "auto" is one logistic unit for two classes, softmax for more, and logistics for labels.
    label_smoothing : float, default=0
        The share of each target that "log_loss" spreads evenly over the classes.
    focal_gamma : float, default=2
        How strongly "focal" plays down the rows that are already right.
    class_weight : dict, "balanced" or None, default=None
    """

    _: KW_ONLY
    loss: str | Loss = "log_loss"
    output_activation: str | Activation = "auto"
    label_smoothing: float = 0.0
    focal_gamma: float = 2.0
    class_weight: str | Mapping[Any, float] | None = None

    @available_if(learns_in_steps)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes` to come."""
        fitting.fit(self, fitting.Call(X, y, sample_weight, classes=classes, incremental=True))
        return self

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Each row's probabilities, with a column for each of `classes_`."""
        task = self._classification()
        p = forward(self, X, self._output(task))
        if task.outputs > 1:
            return p
        return np.concatenate((1.0 - p, p), 1) if len(task.classes) == 2 else np.ones_like(p)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, finite even where a probability rounds to zero."""
        p: Array = self.predict_proba(X)
        if p.all():
            return np.log(p, out=p)
        task, z = self._classification(), forward(self, X, OUTPUTS["identity"])
        if task.loss.output.name == "logistic":
            z = -softplus(np.concatenate((z, -z), 1) if task.outputs == 1 else -z)
        return np.log(p, out=z if task.yes_or_no else log_softmax(z), where=p > 0)

    @available_if(_gives_margins)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """A score for each class or label. For two classes, one score: positive for the second."""
        task = self._classification()
        scores = forward(self, X, self._output(task))
        if task.yes_or_no:
            scores -= task.threshold
        if task.multilabel or task.outputs > 2:
            return scores
        margin: Array = scores[:, 0] if task.outputs == 1 else scores[:, 1] - scores[:, 0]
        return margin

    def input_gradients(self, X: Any, output: Any = None) -> Array:
        """The gradient of a class's probability or score by each row's inputs, in X's shape.

        `output` is an index into `classes_`, or one for each row. The default is the second of two
        classes, or else each row's predicted class. A multilabel model has no default.
        """
        task = self._classification()
        X, head = rows_to_predict(self, X), self._output(task)
        if output is None and not task.multilabel:
            output = len(task.classes) - 1
            if output > 1:
                output = task.choose(run_network(self, parameters_for(self, X), X, head))
        upstream = check_columns(output, X.shape[0], len(task.classes))
        if task.outputs == 1:  # What the second class gains, the first loses.
            upstream = np.array([[-1], [1]] if len(task.classes) == 2 else [[0]])[upstream]
        return backward(self, X, head, upstream)

    def _classification(self) -> Classification:
        task = self._fitted_task()
        assert isinstance(task, Classification)
        return task

    def _output(self, task: Task) -> Output:
        output = MLP._output(self, task)
        assert isinstance(task, Classification)
        return output if task.yes_or_no else competing(output)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        rules.check_values(self, _RULES)
        rules.only_with(self, "label_smoothing", 0, "loss", "log_loss")
        rules.only_with(self, "focal_gamma", MLPClassifier.focal_gamma, "loss", "focal")

    def _design_task(self, y: Array, call: fitting.Call, previous: Task | None) -> Classification:
        if call.incremental and previous is None and call.classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        given = None
        if y.ndim == 1 and not call.incremental:
            given = distinct_labels(y)
        elif y.ndim == 1 and call.classes is not None:
            given = distinct_labels(np.ravel(list(call.classes)), "classes")
        if not isinstance(previous, Classification):
            classes = np.arange(y.shape[1]) if given is None else given
            return self._task_of(classes, y.ndim == 2, sparse.issparse(call.y))
        if given is not None and not np.array_equal(given, previous.classes):
            raise ValueError(
                f"classes={given} differ from those of earlier calls, {previous.classes}."
                if call.incremental
                else "warm_start can only be used where `y` has the same classes as in the "
                f"previous call to fit. Previously got {previous.classes}, `y` has {given}"
            )
        return self._task_of(previous.classes, previous.multilabel, previous.sparse)

    def _infer_task(self, outputs: int) -> Classification:
        if not hasattr(self, "classes_"):
            raise ValueError("A classifier whose coefs_ are assigned needs classes_ too.")
        multilabel = outputs > 1 and getattr(self, "out_activation_", None) == "logistic"
        return self._task_of(np.asarray(self.classes_), multilabel, False)

    def _task_of(self, classes: Array, multilabel: bool, is_sparse: bool) -> Classification:
        if not len(classes):
            raise ValueError("classes is empty.")
        loss, outputs = classification_loss(self, len(classes), multilabel)
        return Classification(loss, outputs, classes, multilabel, multilabel and is_sparse)

    def _class_weights(
        self, targets: Array, weights: Array | None, incremental: bool
    ) -> Array | None:
        task = self._task
        assert isinstance(task, Classification)
        if self.class_weight is None:
            return None
        if task.multilabel:
            raise rules.InvalidArgumentError(
                "class_weight needs one class a row, but y is multilabel: use sample_weight."
            )
        if incremental and self.class_weight == "balanced":
            raise rules.InvalidArgumentError(
                "partial_fit does not support class_weight='balanced', since one call does not "
                "show how common each class is: pass a dict."
            )
        return weight_of_each_class(self.class_weight, task.classes, targets.ravel(), weights)

    def _publish(self) -> None:
        super()._publish()
        self.classes_: Array = self._classification().classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


MLPClassifier.__doc__ = f"{MLPClassifier.__doc__}".rstrip() + f"{Arguments.__doc__}"
