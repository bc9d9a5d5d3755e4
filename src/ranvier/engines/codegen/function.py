"""The text of the LLVM function that is being emitted.

Writing text is several times quicker than building llvmlite's IR objects, and emitting is part of
every first fit. A thread emits one function at a time, so values and control flow find it through
`current`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

from ranvier.engines.codegen.target import Target


@dataclass(frozen=True)
class Vectors:
    """What every kernel is specialised for: a processor, and the size of a real number."""

    target: Target
    itemsize: int

    @property
    def real(self) -> str:
        return "float" if self.itemsize == 4 else "double"

    @cached_property
    def lanes(self) -> int:
        return self.target.vector_bytes // self.itemsize


class Function:
    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self.declarations: set[str] = set()
        self.parameters: dict[str, str] = {}
        """The types of those that are declared by their first use, by name."""
        self.entry: list[str] = []
        self.body: list[str] = []
        self._names = 0

    def new_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def do(self, instruction: str) -> None:
        self.body.append(instruction)

    def compute(self, instruction: str) -> str:
        name = f"%{self.new_name()}"
        self.body.append(f"{name} = {instruction}")
        return name

    def reserve(self, type_: str) -> str:
        """A place on the stack. LLVM moves those of the entry block into registers."""
        name = f"%{self.new_name()}"
        self.entry.append(f"{name} = alloca {type_}")
        return name

    def text(self, head: str) -> str:
        lines = [*sorted(self.declarations), f"{head} {{", *self.entry, *self.body, "ret void\n}"]
        return "\n".join(lines)


_open: ContextVar[Function] = ContextVar("function")
current = _open.get


@contextmanager
def emitting(vectors: Vectors) -> Iterator[Function]:
    token = _open.set(Function(vectors))
    try:
        yield current()
    finally:
        _open.reset(token)
