"""Activations. Each is a value, a = f(z), with its derivative, the slope f'(z), beneath it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from ranvier.formulas import vocabulary as v
from ranvier.formulas.expression import Expression
from ranvier.formulas.vocabulary import Element, exp, expm1, log1p, maximum, minimum, where


@dataclass(frozen=True, init=False, repr=False)
class Activation:
    """An activation function and its derivative.

    Both are recorded at once as expressions, so an activation pickles and saves without its code.

    Parameters
    ----------
    value : callable
        `value(z)`, written with the functions of `ranvier.formulas`.
    slope : callable
        `slope(z, a)`: the derivative at `z`, where `a` is `value(z)`. Use whichever is handier.
    name : str
        What messages and `repr` call it.
    """

    value: Expression
    slope: Expression
    name: str

    def __init__(
        self, value: Callable[..., Element], slope: Callable[..., Element], name: str = "custom"
    ) -> None:
        vars(self).update(
            value=Expression.trace(value, 1), slope=Expression.trace(slope, 2), name=name
        )
        if self.value.reduces or self.slope.reduces:
            raise ValueError(
                "an activation acts on one element: row_sum and row_max are for losses"
            )

    def __repr__(self) -> str:
        return f"<Activation {self.name}>"


def identity(z: Element) -> Element:
    return z


def identity_slope(z: Element, a: Element) -> Element:
    return 1


def relu(z: Element) -> Element:
    return maximum(z, 0)


def relu_slope(z: Element, a: Element) -> Element:
    return where(a > 0, 1, 0)


LEAK = 0.01


def leaky_relu(z: Element) -> Element:
    return maximum(z, LEAK * z)


def leaky_relu_slope(z: Element, a: Element) -> Element:
    return where(a > 0, 1, LEAK)


def logistic(z: Element) -> Element:
    # exp(-|z|) cannot overflow, and keeps tiny probabilities accurate.
    small = exp(-abs(z))
    return where(z < 0, small, 1) / (1 + small)


def logistic_slope(z: Element, a: Element) -> Element:
    return a * (1 - a)


def tanh_slope(z: Element, a: Element) -> Element:
    return 1 - a * a


def arctan_slope(z: Element, a: Element) -> Element:
    return 1 / (1 + z * z)


def gudermannian(z: Element) -> Element:
    return 2 * v.arctan(v.tanh(0.5 * z))


def gudermannian_slope(z: Element, a: Element) -> Element:
    half = v.tanh(0.5 * z)
    return (1 - half * half) / (1 + half * half)  # sech z


def smoothstep(z: Element) -> Element:
    """The cubic from (-1, -1) to (1, 1) that is flat at both ends, and constant beyond them."""
    t = minimum(maximum(z, -1), 1)
    return t * (1.5 - 0.5 * t * t)


def smoothstep_slope(z: Element, a: Element) -> Element:
    return 1.5 * maximum(1 - z * z, 0)


def softsign(z: Element) -> Element:
    return z / (1 + abs(z))


def softsign_slope(z: Element, a: Element) -> Element:
    return (1 - abs(a)) ** 2


def erf_slope(z: Element, a: Element) -> Element:
    return 2 / math.sqrt(math.pi) * exp(-z * z)


def elu(z: Element) -> Element:
    return where(z > 0, z, expm1(minimum(z, 0)))


def elu_slope(z: Element, a: Element) -> Element:
    return where(a > 0, 1, a + 1)


# With these, a layer keeps mean 0 and variance 1 (Klambauer et al., 2017).
SELU_SCALE, SELU_DEPTH = 1.0507009873554805, 1.6732632423543772


def selu(z: Element) -> Element:
    return SELU_SCALE * where(z > 0, z, SELU_DEPTH * expm1(minimum(z, 0)))


def selu_slope(z: Element, a: Element) -> Element:
    return where(a > 0, SELU_SCALE, a + SELU_SCALE * SELU_DEPTH)


def _normal_cdf(z: Element) -> Element:
    return 0.5 + 0.5 * v.erf(z * math.sqrt(0.5))


def gelu(z: Element) -> Element:
    """The exact form, not the tanh approximation."""
    return z * _normal_cdf(z)


def gelu_slope(z: Element, a: Element) -> Element:
    return _normal_cdf(z) + z * exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi))


def silu(z: Element) -> Element:
    return z * logistic(z)


def silu_slope(z: Element, a: Element) -> Element:
    return logistic(z) + a * (1 - logistic(z))


def softplus(z: Element) -> Element:
    """log(1 + exp z), in a form that cannot overflow."""
    return maximum(z, 0) + log1p(exp(-abs(z)))


def softplus_slope(z: Element, a: Element) -> Element:
    return logistic(z)


def _mish_parts(z: Element) -> tuple[Element, Element]:
    # With e = exp z and r = 1 / (e (e + 2) + 2), tanh(softplus z) = e (e + 2) r: just one exp.
    e = exp(minimum(z, 20))  # Past 20 the tanh is 1, even in float64.
    return e, 1 / (e * (e + 2) + 2)


def mish(z: Element) -> Element:
    e, r = _mish_parts(z)
    return z * (e * (e + 2) * r)


def mish_slope(z: Element, a: Element) -> Element:
    e, r = _mish_parts(z)
    return e * (e + 2) * r + 4 * minimum(z, 20) * (e * r) * ((e + 1) * r)


def hardswish(z: Element) -> Element:
    """Shaped like `silu`, with no exponential to compute."""
    return z * minimum(maximum(z * (1 / 6) + 0.5, 0), 1)


def hardswish_slope(z: Element, a: Element) -> Element:
    return where(z < 3, where(z > -3, z * (1 / 3) + 0.5, 0), 1)


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation(identity, identity_slope, "identity"),
        Activation(relu, relu_slope, "relu"),
        Activation(leaky_relu, leaky_relu_slope, "leaky_relu"),
        Activation(logistic, logistic_slope, "logistic"),
        Activation(v.tanh, tanh_slope, "tanh"),
        Activation(v.arctan, arctan_slope, "arctan"),
        Activation(gudermannian, gudermannian_slope, "gudermannian"),
        Activation(smoothstep, smoothstep_slope, "smoothstep"),
        Activation(softsign, softsign_slope, "softsign"),
        Activation(v.erf, erf_slope, "erf"),
        Activation(elu, elu_slope, "elu"),
        Activation(selu, selu_slope, "selu"),
        Activation(gelu, gelu_slope, "gelu"),
        Activation(silu, silu_slope, "silu"),
        Activation(mish, mish_slope, "mish"),
        Activation(hardswish, hardswish_slope, "hardswish"),
        Activation(softplus, softplus_slope, "softplus"),
    )
}
