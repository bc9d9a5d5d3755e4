"""Embeddings: a learned stage before the first layer, which treats each column on its own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

from ranvier.formulas.activations import Activation

T = TypeVar("T")


@dataclass(frozen=True)
class NumericalEmbedding:
    """Gives each of some numeric columns `size` learned curves of its own.

    Each column has, in effect, a tiny network with `units` hidden units:

        curve[d](x) = line[d] x + sum over u of mix[u, d] activation(gain[u] x + offset[u])

    With ramps for units, a curve can follow thresholds as a tree does. With none, it only scales.
    The outputs are the first curve of every column, then the second of every column, and so on.
    """

    columns: int
    units: int
    size: int
    activation: Activation

    def __post_init__(self) -> None:
        if self.columns < 1 or self.units < 0 or self.size < 1:
            raise ValueError("an embedding needs a column and a size, and no fewer than 0 units")

    @property
    def inputs(self) -> int:
        return self.columns

    @property
    def outputs(self) -> int:
        return self.size * self.columns

    @property
    def sources(self) -> list[int]:
        """For each output, the input that it comes from."""
        return [*range(self.columns)] * self.size

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """Each table has a column for each input column."""
        rows = {
            "line": self.size,
            "mix": self.units * self.size,
            "gain": self.units,
            "offset": self.units,
        }
        return {name: (count, self.columns) for name, count in rows.items()}


@dataclass(frozen=True)
class CategoricalEmbedding:
    """Gives each category of some columns a learned vector. The inputs are codes, from 0."""

    counts: tuple[int, ...]
    """How many codes each column has."""
    size: int

    def __post_init__(self) -> None:
        if not self.counts or min(self.counts) < 1 or self.size < 1:
            raise ValueError("an embedding needs a size and a column, and each column a code")

    @property
    def inputs(self) -> int:
        return len(self.counts)

    @property
    def outputs(self) -> int:
        return self.size * len(self.counts)

    @property
    def sources(self) -> list[int]:
        return [output // self.size for output in range(self.outputs)]

    @property
    def starts(self) -> list[int]:
        """Each column's first row in the table, and then the number of rows."""
        return list(accumulate(self.counts, initial=0))

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        return {"vectors": (sum(self.counts), self.size)}


Block = NumericalEmbedding | CategoricalEmbedding
"""An embedding is a row of blocks. Each takes the next input columns and gives the next outputs."""


def tables_of(block: Block, index: int, arrays: Mapping[tuple[str, int], T]) -> dict[str, T]:
    """A block's own arrays, by name, out of all of a network's."""
    return {name: arrays[name, index] for name in block.shapes}
