"""The forward and backward passes, laid out as routines in a program."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ranvier.engines.cpu.kernels import finishers, gather, rowwise, tiles
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.program import Program, Split
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.sources import Form
from ranvier.engines.cpu.tiling import Product
from ranvier.engines.cpu.workspace import matrix, vector
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up
from ranvier.formulas import dropout
from ranvier.formulas.activations import Activation
from ranvier.formulas.expression import Expression
from ranvier.formulas.losses import Setting
from ranvier.network import Layer
from ranvier.network.layers import Key
from ranvier.network.parameters import aligned_zeros

ROWS_PADDED_TO = 32
"""The most that any kernel takes in one vector."""


@functools.lru_cache(maxsize=256)
def _gives_zeros(activation: Activation) -> bool:
    with np.errstate(all="ignore"):
        return bool((activation.value(np.array([-1.0, -2.0])) == 0).all())


def empty_lists(program: Program, rows: int, entries: int) -> Listed:
    starts, stops = aligned_zeros(rows, np.int64), aligned_zeros(rows, np.int64)
    return Listed(starts, stops, aligned_zeros(entries, np.int32), vector(program.v, entries))


class Passes:
    """Adds each stage to the program when asked, and keeps the arrays that later stages read."""

    def __init__(
        self,
        program: Program,
        layers: Sequence[Layer],
        arrays: Mapping[Key, Array],
        *,
        learning: bool = False,
        dropout_seed: int | None = None,
    ) -> None:
        self.program, self.layers, self.arrays = program, layers, arrays
        self.dropout_seed = dropout_seed
        self.picked = aligned_zeros(program.chunk_rows, np.int64)
        self.inputs: list[Any] = [None, *(self.per_row(layer.outputs) for layer in layers)]
        """What goes into each layer, and then the scores."""
        self.zeros_likely = [False] + [
            _gives_zeros(layer.activation) or self._drops(layer) for layer in layers
        ]
        self.deltas = [self.per_row(layer.outputs) for layer in layers if learning]
        self.slopes = [
            self.per_row(layer.outputs)
            if learning and (layer.activation.slope.reads(0) or self._drops(layer))
            else None
            for layer in layers
        ]

    def per_row(self, width: int) -> Array:
        return matrix(self.program.v, self.program.chunk_rows, width)

    def _drops(self, layer: Layer) -> bool:
        return self.dropout_seed is not None and layer.dropout > 0

    def add_layer(self, routine: Routine) -> None:
        """Add a product. Parts that share out its columns must meet before and after it."""
        if self.program.split is Split.COLUMNS:
            self.program.start_phase()
        self.program.add(routine)
        if self.program.split is Split.COLUMNS:
            self.program.start_phase()

    def fetch_rows(
        self, form: Form, width: int, order_type: str | None, zeros_likely: bool
    ) -> None:
        program = self.program
        program.add(program.bind(gather.pick_rows, order_type, picked=self.picked))
        self.zeros_likely[0] = zeros_likely
        if form.index_type is None:
            self.inputs[0] = self.fetch("X", form.dtype, self.per_row(width))
            return
        self.inputs[0] = empty_lists(program, program.chunk_rows, program.chunk_rows * form.room)
        program.add(
            program.bind(
                gather.gather_sparse,
                form.dtype,
                form.index_type,
                picked=self.picked,
                out=self.inputs[0],
                room=form.room,
                width=width,
            )
        )

    def fetch(self, source: str, dtype: np.dtype[Any], out: Array) -> Array:
        self.program.add(
            self.program.bind(
                gather.gather,
                dtype,
                source=getattr(type(self.program.job), source).offset,
                picked=self.picked,
                out=out,
                width=out.shape[1],
            )
        )
        return out

    def activator(self, i: int) -> Routine:
        layer, drop = self.layers[i], None
        if self._drops(layer):
            threshold = int(layer.dropout * dropout.DRAWS)
            drop = finishers.Dropout(self.dropout_seed, i, threshold, 1 / (1 - layer.dropout))
        return self.program.bind(
            finishers.activate,
            layer.activation,
            bias=np.atleast_2d(self.arrays["bias", i])[0],
            out=self.inputs[i + 1],
            slopes=self.slopes[i],
            drop=drop,
        )

    def forward(self) -> None:
        for i in range(len(self.layers)):
            self.through_weights(i, self.activator(i), self.inputs[i + 1])

    def through_weights(self, i: int, finish: Routine, out: Array, backward: bool = False) -> None:
        weights = self.arrays["weights", i]
        product = Product(self.program, weights.T if backward else weights, finish, destination=out)
        a = self.deltas[i] if backward else self.inputs[i]
        self.add_layer(product.of(a, self.zeros_likely[i + backward]))

    def answer(self, output: Expression, scores: Array) -> None:
        self._add_rowwise(rowwise.answer, output, scores=scores)

    def score(
        self,
        value_and_slope: tuple[Expression, Expression],
        settings: Sequence[Setting],
        target_type: np.dtype[Any],
        one_hot: bool,
        weight_type: np.dtype[Any] | None,
    ) -> Array:
        """Gives the array in which the losses at each row of a chunk add up."""
        v, width = self.program.v, self.layers[-1].outputs
        rows = round_up(self.program.chunk_rows, ROWS_PADDED_TO)
        targets = vector(v, rows)[:, np.newaxis] if one_hot else self.per_row(width)
        weights, losses = vector(v, rows), aligned_zeros(rows, np.float64)
        weights[:] = 1
        if weight_type is not None:
            self.fetch("weights", weight_type, weights[:, np.newaxis])
        self.add_scoring(
            value_and_slope,
            one_hot,
            scores=self.inputs[-1],
            targets=self.fetch("targets", target_type, targets),
            weights=weights,
            settings=tuple(np.full(width, setting, weights.dtype) for setting in settings),
            deltas=self.deltas[-1],
            losses=losses,
        )
        return losses

    def add_scoring(
        self, *fixed: Any, scores: Array, targets: Array, deltas: Array, **rest: Any
    ) -> None:
        self._add_rowwise(
            rowwise.score, *fixed, scores=scores, targets=targets, deltas=deltas, **rest
        )

    def _add_rowwise(self, kernel: Any, *fixed: Any, scores: Array, **arguments: Any) -> None:
        program, lanes, width = self.program, self.program.v.lanes, scores.shape[1]
        program.need_scratch(rowwise.SCRATCH_STRIPS * lanes * round_up(width, lanes))
        transpose = program.bind(tiles.transpose)
        program.add(
            program.bind(
                kernel, *fixed, scores=scores, width=width, transpose=transpose, **arguments
            )
        )

    def backward(self) -> None:
        for i in range(len(self.layers) - 1, 0, -1):
            slopes = self.slopes[i - 1]
            if slopes is None:
                self.blame(
                    i, self.layers[i - 1].activation.slope, self.inputs[i], self.deltas[i - 1]
                )
            else:
                self.blame(i, None, slopes, self.deltas[i - 1])

    def blame(self, i: int, slope: Expression | None, kept: Array, out: Array) -> None:
        """Carry layer i's deltas back through its weights, and through the slope below."""
        finish = self.program.bind(
            finishers.blame, slope, kept=kept, deltas=out, width=out.shape[1]
        )
        self.through_weights(i, finish, out, backward=True)
