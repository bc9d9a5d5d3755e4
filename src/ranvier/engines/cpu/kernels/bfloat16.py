"""bfloat16 operands for the GEMM, with AVX-512's `vdpbf16ps`.

Two consecutive terms of a sum share a 32-bit *pair*, and one instruction adds both their products
to a float32 sum. A matrix of pairs is therefore tiled, transposed and searched for zeros just as a
float32 matrix of half the depth is. The partner of an odd last term is zero.
"""

from __future__ import annotations

from ranvier.engines.codegen.control import loop
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, call, lanes_within, shuffle, spread
from ranvier.formulas.vocabulary import minimum, where

PAIR = "i32"
LANES = 16
OVERRUN = 2 * LANES


def _rounded(first: Value, second: Value) -> Value:
    """Both float32 vectors' numbers in order, as bfloat16, with ties to even."""
    name = call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", "<32 x bfloat>", second, first)
    return Value(name, "bfloat", 2 * LANES)


def multiply_add_pairs(a: Value, b: Value, total: Value) -> Value:
    operands = total, a.view("bfloat"), b.view("bfloat")
    return Value(call("llvm.x86.avx512bf16.dpbf16ps.512", total.type, *operands), "float", LANES)


def adjacent_pairs(terms: Pointer, count: Value) -> Value:
    """A vector of pairs from contiguous terms, of which `count` remain."""
    pairs = _rounded(terms.vector(0), terms.vector(LANES)).view("i16")
    inside: Value = where(lanes_within(2 * LANES, count), pairs, 0)
    return inside.view(PAIR)


def copy_pairs(
    v: Vectors,
    /,
    source: Pointer,
    source_stride: Value,
    out: Pointer,
    out_stride: Value,
    rows: Value,
    columns: Value,
) -> None:
    """Interleave each two rows of a matrix into one row of pairs, in whole vectors."""
    interleaved = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
    for row in loop(0, rows, 2):
        even, odd = (source + minimum(row + i, rows - 1) * source_stride for i in (0, 1))
        written = out.to(PAIR) + row // 2 * out_stride
        mask = where(row + 1 < rows, spread(-1, PAIR), 0xFFFF)
        for column in loop(0, columns, LANES):
            both = _rounded(even.vector(column), odd.vector(column)).view("i16")
            written[column] = shuffle(both, both, interleaved).view(PAIR) & mask


def pair_rows(
    v: Vectors, /, begin: Value, end: Value, depth: Value, *, a: Matrix, out: Matrix
) -> None:
    """Convert some rows of a left operand whose rows are contiguous."""
    for row in loop(begin, end):
        read, written = a.row(row), out.row(row)
        for term in loop(0, depth, 2 * LANES):
            written[term // 2] = adjacent_pairs(read + term, depth - term)


def pair_transposed_rows(
    v: Vectors, /, begin: Value, end: Value, depth: Value, *, a: Matrix, out: Matrix
) -> None:
    """Convert some rows of a transposed left operand, and as many past `end` as `mark_across`
    reads. Those are another thread's, which writes the same pairs there, or padding."""
    rows = (end - begin + (OVERRUN - 1)) // OVERRUN * OVERRUN
    copy_pairs(v, a.data + begin, a.column_stride, out.data + begin, out.column_stride, depth, rows)
