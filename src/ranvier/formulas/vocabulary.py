"""The words that formulas are written in.

Given NumPy arrays, each word computes. Given a `Symbolic` value, it asks that value to `apply` the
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


def _word(operation: str, meaning: str | None = None) -> Callable[..., Element]:
    def word(*operands: Element) -> Element:
        return apply(operation, *operands)

    word.__name__ = word.__qualname__ = operation
    word.__doc__ = meaning
    return word


def _swapped(operation: str) -> Callable[..., Element]:
    return lambda left, right: apply(operation, right, left)


where = _word("where", "where(condition, a, b): a where the condition holds, else b.")
maximum = _word("maximum", "The greater of two elements.")
minimum = _word("minimum", "The lesser of two elements.")
sqrt = _word("sqrt", "The square root.")
exp = _word("exp", "e to the power x.")
expm1 = _word("expm1", "exp(x) - 1, accurate near zero.")
log = _word("log", "The natural logarithm.")
log1p = _word("log1p", "log(1 + x), accurate near zero.")
tanh = _word("tanh", "The hyperbolic tangent.")
arctan = _word("arctan", "The inverse tangent.")
sin = _word("sin", "The sine.")
cos = _word("cos", "The cosine.")
erf = _word("erf", "The error function.")
row_sum = _word("row_sum", "The sum over a row's outputs. For losses only.")
row_max = _word("row_max", "The greatest of a row's outputs. For losses only.")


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

    __add__, __radd__ = _word("add"), _swapped("add")
    __sub__, __rsub__ = _word("subtract"), _swapped("subtract")
    __mul__, __rmul__ = _word("multiply"), _swapped("multiply")
    __truediv__, __rtruediv__ = _word("divide"), _swapped("divide")
    __neg__, __abs__ = _word("negative"), _word("absolute")
    __lt__, __gt__ = _word("less"), _swapped("less")
    __le__, __ge__ = _word("less_equal"), _swapped("less_equal")
    __eq__, __ne__ = _word("equal"), _word("not_equal")
    __and__, __or__ = _word("bitwise_and"), _word("bitwise_or")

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
        raise TypeError("a formula cannot call the math module: use the words in ranvier.formulas")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Element) -> Element:
        name = ufunc.__name__
        if name in ("greater", "greater_equal"):
            name, operands = name.replace("greater", "less"), operands[::-1]
        return self._numpy_call(name if method == "__call__" else f"{name}.{method}", operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Element:
        return self._numpy_call(function.__name__, operands)

    def _numpy_call(self, name: str, operands: tuple[Element, ...]) -> Element:
        if name not in OPERATIONS:
            raise TypeError(f"numpy.{name} is not among the words in ranvier.formulas")
        return self.apply(name, *operands)
