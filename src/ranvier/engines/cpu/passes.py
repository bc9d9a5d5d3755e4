"""The forward and backward passes, laid out as routines in a listing."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ranvier.engines.codegen.values import ELEMENTARY
from ranvier.engines.cpu.kernels import finishers, gather, rowwise, tiles
from ranvier.engines.cpu.kernels.job import Job
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.listing import Listing
from ranvier.engines.cpu.products import Product
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.sources import Form
from ranvier.engines.cpu.workspace import filled, matrix, vector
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
ROWS_AT_ONCE = 4
"""For a long activation, whose every instruction would wait for the one before."""


@functools.lru_cache(maxsize=256)
def gives_zeros(activation: Activation) -> bool:
    with np.errstate(all="ignore"):
        return bool((activation.value(np.array([-1.0, -2.0])) == 0).all())


def _is_long(activation: Activation) -> bool:
    return any(step[0] in ELEMENTARY for step in activation.value.steps)


def empty_lists(listing: Listing, rows: int, entries: int) -> Listed:
    starts, stops = aligned_zeros(rows, np.int64), aligned_zeros(rows, np.int64)
    return Listed(starts, stops, aligned_zeros(entries, np.int32), vector(listing.v, entries))


class Passes:
    """Adds each stage to the listing when asked, and keeps the arrays that later stages read."""

    def __init__(
        self,
        listing: Listing,
        layers: Sequence[Layer],
        arrays: Mapping[Key, Array],
        *,
        learning: bool = False,
        turned: Collection[int] = (),
        dropout_seed: int | None = None,
    ) -> None:
        self.listing, self.layers, self.arrays = listing, layers, arrays
        self.turned, self.dropout_seed = turned, dropout_seed
        self.bfloat16 = False
        """Whether the larger products round their operands to bfloat16."""
        self.picked = aligned_zeros(listing.chunk_rows, np.int64)
        self.inputs: list[Any] = [None, *(self.per_row(layer.outputs) for layer in layers)]
        """What goes into each layer, and then the scores."""
        self.zeros_likely = [False] + [
            gives_zeros(layer.activation) or self._drops(layer) for layer in layers
        ]
        self.deltas = [self.per_row(layer.outputs) for layer in layers if learning]
        self.whole_deltas = self.deltas
        """For all of a layer's outputs, even where these passes hold only some."""
        self.slopes = [
            self.per_row(layer.outputs)
            if learning and (layer.activation.slope.reads(0) or self._drops(layer))
            else None
            for layer in layers
        ]

    def per_row(self, width: int) -> Array:
        return matrix(self.listing.v, self.listing.chunk_rows, width)

    def first_unit(self, i: int) -> int:
        """The first of layer i's inputs that these passes hold."""
        return 0

    def _drops(self, layer: Layer) -> bool:
        return self.dropout_seed is not None and layer.dropout > 0

    def add_layer(self, routine: Routine) -> None:
        """Add a product. Parts that share out its columns must meet before and after it."""
        if self.listing.by_columns:
            self.listing.start_phase()
        self.listing.append(routine)
        if self.listing.by_columns:
            self.listing.start_phase()

    def fetch_rows(
        self, form: Form, width: int, order_type: str | None, zeros_likely: bool
    ) -> None:
        listing = self.listing
        listing.add(gather.pick_rows, order_type, picked=self.picked)
        self.zeros_likely[0] = zeros_likely
        if form.index_type is None:
            self.inputs[0] = self.fetch("X", form.dtype, self.per_row(width), self.first_unit(0))
            return
        self.inputs[0] = empty_lists(listing, listing.chunk_rows, listing.chunk_rows * form.room)
        listing.add(
            gather.gather_sparse,
            form.dtype,
            form.index_type,
            picked=self.picked,
            out=self.inputs[0],
            room=form.room,
            width=width,
        )

    def fetch(self, source: str, dtype: np.dtype[Any], out: Array, first_column: int = 0) -> Array:
        self.listing.add(
            gather.gather,
            dtype,
            source=getattr(Job, source).offset,
            first_column=first_column,
            picked=self.picked,
            out=out,
            width=out.shape[1],
            ahead=min(gather.BYTES_AHEAD // max(out[0].nbytes, 1) + 1, gather.ROWS_AHEAD),
        )
        return out

    def activator(self, i: int) -> Routine:
        layer, drop = self.layers[i], None
        if self._drops(layer):
            threshold = int(layer.dropout * dropout.DRAWS)
            drop = finishers.Dropout(
                self.dropout_seed, i, self.first_unit(i + 1), threshold, 1 / (1 - layer.dropout)
            )
        return self.listing.bind(
            finishers.activate,
            layer.activation,
            ROWS_AT_ONCE if _is_long(layer.activation) and self.listing.chunk_rows > 1 else 1,
            bias=np.atleast_2d(self.arrays["bias", i])[0],
            out=self.inputs[i + 1],
            width=layer.outputs,
            slopes=self.slopes[i],
            drop=drop,
        )

    def forward(self) -> None:
        for i in range(len(self.layers)):
            self.times_weights(i, self.activator(i), self.inputs[i + 1])

    def times_weights(
        self, i: int, finish: Routine, out: Array, totals: Array | None = None
    ) -> None:
        weights, turned, x = self.arrays["weights", i], i in self.turned, self.inputs[i]
        b = weights.T if turned else weights
        product = Product(
            self.listing, b, finish, totals=totals, destination=out, bfloat16=self.bfloat16
        )
        self.add_layer(product.by_dots(x) if turned else product.of(x, self.zeros_likely[i]))

    def times_transpose(self, i: int, finish: Routine, out: Array) -> None:
        weights = self.arrays["weights", i]
        b = weights if i in self.turned else weights.T
        product = Product(self.listing, b, finish, destination=out, bfloat16=self.bfloat16)
        self.add_layer(product.of(self.whole_deltas[i], self.zeros_likely[i + 1]))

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
        v, width = self.listing.v, self.layers[-1].outputs
        rows = round_up(self.listing.chunk_rows, ROWS_PADDED_TO)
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
            settings=tuple(filled(v, width, setting) for setting in settings),
            deltas=self.deltas[-1],
            losses=losses,
        )
        return losses[: self.listing.chunk_rows]

    def add_scoring(
        self, *fixed: Any, scores: Array, targets: Array, deltas: Array, **rest: Any
    ) -> None:
        listing, width = self.listing, scores.shape[1]
        rest |= {"scores": scores, "targets": targets, "deltas": deltas}
        rows, lanes = listing.chunk_rows, listing.v.lanes
        if rows < lanes and width > 8 * rows:
            listing.need_scratch(round_up(width, lanes))
            listing.add(rowwise.score_along, *fixed, width=width, **rest)
        else:
            self._add_rowwise(rowwise.score, *fixed, **rest)

    def _add_rowwise(self, kernel: Any, *fixed: Any, scores: Array, **arguments: Any) -> None:
        listing, lanes, width = self.listing, self.listing.v.lanes, scores.shape[1]
        listing.need_scratch(rowwise.SCRATCH_STRIPS * lanes * round_up(width, lanes))
        transpose = listing.bind(tiles.transpose)
        listing.add(kernel, *fixed, scores=scores, width=width, transpose=transpose, **arguments)

    def backward(self) -> None:
        for i in range(len(self.layers) - 1, 0, -1):
            self.backward_through(i)

    def backward_through(self, i: int) -> None:
        slopes, out = self.slopes[i - 1], self.deltas[i - 1]
        if slopes is None:
            self.blame(i, self.layers[i - 1].activation.slope, self.inputs[i], out)
        else:
            self.blame(i, None, slopes, out)

    def blame(self, i: int, slope: Expression | None, kept: Array, out: Array) -> None:
        """Carry layer i's deltas back through its weights, and through the slope below."""
        finish = self.listing.bind(
            finishers.blame, slope, kept=kept, deltas=out, width=out.shape[1]
        )
        self.times_transpose(i, finish, out)
