"""Making a batch: shuffling, gathering rows from the caller's arrays, and augmenting them.

Indices are the one thing that Python leaves unchecked, since that would take another pass over
them. A bad one is reported as a fault, and never followed.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ranvier.engines.codegen.control import Variable, as_long_as, loop, when
from ranvier.engines.codegen.function import Vectors, current
from ranvier.engines.codegen.memory import Fields, Matrix, Pointer
from ranvier.engines.codegen.values import Value, intrinsic, join, spread
from ranvier.engines.cpu.kernels.epilogues import draws, row_key
from ranvier.engines.cpu.kernels.operands import SparseRows
from ranvier.engines.cpu.runtime.binding import element_of
from ranvier.engines.cpu.runtime.job import Source, Step
from ranvier.formulas import augmentation
from ranvier.formulas.vocabulary import maximum, minimum, where

MOST_SHUFFLED_ROWS = 1 << 32
"""For more, NumPy draws 64 bits."""
SWAPS_IN_BLOCK = 256


def shuffle(v: Vectors, index_type: str, /, step: Step) -> None:
    """If the job has a generator."""
    job = step.job
    with when((step.part == 0) & (job.generator != 0)):
        _swap_all(job.order.to(index_type), job.rows, job.draw, job.generator)


def _swap_all(order: Pointer, rows: Value, draw: Pointer, generator: Value) -> None:
    """The very swaps of NumPy's `shuffle`, from its generator's function for 32 bits.

    A draw that is too large is written over, where NumPy takes a branch that no processor can
    predict. Places are drawn a block at a time, so that no swap waits for a draw.
    """
    state = Pointer(current().compute(f"inttoptr {generator} to ptr"), "i8")
    last = Variable(rows - 1)
    places = Pointer(current().reserve(f"[{SWAPS_IN_BLOCK} x i64]"), "i64")
    with as_long_as(lambda: last.value > 0):
        first = last.value
        stop = maximum(first - SWAPS_IN_BLOCK, 0)
        with as_long_as(lambda: last.value > stop):
            mask = spread(-1, "i64") >> intrinsic("ctlz", last.value, spread(1, "i1"))
            drawn = Value(current().compute(f"call i32 {draw.name}({state})"), "i32")
            places[first - last.value] = place = drawn.to("i64", signed=False) & mask
            last.value -= (place <= last.value).to("i64", signed=False)
        for done in loop(0, first - stop):
            top, other = first - done, places[done]
            order[top], order[other] = order[other], order[top]


ROWS_AHEAD, BYTES_AHEAD = 16, 4096
"""Shuffled rows defeat the processor's prefetcher, so ask for each this early."""


def checked_index(step: Step, index: Value, stop: Value) -> Value:
    """The index if it lies in [0, stop), else 0 and a fault."""
    outside = (index < 0) | (index >= stop)
    with when(outside):
        step.job.out_of_range = 1
    checked: Value = where(outside, 0, index)
    return checked


def pick_rows(v: Vectors, index_type: str | None, /, step: Step, *, picked: Pointer) -> None:
    """Look the chunk up in the order. With no order, rows come as they stand."""
    order, first, available = step.job.order, step.first, step.job.available
    for row in loop(step.begin, step.end):
        index = first + row if index_type is None else order.to(index_type)[first + row].to("i64")
        picked[row] = checked_index(step, index, available)


def _as_real(v: Vectors, raw: Value, dtype: np.dtype[Any]) -> Value:
    if dtype == np.float16:
        raw = _widen_half(raw)
    elif dtype == np.bool_:
        raw = raw != 0
    elif dtype.kind == "u" and dtype.itemsize < 4:
        return raw.to("i32", signed=False).to(v.real)  # x86 converts signed integers best.
    return raw.to(v.real, signed=dtype.kind == "i")


def _widen_half(half: Value) -> Value:
    """By hand, since LLVM would call a library on processors that have no such instruction."""
    word = half.to("i32", signed=False)
    size = word & 0x7FFF
    normal = ((size << 13) + (127 - 15 << 23)).view("float")
    magnitude = where(
        size < 0x400, size.to("float") * 2.0**-24, where(size < 0x7C00, normal, math.inf)
    )
    widened: Value = where(word > 0x7FFF, -magnitude, magnitude)
    return widened


class _Watch:
    """Looks out for NaN and infinity, whose bits, less the sign, make the largest integers."""

    def __init__(self, v: Vectors) -> None:
        self.integer, self.real = f"i{8 * v.itemsize}", v.real
        self.largest = {lanes: Variable(spread(0, self.integer, lanes)) for lanes in (1, v.lanes)}

    def see(self, number: Value) -> Value:
        largest = self.largest[number.lanes]
        largest.value = maximum(abs(number).view(self.integer), largest.value)
        return number

    def report(self, step: Step) -> None:
        one, many = (largest.value.view(self.real) * 0 for largest in self.largest.values())
        with when(one + many.sum() != 0):
            step.job.not_finite = 1


def gather(
    v: Vectors,
    dtype: np.dtype[Any],
    /,
    step: Step,
    *,
    source: Value,
    first_column: Value,
    picked: Pointer,
    out: Matrix,
    width: Value,
    ahead: Value,
) -> None:
    """Copy rows of the dense array that the job describes at the offset `source`."""
    array, element, watch = Fields(Source, step.job.address + source), element_of(dtype), _Watch(v)
    row_stride, column_stride = array.row_stride, array.column_stride
    data = array.data + first_column * column_stride
    by_vectors = (column_stride == dtype.itemsize) & (out.column_stride == 1) & (width >= v.lanes)
    begin, end = step.begin, step.end
    for row in loop(begin, where(by_vectors, end, begin)):
        later = (data + picked[minimum(row + ahead, end - 1)] * row_stride).to(element)
        start, written = (data + picked[row] * row_stride).to(element), out.row(row)
        for column in loop(0, width, v.lanes):
            column = minimum(column, width - v.lanes)  # The last vector overlaps the one before.
            (later + column).prefetch()
            written[column] = watch.see(_as_real(v, start.vector(column), dtype))
    # Where a column is written in one run, a vector takes a number from each of several rows.
    by_columns = (by_vectors == 0) & (out.row_stride == 1) & (end - begin >= v.lanes)
    for top in loop(begin, where(by_columns, end, begin), v.lanes):
        top = minimum(top, end - v.lanes)
        offsets = [picked[top + lane] * row_stride for lane in range(v.lanes)]
        for column in loop(0, width):
            start = data + column * column_stride
            raw = join([(start + offset).to(element)[0] for offset in offsets])
            out.data[column * out.column_stride + top] = watch.see(_as_real(v, raw, dtype))
    for column in loop(0, where(by_vectors | by_columns, 0, width)):
        start, written = data + column * column_stride, out.data + column * out.column_stride
        for row in loop(begin, end):
            raw = (start + picked[row] * row_stride).to(element)[0]
            written[row * out.row_stride] = watch.see(_as_real(v, raw, dtype))
    watch.report(step)


def gather_sparse(
    v: Vectors,
    dtype: np.dtype[Any],
    index_type: str,
    /,
    step: Step,
    *,
    picked: Pointer,
    out: SparseRows,
    room: Value,
    width: Value,
) -> None:
    """Copy CSR rows into lists, with `room` entries set aside for each."""
    source, watch = step.job.X, _Watch(v)
    indptr, indices = source.indptr.to(index_type), source.indices.to(index_type)
    data, stride, entries = source.data, source.row_stride, source.entries
    for row in loop(step.begin, step.end):
        start = checked_index(step, indptr[picked[row]].to("i64"), entries + 1)
        length = indptr[picked[row] + 1].to("i64") - start
        length = checked_index(step, length, minimum(room, entries - start) + 1)
        out.starts[row], out.stops[row] = row * room, row * room + length
        for entry in loop(0, length):
            column = checked_index(step, indices[start + entry].to("i64"), width)
            out.indices[row * room + entry] = column.to("i32")
            raw = (data + (start + entry) * stride).to(element_of(dtype))[0]
            out.values[row * room + entry] = watch.see(_as_real(v, raw, dtype))
    watch.report(step)


def draw_mixtures(v: Vectors, /, step: Step, *, seed: Value, fields: Value, out: Matrix) -> None:
    for row in loop(step.begin, step.end):
        key = row_key(step, seed, augmentation.STREAM, row)
        for field in loop(0, fields, v.lanes):
            out.row(row)[field] = augmentation.coefficient(draws(v, key, field).to(v.real))


def resample(
    v: Vectors,
    /,
    step: Step,
    *,
    images: Matrix,
    places: Matrix,
    height: Value,
    width: Value,
    out: Matrix,
) -> None:
    pixels = height * width
    for row in loop(step.begin, step.end):
        image, place = images.row(row), places.row(row)
        for column in loop(0, pixels, v.lanes):
            out.row(row)[column] = augmentation.resample(
                lambda index, image=image: image.gather(index.to("i32")),  # type: ignore[misc]
                lambda number: number.to("i32").to(v.real),
                place.vector(column),
                place.vector(pixels + column),
                height=height.to(v.real),
                width=width.to(v.real),
            )
