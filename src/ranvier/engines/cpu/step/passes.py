"""The forward pass, the backward pass and each array's gradient, as kernels added to a list."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ranvier.engines.codegen.values import ELEMENTARY
from ranvier.engines.cpu.kernels import batches, epilogues, microkernels, operands, rowwise, sweeps
from ranvier.engines.cpu.kernels.operands import SparseRows
from ranvier.engines.cpu.runtime.binding import BoundKernel
from ranvier.engines.cpu.runtime.job import InputFormat, Job
from ranvier.engines.cpu.runtime.program import Listing
from ranvier.engines.cpu.runtime.workspace import filled, matrix, vector
from ranvier.engines.cpu.step.gemm import Gemm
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


def empty_sparse_rows(listing: Listing, rows: int, entries: int) -> SparseRows:
    starts, stops = aligned_zeros(rows, np.int64), aligned_zeros(rows, np.int64)
    return SparseRows(starts, stops, aligned_zeros(entries, np.int32), vector(listing.v, entries))


class Passes:
    """Adds each stage to the listing when asked, and keeps the arrays that later stages read."""

    def __init__(
        self,
        listing: Listing,
        layers: Sequence[Layer],
        arrays: Mapping[Key, Array],
        *,
        learning: bool = False,
        transposed: Collection[int] = (),
        dropout_seed: int | None = None,
    ) -> None:
        self.listing, self.layers, self.arrays = listing, layers, arrays
        self.transposed, self.dropout_seed = transposed, dropout_seed
        self.bfloat16 = False
        """Whether the larger GEMMs round their operands to bfloat16."""
        self.picked = aligned_zeros(listing.chunk_rows, np.int64)
        self.inputs: list[Any] = [None, *(self.per_row(layer.outputs) for layer in layers)]
        """What goes into each layer, and then the logits."""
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

    def add_layer(self, bound: BoundKernel) -> None:
        """Add a GEMM. Parts that share out its columns need a barrier before and after it."""
        if self.listing.by_columns:
            self.listing.start_phase()
        self.listing.append(bound)
        if self.listing.by_columns:
            self.listing.start_phase()

    def fetch_rows(
        self, form: InputFormat, width: int, order_type: str | None, zeros_likely: bool
    ) -> None:
        listing = self.listing
        listing.add(batches.pick_rows, order_type, picked=self.picked)
        self.zeros_likely[0] = zeros_likely
        if form.index_type is None:
            self.inputs[0] = self.fetch("X", form.dtype, self.per_row(width), self.first_unit(0))
            return
        self.inputs[0] = empty_sparse_rows(
            listing, listing.chunk_rows, listing.chunk_rows * form.room
        )
        listing.add(
            batches.gather_sparse,
            form.dtype,
            form.index_type,
            picked=self.picked,
            out=self.inputs[0],
            room=form.room,
            width=width,
        )

    def fetch(self, source: str, dtype: np.dtype[Any], out: Array, first_column: int = 0) -> Array:
        self.listing.add(
            batches.gather,
            dtype,
            source=getattr(Job, source).offset,
            first_column=first_column,
            picked=self.picked,
            out=out,
            width=out.shape[1],
            ahead=min(batches.BYTES_AHEAD // max(out[0].nbytes, 1) + 1, batches.ROWS_AHEAD),
        )
        return out

    def activator(self, i: int) -> BoundKernel:
        layer, drop = self.layers[i], None
        if self._drops(layer):
            seed, threshold = np.int64(self.dropout_seed or 0), int(layer.dropout * dropout.DRAWS)
            factor = 1 / (1 - layer.dropout)
            drop = epilogues.Dropout(seed, i, self.first_unit(i + 1), threshold, factor)
        return self.listing.bind(
            epilogues.activate,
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
        self, i: int, epilogue: BoundKernel, out: Array, totals: Array | None = None
    ) -> None:
        weights, transposed, x = self.arrays["weights", i], i in self.transposed, self.inputs[i]
        b = weights.T if transposed else weights
        gemm = Gemm(
            self.listing, b, epilogue, totals=totals, destination=out, bfloat16=self.bfloat16
        )
        self.add_layer(gemm.by_dots(x) if transposed else gemm.of(x, self.zeros_likely[i]))

    def times_transpose(self, i: int, epilogue: BoundKernel, out: Array) -> None:
        weights = self.arrays["weights", i]
        b = weights if i in self.transposed else weights.T
        gemm = Gemm(self.listing, b, epilogue, destination=out, bfloat16=self.bfloat16)
        self.add_layer(gemm.of(self.whole_deltas[i], self.zeros_likely[i + 1]))

    def write_predictions(self, output: Expression, logits: Array) -> None:
        self._add_rowwise(rowwise.write_predictions, output, logits=logits)

    def compute_loss(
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
        self.add_loss_kernel(
            value_and_slope,
            one_hot,
            logits=self.inputs[-1],
            targets=self.fetch("targets", target_type, targets),
            weights=weights,
            settings=tuple(filled(v, width, setting) for setting in settings),
            deltas=self.deltas[-1],
            losses=losses,
        )
        return losses[: self.listing.chunk_rows]

    def add_loss_kernel(
        self, *fixed: Any, logits: Array, targets: Array, deltas: Array, **rest: Any
    ) -> None:
        listing, width = self.listing, logits.shape[1]
        rest |= {"logits": logits, "targets": targets, "deltas": deltas}
        rows, lanes = listing.chunk_rows, listing.v.lanes
        if rows < lanes and width > 8 * rows:
            listing.need_scratch(round_up(width, lanes))
            listing.add(rowwise.compute_loss_along, *fixed, width=width, **rest)
        else:
            self._add_rowwise(rowwise.compute_loss, *fixed, **rest)

    def _add_rowwise(self, kernel: Any, *fixed: Any, logits: Array, **arguments: Any) -> None:
        listing, lanes, width = self.listing, self.listing.v.lanes, logits.shape[1]
        listing.need_scratch(rowwise.SCRATCH_STRIPS * lanes * round_up(width, lanes))
        transpose = listing.bind(microkernels.transpose)
        listing.add(kernel, *fixed, logits=logits, width=width, transpose=transpose, **arguments)

    def backward(self) -> None:
        for i in range(len(self.layers) - 1, 0, -1):
            self.backward_through(i)

    def backward_through(self, i: int) -> None:
        slopes, out = self.slopes[i - 1], self.deltas[i - 1]
        if slopes is None:
            self.backpropagate(i, self.layers[i - 1].activation.slope, self.inputs[i], out)
        else:
            self.backpropagate(i, None, slopes, out)

    def backpropagate(self, i: int, slope: Expression | None, cached: Array, out: Array) -> None:
        """Carry layer i's deltas back through its weights, and through the slope below."""
        epilogue = self.listing.bind(
            epilogues.backpropagate, slope, cached=cached, deltas=out, width=out.shape[1]
        )
        self.times_transpose(i, epilogue, out)

    def sum_gradient(
        self, key: Key, epilogue: BoundKernel, totals: Array | None = None, spacing: int = 0
    ) -> None:
        """An array's inputs times its deltas. `totals` and `spacing` are as for a `Gemm`."""
        listing, (kind, i), array = self.listing, key, self.arrays[key]
        x, deltas = self.inputs[i], self.whole_deltas[i]

        def times(b: Array) -> Gemm:
            return Gemm(
                listing,
                b,
                epilogue,
                over_chunk=len(array),
                totals=totals,
                part_spacing=spacing,
                destination=array,
                bfloat16=self.bfloat16,
            )

        if kind == "bias":
            own, width = self.deltas[i], round_up(array.shape[1], listing.v.lanes)
            sums = (matrix(listing.v, 1, width) if totals is None else totals)[0]
            return listing.add(
                sweeps.sum_columns, deltas=own, width=width, sums=sums, epilogue=epilogue
            )
        if isinstance(x, SparseRows):
            by_column = empty_sparse_rows(listing, len(array), len(x.indices))
            listing.add(operands.transpose_sparse, a=x, out=by_column, width=len(array))
            return listing.append(times(deltas).of(by_column))
        zeros_in_deltas = gives_zeros(self.layers[i].activation)
        if i in self.transposed:
            return listing.append(times(x).of(deltas.T, zeros_in_deltas))
        gemm = times(deltas)
        skips = self.zeros_likely[i] and gemm.could_skip
        if (
            zeros_in_deltas
            and not skips
            and listing.parts == 1
            and self._as_transpose(i, epilogue, totals)
        ):
            return None
        return listing.append(gemm.of(x.T, skips))

    def _as_transpose(self, i: int, epilogue: BoundKernel, out: Array | None) -> bool:
        """Make the deltas the left operand, if skipping their zeros may pay. No sum changes."""
        listing, (rows, width) = self.listing, self.arrays["weights", i].shape
        sums, leave_sums = matrix(listing.v, width, rows), listing.bind(epilogues.leave_sums)
        gemm = Gemm(
            listing,
            self.inputs[i],
            leave_sums,
            over_chunk=width,
            totals=sums,
            bfloat16=self.bfloat16,
        )
        if gemm.could_skip:
            listing.append(gemm.of(self.whole_deltas[i].T, zeros_likely=True))
            listing.add(
                sweeps.transpose_back,
                source=sums,
                sums=matrix(listing.v, rows, width) if out is None else out,
                rows=rows,
                width=round_up(width, listing.v.lanes),
                transpose=listing.bind(microkernels.transpose),
                epilogue=epilogue,
            )
        return gemm.could_skip
