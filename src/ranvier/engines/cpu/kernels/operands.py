"""The left operand of a GEMM, in three forms. Each can walk the terms of its rows.

In Python their fields are arrays; in a kernel, pointers and matrices.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from ranvier.engines.codegen.control import Variable, as_long_as, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.values import Number, Value, intrinsic, spread
from ranvier.engines.cpu.kernels.bfloat16 import PAIR
from ranvier.engines.cpu.runtime.job import Step, share
from ranvier.engines.cpu.runtime.workspace import WORD
from ranvier.formulas.vocabulary import minimum, where

Terms: TypeAlias = Iterator[tuple[Value, list[Value]]]
"""A loop that gives a column, counted from the start of the range, and each row's number there.
Only a dense operand walks more than one row at a time."""


class Dense(NamedTuple):
    matrix: Any

    def terms(self, row: Number, height: int, start: Number, stop: Value) -> Terms:
        stride = self.matrix.column_stride
        starts = (self.matrix.row(row) + start * stride).every(self.matrix.row_stride, height)
        for column in loop(0, stop - start):
            offset = column * stride
            yield column, [each[offset] for each in starts]


class Bitmapped(NamedTuple):
    """A dense matrix with a bit for each number that is not zero.

    Half of what ReLU gives is zero, as are most images. Leaving those terms out changes no sum.
    """

    matrix: Any
    marks: Any
    """`marks[word, row]` covers 64 columns."""

    def terms(self, row: Number, height: int, start: Number, stop: Value) -> Terms:
        stride = self.matrix.column_stride
        numbers = self.matrix.row(row) + start * stride
        for base in loop(0, stop - start, WORD):
            for bit in _set_bits(Variable(self.marks.row((start + base) // WORD)[row])):
                column = base + bit
                yield column, [numbers[column * stride]]

    def terms_backwards(self, row: Number, depth: Value) -> Terms:
        last = (depth - 1) // WORD
        for back in loop(0, last + 1):
            left = Variable(intrinsic("bitreverse", self.marks.row(last - back)[row]))
            for bit in _set_bits(left):
                column = (last - back) * WORD + (WORD - 1) - bit
                yield column, [self.matrix.row(row)[column]]


def _set_bits(word: Variable) -> Iterator[Value]:
    with as_long_as(lambda: word.value != 0):
        bit = intrinsic("cttz", word.value, spread(1, "i1"))
        word.value &= word.value - 1
        yield bit


class SparseRows(NamedTuple):
    """A sparse matrix: each row is a range of entries. It is walked whole, in one range."""

    starts: Any
    stops: Any
    indices: Any
    values: Any

    def terms(self, row: Number, height: int, start: Number, stop: Value) -> Terms:
        for entry in loop(self.starts[row], self.stops[row]):
            yield self.indices[entry].to("i64"), [self.values[entry]]

    def terms_backwards(self, row: Number, depth: Value) -> Terms:
        last = self.stops[row] - 1
        for back in loop(0, self.stops[row] - self.starts[row]):
            yield self.indices[last - back].to("i64"), [self.values[last - back]]


Operand: TypeAlias = Dense | Bitmapped | SparseRows


def _is_nonzero(numbers: Value) -> Value:
    """Minus zero counts as zero, in either half of a pair too."""
    nonzero: Value = (numbers & 0x7FFF7FFF if numbers.element == PAIR else numbers) != 0
    return nonzero


def mark_along(v: Vectors, /, begin: Value, end: Value, depth: Value, *, a: Bitmapped) -> None:
    """Mark some rows of a matrix whose rows are contiguous."""
    for row in loop(begin, end):
        for base in loop(0, depth, WORD):
            word = _is_nonzero(a.matrix.row(row).load(base, WORD)).view("i64")
            inside = spread(-1, "i64") >> WORD - minimum(depth - base, WORD)
            a.marks.row(base // WORD)[row] = word & inside


def mark_across(v: Vectors, /, begin: Value, end: Value, depth: Value, *, a: Bitmapped) -> None:
    """Mark some rows of a transposed matrix, many rows at a time."""
    lanes = 2 * v.lanes
    for base in loop(0, depth, WORD):
        marks = a.marks.row(base // WORD)
        for row in loop(begin, end, lanes):
            halves = []
            for start in (base, base + WORD // 2):
                half, bit = Variable(spread(0, "i32", lanes)), Variable(spread(1, "i32", lanes))
                for column in loop(start, minimum(start + WORD // 2, depth)):
                    numbers = (a.matrix.data + column * a.matrix.column_stride).load(row, lanes)
                    half.value |= where(_is_nonzero(numbers), bit.value, 0)
                    bit.value += bit.value
                halves.append(half.value.to("i64", signed=False))
            # Lanes past `end` are another part's. It finds the same marks, so the overlap is safe.
            marks[row] = halves[0] | halves[1] << WORD // 2


def transpose_sparse(
    v: Vectors, /, step: Step, *, a: SparseRows, out: SparseRows, width: Value
) -> None:
    """List a chunk's entries by column, for this part's columns: a counting sort."""
    begin, end = share(step, width)
    for column in loop(begin, end):
        out.stops[column] = 0
    filled = Variable(0)
    for row in loop(0, step.rows):
        for column, _ in a.terms(row, 1, 0, width):
            filled.value += (column < begin).to("i64", signed=False)
            with when((begin <= column) & (column < end)):
                out.stops[column] += 1
    for column in loop(begin, end):
        count = out.stops[column]
        out.starts[column] = out.stops[column] = filled.value
        filled.value += count
    for row in loop(0, step.rows):
        for column, (number,) in a.terms(row, 1, 0, width):
            with when((begin <= column) & (column < end)):
                entry = out.stops[column]
                out.indices[entry], out.values[entry] = row.to("i32"), number
                out.stops[column] = entry + 1
