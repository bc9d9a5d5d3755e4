"""Data parallelism: each part takes a slice of the batch's rows, and only gradients are exchanged.

Where it can, a slice's copy of an array holds the parameters, then the slice's gradient, then new
parameters.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ranvier.engines.cpu.kernels import sweeps
from ranvier.engines.cpu.parallel.exchange import Exchange
from ranvier.engines.cpu.runtime.runner import When
from ranvier.engines.cpu.runtime.workspace import PaddedParameters, Pieces, matrix, matrix_shapes
from ranvier.engines.cpu.step.gemm import keep_sums
from ranvier.engines.cpu.step.layout import Layout
from ranvier.engines.cpu.step.updates import Updates, is_table
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up
from ranvier.network import Parameters
from ranvier.network.layers import Key


@dataclass
class DataParallel(Layout):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.copies = [
            PaddedParameters(self.v, self.network, 1, transposed=self.transposed)
            for _ in self.listings
        ]
        # Tables, and all arrays in a batch of many chunks, are read after their gradient has begun.
        self.sums = [
            {
                key: matrix(self.v, *array.shape) if self.chunked or is_table(key) else array
                for key, array in copy.first.items()
            }
            for copy in self.copies
        ]

    def pieces_of(self, part: int) -> Pieces:
        """An equal share of all the arrays, laid end to end, in whole rows."""
        shapes = {
            key: (rows, round_up(width, self.v.lanes))
            for key, (rows, width) in matrix_shapes(self.network, self.transposed).items()
        }
        total, pieces = sum(map(math.prod, shapes.values())), {}
        edges = [total * each // len(self.listings) for each in (part, part + 1)]
        for key, (rows, width) in shapes.items():
            top, bottom = (min(max(round(edge / width), 0), rows) for edge in edges)
            if top < bottom:
                pieces[key] = slice(top, bottom), slice(None)
            edges = [edge - rows * width for edge in edges]
        return pieces

    def load(self, sets: Sequence[Parameters]) -> None:
        super().load(sets)
        for copy in self.copies:
            copy.load(sets[:1])

    def _parameters_for(self, part: int) -> dict[Key, Array]:
        for array in self.copies[part].first.values():
            Exchange(self.listings[part], [array]).claim()
        return self.copies[part].first

    def _new_updates(self, part: int, *arguments: Any) -> Updates:
        return _DataParallelUpdates(*arguments, slices=self, part=part)  # type: ignore[misc]


@dataclass
class _DataParallelUpdates(Updates):
    slices: DataParallel
    part: int

    def descend(self, gradient: PaddedParameters | None = None) -> None:
        listing, own = self.listing, self.slices.sums[self.part]
        listing.start_phase()
        for key in self.learning:
            if not is_table(key):
                self.sum_over_batch(key, *keep_sums(listing, own[key]))
        if self.embedding:
            self.embedding.sum_gradient(own)
        listing.barrier(When.BATCH_END)
        for key in self.slots:
            others = [each[key] for each in self.slices.sums if each is not own]
            Exchange(listing, [array[self.state.pieces[key]] for array in others]).claim()
        for key in self.slots:
            first, *more = (each[key][self.state.pieces[key]] for each in self.slices.sums)
            self.over_rows(sweeps.sweep, first, epilogue=self.epilogue(key, gradient, more))

    def mirrors(self, key: Key) -> Sequence[Array]:
        return [copy.first[key][self.state.pieces[key]] for copy in self.slices.copies]
