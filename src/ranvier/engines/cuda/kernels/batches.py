"""Bringing a chunk's rows into a matrix, and warping them. Each function takes some of the rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ranvier.engines.codegen.control import loop, when
from ranvier.engines.codegen.function import current
from ranvier.engines.codegen.values import Value, join
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.kernels.machine import (
    LANES,
    THREADS,
    address,
    fetch_then_finish,
    in_groups,
    real,
    thread,
    wait_for_block,
)
from ranvier.engines.cuda.kernels.matrix import Matrix, quad_columns, quad_rows
from ranvier.engines.sizes import pieces
from ranvier.formulas import augmentation
from ranvier.formulas.vocabulary import Element, minimum, where

FETCHED_TOGETHER = 4


class Source(NamedTuple):
    """The kernel's argument that holds a copy of the caller's array, row by row."""

    name: str
    is_ordered: bool
    """Whether the argument "order" says which rows to take."""
    has_bytes: bool = False
    """Bytes stay bytes until they are read. All else has become real."""

    def row(self, iteration: Iteration, row: Value) -> Value:
        place: Value = iteration.first + minimum(row, iteration.rows - 1).to("i64")
        return address("order", "i64")[place] if self.is_ordered else place

    def number(self, iteration: Iteration, offset: Value) -> Value:
        number = address(self.name, "i8" if self.has_bytes else None)[offset]
        return number.to(current().vectors.real, signed=False)


def each_cell(top: Value, height: Element, columns: int) -> Iterator[tuple[Value, Value]]:
    for cell in loop(thread(), height * columns, THREADS):
        yield top + cell // columns, cell % columns


def gather(source: Source, out: Matrix, iteration: Iteration, top: Value, height: Element) -> None:
    width, pairs = out.columns, pieces(out.columns, 2)

    def place(quad: Value) -> tuple[Value, Value]:
        return top + quad // pairs * 2, quad % pairs * 2

    def fetch(quad: Value) -> Sequence[Value]:
        row, column = place(quad)
        starts = [source.row(iteration, row + down) * width for down in range(2)]
        columns = [minimum(column + across, width - 1).to("i64") for across in range(2)]
        return [
            join([source.number(iteration, start + each) for start in starts for each in columns])
        ]

    def finish(quad: Value, numbers: Value) -> None:
        row, column = place(quad)
        inside = (quad_rows(row) < iteration.rows) & (quad_columns(column) < width)
        iteration.open(out).at(row, column)[0] = where(inside, numbers, 0)
        _check_finite(source, iteration, numbers)

    most = (height if isinstance(height, int) else out.rows) // 2 * pairs
    together = min(pieces(most, THREADS), FETCHED_TOGETHER)
    fetch_then_finish((thread(), height // 2 * pairs, THREADS), together, fetch, finish)


def scatter(source: Source, out: Matrix, iteration: Iteration, top: Value, height: Element) -> None:
    """From a sparse matrix with no entry repeated. Tensor cores gain nothing from zeros."""
    view = iteration.open(out)
    for row, pair in each_cell(top // 2, height // 2, pieces(out.columns, 2)):
        view.at(2 * row, 2 * pair)[0] = real(0, 4)
    wait_for_block()
    starts, columns = address("indptr", "i64"), address("indices", "i32")
    for item, lane, _ in in_groups(height, LANES):
        with when(top + item < iteration.rows):
            taken = source.row(iteration, top + item)
            for entry in loop(starts[taken] + lane.to("i64"), starts[taken + 1], LANES):
                view.at(top + item, columns[entry])[0] = number = source.number(iteration, entry)
                _check_finite(source, iteration, number)


def _check_finite(source: Source, iteration: Iteration, numbers: Value) -> None:
    if not source.is_ordered:  # Rows to train on have been checked.
        iteration.count("not_finite", where(abs(numbers) < math.inf, 0, 1))


def draw_mixtures(out: Matrix, iteration: Iteration, top: Value, height: Element) -> None:
    for row, field in each_cell(top, height, out.columns):
        drawn = iteration.draw(augmentation.STREAM, row, field).to(current().vectors.real)
        iteration.open(out).at(row, field)[0] = augmentation.coefficient(drawn)


def resample(
    images: Matrix,
    places: Matrix,
    sides: tuple[int, int],
    out: Matrix,
    iteration: Iteration,
    top: Value,
    height: Element,
) -> None:
    for row, pixel in each_cell(top, height, out.columns):
        iteration.open(out).at(row, pixel)[0] = augmentation.resample(
            lambda at, row=row: iteration.open(images).at(row, at.to("i32"))[0],  # type: ignore[misc]
            lambda number: number.to("i32").to(number.element),
            iteration.open(places).at(row, pixel)[0],
            iteration.open(places).at(row, out.columns + pixel)[0],
            height=sides[0],
            width=sides[1],
        )
