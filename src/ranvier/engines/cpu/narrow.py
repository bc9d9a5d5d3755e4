"""The passes of a network so narrow that a row of it would leave most of a vector empty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.kernels import narrow
from ranvier.engines.cpu.listing import Listing
from ranvier.engines.cpu.passes import Passes
from ranvier.engines.cpu.routines import Routine, bind
from ranvier.engines.cpu.sources import Form
from ranvier.engines.cpu.tiling import dot_tile
from ranvier.engines.cpu.workspace import matrix
from ranvier.engines.interface import Array, Recipe
from ranvier.engines.sizes import round_up
from ranvier.formulas.expression import Expression
from ranvier.network import Layer, Network
from ranvier.network.layers import Key

STRIP_BYTES = 128
"""Of rows at a time: several registers, whose sums do not wait for one another."""
FEWEST_ROWS, MOST_ROWS = 8, 512
MOST_WEIGHTS, MOST_INPUTS = 160, 24
"""Each weight costs a sum across lanes, and each input is fetched alone. With more inputs, or more
weights in the mean layer, the usual tiles were quicker."""


def is_narrow(network: Network, recipe: Recipe, form: Form, batch_size: int) -> bool:
    layers = network.layers
    is_plain = not (network.embedding or recipe.distortion or form.index_type)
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
                narrow.forward,
                layer.activation,
                x=self.inputs[i].T,
                weights=weights,
                shape=weights.shape,
                bias=self.arrays["bias", i][0],
                out=self.inputs[i + 1].T,
                slopes=None if slopes is None else slopes.T,
            )

    def add_scoring(
        self, *fixed: Any, scores: Array, targets: Array, deltas: Array, **rest: Any
    ) -> None:
        width = scores.shape[1]
        self.listing.need_scratch(width * self.wide.lanes)
        self._add(
            narrow.score,
            *fixed,
            scores=scores.T,
            targets=targets.T,
            width=width,
            deltas=deltas.T,
            **rest,
        )

    def blame(self, i: int, slope: Expression | None, kept: Array, out: Array) -> None:
        weights = self.arrays["weights", i].T
        arrays = {"deltas": self.deltas[i].T, "kept": kept.T, "out": out.T}
        self._add(narrow.backward, slope, weights=weights, shape=weights.shape, **arrays)

    def sum_gradient(self, key: Key, finish: Routine) -> None:
        (kind, i), shape = key, self.arrays[key].shape
        x = self.inputs[i].T
        if kind == "bias":
            x = self.per_row(1).T
            x[:] = 1
        v = self.listing.v
        self.listing.add(
            narrow.gradient,
            dot_tile(v.target.registers, shape[0], shape[1], v.lanes),
            x=x,
            deltas=self.deltas[i].T,
            shape=shape,
            sums=matrix(self.listing.v, *shape),
            padded_width=round_up(shape[1], self.listing.v.lanes),
            finish=finish,
        )
