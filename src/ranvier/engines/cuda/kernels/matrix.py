"""How a matrix lies in the GPU's memory.

The unit is the *quad*, two rows by two columns, which a thread reads at one go. Quads lie in
*patches* of 8 rows by 8 columns. A warp then reads whole cache lines whether a product runs along
the rows or down the columns, so that no matrix needs a transposed copy. Padding is always zero.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from ranvier.engines.codegen.memory import Pointer
from ranvier.engines.codegen.values import Value, integers
from ranvier.engines.sizes import round_up
from ranvier.formulas.vocabulary import Element

PATCH, PADDED_TO = 8, 32
MOST_ELEMENTS = 2**31 - 1
"""Offsets within a matrix have 32 bits."""


def offset_in_patches(row: Element, column: Element, stride: Element) -> Element:
    patch = (row >> 3) * (stride * PATCH) + (column >> 3) * PATCH**2
    # The lower half of a patch is turned, to spread a column's quads over all the memory's banks.
    quad = (row & 6) * 8 + ((column & 6) ^ (row & 4)) * 2
    return patch + quad + (row & 1) * 2 + (column & 1)


@dataclass(frozen=True)
class Matrix:
    region: str
    start: int
    rows: int
    columns: int
    in_patches: bool = True
    """Otherwise it lies row by row, and no GEMM reads it."""

    def __post_init__(self) -> None:
        if self.size > MOST_ELEMENTS:
            raise ValueError(
                f"a matrix of {self.rows:,} by {self.columns:,} is too large for the GPU engine, "
                f"whose limit is {MOST_ELEMENTS:,} numbers"
            )

    @property
    def stride(self) -> int:
        return round_up(self.columns, PADDED_TO) if self.in_patches else self.columns

    @property
    def size(self) -> int:
        rows = round_up(self.rows, PADDED_TO) if self.in_patches else self.rows
        return round_up(rows * self.stride, PATCH**2)

    def offset(self, row: Element, column: Element) -> Element:
        if self.in_patches:
            return offset_in_patches(row, column, self.stride)
        return row * self.stride + column

    def within(self, region: str) -> Matrix:
        """Its counterpart in a region with the same layout."""
        return replace(self, region=region)


class View(NamedTuple):
    """A matrix at its address, in emitted code."""

    matrix: Matrix
    data: Pointer

    def at(self, row: Element, column: Element) -> Pointer:
        offset: Value = self.matrix.offset(row, column)
        return self.data + offset

    def quad(self, row: Element, column: Element) -> Value:
        return self.at(row, column).load(0, 4)


def quad_rows(row: Value) -> Value:
    rows: Value = row + integers([0, 0, 1, 1])
    return rows


def quad_columns(column: Value) -> Value:
    columns: Value = column + integers([0, 1, 0, 1])
    return columns
