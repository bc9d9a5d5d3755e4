"""The second half of a step: from activations and deltas to the gradient, and to new parameters."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ranvier.engines.cpu.front import Embedding
from ranvier.engines.cpu.kernels import finishers, operands, sweeps
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.kernels.tiles import TALLEST_TILE
from ranvier.engines.cpu.narrow import NarrowPasses
from ranvier.engines.cpu.passes import Passes, empty_lists
from ranvier.engines.cpu.program import Split
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.tiling import Product
from ranvier.engines.cpu.workspace import Padded, matrix, repeated, vector
from ranvier.engines.interface import Array, Recipe
from ranvier.engines.sizes import round_up
from ranvier.formulas.optimizers import Optimizer
from ranvier.network.layers import Key
from ranvier.network.parameters import aligned_zeros


class Updates:
    """A bias counts as the weights of an input that is always 1."""

    def __init__(
        self,
        passes: Passes,
        embedding: Embedding | None,
        state: Padded,
        recipe: Recipe,
        *,
        chunked: bool,
        deferred: bool,
    ) -> None:
        """If `deferred`, the caller updates the weights, and has the first slot of `squares`."""
        self.passes, self.embedding, self.program = passes, embedding, passes.program
        self.state, self.recipe, self.chunked = state, recipe, chunked
        self.slots: dict[Key, slice] = {}
        """Where each array's rows stand in a vector that has a place for every row."""
        self.n_slots = self.n_penalised = int(deferred)
        for key, array in state.first.items():
            kind, i = key
            if (kind == "bias" and not passes.layers[i].has_bias) or (
                deferred and kind == "weights"
            ):
                continue
            self.slots[key] = slice(self.n_slots, self.n_slots + len(array))
            self.n_slots += len(array)
            self.n_penalised += len(array) if kind == "weights" else 0
        self.squares = aligned_zeros(self.n_slots, np.float64)
        """Each row's squared parameters, summed over steps. The penalty counts those of weights."""

    def descend(self) -> None:
        """Use each block of the gradient as soon as it is summed, and never store it."""
        self._sum_all(
            lambda key: self._finisher(key, self.state.planes[key], self.recipe.optimizer)
        )

    def gradient(self, out: Padded) -> None:
        self._sum_all(
            lambda key: self._finisher(key, (self.state.first[key], out.first[key]), None)
        )

    def descend_clipped(self, gradient: Padded, limit: float) -> None:
        program, lengths = self.program, aligned_zeros(self.n_slots, np.float64)
        self.gradient(gradient)
        program.start_phase(When.BATCH_END)
        for key, slots in self.slots.items():
            program.add(
                self._over_rows(sweeps.measure, gradient.first[key], squares=lengths[slots])
            )
        program.start_phase(When.BATCH_END)
        program.add(
            program.bind(sweeps.clip, squares=lengths, count=self.n_slots, limit=float(limit))
        )
        for key in self.slots:
            finish = self._finisher(key, self.state.planes[key], self.recipe.optimizer, False)
            program.add(self._over_rows(sweeps.sweep, gradient.first[key], finish=finish))

    def _over_rows(self, kernel: Callable[..., None], sums: Array, **arguments: Any) -> Routine:
        width = round_up(sums.shape[1], self.program.v.lanes)
        return self.program.bind(kernel, sums=sums, rows=len(sums), width=width, **arguments)

    def _finisher(
        self, key: Key, planes: Sequence[Array], optimizer: Optimizer | None, penalises: bool = True
    ) -> Routine:
        v, recipe, (rows, width) = self.program.v, self.recipe, planes[0].shape
        totals = self.squares[self.slots[key]] if penalises else aligned_zeros(rows, np.float64)
        return self.program.bind(
            finishers.update,
            type(optimizer) if optimizer else None,
            planes=tuple(planes),
            settings=tuple(map(float, dataclasses.astuple(optimizer))) if optimizer else (),
            alpha=float(recipe.alpha) if penalises and key[0] == "weights" else 0.0,
            pace=float(recipe.pace(key).rate),
            decay=float(recipe.weight_decay * recipe.pace(key).decay),
            squares=finishers.RowSquares(totals, vector(v, rows * v.lanes), width),
        )

    def _sum_all(self, finisher: Callable[[Key], Routine]) -> None:
        program, tables, afterwards = self.program, {}, []
        if self.chunked or program.split is Split.SLICES:
            program.keep_parts()
        if program.split is not Split.SLICES:
            program.start_phase()
        for key in self.slots:
            (rows, width), finish = self.state.first[key].shape, finisher(key)
            if key[0] not in ("weights", "bias"):
                tables[key] = matrix(program.v, rows, width)
                afterwards.append(self._over_rows(sweeps.sweep, tables[key], finish=finish))
            elif isinstance(self.passes, NarrowPasses):
                self.passes.sum_gradient(key, finish)
            elif program.split is Split.SLICES:
                spacing = rows + TALLEST_TILE
                sums = matrix(program.v, spacing * program.parts, width)
                self._sum(key, program.bind(finishers.leave_sums), sums, spacing)
                program.need_scratch(rows * sums.strides[0] // sums.itemsize)
                afterwards.append(
                    self._over_rows(
                        sweeps.add_slices,
                        sums[:rows],
                        spacing=spacing,
                        finish=finish,
                        destination=self.state.first[key],
                    )
                )
            elif self.chunked:
                # Spare rows after each part's own, for its last tile to run into.
                totals = matrix(program.v, rows + TALLEST_TILE * program.parts, width)
                self._sum(key, finish, totals, TALLEST_TILE)
            else:
                self._sum(key, finish)
        if self.embedding:
            if program.split is Split.SLICES:
                program.start_phase()
            self.embedding.sum_gradient(tables)
        if afterwards:
            program.start_phase(When.BATCH_END)
        for routine in afterwards:
            program.add(routine)

    def _sum(
        self, key: Key, finish: Routine, totals: Array | None = None, spacing: int = 0
    ) -> None:
        program, passes, (kind, i) = self.program, self.passes, key
        x, deltas, rows = passes.inputs[i], passes.deltas[i], len(self.state.first[key])
        if kind == "bias":
            transposed: Any = repeated(1, deltas.dtype)
        elif isinstance(x, Listed):
            transposed = empty_lists(program, rows, len(x.indices))
            program.add(program.bind(operands.transpose_lists, a=x, out=transposed, width=rows))
        else:
            transposed = x.T
        product = Product(
            program,
            deltas,
            finish,
            over_chunk=rows,
            totals=totals,
            part_spacing=spacing,
            destination=self.state.first[key],
        )
        program.add(product.of(transposed, passes.zeros_likely[i] and kind == "weights"))
