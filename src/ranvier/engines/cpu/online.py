"""Batch size 1 with a linear optimiser: the Python side of `kernels.deferred`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.cpu.kernels import deferred
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.passes import Passes
from ranvier.engines.cpu.tiling import Product
from ranvier.engines.cpu.workspace import matrices, round_up
from ranvier.engines.interface import Array, Recipe
from ranvier.formulas.optimizers import Optimizer

FEWEST_ROWS, FEWEST_INPUTS = 16, 16
"""With fewer, going into modes and back costs more than it saves."""
LARGEST_SHARE = 100
"""Modes this many times larger than the weight that they add up to would cancel its digits."""


class Basis(NamedTuple):
    shrinks: Array
    gains: Array
    to_modes: Array
    from_modes: Array


@functools.lru_cache(maxsize=64)
def find_basis(optimizer: Optimizer, rate: float, pull: float, decay: float) -> Basis | None:
    """The modes of a step whose gradient is `pull` times the weight, plus the data's.

    None where there are no sound ones, as when the penalty and momentum make weights oscillate.
    """
    # Run the formula itself on unit vectors: the weight, each moment, and the data's gradient.
    w, *moments, data = np.eye(optimizer.n_moments + 2)
    change, new_moments = optimizer.change(data + pull * w, moments, rate)
    step = np.array([w * (1 - rate * decay) + change, *new_moments])
    if not np.isfinite(step).all():
        return None
    shrinks, vectors = np.linalg.eig(step[:, :-1])
    if np.iscomplexobj(shrinks) or shrinks.min() < 0.1 or shrinks.max() > 1 + 1e-12:
        return None
    if abs(vectors[0]).min() < 1e-6 or np.linalg.cond(vectors) > 2 * LARGEST_SHARE:
        return None
    from_modes = vectors / vectors[0]  # So that a weight is the plain sum of its modes.
    to_modes = np.linalg.inv(from_modes)
    return Basis(shrinks, to_modes @ step[:, -1], to_modes, from_modes)


def basis_for(
    recipe: Recipe, rate: float, mean_weight: float, rows: int, inputs: int
) -> Basis | None:
    suits = recipe.batch_size == 1 and recipe.optimizer.linear and recipe.max_gradient_norm is None
    if not suits or rows < FEWEST_ROWS or inputs < FEWEST_INPUTS:
        return None
    return find_basis(recipe.optimizer, rate, recipe.alpha / mean_weight, recipe.weight_decay)


class DeferredLayer:
    """Adds the first layer's stages to a program, in place of the usual ones."""

    def __init__(self, passes: Passes, planes: Sequence[Array]) -> None:
        self.passes, self.program = passes, passes.program
        count, (rows, width) = len(planes), planes[0].shape
        self.basis = Basis(np.ones(count), np.ones(count), np.eye(count), np.eye(count))
        padded_width = round_up(width, self.program.v.lanes)
        self.program.need_scratch(padded_width)
        self.modes = deferred.Modes(
            tuple(planes), rows, padded_width, np.ones(count), np.eye(count), *self.basis[:2]
        )
        self.sums = tuple(matrices(self.program.v, count, 1, width))

    def use(self, basis: Basis) -> None:
        for ours, theirs in zip(self.basis, basis, strict=True):
            ours[...] = theirs

    def mix(self, when: When, mixture: Array) -> None:
        self.program.start_phase(when)
        self.program.add(self.program.bind(deferred.mix, modes=self.modes, mixture=mixture))
        self.program.start_phase()

    def forward(self) -> None:
        program, leave_sums = self.program, self.program.bind(deferred.leave_sums)
        self.mix(When.RUN_START, self.basis.to_modes)
        products = [
            Product(program, plane, leave_sums, totals=sums)
            for plane, sums in zip(self.modes.planes, self.sums, strict=True)
        ]
        self.x: Any = self.passes.inputs[0]
        if not isinstance(self.x, Listed):
            self.x = products[0].marked(self.x)
            program.add(program.bind(deferred.mark_row, x=self.x, depth=self.modes.rows))
        for product in products:
            program.add(product.by_tiles(self.x))
        finish = self.passes.activator(0)
        program.add(program.bind(deferred.combine, modes=self.modes, sums=self.sums, finish=finish))

    def descend(self, squares: Array) -> None:
        program, unchanged = self.program, np.eye(len(self.sums))
        program.add(
            program.bind(
                deferred.descend,
                modes=self.modes,
                x=self.x,
                sums=self.sums,
                deltas=self.passes.deltas[0],
                squares=squares,
                fold_scales=program.bind(deferred.mix, modes=self.modes, mixture=unchanged),
            )
        )
        self.mix(When.RUN_END, self.basis.from_modes)
