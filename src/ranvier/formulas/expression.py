"""A formula recorded as plain data, which can be compared, pickled, stored and replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from ranvier.formulas.vocabulary import OPERATIONS, REDUCTIONS, Element, Symbolic, apply

Step: TypeAlias = tuple[Any, ...]
"""`("argument", position)`, `("constant", number)` or `(operation, *indices of earlier steps)`."""

GIVES_CONDITION = ("less", "less_equal", "equal", "not_equal", "bitwise_and", "bitwise_or")
TAKES_CONDITIONS = {"where": 1, "bitwise_and": 2, "bitwise_or": 2}
"""How many of an operation's first operands are conditions. All others are numbers."""


@dataclass(frozen=True)
class Expression:
    """The steps of a formula, in order. The last one is its result."""

    steps: tuple[Step, ...]

    @classmethod
    def trace(cls, formula: Callable[..., Element], n_arguments: int) -> Expression:
        """Record what a function does to its arguments."""
        recording = _Recording()
        arguments = [recording.add(("argument", position)) for position in range(n_arguments)]
        result = recording.number(formula(*arguments))
        return cls(_needed_for(result.index, list(recording.indices)))

    def __call__(self, *arguments: Element) -> Element:
        result = self.evaluate(len(self.steps) - 1, arguments, {})
        if isinstance(arguments[0], np.ndarray):
            # Constants and reductions change NumPy's shape and type; a formula's result has z's.
            shape = np.broadcast_shapes(arguments[0].shape, np.shape(result))
            return np.broadcast_to(result, shape).astype(np.result_type(arguments[0], 1.0))
        return result

    def evaluate(
        self, index: int, arguments: Sequence[Element], known: dict[int, Element]
    ) -> Element:
        """The value of one step. `known` holds the steps that need no computing, and grows."""
        if index not in known:
            operation, *operands = self.steps[index]
            if operation == "argument":
                known[index] = arguments[operands[0]]
            elif operation == "constant":
                known[index] = operands[0]
            else:
                values = [self.evaluate(operand, arguments, known) for operand in operands]
                known[index] = apply(operation, *values)
        return known[index]

    def reads(self, position: int) -> bool:
        """Whether the result depends on the argument at this position."""
        return ("argument", position) in self.steps

    @property
    def reduces(self) -> bool:
        """Whether an element's result depends on the rest of its row."""
        return any(step[0] in REDUCTIONS for step in self.steps)


def operands_of(step: Step) -> tuple[int, ...]:
    return () if step[0] in ("argument", "constant") else step[1:]


def merge(expressions: Sequence[Expression]) -> tuple[Expression, list[int]]:
    """The steps of several expressions with none repeated, and the index of each one's result."""
    indices: dict[Step, int] = {}
    results = []
    for expression in expressions:
        moved: list[int] = []
        for step in expression.steps:
            moved.append(indices.setdefault(_renumbered(step, moved), len(indices)))
        results.append(moved[-1])
    return Expression(tuple(indices)), results


def _renumbered(step: Step, new_index: Sequence[int] | dict[int, int]) -> Step:
    return (step[0], *(new_index[i] for i in step[1:])) if operands_of(step) else step


def _needed_for(result: int, steps: list[Step]) -> tuple[Step, ...]:
    needed = {result}
    for index in range(result, -1, -1):
        if index in needed:
            needed.update(operands_of(steps[index]))
    new_index = {old: new for new, old in enumerate(sorted(needed))}
    return tuple(_renumbered(steps[old], new_index) for old in new_index)


class _Recording:
    """The distinct steps seen so far. It keeps conditions and numbers apart, as kernels must."""

    def __init__(self) -> None:
        self.indices: dict[Step, int] = {}

    def add(self, step: Step) -> _Symbol:
        index = self.indices.setdefault(step, len(self.indices))
        return _Symbol(self, index, step[0] in GIVES_CONDITION)

    def number(self, operand: Element) -> _Symbol:
        if isinstance(operand, _Symbol):
            return operand.apply("where", operand, 1, 0) if operand.is_condition else operand
        if isinstance(operand, np.ndarray) and operand.ndim == 0:
            operand = operand.item()
        if not isinstance(operand, Real):
            raise TypeError(f"a formula works on single numbers, not {type(operand).__name__}")
        return self.add(("constant", float(operand)))

    def condition(self, operand: Element) -> _Symbol:
        if isinstance(operand, _Symbol) and operand.is_condition:
            return operand
        number = self.number(operand)
        return number.apply("not_equal", number, 0)


class _Symbol(Symbolic):
    __slots__ = ("index", "is_condition", "recording")

    def __init__(self, recording: _Recording, index: int, is_condition: bool) -> None:
        self.recording, self.index, self.is_condition = recording, index, is_condition

    def apply(self, operation: str, *operands: Element) -> _Symbol:
        if operation not in OPERATIONS or len(operands) != arity(operation):
            raise TypeError(f"{operation} takes {arity(operation)} operands, not {len(operands)}")
        conditions = TAKES_CONDITIONS.get(operation, 0)
        symbols = [
            *map(self.recording.condition, operands[:conditions]),
            *map(self.recording.number, operands[conditions:]),
        ]
        return self.recording.add((operation, *(symbol.index for symbol in symbols)))


def arity(operation: str) -> int:
    """How many operands an operation takes."""
    pairs = ("add", "subtract", "multiply", "divide", "maximum", "minimum")
    return 3 if operation == "where" else 2 if operation in pairs + GIVES_CONDITION else 1
