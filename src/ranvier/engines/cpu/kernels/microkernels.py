"""GEMM microkernels, where nearly all the arithmetic happens, and the packing that feeds them."""

from __future__ import annotations

from functools import partial

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, intrinsic, shuffle, spread, sums_of
from ranvier.engines.cpu.kernels.bfloat16 import adjacent_pairs, multiply_add_pairs
from ranvier.engines.cpu.kernels.operands import Dense, Operand
from ranvier.formulas.vocabulary import where
from ranvier.network.parameters import CACHE_LINE


def multiply(
    v: Vectors,
    height: int,
    width: int,
    paired: bool,
    /,
    begin: Value,
    end: Value,
    start: Value,
    stop: Value,
    b: Pointer,
    b_stride: Value,
    sums: Pointer,
    sums_stride: Value,
    accumulate: Value,
    destination: Pointer,
    destination_stride: Value,
    *,
    a: Operand,
) -> None:
    """sums = a[begin:end, start:stop] @ b, or += if `accumulate`, for a panel `width` vectors wide.

    The sums of `height` rows stay in registers until all their terms are in. A ragged last tile
    runs on past `end`, so a and the sums both need spare rows. If `paired`, a and b hold bfloat16
    pairs, though `start` and `stop` still count single terms.
    """
    places = [(i, j) for i in range(height) for j in range(width)]
    multiply_add = multiply_add_pairs if paired else partial(intrinsic, "fmuladd")
    if paired:
        start, stop = start // 2, (stop + 1) // 2
    for top in loop(begin, end, height):
        outputs = (sums + (top - begin) * sums_stride).every(sums_stride, height)
        tile = {place: Variable(spread(0, v.real, v.lanes)) for place in places}
        with when(accumulate != 0):
            for i, j in places:
                tile[i, j].value = outputs[i].vector(j * v.lanes)
        # Another core may hold the lines that these sums end up in. Start taking them over now.
        with when(destination_stride != 0):
            for line in (destination + (top - begin) * destination_stride).every(
                destination_stride, height
            ):
                for column in range(0, width * v.lanes, CACHE_LINE // v.itemsize):
                    (line + column).prefetch(to_write=True)
        for k, numbers in a.terms(top, height, start, stop):
            b_row = b + k * b_stride if isinstance(a, Dense) else (b + k * b_stride).held()
            left = [spread(number, number.element, v.lanes) for number in numbers]
            right = [b_row.vector(j * v.lanes) for j in range(width)]
            # Hold the shorter side in registers, and stream the longer one past it.
            for i, j in places if height >= width else sorted(places, key=lambda place: place[1]):
                tile[i, j].value = multiply_add(left[i], right[j], tile[i, j].value)
        for i, j in places:
            outputs[i][j * v.lanes] = tile[i, j].value


def multiply_along(
    v: Vectors,
    height: int,
    width: int,
    /,
    begin: Value,
    end: Value,
    start: Value,
    stop: Value,
    b: Pointer,
    b_stride: Value,
    sums: Pointer,
    sums_stride: Value,
    accumulate: Value,
    destination: Pointer,
    destination_stride: Value,
    *,
    a: Matrix,
    columns: Value,
) -> None:
    """The same for a transposed b, with vectors along the terms, and a tile `width` numbers wide.

    No lane is idle however few the columns, but each sum must be added across its lanes. Both
    operands must be padded with zeros.
    """
    for top in loop(begin, end, height):
        lefts = (a.row(top) + start).every(a.row_stride, height)
        for column in loop(0, columns, width):
            rights = (b + column * b_stride).every(b_stride, width)
            tile = [[Variable(spread(0, v.real, v.lanes)) for _ in rights] for _ in lefts]
            for k in loop(0, stop - start, v.lanes):
                left = [each.vector(k) for each in lefts]
                for j, right in enumerate(each.vector(k) for each in rights):
                    for i, row in enumerate(tile):
                        row[j].value = intrinsic("fmuladd", left[i], right, row[j].value)
            outputs = (sums + ((top - begin) * sums_stride + column)).every(sums_stride, height)
            for row, out in zip(tile, outputs, strict=True):
                totals = sums_of([each.value for each in row])
                out[0] = totals + where(accumulate != 0, out.load(0, width), 0)


def copy(
    v: Vectors,
    /,
    source: Pointer,
    source_stride: Value,
    out: Pointer,
    out_stride: Value,
    rows: Value,
    columns: Value,
) -> None:
    """Copy a matrix, in whole vectors."""
    for row in loop(0, rows):
        read, written = source + row * source_stride, out + row * out_stride
        for column in loop(0, columns, v.lanes):
            written[column] = read.vector(column)


def transpose(
    v: Vectors,
    /,
    source: Pointer,
    source_stride: Value,
    out: Pointer,
    out_stride: Value,
    rows: Value,
    columns: Value,
) -> None:
    """Fill `rows` by `columns` of `out` from a transposed source, in whole squares of vectors."""
    for column in loop(0, columns, v.lanes):
        for row in loop(0, rows, v.lanes):
            lines = (source + (column * source_stride + row)).every(source_stride, v.lanes)
            square = [line.vector(0) for line in lines]
            _store_transposed(square, out + (row * out_stride + column), out_stride)


def transpose_pairs(
    v: Vectors,
    /,
    source: Pointer,
    source_stride: Value,
    out: Pointer,
    out_stride: Value,
    rows: Value,
    columns: Value,
) -> None:
    """The same, into half as many rows of bfloat16 pairs."""
    for column in loop(0, columns, v.lanes):
        for row in loop(0, rows, 2 * v.lanes):
            lines = (source + (column * source_stride + row)).every(source_stride, v.lanes)
            square = [adjacent_pairs(line, rows - row).view(v.real) for line in lines]
            _store_transposed(square, out + (row // 2 * out_stride + column), out_stride)


def _store_transposed(square: list[Value], out: Pointer, stride: Value) -> None:
    size, lanes = len(square), range(len(square))
    # Swap the square's off-diagonal halves, then theirs, and so on down to single numbers.
    for span in (size >> halvings for halvings in range(1, size.bit_length())):
        upper = [j - span + size if j & span else j for j in lanes]
        lower = [j + size if j & span else j + span for j in lanes]
        square = [
            shuffle(square[i & ~span], square[i | span], lower if i & span else upper)
            for i in lanes
        ]
    for line, vector in zip(out.every(stride, size), square, strict=True):
        line[0] = vector
