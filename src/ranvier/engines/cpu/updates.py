"""The second half of a step: from activations and deltas to the gradient, and to new parameters."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.cpu.codegen.kernel import Routine
from ranvier.engines.cpu.kernels import finishers, operands
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.kernels.tiles import TALLEST_TILE
from ranvier.engines.cpu.passes import Passes, empty_lists
from ranvier.engines.cpu.tiling import Product
from ranvier.engines.cpu.workspace import Padded, matrix, round_up, vector
from ranvier.engines.interface import Array, Recipe
from ranvier.formulas.optimizers import Optimizer
from ranvier.network.parameters import aligned_zeros


class Group(NamedTuple):
    """A layer's weights, or its bias, which is the weights of an input that is always 1."""

    layer: int
    is_bias: bool
    rows: int
    slots: slice
    """Its rows' places in a vector that has one for each row of every group."""

    def planes(self, padded: Padded) -> Sequence[Array]:
        return (padded.biases if self.is_bias else padded.weights)[self.layer]


class Updates:
    def __init__(
        self, passes: Passes, state: Padded, recipe: Recipe, *, chunked: bool, first_weights: int
    ) -> None:
        """The weights of layers before `first_weights` are left to the caller."""
        self.passes, self.program = passes, passes.program
        self.state, self.recipe, self.chunked = state, recipe, chunked
        self.groups: list[Group] = []
        self.n_slots = first_weights  # A slot for each layer that is left to the caller.
        for i in range(first_weights, len(passes.layers)):
            self._add_group(i, False, passes.layers[i].inputs)
        self.n_penalised = self.n_slots
        for i, layer in enumerate(passes.layers):
            if layer.has_bias:
                self._add_group(i, True, 1)
        self.squares = aligned_zeros(self.n_slots, np.float64)
        """Each row's squared parameters, summed over steps. The penalty counts those of weights."""

    def _add_group(self, layer: int, is_bias: bool, rows: int) -> None:
        start, self.n_slots = self.n_slots, self.n_slots + rows
        self.groups.append(Group(layer, is_bias, rows, slice(start, self.n_slots)))

    def descend(self) -> None:
        """Use each block of the gradient as soon as it is summed, and never store it."""
        self.program.start_phase()
        for group in self.groups:
            self._sum(group, self._finisher(group, group.planes(self.state), self.recipe.optimizer))

    def gradient(self, out: Padded) -> None:
        self.program.start_phase()
        for group in self.groups:
            planes = group.planes(self.state)[0], group.planes(out)[0]
            self._sum(group, self._finisher(group, planes, None))

    def descend_clipped(self, gradient: Padded, limit: float) -> None:
        program, lengths = self.program, aligned_zeros(self.n_slots, np.float64)
        self.gradient(gradient)
        measures, sweeps = [], []
        for group in self.groups:
            sums = group.planes(gradient)[0]
            shape = {"rows": group.rows, "width": round_up(sums.shape[1], program.v.lanes)}
            finish = self._finisher(group, group.planes(self.state), self.recipe.optimizer, False)
            measures.append(
                program.bind(finishers.measure, sums=sums, squares=lengths[group.slots], **shape)
            )
            sweeps.append(program.bind(finishers.sweep, sums=sums, finish=finish, **shape))
        clip = program.bind(finishers.clip, squares=lengths, count=self.n_slots, limit=float(limit))
        for phase in (measures, [clip, *sweeps]):
            program.start_phase(When.BATCH_END)
            for routine in phase:
                program.add(routine)

    def _finisher(
        self,
        group: Group,
        planes: Sequence[Array],
        optimizer: Optimizer | None,
        penalises: bool = True,
    ) -> Routine:
        v, recipe = self.program.v, self.recipe
        totals = self.squares[group.slots] if penalises else aligned_zeros(group.rows, np.float64)
        return self.program.bind(
            finishers.update,
            type(optimizer) if optimizer else None,
            planes=tuple(planes),
            settings=tuple(map(float, dataclasses.astuple(optimizer))) if optimizer else (),
            alpha=float(recipe.alpha) if penalises and not group.is_bias else 0.0,
            decay=0.0 if group.is_bias else float(recipe.weight_decay),
            squares=finishers.RowSquares(
                totals, vector(v, group.rows * v.lanes), planes[0].shape[1]
            ),
        )

    def _sum(self, group: Group, finish: Routine) -> None:
        program, passes = self.program, self.passes
        x, deltas = passes.inputs[group.layer], passes.deltas[group.layer]
        if group.is_bias:
            transposed: Any = np.broadcast_to(np.ones(1, deltas.dtype), (2, 2))
        elif isinstance(x, Listed):
            transposed = empty_lists(program, group.rows, len(x.indices))
            program.add(
                program.bind(operands.transpose_lists, a=x, out=transposed, width=group.rows)
            )
        else:
            transposed = x.T
        spaced_rows = group.rows + TALLEST_TILE * program.parts
        totals = matrix(program.v, spaced_rows, deltas.shape[1]) if self.chunked else None
        product = Product(program, deltas, finish, over_chunk=group.rows, totals=totals)
        program.add(product.of(transposed, passes.zeros_likely[group.layer] and not group.is_bias))
