"""exp, log and their kin on vectors, from arithmetic alone, so that no maths library is linked.

Each one shrinks its argument to a short range, and sums a series there. Results are within a few
units in the last place; sin and cos keep that, as an absolute error, for |x| up to 1e4.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from ranvier.engines.codegen.values import ELEMENTARY, Value, bits, intrinsic, spread
from ranvier.formulas.vocabulary import Element, maximum, minimum, where

_LN2 = Fraction("0.693147180559945309417232121458176568")
_PI = Fraction("3.141592653589793238462643383279502884")


def _by_type(x: Value, single: Element, double: Element) -> Element:
    return single if x.element == "float" else double


def _polynomial(x: Value, coefficients: Sequence[float]) -> Element:
    total: Element = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _integer_bits(x: Value) -> Value:
    return x.view(f"i{bits(x.element)}")


def _nearest_integer(x: Value, bias: int = 0) -> tuple[Value, Value]:
    """The integer as a float, and a word whose low bits hold it, plus a bias."""
    shifter = 1.5 * 2 ** _by_type(x, 23, 52) + bias  # Adding this pushes the fraction off the end.
    shifted = x + shifter
    return shifted - shifter, _integer_bits(shifted)


def _minus_multiple(x: Element, n: Value, constant: Fraction, pieces: int) -> Element:
    """x - n * constant. The leading pieces are short, so their products with n are exact."""
    for piece in range(1, pieces):
        grid = 2 ** (piece * _by_type(n, 9, 30))
        leading = Fraction(round(constant * grid), grid)
        x, constant = x - n * float(leading), constant - leading
    return x - n * float(constant)


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """h and q such that exp x = 2 h (1 + q), where h is a power of two and q is small."""
    # At the lower end h is zero, and at the upper end the result overflows, as they should.
    x = minimum(maximum(x, _by_type(x, -87.4, -708.4)), _by_type(x, 88.8, 709.9))
    n, word = _nearest_integer(x * float(1 / _LN2))
    r = _minus_multiple(x, n, _LN2, 2)
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, _by_type(x, 8, 14))])
    half_power = (word + _by_type(x, 126, 1022)) << _by_type(x, 23, 52)
    return half_power.view(x.element), r + r * r * series


def exp(x: Value) -> Element:
    h, q = _exp_parts(x)
    return 2 * (h * q + h)


def expm1(x: Value) -> Element:
    h, q = _exp_parts(x)
    return 2 * (h * q + (h - 0.5))


def log(x: Value) -> Element:
    # x = m 2^n with m near 1, and log m = 2 artanh s.
    fraction_bits, bias = _by_type(x, (23, 127), (52, 1023))
    root_half = int(
        np.array(math.sqrt(0.5), f"f{bits(x.element) // 8}").view(f"i{bits(x.element) // 8}")
    )
    word = _integer_bits(x) + ((bias << fraction_bits) - root_half)
    n = ((word >> fraction_bits).to("i32") - bias).to(x.element)
    m = ((word & (1 << fraction_bits) - 1) + root_half).view(x.element)
    s = (m - 1) / (m + 1)
    log_m = s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(_by_type(x, 5, 11))])
    result = where(x < math.inf, _minus_multiple(log_m, -n, _LN2, 2), x)
    return where(x > 0, result, where(x == 0, spread(-math.inf, x.element), math.nan))


def log1p(x: Value) -> Element:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded  # What rounding took from the logarithm.
    return log(rounded) + where(abs(lost) < 1, lost, 0)


def tanh(x: Value) -> Element:
    # expm1(2 x) in base 2. That loses digits only where x is large, and tanh is too flat to tell.
    power = minimum(maximum(x, -20), 20) * float(2 / _LN2)
    n, word = _nearest_integer(power, _by_type(x, 127, 1023))
    r, h = power - n, (word << _by_type(x, 23, 52)).view(x.element)
    terms = [float(_LN2**k / math.factorial(k)) for k in range(1, _by_type(x, 8, 14))]
    grown = (h * r) * _polynomial(r, terms) + (h - 1)
    return grown / (grown + 2)


def arctan(x: Value) -> Element:
    # Turn the angle back by 0, 45 or 90 degrees, to within 22.5 of zero.
    t = abs(x)
    steep, middling = t > math.tan(3 * math.pi / 8), t > math.tan(math.pi / 8)
    r = where(steep, -1, where(middling, t - 1, t)) / where(steep, t, where(middling, t + 1, 1))
    turned = where(steep, math.pi / 2, where(middling, spread(math.pi / 4, x.element), 0))
    series = _polynomial(r * r, [(-1) ** k / (2 * k + 1) for k in range(_by_type(x, 9, 20))])
    return intrinsic("copysign", turned + r * series, x)


def _sine_past(x: Value, offset: float) -> Element:
    """sin(x + offset pi)."""
    n, word = _nearest_integer(x * float(1 / _PI) + offset)
    # The bounds only matter for a huge x, whose result is then meaningless but stays near [-1, 1].
    r = minimum(maximum(_minus_multiple(x, n - offset, _PI, 3), -2), 2)
    terms = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, _by_type(x, 7, 12))]
    sine = r + r * (r * r) * _polynomial(r * r, terms)
    return (_integer_bits(sine) ^ (word << bits(x.element) - 1)).view(x.element)


def sin(x: Value) -> Element:
    return _sine_past(x, 0.0)


def cos(x: Value) -> Element:
    return _sine_past(x, 0.5)


@functools.cache
def _erf_exponent(reach: float, degree: int) -> list[float]:
    """-log(erfc t) / t, which is smooth on (0, reach), as a polynomial in 2 t / reach - 1."""

    def exponent(u: float) -> float:
        t = (u + 1) * reach / 2
        return -(math.log1p(-math.erf(t)) if t < 1 else math.log(math.erfc(t))) / t

    nodes = chebyshev.chebpts1(4 * degree)
    values, coefficients = np.array([exponent(u) for u in nodes]), np.zeros(degree + 1)
    for _ in range(2):  # The second fit takes up the rounding errors of the first.
        misses = values - polynomial.polyval(nodes, coefficients)
        coefficients += chebyshev.cheb2poly(chebyshev.chebfit(nodes, misses, degree))
    return [float(coefficient) for coefficient in coefficients]


def erf(x: Value) -> Element:
    reach, degree = _by_type(x, (4.0, 11), (6.0, 30))  # Past its reach, erf rounds to 1.
    t = minimum(abs(x), reach)
    exponent = _polynomial(t * (2 / reach) - 1, _erf_exponent(reach, degree))
    return intrinsic("copysign", expm1(-t * exponent), x)


ELEMENTARY.update({f.__name__: f for f in (exp, expm1, log, log1p, tanh, arctan, sin, cos, erf)})
