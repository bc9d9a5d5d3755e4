"""From the classifier's `loss` and `output_activation` to the formula for its labels."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from ranvier.estimators.rules import refuse
from ranvier.formulas import Activation, Loss
from ranvier.formulas.decisions import PROBABILITIES
from ranvier.formulas.losses import LOSSES, squared_error
from ranvier.formulas.outputs import OUTPUTS, Output
from ranvier.messages import InvalidArgumentError

if TYPE_CHECKING:
    from ranvier.estimators.classifier import MLPClassifier

HINGES = {
    "hinge": "binary_hinge",
    "squared_hinge": "binary_squared_hinge",
    "crammer_singer": "binary_hinge",
}
"""Each multiclass hinge, with what it comes to for a single unit."""

_squared_error = cache(squared_error)


def classification_loss(model: MLPClassifier, classes: int, multilabel: bool) -> tuple[Loss, int]:
    """The loss, and how many output units it reads."""
    loss = model.loss
    if isinstance(loss, str):
        loss = _named_loss(model, loss, classes, yes_or_no=multilabel or classes <= 2)
    elif model.output_activation != "auto":
        refuse(model, "output_activation", "loss")
    compares_classes = loss.value.reduces or loss.output.value.reduces
    if multilabel and loss.output.name == "softmax":
        raise InvalidArgumentError(
            "A softmax from loss or output_activation picks one class, but y is multilabel."
        )
    return loss, 1 if classes == 2 and not (multilabel or compares_classes) else classes


def _named_loss(model: MLPClassifier, name: str, classes: int, yes_or_no: bool) -> Loss:
    output = model.output_activation
    if name in HINGES:
        if output not in ("auto", "identity"):
            refuse(model, "output_activation", "loss")
        return LOSSES[HINGES[name] if yes_or_no else name]
    if output == "auto":
        output = "logistic" if yes_or_no else "softmax"
    if name == "squared_error":
        return _squared_error(
            Output.of(output) if isinstance(output, Activation) else OUTPUTS[output]
        )
    if output not in PROBABILITIES:
        refuse(model, "output_activation", "loss")
    loss = LOSSES[f"softmax_{name}" if output == "softmax" else f"binary_{name}"]
    if name == "focal":
        return loss.with_settings(gamma=float(model.focal_gamma))
    if not model.label_smoothing:
        return loss
    loss = loss.with_settings(smoothing=float(model.label_smoothing))
    return loss.with_settings(chance=1 / classes) if output == "softmax" else loss
