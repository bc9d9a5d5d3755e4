"""The functions that formulas are written with.

Given NumPy arrays, each one computes. Given a `Symbolic` value, it asks that value to `apply` the
operation, which is how one formula is recorded as an `Expression` or emitted as machine code.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Element: TypeAlias = Any
"""A number, a NumPy array or a `Symbolic` value: a formula cannot tell which."""


def _erf(x: Element) -> Element:
    from scipy.special import erf  # Slow to import, and few networks need it.

    return erf(x)


OPERATIONS: dict[str, Callable[..., Element]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "where": np.where,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "arctan": np.arctan,
    "sin": np.sin,
    "cos": np.cos,
    "erf": _erf,
    "row_sum": lambda x: np.add.reduce(x, axis=-1, keepdims=True),
    "row_max": lambda x: np.maximum.reduce(x, axis=-1, keepdims=True),
}
"""Every operation, under NumPy's name for it, with the function that computes it on arrays."""

REDUCTIONS = ("row_sum", "row_max")


def apply(operation: str, *operands: Element) -> Element:
    """Perform an operation on whatever kind of element the operands are."""
    for operand in operands:
        if isinstance(operand, Symbolic):
            return operand.apply(operation, *operands)
    return OPERATIONS[operation](*operands)


def _function(operation: str, meaning: str | None = None) -> Callable[..., Element]:
    def function(*operands: Element) -> Element:
        return apply(operation, *operands)

    function.__name__ = function.__qualname__ = operation
    function.__doc__ = meaning
    return function


def _swapped(operation: str) -> Callable[..., Element]:
    return lambda left, right: apply(operation, right, left)


where = _function("where", "where(condition, a, b): a where the condition holds, else b.")
maximum = _function("maximum", "The greater of two elements.")
minimum = _function("minimum", "The lesser of two elements.")
sqrt = _function("sqrt", "The square root.")
exp = _function("exp", "e to the power x.")
expm1 = _function("expm1", "exp(x) - 1, accurate near zero.")
log = _function("log", "The natural logarithm.")
log1p = _function("log1p", "log(1 + x), accurate near zero.")
tanh = _function("tanh", "The hyperbolic tangent.")
arctan = _function("arctan", "The inverse tangent.")
sin = _function("sin", "The sine.")
cos = _function("cos", "The cosine.")
erf = _function("erf", "The error function.")
row_sum = _function("row_sum", "The sum over a row's outputs. For losses only.")
row_max = _function("row_max", "The greatest of a row's outputs. For losses only.")


def look_up(table: Any, indices: Element) -> Element:
    """`table[indices]`, for code that the exports trace: NumPy's own indexing cannot be."""
    if isinstance(indices, Symbolic):
        return indices.apply("look_up", table, indices)
    return table.take(indices, axis=0)


class Symbolic:
    """A stand-in for a number. Python's operators all lead to `apply`."""

    __slots__ = ()

    def apply(self, operation: str, *operands: Element) -> Element:
        raise NotImplementedError

    __add__, __radd__ = _function("add"), _swapped("add")
    __sub__, __rsub__ = _function("subtract"), _swapped("subtract")
    __mul__, __rmul__ = _function("multiply"), _swapped("multiply")
    __truediv__, __rtruediv__ = _function("divide"), _swapped("divide")
    __neg__, __abs__ = _function("negative"), _function("absolute")
    __lt__, __gt__ = _function("less"), _swapped("less")
    __le__, __ge__ = _function("less_equal"), _swapped("less_equal")
    __eq__, __ne__ = _function("equal"), _function("not_equal")
    __and__, __or__ = _function("bitwise_and"), _function("bitwise_or")

    def __pow__(self, power: Element) -> Element:
        if isinstance(power, Symbolic) or power != int(power):
            return exp(power * log(self))
        if power < 0:
            return 1 / self**-power
        if power < 2:
            return self if power else 1.0
        half = self ** (power // 2)
        return half * half * self if power % 2 else half * half

    def __bool__(self) -> bool:
        raise TypeError(
            "a formula cannot branch with if, and, or, max or min, since it runs on many elements "
            "at once: use where, &, |, maximum or minimum from ranvier.formulas"
        )

    def __float__(self) -> float:
        raise TypeError(
            "a formula cannot call the math module: use the functions in ranvier.formulas"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Element) -> Element:
        name = ufunc.__name__
        if name in ("greater", "greater_equal"):
            name, operands = name.replace("greater", "less"), operands[::-1]
        return self._numpy_call(name if method == "__call__" else f"{name}.{method}", operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Element:
        return self._numpy_call(function.__name__, operands)

    def _numpy_call(self, name: str, operands: tuple[Element, ...]) -> Element:
        if name not in OPERATIONS:
            raise TypeError(f"numpy.{name} is not among the functions in ranvier.formulas")
        return self.apply(name, *operands)
