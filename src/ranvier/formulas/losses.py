"""Losses. Each is a value with its hand-derived slope beneath it.

Both take the last layer's logit `z` and the target `y` of one output. A row's loss is the sum
of the values over its outputs, and the slope is the derivative of that sum by `z`. A class arrives
as a one-hot `y`. Working from logits keeps a loss finite where a probability would round to 0.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from ranvier.formulas.activations import logistic, softplus
from ranvier.formulas.expression import Expression
from ranvier.formulas.outputs import OUTPUTS, Output, log_softmax, softmax
from ranvier.formulas.vocabulary import (
    Element,
    exp,
    expm1,
    log,
    maximum,
    minimum,
    row_max,
    row_sum,
    where,
)

Setting: TypeAlias = float | tuple[float, ...]
"""One number for all outputs, or one for each."""


@dataclass(frozen=True, init=False, repr=False)
class Loss:
    """A loss function and its derivative.

    Both are recorded at once as expressions, so a loss pickles and saves without its code.

    Parameters
    ----------
    value : callable
        `value(z, y, *settings)`: one output's term in a row's loss, from its logit and its
        target, written with the functions of `ranvier.formulas`.
    slope : callable
        `slope(z, y, *settings)`: the derivative of the row's loss by that logit.
    name : str
        What messages and `repr` call it.
    output : str
        What turns logits into predictions: "identity", "softmax", "exp" or any activation.
    settings : dict, optional
        Further arguments of both functions, in order. Changing one compiles nothing anew.
    """

    value: Expression
    slope: Expression
    name: str
    output: Output
    settings: tuple[tuple[str, Setting], ...]

    def __init__(
        self,
        value: Callable[..., Element],
        slope: Callable[..., Element],
        name: str = "custom",
        output: str | Output = "identity",
        settings: Mapping[str, Setting] | None = None,
    ) -> None:
        if not isinstance(output, Output) and output not in OUTPUTS:
            raise ValueError(f"output must be one of {', '.join(OUTPUTS)}; got {output!r}")
        settings = settings or {}
        vars(self).update(
            value=Expression.trace(value, 2 + len(settings)),
            slope=Expression.trace(slope, 2 + len(settings)),
            name=name,
            output=output if isinstance(output, Output) else OUTPUTS[output],
            settings=tuple(settings.items()),
        )

    def with_settings(self, **changes: Setting) -> Loss:
        """The same formulas with other values for some settings."""
        if unknown := changes.keys() - dict(self.settings).keys():
            raise ValueError(f"the loss {self.name} has no setting {', '.join(sorted(unknown))}")
        changed = copy.copy(self)
        vars(changed).update(settings=tuple((dict(self.settings) | changes).items()))
        return changed

    def __repr__(self) -> str:
        return f"<Loss {self.name}>"


# Classification by probabilities. Label smoothing moves a fraction `smoothing` of each target to
# `chance`: 1 / classes, or each class's share.


def _smoothed(y: Element, smoothing: Element, chance: Element) -> Element:
    return y + smoothing * (chance - y)


def softmax_log_loss(z: Element, y: Element, smoothing: Element, chance: Element) -> Element:
    return -_smoothed(y, smoothing, chance) * log_softmax(z)


def softmax_log_loss_slope(z: Element, y: Element, smoothing: Element, chance: Element) -> Element:
    return softmax(z) - _smoothed(y, smoothing, chance)


def binary_log_loss(z: Element, y: Element, smoothing: Element) -> Element:
    return softplus(z) - _smoothed(y, smoothing, 0.5) * z


def binary_log_loss_slope(z: Element, y: Element, smoothing: Element) -> Element:
    return logistic(z) - _smoothed(y, smoothing, 0.5)


def _focal(log_p: Element, gamma: Element) -> tuple[Element, Element]:
    """The focal loss -(1 - p)^gamma log p, and its slope as a multiple of the log loss's."""
    miss = maximum(-expm1(log_p), 1e-30)  # 1 - p; the floor keeps its logarithm finite.
    damping = exp(gamma * log(miss))
    return -damping * log_p, damping * (1 - gamma * exp(log_p) * log_p / miss)


def softmax_focal(z: Element, y: Element, gamma: Element) -> Element:
    return y * _focal(row_sum(y * log_softmax(z)), gamma)[0]


def softmax_focal_slope(z: Element, y: Element, gamma: Element) -> Element:
    return (softmax(z) - y) * _focal(row_sum(y * log_softmax(z)), gamma)[1]


def binary_focal(z: Element, y: Element, gamma: Element) -> Element:
    return _focal(-softplus((1 - 2 * y) * z), gamma)[0]


def binary_focal_slope(z: Element, y: Element, gamma: Element) -> Element:
    return (logistic(z) - y) * _focal(-softplus((1 - 2 * y) * z), gamma)[1]


# Classification by margins, as in a support vector machine.


def hinge(z: Element, y: Element) -> Element:
    """Weston and Watkins: each wrong class pays for coming within 1 of the true one."""
    return (1 - y) * maximum(1 + z - row_sum(y * z), 0)


def hinge_slope(z: Element, y: Element) -> Element:
    too_close = where(hinge(z, y) > 0, 1, 0)
    return too_close - y * row_sum(too_close)


def squared_hinge(z: Element, y: Element) -> Element:
    return hinge(z, y) ** 2


def squared_hinge_slope(z: Element, y: Element) -> Element:
    return 2 * (hinge(z, y) - y * row_sum(hinge(z, y)))


def crammer_singer(z: Element, y: Element) -> Element:
    """Only the closest wrong class pays."""
    return y * (row_max(z + (1 - y)) - z)


def crammer_singer_slope(z: Element, y: Element) -> Element:
    leads = where(z + (1 - y) >= row_max(z + (1 - y)), 1, 0)
    return leads / row_sum(leads) - y  # Tied classes share the slope.


def binary_hinge(z: Element, y: Element) -> Element:
    return maximum(1 + (1 - 2 * y) * z, 0)


def binary_hinge_slope(z: Element, y: Element) -> Element:
    return where(binary_hinge(z, y) > 0, 1 - 2 * y, 0)


def binary_squared_hinge(z: Element, y: Element) -> Element:
    return binary_hinge(z, y) ** 2


def binary_squared_hinge_slope(z: Element, y: Element) -> Element:
    return 2 * binary_hinge(z, y) * (1 - 2 * y)


# Regression.


def squared_error(output: Output) -> Loss:
    """Half the squared distance between the target and the prediction `output(z)`."""

    def value(z: Element, y: Element) -> Element:
        return 0.5 * (output.value(z) - y) ** 2

    def slope(z: Element, y: Element) -> Element:
        return output.backward(z, output.value(z) - y)

    return Loss(value, slope, "squared_error", output)


def poisson(z: Element, y: Element) -> Element:
    """Half the Poisson deviance of the prediction exp z."""
    return y * (log(where(y > 0, y, 1)) - z - 1) + exp(z)


def poisson_slope(z: Element, y: Element) -> Element:
    return exp(z) - y


def absolute_error(z: Element, y: Element) -> Element:
    return abs(z - y)


def absolute_error_slope(z: Element, y: Element) -> Element:
    return where(z > y, 1, where(z < y, -1, 0))


def huber(z: Element, y: Element, delta: Element) -> Element:
    """Half the squared error within `delta` of the target, and a straight line beyond."""
    near = minimum(abs(z - y), delta)
    return near * (abs(z - y) - 0.5 * near)


def huber_slope(z: Element, y: Element, delta: Element) -> Element:
    return minimum(maximum(z - y, -delta), delta)


def quantile(z: Element, y: Element, level: Element) -> Element:
    """The pinball loss, least when a fraction `level` of the targets lie below z."""
    return (z - y) * quantile_slope(z, y, level)


def quantile_slope(z: Element, y: Element, level: Element) -> Element:
    return where(z > y, 1 - level, -level)


LOSSES = {
    loss.name: loss
    for loss in (
        Loss(
            softmax_log_loss,
            softmax_log_loss_slope,
            "softmax_log_loss",
            "softmax",
            {"smoothing": 0.0, "chance": 0.0},
        ),
        Loss(
            binary_log_loss,
            binary_log_loss_slope,
            "binary_log_loss",
            "logistic",
            {"smoothing": 0.0},
        ),
        Loss(softmax_focal, softmax_focal_slope, "softmax_focal", "softmax", {"gamma": 2.0}),
        Loss(binary_focal, binary_focal_slope, "binary_focal", "logistic", {"gamma": 2.0}),
        Loss(hinge, hinge_slope, "hinge"),
        Loss(squared_hinge, squared_hinge_slope, "squared_hinge"),
        Loss(crammer_singer, crammer_singer_slope, "crammer_singer"),
        Loss(binary_hinge, binary_hinge_slope, "binary_hinge"),
        Loss(binary_squared_hinge, binary_squared_hinge_slope, "binary_squared_hinge"),
        squared_error(OUTPUTS["identity"]),
        Loss(poisson, poisson_slope, "poisson", "exp"),
        Loss(absolute_error, absolute_error_slope, "absolute_error"),
        Loss(huber, huber_slope, "huber", settings={"delta": 1.0}),
        Loss(quantile, quantile_slope, "quantile", settings={"level": 0.5}),
    )
}
