"""Output functions, which turn the last layer's logits z into a prediction.

Unlike an activation, an output may mix the elements of a row, as softmax does. So in place of a
slope it has a `backward` rule, which carries a gradient from the prediction back to z.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ranvier.formulas.activations import ACTIVATIONS, Activation
from ranvier.formulas.expression import Expression
from ranvier.formulas.vocabulary import Element, exp, log, row_max, row_sum


@dataclass(frozen=True)
class Output:
    name: str
    value: Expression = field(repr=False)
    """`value(z)`: the prediction."""
    backward: Expression = field(repr=False)
    """`backward(z, upstream)`: the gradient at z, given the gradient at the prediction."""

    @classmethod
    def of(cls, activation: Activation) -> Output:
        """The output that applies an activation to each logit."""

        def backward(z: Element, upstream: Element) -> Element:
            return upstream * activation.slope(z, activation.value(z))

        return cls(activation.name, activation.value, Expression.trace(backward, 2))


def softmax(z: Element) -> Element:
    # Taking off the row's greatest logit changes nothing, and keeps exp from overflowing.
    odds = exp(z - row_max(z))
    return odds * (1 / row_sum(odds))


def softmax_backward(z: Element, upstream: Element) -> Element:
    p = softmax(z)
    return p * (upstream - row_sum(upstream * p))


def log_softmax(z: Element) -> Element:
    shifted = z - row_max(z)
    return shifted - log(row_sum(exp(shifted)))


OUTPUTS = {
    output.name: output
    for output in (
        Output("softmax", Expression.trace(softmax, 1), Expression.trace(softmax_backward, 2)),
        Output.of(Activation(exp, lambda z, a: a, "exp")),
        *map(Output.of, ACTIVATIONS.values()),
    )
}
