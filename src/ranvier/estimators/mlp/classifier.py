"""`MLPClassifier`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.metaestimators import available_if

from ranvier.data.dataset import Dataset, numbered_targets
from ranvier.engines.interface import Array
from ranvier.estimators import rules
from ranvier.estimators.base import Classifier
from ranvier.estimators.mlp.arguments import Arguments
from ranvier.estimators.mlp.base import MLP, FitOptions, learns_in_steps
from ranvier.estimators.mlp.skl2onnx import convertible
from ranvier.formulas import Activation, Loss
from ranvier.formulas.activations import softplus
from ranvier.formulas.decisions import PROBABILITIES, gives_probabilities
from ranvier.formulas.losses import LOSSES, squared_error
from ranvier.formulas.outputs import OUTPUTS, Output, log_softmax
from ranvier.messages import InvalidArgumentError
from ranvier.model import ClassificationTarget, Model, Target
from ranvier.model.explanation import checked_outputs
from ranvier.model.targets import distinct_labels

HINGES = {
    "hinge": "binary_hinge",
    "squared_hinge": "binary_squared_hinge",
    "crammer_singer": "binary_hinge",
}
"""Each multiclass hinge, with what it comes to for a single unit."""

_squared_error = cache(squared_error)

_RULES = rules.RULES | {
    "loss": rules.one_of("log_loss", "squared_error", "focal", *HINGES) | rules.instance_of(Loss),
    "output_activation": rules.one_of("auto", *OUTPUTS) | rules.instance_of(Activation),
    "label_smoothing": rules.SHARE,
    "focal_gamma": rules.NOT_NEGATIVE,
    "class_weight": rules.CLASS_WEIGHT,
    "pos_label": rules.NONE | rules.LABEL,
}


def _gives_probabilities(model: MLPClassifier) -> bool:
    if "_model" in model.__dict__:
        return model._target.gives_probabilities
    if isinstance(model.loss, Loss):
        return gives_probabilities(model.loss)
    return model.loss not in [*HINGES] and model.output_activation in ("auto", *PROBABILITIES)


def _gives_margins(model: MLPClassifier) -> bool:
    """Never both: scikit-learn's tools would then prefer these scores to the probabilities."""
    return not _gives_probabilities(model)


@convertible
@dataclass(eq=False, repr=False)
class MLPClassifier(Classifier, MLP):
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
    pos_label : optional
        Of two classes, the one that `threshold_` and the report are about. By default the rarer.
    """

    _: KW_ONLY
    loss: str | Loss = "log_loss"
    output_activation: str | Activation = "auto"
    label_smoothing: float = 0.0
    focal_gamma: float = 2.0
    class_weight: str | Mapping[Any, float] | None = None
    pos_label: str | int | float | None = None

    _RULES: ClassVar = _RULES

    @available_if(learns_in_steps)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes` to come."""
        return self._partial_fit(X, y, sample_weight, classes)

    predict_proba = available_if(_gives_probabilities)(Classifier.predict_proba)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, finite even where a probability rounds to zero."""
        p: Array = self.predict_proba(X)
        if p.all():
            return np.log(p, out=p)
        target, z = self._target, self._layer_outputs(X)
        if target.loss.output.name == "logistic":
            z = -softplus(np.concatenate((z, -z), 1) if target.outputs == 1 else -z)
        return np.log(p, out=z if target.one_logit else log_softmax(z), where=p > 0)

    @available_if(_gives_margins)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """A score for each class or label. For two classes, one score: positive for the second."""
        outputs = self._outputs(X)
        margins: Array = self._target.margins(outputs)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def input_gradients(self, X: Any, output: Any = None) -> Array:
        """The gradient of a class's probability or score by each row's inputs, in X's shape.

        `output` is an index into `classes_`, or one for each row. The default is the second of two
        classes, or else each row's predicted class. A multilabel model has no default.
        """
        self._fitted()
        X, target, classes = self._rows(X), self._target, len(self.classes_)
        if output is None and not target.multilabel:
            output = classes - 1 if classes <= 2 else target.choose(self._outputs_of(X))[:, 0]
        upstream = checked_outputs(output, X.shape[0], classes)
        if target.outputs == 1:  # What the second class gains, the first loses.
            upstream = np.array([[-1], [1]] if classes == 2 else [[0]])[upstream]
        return self._input_gradients(X, upstream)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        rules.only_with(self, "label_smoothing", 0, "loss", "log_loss")
        rules.only_with(self, "focal_gamma", MLPClassifier.focal_gamma, "loss", "focal")

    def _target_for(
        self, data: Dataset, y: Any, options: FitOptions, previous: Model | None
    ) -> Target:
        if options.incremental and previous is None and options.classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        given = None
        if data.y.shape[1] == 1 and options.classes is not None:
            given = distinct_labels(np.ravel(list(options.classes)), "classes")
        elif data.y.shape[1] == 1 and not options.incremental:
            given = distinct_labels(data.y[:, 0])
        if previous is None:
            target = self._target_of(data.target_names, given, sparse.issparse(y))
            if target.multilabel and self.pos_label is None:  # There may be thousands.
                return target
            # One call of partial_fit does not show how common each class is.
            seen = data.take(slice(0)) if options.incremental else data
            return target.with_shares(target.y_true(seen.y), seen.weights, self.pos_label)
        known, (classes, *others) = self._target, self._target.classes
        if given is not None and not others and not np.array_equal(given, classes):
            raise ValueError(
                f"classes={given} differ from those of earlier calls, {classes}."
                if options.incremental
                else "warm_start can only be used where `y` has the same classes as in the "
                f"previous call to fit. Previously got {classes}, `y` has {given}"
            )
        target = self._target_of(known.names, classes, known.sparse)
        return replace(target, decisions=known.decisions) if known.decisions else target

    def _assigned_target(self, outputs: int) -> Target:
        if not hasattr(self, "classes_"):
            raise ValueError("A classifier whose coefs_ are assigned needs classes_ too.")
        multilabel = outputs > 1 and getattr(self, "out_activation_", None) == "logistic"
        names = numbered_targets(len(self.classes_) if multilabel else 1)
        return self._target_of(names, np.asarray(self.classes_), False)

    def _target_of(
        self, names: tuple[str, ...], classes: Any, is_sparse: bool
    ) -> ClassificationTarget:
        """Several names are multilabel, and then `classes` is not read."""
        multilabel = len(names) > 1
        if not (count := len(names if multilabel else classes)):
            raise ValueError("classes is empty.")
        loss = self._loss(count, one_logit=multilabel or count <= 2)
        if not multilabel:
            compares_classes = loss.value.reduces or loss.output.value.reduces
            one_logit = count == 1 or (count == 2 and not compares_classes)
            return ClassificationTarget(names, loss, (classes,), one_logit)
        if loss.output.name == "softmax":
            raise InvalidArgumentError(
                "A softmax from loss or output_activation picks one class, but y is multilabel."
            )
        return ClassificationTarget(names, loss, (np.arange(2),) * count, True, is_sparse)

    def _loss(self, classes: int, one_logit: bool) -> Loss:
        name, output = self.loss, self.output_activation
        if isinstance(name, Loss) or name in HINGES:
            if output != "auto" and (isinstance(name, Loss) or output != "identity"):
                rules.refuse(self, "output_activation", "loss")
            return name if isinstance(name, Loss) else LOSSES[HINGES[name] if one_logit else name]
        if output == "auto":
            output = "logistic" if one_logit else "softmax"
        if name == "squared_error":
            return _squared_error(OUTPUTS[output] if isinstance(output, str) else Output.of(output))
        if output not in PROBABILITIES:
            rules.refuse(self, "output_activation", "loss")
        loss = LOSSES[f"softmax_{name}" if output == "softmax" else f"binary_{name}"]
        if name == "focal":
            return loss.with_settings(gamma=float(self.focal_gamma))
        if not self.label_smoothing:
            return loss
        loss = loss.with_settings(smoothing=float(self.label_smoothing))
        return loss.with_settings(chance=1 / classes) if output == "softmax" else loss

    def _class_weights(
        self, target: Target, targets: Array, weights: Array | None, incremental: bool
    ) -> Array | None:
        if self.class_weight is None:
            return None
        if incremental and self.class_weight == "balanced":
            raise InvalidArgumentError(
                "partial_fit does not support class_weight='balanced', since one call does not "
                "show how common each class is: pass a dict."
            )
        assert isinstance(target, ClassificationTarget)
        totals = np.bincount(targets.reshape(len(targets), -1)[:, 0], weights)
        return target.class_weights(self.class_weight, totals)


MLPClassifier.__doc__ = f"{MLPClassifier.__doc__}".rstrip() + f"{Arguments.__doc__}"
