"""How a classifier's outputs are read as classes and probabilities."""

from __future__ import annotations

from ranvier.formulas.activations import logistic, softplus
from ranvier.formulas.expression import Expression
from ranvier.formulas.losses import Loss
from ranvier.formulas.outputs import Output, softmax, softmax_backward
from ranvier.formulas.vocabulary import Element

PROBABILITIES = ("softmax", "logistic")
"""The outputs that can be read as probabilities."""


def gives_probabilities(loss: Loss) -> bool:
    return loss.output.name in PROBABILITIES


def threshold_of(loss: Loss) -> float:
    """The decision threshold on one output: 0 for a margin, and otherwise 0.5."""
    is_margin = loss.output.name == "identity" and loss.name != "squared_error"
    return 0.0 if is_margin else 0.5


def logistic_shares(z: Element) -> Element:
    """Logistic outputs divided by their sum, by way of logarithms, since all may round to zero."""
    return softmax(-softplus(-z))


def logistic_shares_backward(z: Element, upstream: Element) -> Element:
    return softmax_backward(-softplus(-z), upstream) * logistic(-z)


_LOGISTIC_SHARES = Output(
    "logistic_shares",
    Expression.trace(logistic_shares, 1),
    Expression.trace(logistic_shares_backward, 2),
)


def competing(output: Output) -> Output:
    """What to predict with when each unit stands for a class, and only one class can be right."""
    return _LOGISTIC_SHARES if output.name == "logistic" else output
