"""A layer's step at batch size 1, touching only the weights of inputs that are not zero.

The penalty and momentum move every weight at every step, but by the same linear map. In that map's
eigenvectors, the *modes*, it only multiplies each mode by a number. So each mode is stored as a
matrix times one running scale, the weights are the sum of the modes, and the penalty's value comes
from the modes' inner products, which a step updates from sums that the forward pass has made.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, lanes_within, spread
from ranvier.engines.cpu.kernels.job import Step
from ranvier.engines.cpu.kernels.operands import Listed, Marked, mark_along
from ranvier.engines.cpu.routines import Callee
from ranvier.formulas.vocabulary import where

SMALLEST_SCALE = 1e-12
"""A stored mode grows as its scale shrinks: fold the scale in long before float32 overflows."""


class Modes(NamedTuple):
    planes: Any
    """The stored modes. They lie side by side, so that one product or one update takes them all."""
    rows: Any
    width: Any
    scales: Any
    inner: Any
    """The true modes' inner products, on and above the diagonal."""
    shrinks: Any
    """What each step multiplies a mode by."""
    gains: Any
    """How much of the gradient each step adds to a mode."""

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.planes)), 2))


def mix(
    v: Vectors,
    /,
    step: Step,
    *,
    modes: Modes,
    source: Sequence[Matrix],
    out: Sequence[Matrix],
    mixture: Matrix,
) -> None:
    """Mix the true values of some planes: from weights and moments into modes, or back."""
    each = range(len(modes.planes))
    shares = [[(mixture.row(m)[n] * modes.scales[n]).to(v.real) for n in each] for m in each]
    totals = {pair: Variable(spread(0, "double", v.lanes)) for pair in modes.pairs}
    for row in loop(0, modes.rows):
        inner = {pair: Variable(spread(0, v.real, v.lanes)) for pair in modes.pairs}
        for column in loop(0, modes.width, v.lanes):
            old = [plane.row(row).vector(column) for plane in source]
            new = [sum(shares[m][n] * old[n] for n in each) for m in each]
            for m in each:
                out[m].row(row)[column] = new[m]
            for m, n in modes.pairs:
                inner[m, n].value += new[m] * new[n]
        for pair in modes.pairs:
            totals[pair].value += inner[pair].value.to("double")
    for m, n in modes.pairs:
        modes.inner.row(m)[n], modes.scales[m] = totals[m, n].value.sum(), 1


def mark_row(v: Vectors, /, step: Step, *, x: Marked, depth: Value) -> None:
    mark_along(v, spread(0, "i64"), spread(1, "i64"), depth, a=x)


def combine(
    v: Vectors,
    /,
    step: Step,
    *,
    scales: Pointer,
    sums: Sequence[Matrix],
    width: Value,
    finish: Callee,
) -> None:
    """Add up the products with each mode, and finish them."""
    total, factors = step.scratch.to(v.real), [scales[m].to(v.real) for m in range(len(sums))]
    for column in loop(0, width, v.lanes):
        total[column] = sum(
            factor * part.data.vector(column) for factor, part in zip(factors, sums, strict=True)
        )
    finish(step, total, 0, 0, 1, 0, width)


def repeat_deltas(
    v: Vectors, for_step: bool, /, step: Step, *, modes: Modes, deltas: Pointer, out: Pointer
) -> None:
    """The deltas once for each mode, with its factor for the backward pass, or `for_step`."""
    for m in range(len(modes.planes)):
        factor = modes.scales[m]
        if for_step:
            factor = modes.gains[m] * step.scale / (factor * modes.shrinks[m])
        factor, own = factor.to(v.real), out + m * modes.width
        for column in loop(0, modes.width, v.lanes):
            own[column] = deltas.vector(column) * factor


def descend(
    v: Vectors, width: int, /, step: Step, *, panel: Matrix, rows: Value, x: Any, deltas: Pointer
) -> None:
    """Add the gradient, which is the outer product of x and the deltas, to a panel of the modes."""
    steps = [deltas.vector(j * v.lanes) for j in range(width)]
    # Backwards, since the rows that the forward pass read last are still in the nearest cache.
    for k, (number,) in x.terms_backwards(0, rows):
        row, number = panel.row(k).held(), spread(number, v.real, v.lanes)
        for j, each in enumerate(steps):
            row[j * v.lanes] = row.vector(j * v.lanes) + number * each


def _squared_length(v: Vectors, x: Marked | Listed, count: Value) -> Value:
    lanes = 1 if isinstance(x, Listed) else 4 * v.lanes
    total = Variable(spread(0, v.real, lanes))
    if isinstance(x, Listed):
        for _, (number,) in x.terms(0, 1, 0, count):
            total.value += number * number
    else:
        for column in loop(0, count, lanes):
            inside = lanes_within(lanes, count - column)
            total.value += where(inside, x.matrix.data.load(column, lanes) ** 2, 0)
    return total.value.sum().to("double")


def keep_books(
    v: Vectors,
    /,
    step: Step,
    *,
    modes: Modes,
    sums: Sequence[Matrix],
    deltas: Pointer,
    x: Marked | Listed,
    squares: Pointer,
    fold_scales: Callee,
) -> None:
    """Bring the scales and the inner products up to date with a step."""
    each = range(len(modes.planes))
    old_scales, shrinks = [modes.scales[m] for m in each], [modes.shrinks[m] for m in each]
    gains = [modes.gains[m] * step.scale for m in each]

    def dot_delta(other: Pointer) -> Value:
        total = Variable(spread(0, v.real, v.lanes))
        for column in loop(0, modes.width, v.lanes):
            total.value += deltas.vector(column) * other.vector(column)
        return total.value.sum().to("double")

    gradient_squared = _squared_length(v, x, modes.rows) * dot_delta(deltas)
    along_gradient = [shrinks[m] * old_scales[m] * dot_delta(sums[m].data) for m in each]
    for m, n in modes.pairs:
        inner = modes.inner.row(m)[n]
        squares[0] += inner if m == n else 2 * inner
        modes.inner.row(m)[n] = (
            shrinks[m] * shrinks[n] * inner
            + gains[n] * along_gradient[m]
            + gains[m] * along_gradient[n]
            + gains[m] * gains[n] * gradient_squared
        )
    for m in each:
        modes.scales[m] = old_scales[m] * shrinks[m]
    for m in each:
        with when(modes.scales[m] < SMALLEST_SCALE):
            fold_scales(step)
