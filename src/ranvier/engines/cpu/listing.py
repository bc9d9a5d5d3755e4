"""What to do for each chunk of rows: a list of routines, in phases."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.routines import Routine, bind


class Listing:
    """Each of `parts` runs a phase's routines in order, on its share of the chunk's rows or, if
    `by_columns`, of a layer's outputs. All of a program's parts end a phase before the next."""

    def __init__(
        self, v: Vectors, chunk_rows: int, parts: int = 1, by_columns: bool = False
    ) -> None:
        self.v, self.chunk_rows, self.parts, self.by_columns = v, chunk_rows, parts, by_columns
        self.phases: list[tuple[When, list[Routine]]] = [(When.ALWAYS, [])]
        self.scratch = 1

    def bind(self, kernel: Callable[..., None], /, *fixed: Any, **arguments: Any) -> Routine:
        return bind(kernel, self.v, *fixed, **arguments)

    def add(self, kernel: Callable[..., None], /, *fixed: Any, **arguments: Any) -> None:
        self.append(self.bind(kernel, *fixed, **arguments))

    def append(self, routine: Routine) -> None:
        self.phases[-1][1].append(routine)

    def meet(self, when: When = When.ALWAYS) -> None:
        """Wait for all the program's parts. Their listings must all meet equally often."""
        self.phases.append((when, []))

    def start_phase(self, when: When = When.ALWAYS) -> None:
        """Wait for the parts that share this listing, if there are any."""
        if self.parts > 1 or when != self.phases[-1][0]:
            self.meet(when)

    def need_scratch(self, count: int) -> None:
        self.scratch = max(self.scratch, count)
