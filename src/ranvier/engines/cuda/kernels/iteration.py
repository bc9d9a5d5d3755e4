"""One iteration of a kernel's loop: a chunk of rows, which is usually a whole batch."""

from __future__ import annotations

from dataclasses import dataclass, field

from ranvier.engines.codegen.control import Variable
from ranvier.engines.codegen.memory import Pointer
from ranvier.engines.codegen.values import Value
from ranvier.engines.cuda.kernels.machine import address, argument, index, real
from ranvier.engines.cuda.kernels.matrix import Matrix, View
from ranvier.formulas import dropout
from ranvier.formulas.vocabulary import Element

TALLIES = ("loss", "squares", "not_finite", "bad_codes")
"""What each thread adds up for the host."""


@dataclass(eq=False)
class Iteration:
    chunk: Value
    first: Value
    """The place of its first row in the order."""
    rows: Value
    """How many rows there are. Those past them in a matrix are zero."""
    tallies: dict[str, Variable]
    regions: dict[str, Pointer] = field(default_factory=dict)
    """Those that are not simply the kernel's argument of that name."""
    rows_before: Value = field(default_factory=lambda: index(0))
    """In its batch."""
    number: Value = field(default_factory=lambda: index(0))
    """Of steps taken before."""
    scale: Value = field(default_factory=lambda: real(1))
    """Turns the batch's sums into a mean."""
    rate: Value = field(default_factory=lambda: real(0))
    size: Value = field(default_factory=lambda: real(0))
    ends_batch: Element = True

    def open(self, matrix: Matrix) -> View:
        region = self.regions.get(matrix.region) or address(matrix.region)
        return View(matrix, region + matrix.start)

    def count(self, tally: str, amount: Value) -> None:
        self.tallies[tally].value += amount.sum()

    def draw(self, stream: int, row: Value, column: Value) -> Value:
        key = dropout.row_key(argument("seed", "i32"), self.number, stream, self.rows_before + row)
        drawn: Value = dropout.draw(key, column)
        return drawn
