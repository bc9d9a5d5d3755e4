"""Loops, branches and variables in emitted code.

`for i in loop(0, n):` runs its Python body once, and that emits the loop. A plain `range` unrolls.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ranvier.engines.codegen.function import current
from ranvier.engines.codegen.values import Number, Value, spread


class Variable:
    """A value that a loop or a branch changes. A Python integer starts a 64-bit one."""

    def __init__(self, initial: Value | int) -> None:
        self._like = initial if isinstance(initial, Value) else spread(initial, "i64")
        self._place = current().reserve(self._like.type)
        self.value = self._like

    @property
    def value(self) -> Value:
        name = current().compute(f"load {self._like.type}, ptr {self._place}")
        return Value(name, self._like.element, self._like.lanes)

    @value.setter
    def value(self, new: Number) -> None:
        current().do(
            f"store {spread(new, self._like.element, self._like.lanes)}, ptr {self._place}"
        )


def _branch(condition: Value, if_true: str, if_false: str, next_block: str) -> None:
    current().do(f"br {condition}, label %{if_true}, label %{if_false}\n{next_block}:")


@contextmanager
def when(condition: Value) -> Iterator[None]:
    body, after = current().new_name(), current().new_name()
    _branch(condition, body, after, body)
    yield
    current().do(f"br label %{after}\n{after}:")


@contextmanager
def as_long_as(condition: Callable[[], Value]) -> Iterator[None]:
    """A while loop. The test stands before it and at its foot, so a turn takes one branch."""
    body, after = current().new_name(), current().new_name()
    _branch(condition(), body, after, body)
    yield
    _branch(condition(), body, after, after)


def loop(start: Value | int, stop: Number, step: Number = 1) -> Iterator[Value]:
    """The index has the type of `start`, or 64 bits if that is a Python integer."""
    index = Variable(start)
    with as_long_as(lambda: index.value < stop):
        position = index.value
        yield position
        index.value = position + step
