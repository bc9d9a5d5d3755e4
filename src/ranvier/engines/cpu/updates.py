"""The second half of a step: from activations and deltas to the gradient, and to new parameters."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.cpu.codegen.kernel import Routine
from ranvier.engines.cpu.kernels import finishers, operands
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.kernels.runner import When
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
    planes: Sequence[Array]
    slots: slice
    """Its rows' places in a vector that has one for each row of every group."""


class Updates:
    def __init__(
        self, passes: Passes, padded: Padded, recipe: Recipe, first_weights: int = 0
    ) -> None:
        """The weights of layers before `first_weights` are left to the caller."""
        self.passes, self.program, self.recipe = passes, passes.program, recipe
        self.groups: list[Group] = []
        self.n_slots = first_weights  # A slot for each layer that is left to the caller.
        for i in range(first_weights, len(passes.layers)):
            self._add_group(i, False, padded.weights[i])
        self.n_penalised = self.n_slots
        for i, layer in enumerate(passes.layers):
            if layer.has_bias:
                self._add_group(i, True, padded.biases[i])
        self.squares = aligned_zeros(self.n_slots, np.float64)
        """Each row's squared parameters, summed over steps. The penalty counts those of weights."""

    def _add_group(self, layer: int, is_bias: bool, planes: Sequence[Array]) -> None:
        start, self.n_slots = self.n_slots, self.n_slots + len(planes[0])
        self.groups.append(Group(layer, is_bias, planes, slice(start, self.n_slots)))

    def descend(self, chunked: bool) -> None:
        recipe, program = self.recipe, self.program
        if recipe.max_gradient_norm is None:
            # Each block of the gradient is used as soon as it is summed, and never stored.
            program.start_phase()
            for group in self.groups:
                totals = matrix(program.v, *group.planes[0].shape) if chunked else None
                self._sum(group, self._finisher(group, recipe.optimizer, recipe.alpha), totals)
            return
        gradients = [matrix(program.v, *group.planes[0].shape) for group in self.groups]
        self.gradient(gradients)
        lengths = aligned_zeros(self.n_slots, np.float64)
        program.start_phase(When.BATCH_END)
        for group, gradient, shape in self._with_shapes(gradients):
            program.add(
                program.bind(
                    finishers.measure, gradient=gradient, squares=lengths[group.slots], **shape
                )
            )
        program.start_phase(When.BATCH_END)
        limit = float(recipe.max_gradient_norm)
        program.add(program.bind(finishers.clip, squares=lengths, count=self.n_slots, limit=limit))
        for group, gradient, shape in self._with_shapes(gradients):
            finish = self._finisher(group, recipe.optimizer, None)
            program.add(program.bind(finishers.sweep, sums=gradient, finish=finish, **shape))

    def gradient(self, out: Sequence[Array]) -> None:
        """Leave each group's gradient, with the penalty's, in a matrix."""
        self.program.start_phase()
        for group, totals in zip(self.groups, out, strict=True):
            self._sum(group, self._finisher(group, None, self.recipe.alpha), totals)

    def _with_shapes(self, gradients: list[Array]) -> Iterator[tuple[Group, Array, dict[str, int]]]:
        for group, gradient in zip(self.groups, gradients, strict=True):
            rows, width = gradient.shape
            yield group, gradient, {"rows": rows, "width": round_up(width, self.program.v.lanes)}

    def _finisher(self, group: Group, optimizer: Optimizer | None, alpha: float | None) -> Routine:
        """With no `alpha`, the penalty has been dealt with already."""
        v, (rows, width) = self.program.v, group.planes[0].shape
        totals = aligned_zeros(rows, np.float64) if alpha is None else self.squares[group.slots]
        return self.program.bind(
            finishers.update,
            optimizer and type(optimizer),
            planes=tuple(group.planes if optimizer else group.planes[:1]),
            settings=tuple(map(float, dataclasses.astuple(optimizer))) if optimizer else (),
            alpha=0.0 if group.is_bias else float(alpha or 0),
            decay=0.0 if group.is_bias else float(self.recipe.weight_decay),
            squares=finishers.RowSquares(totals, vector(v, rows * v.lanes), width),
        )

    def _sum(self, group: Group, finish: Routine, totals: Array | None) -> None:
        program, passes, rows = self.program, self.passes, len(group.planes[0])
        x: Any = passes.inputs[group.layer]
        if group.is_bias:
            transposed: Any = np.broadcast_to(np.ones(1, group.planes[0].dtype), (2, 2))
        elif isinstance(x, Listed):
            transposed = empty_lists(program, rows, len(x.indices))
            program.add(program.bind(operands.transpose_lists, a=x, out=transposed, width=rows))
        else:
            transposed = x.T
        product = Product(
            program, passes.deltas[group.layer], finish, over_chunk=rows, totals=totals
        )
        program.add(product.of(transposed, passes.zeros_likely[group.layer] and not group.is_bias))
