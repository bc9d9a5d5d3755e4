"""Tensor parallelism: each part owns a band of every layer's inputs, with those inputs' weights.

Weights never leave their core. Going forward, each part sums over its band, and adds up the parts'
sums for its band of the next layer. Going back, it hands out that band's deltas, in the memory that
held the sums. The last layer's outputs are shared out by rows, since a loss reads a whole row.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.parallel import exchange
from ranvier.engines.cpu.parallel.exchange import Exchange
from ranvier.engines.cpu.runtime.job import InputFormat
from ranvier.engines.cpu.runtime.workspace import Pieces, matrix
from ranvier.engines.cpu.step.gemm import keep_sums
from ranvier.engines.cpu.step.layout import Layout
from ranvier.engines.cpu.step.passes import Passes
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up
from ranvier.network.parameters import CACHE_LINE


def band_edges(v: Vectors, inputs: int, count: int) -> list[int]:
    """Bands meet at the edges of cache lines."""
    line = CACHE_LINE // v.itemsize
    return [*(round(inputs * part / count / line) * line for part in range(count)), inputs]


@dataclass
class TensorParallel(Layout):
    counts: Sequence[int]
    """The first `counts[i]` parts share layer i."""

    def __post_init__(self) -> None:
        v, layers, rows = self.listings[0].v, self.network.layers, self.listings[0].chunk_rows
        line = CACHE_LINE // v.itemsize
        self.columns: list[list[slice]] = []
        """For each layer's inputs and then the logits, each part's band."""
        for layer, count in zip(layers, self.counts, strict=True):
            edges = band_edges(v, layer.inputs, count)
            self.columns.append([slice(*pair) for pair in pairwise(edges)])
        self.columns.append([slice(0, layers[-1].outputs)] * self.counts[-1])
        self.copies = [
            [
                matrix(v, rows, round_up(layer.outputs, line))[:, : layer.outputs]
                for _ in range(max(count, len(after)))
            ]
            for layer, count, after in zip(layers, self.counts, self.columns[1:], strict=True)
        ]
        super().__post_init__()

    def band(self, i: int, part: int) -> slice:
        return self.columns[i][part] if part < len(self.columns[i]) else slice(0, 0)

    def pieces_of(self, part: int) -> Pieces:
        pieces, every = {}, slice(None)
        for i, (count, next_count) in enumerate(pairwise([*self.counts, 1])):
            if part < count:
                pieces["weights", i] = (
                    (every, self.band(i, part))
                    if i in self.transposed
                    else (self.band(i, part), every)
                )
            if part < next_count:
                pieces["bias", i] = every, self.band(i + 1, part)
        return pieces

    def passes(self, part: int, dropout_seed: int | None) -> Passes:
        return _TensorParallelPasses(self, part, dropout_seed)


class _TensorParallelPasses(Passes):
    """Its layers are as wide as the part's bands, which may be empty."""

    def __init__(self, bands: TensorParallel, part: int, dropout_seed: int | None) -> None:
        self.bands, self.part = bands, part
        self.own = own = [bands.band(i, part) for i in range(len(bands.columns))]
        widths = pairwise(band.stop - band.start for band in own)
        layers = [
            replace(layer, inputs=inputs, outputs=outputs)
            for layer, (inputs, outputs) in zip(bands.network.layers, widths, strict=True)
        ]
        arrays = bands.states[0].first | bands.states[part].first  # The first has the last bias.
        super().__init__(
            bands.listings[part],
            layers,
            arrays,
            learning=True,
            transposed=bands.transposed,
            dropout_seed=dropout_seed,
        )
        self.whole_deltas = [copies[min(part, len(copies) - 1)] for copies in bands.copies]
        self.deltas = [each[:, band] for each, band in zip(self.whole_deltas, own[1:], strict=True)]

    def first_unit(self, i: int) -> int:
        return int(self.own[i].start)

    def fetch_rows(
        self, form: InputFormat, width: int, order_type: str | None, zeros_likely: bool
    ) -> None:
        super().fetch_rows(form, self.layers[0].inputs, order_type, zeros_likely)

    def _exchange(self, i: int, with_itself: bool) -> Exchange | None:
        """This part's band of layer i's outputs, in the copies of the parts that share layer i."""
        copies = [
            copy[:, self.own[i + 1]]
            for part, copy in enumerate(self.bands.copies[i][: self.bands.counts[i]])
            if with_itself or part != self.part
        ]
        return Exchange(self.listing, copies, True) if copies and self.layers[i].outputs else None

    def forward(self) -> None:
        listing = self.listing
        for i, layer in enumerate(self.layers):
            if len(self.bands.copies[i]) == 1:
                if layer.inputs:
                    self.times_weights(i, self.activator(i), self.inputs[i + 1])
                continue
            if layer.inputs:
                epilogue, totals = keep_sums(listing, self.whole_deltas[i])
                self.times_weights(i, epilogue, self.whole_deltas[i], totals=totals)
            listing.barrier()
            if i == len(self.layers) - 1 and layer.outputs:
                listing.add(exchange.take_rows, part=self.part, parts=self.bands.counts[i])
            if others := self._exchange(i, with_itself=False):
                others.claim()
            if every := self._exchange(i, with_itself=True):
                every.add_up(self.activator(i))

    def compute_loss(self, *arguments: Any) -> Array:
        return super().compute_loss(*arguments) if self.layers[-1].outputs else np.zeros(0)

    def backward(self) -> None:
        for i in reversed(range(len(self.layers))):
            if len(self.bands.copies[i]) > 1:
                if others := self._exchange(i, with_itself=False):
                    others.hand_out(self.deltas[i])
                self.listing.barrier()
                if self.layers[i].inputs:
                    Exchange(self.listing, [self.whole_deltas[i]], True).claim()
            if i and self.layers[i].inputs:
                self.backward_through(i)
