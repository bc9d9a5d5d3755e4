"""Networks so narrow that a row would leave most of a vector empty: here each lane holds a row.

The kernels' matrices are transposed, with a row for each unit and a column for each of the chunk's
rows. Columns past the chunk's last row are zero.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ranvier.engines.codegen.control import Variable, loop
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, lanes_within, spread
from ranvier.engines.cpu.kernels.microkernels import multiply_along
from ranvier.engines.cpu.kernels.rowwise import evaluate
from ranvier.engines.cpu.runtime.binding import BoundKernel, Callee, bind
from ranvier.engines.cpu.runtime.job import InputFormat, Step
from ranvier.engines.cpu.runtime.program import Listing
from ranvier.engines.cpu.runtime.workspace import matrix
from ranvier.engines.cpu.step.gemm import dot_tile
from ranvier.engines.cpu.step.passes import Passes
from ranvier.engines.interface import Array, StepConfig
from ranvier.engines.sizes import round_up
from ranvier.formulas.activations import Activation
from ranvier.formulas.expression import Expression
from ranvier.formulas.vocabulary import where
from ranvier.network import Layer, Network
from ranvier.network.layers import Key

STRIP_BYTES = 128
"""Of rows at a time: several registers, whose sums do not wait for one another."""
FEWEST_ROWS, MOST_ROWS = 8, 512
MOST_WEIGHTS, MOST_INPUTS = 160, 24
"""Each weight costs a sum across lanes, and each input is fetched alone. With more inputs, or more
weights in the mean layer, the usual tiles were quicker."""


def is_narrow(network: Network, config: StepConfig, form: InputFormat, batch_size: int) -> bool:
    layers = network.layers
    is_plain = not (network.embedding or config.augmentation or form.index_type)
    return (
        is_plain
        and not any(layer.dropout for layer in layers)
        and network.inputs <= MOST_INPUTS
        and FEWEST_ROWS <= batch_size <= MOST_ROWS
        and sum(layer.inputs * layer.outputs for layer in layers) <= MOST_WEIGHTS * len(layers)
    )


class NarrowPasses(Passes):
    """For one thread, and batches of one chunk. Its arrays are transposed views."""

    def __init__(
        self, listing: Listing, layers: Sequence[Layer], arrays: Mapping[Key, Array]
    ) -> None:
        fits_in_half = listing.chunk_rows * listing.v.itemsize <= STRIP_BYTES // 2
        strip = replace(listing.v.target, vector_bytes=STRIP_BYTES // (1 + fits_in_half))
        self.wide = Vectors(strip, listing.v.itemsize)
        super().__init__(listing, layers, arrays, learning=True)

    def per_row(self, width: int) -> Array:
        return matrix(self.wide, width, self.listing.chunk_rows).T

    def _add(self, kernel: Any, *fixed: Any, **arguments: Any) -> None:
        self.listing.append(bind(kernel, self.wide, *fixed, **arguments))

    def forward(self) -> None:
        for i, layer in enumerate(self.layers):
            weights, slopes = self.arrays["weights", i], self.slopes[i]
            self._add(
                _forward,
                layer.activation,
                x=self.inputs[i].T,
                weights=weights,
                shape=weights.shape,
                bias=self.arrays["bias", i][0],
                out=self.inputs[i + 1].T,
                slopes=None if slopes is None else slopes.T,
            )

    def add_loss_kernel(
        self, *fixed: Any, logits: Array, targets: Array, deltas: Array, **rest: Any
    ) -> None:
        width = logits.shape[1]
        self.listing.need_scratch(width * self.wide.lanes)
        self._add(
            _loss,
            *fixed,
            logits=logits.T,
            targets=targets.T,
            width=width,
            deltas=deltas.T,
            **rest,
        )

    def backpropagate(self, i: int, slope: Expression | None, cached: Array, out: Array) -> None:
        weights = self.arrays["weights", i].T
        arrays = {"deltas": self.deltas[i].T, "cached": cached.T, "out": out.T}
        self._add(_backward, slope, weights=weights, shape=weights.shape, **arrays)

    def sum_gradient(
        self, key: Key, epilogue: BoundKernel, totals: Array | None = None, spacing: int = 0
    ) -> None:
        (kind, i), shape = key, self.arrays[key].shape
        x = self.inputs[i].T
        if kind == "bias":
            x = self.per_row(1).T
            x[:] = 1
        v = self.listing.v
        self.listing.add(
            _gradient,
            dot_tile(v.target.registers, shape[0], shape[1], v.lanes),
            x=x,
            deltas=self.deltas[i].T,
            shape=shape,
            sums=matrix(self.listing.v, *shape),
            padded_width=round_up(shape[1], self.listing.v.lanes),
            epilogue=epilogue,
        )


def _strips(v: Vectors, step: Step) -> Iterator[tuple[Value, Value]]:
    """The first row of each vector of rows, and which of its lanes hold one."""
    rows = step.rows
    for top in loop(0, rows, v.lanes):
        yield top, lanes_within(v.lanes, rows - top)


def _weighted_sum(
    v: Vectors, weights: Matrix, unit: Value, x: Matrix, top: Value, depth: Value
) -> Value:
    total, column = (
        Variable(spread(0, v.real, v.lanes)),
        weights.data + unit * weights.column_stride,
    )
    for k in loop(0, depth):
        total.value += column[k * weights.row_stride] * x.row(k).vector(top)
    return total.value


def _forward(
    v: Vectors,
    activation: Activation,
    /,
    step: Step,
    *,
    x: Matrix,
    weights: Matrix,
    shape: tuple[Value, Value],
    bias: Pointer,
    out: Matrix,
    slopes: Matrix | None,
) -> None:
    for top, inside in _strips(v, step):
        for unit in loop(0, shape[1]):
            z = _weighted_sum(v, weights, unit, x, top, shape[0]) + bias[unit]
            a = spread(activation.value(z), v.real, v.lanes)
            out.row(unit)[top] = where(inside, a, 0)
            if slopes is not None:
                slopes.row(unit)[top] = spread(activation.slope(z, a), v.real, v.lanes)


def _loss(
    v: Vectors,
    value_and_slope: tuple[Expression, Expression],
    one_hot: bool,
    /,
    step: Step,
    *,
    logits: Matrix,
    targets: Matrix,
    weights: Pointer,
    settings: Sequence[Pointer],
    width: Value,
    deltas: Matrix,
    losses: Pointer,
) -> None:
    for top, inside in _strips(v, step):

        def arguments(unit: Value, top: Value = top) -> list[Value]:
            y = targets.row(0 if one_hot else unit).vector(top)
            y = where(y == unit.to(v.real), 1, 0) if one_hot else y
            return [logits.row(unit).vector(top), y, *(each[unit] for each in settings)]

        weight, loss = weights.vector(top), Variable(spread(0, v.real, v.lanes))
        spare = step.scratch.to(v.real)
        for unit, (value, slope) in evaluate(v, value_and_slope, width, spare, arguments):
            loss.value += value
            deltas.row(unit)[top] = where(inside, slope * weight, 0)
        losses[top] = losses.vector(top) + where(inside, loss.value * weight, 0).to("double")


def _backward(
    v: Vectors,
    slope: Expression | None,
    /,
    step: Step,
    *,
    deltas: Matrix,
    weights: Matrix,
    shape: tuple[Value, Value],
    cached: Matrix,
    out: Matrix,
) -> None:
    """`weights` is transposed. `cached` holds the activations or, with no formula, the slopes."""
    for top, inside in _strips(v, step):
        for unit in loop(0, shape[1]):
            total, factor = (
                _weighted_sum(v, weights, unit, deltas, top, shape[0]),
                cached.row(unit).vector(top),
            )
            out.row(unit)[top] = where(
                inside, total * (slope(None, factor) if slope else factor), 0
            )


def _gradient(
    v: Vectors,
    tile: tuple[int, int],
    /,
    step: Step,
    *,
    x: Matrix,
    deltas: Matrix,
    shape: tuple[Value, Value],
    sums: Matrix,
    padded_width: Value,
    epilogue: Callee,
) -> None:
    """`sums` is not transposed: it is for the same epilogue as any other layer's."""
    zero, into = spread(0, "i64"), (sums.data, sums.row_stride)
    ranges, b = (zero, shape[0], zero, step.rows), (deltas.data, deltas.row_stride)
    multiply_along(v, *tile, *ranges, *b, *into, zero, *into, a=x, columns=shape[1])
    epilogue(step, sums.data, sums.row_stride, 0, shape[0], 0, padded_width)
