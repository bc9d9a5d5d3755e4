"""The second half of a step: from activations and deltas to the gradient, and to new parameters."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ranvier.engines.cpu.kernels import epilogues, sweeps
from ranvier.engines.cpu.runtime.binding import BoundKernel
from ranvier.engines.cpu.runtime.runner import When
from ranvier.engines.cpu.runtime.workspace import TALLEST_TILE, PaddedParameters, matrix, vector
from ranvier.engines.cpu.step.gemm import LEAST_VECTORS
from ranvier.engines.cpu.step.inputs import Embedding
from ranvier.engines.cpu.step.passes import Passes
from ranvier.engines.interface import Array, StepConfig
from ranvier.engines.sizes import pieces, round_up
from ranvier.network.layers import Key
from ranvier.network.parameters import aligned_zeros


def is_table(key: Key) -> bool:
    """Whether an array is an embedding's."""
    return key[0] not in ("weights", "bias")


@dataclasses.dataclass
class Updates:
    """For the pieces of the arrays that one listing holds."""

    passes: Passes
    embedding: Embedding | None
    state: PaddedParameters
    config: StepConfig
    learning: Sequence[Key]
    """The network's arrays that are to be updated, weights first."""
    chunked: bool
    shareable: bool

    def __post_init__(self) -> None:
        self.listing = self.passes.listing
        self.slots: dict[Key, slice] = {}
        """Where each piece's rows stand in a vector that has a place for every row."""
        self.n_slots = self.n_penalised = 1  # The first is for weights that are updated elsewhere.
        for key in filter(self.state.first.__contains__, self.learning):
            rows = len(self.state.first[key])
            self.slots[key] = slice(self.n_slots, self.n_slots + rows)
            self.n_slots += rows
            self.n_penalised += rows if key[0] == "weights" else 0
        self.squares = aligned_zeros(self.n_slots, np.float64)
        """The squared parameters, summed over steps. The penalty counts those of weights."""

    def descend(self, gradient: PaddedParameters | None = None) -> None:
        """Use each block of the gradient as soon as it is summed or, if there is room for it in
        `gradient`, only store it."""
        listing, tables = self.listing, {}
        listing.start_phase()
        for key in self.slots:
            if is_table(key):
                tables[key] = matrix(listing.v, *self.state.first[key].shape)
            else:
                self.sum_over_batch(key, self.epilogue(key, gradient))
        if self.embedding:
            self.embedding.sum_gradient(tables)
            listing.start_phase(When.BATCH_END)
        for key, sums in tables.items():
            self.over_rows(sweeps.sweep, sums, epilogue=self.epilogue(key, gradient))

    def sum_over_batch(self, key: Key, epilogue: BoundKernel, totals: Array | None = None) -> None:
        if totals is not None or not self.chunked:
            return self.passes.sum_gradient(key, epilogue, totals)
        # Spare rows after each part's own, for its last tile to run into.
        (rows, width), spare = self.passes.arrays[key].shape, TALLEST_TILE * self.listing.parts
        totals = matrix(self.listing.v, rows + spare, width)
        return self.passes.sum_gradient(key, epilogue, totals, TALLEST_TILE)

    def descend_clipped(
        self, gradient: PaddedParameters, limit: float, lengths: Array, place: int
    ) -> None:
        """`lengths` has a row for each of the program's listings, of which this is at `place`."""
        listing = self.listing
        self.descend(gradient)
        listing.start_phase(When.BATCH_END)
        for key, slots in self.slots.items():
            self.over_rows(sweeps.measure, gradient.first[key], squares=lengths[place, slots])
        listing.barrier(When.BATCH_END)
        listing.add(sweeps.clip, squares=lengths.ravel(), count=lengths.size, limit=float(limit))
        for key in self.slots:
            epilogue = self.epilogue(key, penalises=False)
            self.over_rows(sweeps.sweep, gradient.first[key], epilogue=epilogue)

    def over_rows(self, kernel: Any, sums: Array, **arguments: Any) -> None:
        width = round_up(sums.shape[1], self.listing.v.lanes)
        self.listing.add(kernel, sums=sums, rows=len(sums), width=width, **arguments)

    def mirrors(self, key: Key) -> Sequence[Array]:
        """Copies of a piece that must be kept up to date."""
        return ()

    def epilogue(
        self,
        key: Key,
        gradient: PaddedParameters | None = None,
        more_sums: Sequence[Array] = (),
        penalises: bool = True,
    ) -> BoundKernel:
        v, config, planes = self.listing.v, self.config, self.state.planes[key]
        (rows, width), optimizer = planes[0].shape, None if gradient else config.optimizer
        totals = self.squares[self.slots[key]] if penalises else aligned_zeros(rows, np.float64)
        # Threads may decide the blocks, and so may a guess at the zeros in the inputs.
        guessed = key == ("weights", 0) and pieces(width, v.lanes) >= LEAST_VECTORS
        partial = vector(v, 2 * rows * v.lanes) if self.shareable or guessed else None
        return self.listing.bind(
            epilogues.update,
            type(optimizer) if optimizer else None,
            planes=(planes[0], gradient.first[key]) if gradient else tuple(planes),
            more_sums=tuple(more_sums),
            mirrors=tuple(self.mirrors(key)),
            settings=tuple(map(float, vars(optimizer).values())) if optimizer else (),
            alpha=float(config.alpha) if penalises and key[0] == "weights" else 0.0,
            lr_multiplier=float(config.multipliers_of(key).learning_rate),
            decay=float(config.weight_decay * config.multipliers_of(key).weight_decay),
            squares=epilogues.Squares(totals, partial, width),
        )
