"""One block's tile of a GEMM, on the tensor cores.

Warps divide the tile's rows, its columns and the terms of its sums. They read quads straight into
registers, some steps ahead of their use. Their sums meet in shared memory, for an epilogue.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.values import Value, call, join, shuffle, split
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.kernels.machine import (
    LANES,
    THREADS,
    argument,
    index,
    load_now,
    real,
    shared_memory,
    thread,
    wait_for_block,
)
from ranvier.engines.cuda.kernels.matrix import PATCH, Matrix, View
from ranvier.engines.sizes import pieces
from ranvier.formulas.vocabulary import Element, minimum, where

SIDE = 16
"""In a step, a warp multiplies two fragments of this many rows or columns, each a patch deep."""


STEPS_AHEAD = {2 * SIDE: 8, 3 * SIDE: 4, 4 * SIDE: 1}
"""By the sum of a warp tile's sides."""
WIDEST = THREADS // 2
"""A tile's width, at which the threads cover one row of patches."""
HIGH_BITS = 0xFFFF_E000


class Operand(NamedTuple):
    matrix: Matrix
    sums_rows: bool
    """Whether the product's terms run down its rows, or else along its columns."""

    @property
    def length(self) -> int:
        return self.matrix.columns if self.sums_rows else self.matrix.rows

    @property
    def steps(self) -> int:
        return pieces(self.matrix.rows if self.sums_rows else self.matrix.columns, PATCH)


class Epilogue(Protocol):
    """What becomes of each quad of sums."""

    @property
    def instructions(self) -> int:
        """Roughly, for a quad."""

    @property
    def fetches(self) -> Sequence[int]:
        """The lanes of each value that `fetch` gives."""

    def fetch(self, iteration: Iteration, row: Value, column: Value) -> Sequence[Value]:
        """Load what `finish` will need. This happens early, so that nothing waits for it."""

    def finish(
        self, iteration: Iteration, row: Value, column: Value, sums: Value, fetched: Sequence[Value]
    ) -> None: ...


class Tile(NamedTuple):
    """All but `parts` are powers of two."""

    warp_height: int
    warp_width: int
    down: int
    across: int
    parts: int
    """Warps that share the terms of the same sums."""

    @property
    def height(self) -> int:
        return self.warp_height * self.down

    @property
    def width(self) -> int:
        return self.warp_width * self.across

    @property
    def scratch(self) -> Matrix:
        return Matrix("shared", 0, self.parts * self.height, self.width)

    def steps_ahead(self, itemsize: int) -> int:
        """As many as a thread's 128 registers have room for."""
        return STEPS_AHEAD[self.warp_height + self.warp_width] * 4 // itemsize


def gemm(
    iteration: Iteration,
    operands: tuple[Operand, Operand],
    epilogue: Epilogue,
    tile: Tile,
    corner: tuple[Value, Value],
    itemsize: int,
) -> None:
    (top, left), (height, width) = corner, (operand.length for operand in operands)
    scratch, patches = View(tile.scratch, shared_memory()), tile.width // PATCH
    # To finish, neighbouring threads take the quads of one patch, and each keeps to its columns.
    patch, rows_at_once = thread() // 16, THREADS // 16 // patches * PATCH
    own_row = patch // patches * PATCH + thread() // 4 % 4 * 2
    own_column = patch % patches * PATCH + thread() % 4 * 2
    fetched = [Variable(real(0, lanes)) for lanes in epilogue.fetches]

    def is_wanted(row: Value) -> Value:
        inside: Value = (row < tile.height) & (top + row < height) & (left + own_column < width)
        return inside

    def fetch(row: Value) -> None:
        with when(is_wanted(row)):
            _assign(fetched, epilogue.fetch(iteration, top + row, left + own_column))

    fetch(own_row)
    load_now()
    warp, lane = thread() // LANES, thread() % LANES
    row = warp // tile.across % tile.down * tile.warp_height
    column, part = warp % tile.across * tile.warp_width, warp // (tile.down * tile.across)
    with when((part < tile.parts) & (top + row < height) & (left + column < width)):
        totals = _sums(iteration, operands, tile, (top + row, left + column), part, itemsize)
        for (below, beside), total in totals.items():
            own = part * tile.height + row + below + lane // 4 * 2, column + beside + lane % 4 * 4
            scratch.at(*own)[0] = shuffle(total, total, [0, 4, 2, 6])
            scratch.at(own[0], own[1] + 2)[0] = shuffle(total, total, [1, 5, 3, 7])
    wait_for_block()

    is_one_pass = tile.height <= rows_at_once
    for done in [0] if is_one_pass else loop(index(0), tile.height // PATCH, rows_at_once // PATCH):
        row, values = own_row + done * PATCH, [variable.value for variable in fetched]
        if not is_one_pass:
            fetch(row + rows_at_once)
        with when(is_wanted(row)):
            first = scratch.at(own_row, own_column) + done * (PATCH * scratch.matrix.stride)
            gap = tile.height * scratch.matrix.stride
            parts = [first.load(part * gap, 4) for part in range(tile.parts)]
            epilogue.finish(
                iteration, top + row, left + own_column, sum(parts[1:], parts[0]), values
            )
    wait_for_block()


def _assign(variables: Sequence[Variable], values: Sequence[Value]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.value = value


def _sums(
    iteration: Iteration,
    operands: tuple[Operand, Operand],
    tile: Tile,
    corner: tuple[Value, Value],
    part: Value,
    itemsize: int,
) -> dict[tuple[int, int], Value]:
    """One warp's sums, for each pair of fragments."""
    steps, lane = operands[0].steps, thread() % LANES
    offsets = range(0, tile.warp_height, SIDE), range(0, tile.warp_width, SIDE)

    def load(step: Value) -> list[Value]:
        """Each quad holds two terms of one row or column, then the same terms of the next."""
        quads, step = [], minimum(step, steps - 1)
        for operand, first, fragments in zip(operands, corner, offsets, strict=True):
            view, direction = iteration.open(operand.matrix), -1 if operand.sums_rows else 1
            start = view.at(*(first + lane // 4 * 2, lane % 4 * 2)[::direction])
            start += step * view.matrix.offset(*(0, PATCH)[::direction])
            for fragment in fragments:
                quad = start.load(view.matrix.offset(*(fragment, 0)[::direction]), 4)
                quads.append(shuffle(quad, quad, [0, 2, 1, 3]) if operand.sums_rows else quad)
        return quads

    own_steps = pieces(steps, tile.parts)
    rounds = pieces(own_steps, tile.steps_ahead(itemsize))
    ahead = pieces(own_steps, rounds)
    stride = ahead * tile.parts
    ring = [list(map(Variable, load(part + slot * tile.parts))) for slot in range(ahead)]
    load_now()
    totals = {(i, j): Variable(real(0, 8)) for i in offsets[0] for j in offsets[1]}
    for first in loop(index(0), rounds * stride, stride) if rounds > 1 else [index(0)]:
        for slot, variables in enumerate(ring):
            step = first + part + slot * tile.parts
            quads = [variable.value for variable in variables]
            if rounds > 1:
                _assign(variables, load(step + stride))
                load_now()
            lefts, rights = quads[: len(offsets[0])], quads[len(offsets[0]) :]
            if (rounds - 1) * stride + (slot + 1) * tile.parts > steps:
                # A branch here would hold the loads back.
                lefts = [where(step < steps, quad, 0) for quad in lefts]
            for (i, j), total in totals.items():
                total.value += _multiply(lefts[i // SIDE], rights[j // SIDE])
    # Adding zero frees the loop's registers from the order in which they are stored. Without it,
    # the driver copies every total in every round.
    return {
        place: total.value + 0 if rounds > 1 else total.value for place, total in totals.items()
    }


def _multiply(a: Value, b: Value) -> Value:
    """A lane's share of two fragments' product: two rows by two even columns, then two odd."""
    a, multiply = shuffle(a, a, [0, 2, 1, 3]), _in_float32 if a.element == "float" else _in_float64
    even, odd = (multiply(a, shuffle(b, b, terms)) for terms in ([0, 1], [2, 3]))
    return shuffle(even, odd, range(8))


def _in_float32(a: Value, b: Value) -> Value:
    """Tensor cores read only a float's high 11 bits. What that leaves out, a_low b + a_high b_low,
    is a thousandth of the product, so one more product in bfloat16 is accurate enough for it.

    They also round towards zero, which would build up if the running total went through them.
    """
    # Were the mask a constant, the driver would drop it for a copy to the registers that it needs.
    mask = argument("high_bits", "i32")
    a_high, b_high = ((each.view("i32") & mask).view("float") for each in (a, b))
    total, left_out = real(0, 4), (_pairs(a - a_high, a_high), _pairs(b, b - b_high))
    for kind, operands in (("bfloat", left_out), ("float", (a_high, b_high))):
        total = Value(call(f"gpu.multiply.{kind}", total.type, *operands, total), "float", 4)
    return total


def _pairs(first: Value, second: Value) -> Value:
    """Two bfloat16 terms in each lane."""
    lanes = zip(split(first), split(second), strict=True)
    return join([Value(call("gpu.pair", "float", *terms), "float") for terms in lanes])


def _in_float64(a: Value, b: Value) -> Value:
    halves: list[Element] = [real(0, 2), real(0, 2)]
    for place, factor in enumerate(split(a)):
        pair, half = (factor, split(b)[place // 2]), halves[place % 2]
        halves[place % 2] = Value(call("gpu.multiply.double", half.type, *pair, half), "double", 2)
    return join([*split(halves[0]), *split(halves[1])])
