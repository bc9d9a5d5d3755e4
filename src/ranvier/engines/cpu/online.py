"""Batch size 1 with a linear optimiser: the Python side of `kernels.deferred`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.cpu.kernels import deferred, finishers
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.passes import Passes
from ranvier.engines.cpu.program import Program
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.tiling import Product
from ranvier.engines.cpu.workspace import Padded, matrices
from ranvier.engines.interface import Array, Examples, Recipe
from ranvier.engines.sizes import round_up
from ranvier.formulas.optimizers import Optimizer
from ranvier.network import Layer, Network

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


def can_defer(network: Network, recipe: Recipe) -> bool:
    plain = not (network.embedding or recipe.paces or recipe.max_gradient_norm)
    return (
        plain
        and recipe.batch_size == 1
        and recipe.optimizer.linear
        and network.inputs >= FEWEST_INPUTS
    )


def basis_for(recipe: Recipe, examples: Examples, rows: int, rate: float | Array) -> Basis | None:
    repeats_entries = not getattr(examples.X, "has_canonical_format", True)  # It would spoil |x|.
    if rows < FEWEST_ROWS or repeats_entries or isinstance(rate, np.ndarray):
        return None
    return find_basis(
        recipe.optimizer, rate, recipe.alpha / examples.mean_weight, recipe.weight_decay
    )


class DeferredPasses(Passes):
    """Passes over weights that are held as modes."""

    def __init__(
        self, program: Program, layers: Sequence[Layer], state: Padded, dropout_seed: int | None
    ) -> None:
        super().__init__(program, layers, state.first, learning=True, dropout_seed=dropout_seed)
        count = len(state.planes["weights", 0])
        self.basis = Basis(np.ones(count), np.ones(count), np.eye(count), np.eye(count))
        self.modes = [
            deferred.Modes(
                tuple(state.planes["weights", i]),
                layer.inputs,
                round_up(layer.outputs, program.v.lanes),
                np.ones(count),
                np.eye(count),
                *self.basis[:2],
            )
            for i, layer in enumerate(layers)
        ]
        self._forward: list[tuple[Any, tuple[Array, ...]]] = []
        self._mix(When.RUN_START, self.basis.to_modes)

    def use(self, basis: Basis) -> None:
        for ours, theirs in zip(self.basis, basis, strict=True):
            ours[...] = theirs

    def _mix(self, when: When, mixture: Array) -> None:
        self.program.start_phase(when)
        for modes in self.modes:
            self.program.add(self.program.bind(deferred.mix, modes=modes, mixture=mixture))
        self.program.start_phase()

    def through_weights(self, i: int, finish: Routine, out: Array, backward: bool = False) -> None:
        program, modes = self.program, self.modes[i]
        planes = [plane.T if backward else plane for plane in modes.planes]
        depth, width = planes[0].shape
        sums, leave_sums = (
            tuple(matrices(program.v, len(planes), 1, width)),
            program.bind(finishers.leave_sums),
        )
        products = [
            Product(program, plane, leave_sums, totals=own)
            for plane, own in zip(planes, sums, strict=True)
        ]
        x: Any = self.deltas[i] if backward else self.inputs[i]
        if not isinstance(x, Listed):
            x = products[0].marked(x)
            program.add(program.bind(deferred.mark_row, x=x, depth=depth))
        for product in products:
            program.add(product.by_tiles(x))
        width = round_up(width, program.v.lanes)
        program.need_scratch(width)
        program.add(
            program.bind(
                deferred.combine, scales=modes.scales, sums=sums, width=width, finish=finish
            )
        )
        if not backward:
            self._forward.append((x, sums))

    def descend(self, squares: Array) -> None:
        program, lanes = self.program, self.program.v.lanes
        unchanged, widest = np.eye(len(self.basis.gains)), program.v.target.registers - 3
        for modes, (deltas,), (x, sums) in zip(self.modes, self.deltas, self._forward, strict=True):
            shared: dict[str, Any] = {"modes": modes, "x_squared": np.zeros(1)}
            vectors = modes.width // lanes
            for mode, plane in enumerate(modes.planes):
                for cut in np.array_split(range(vectors), -(-vectors // widest)):
                    left = cut[0] * lanes
                    program.add(
                        program.bind(
                            deferred.descend,
                            len(cut),
                            mode=mode,
                            panel=plane[:, left:],
                            x=x,
                            deltas=deltas[left:],
                            **shared,
                        )
                    )
            fold = program.bind(deferred.mix, modes=modes, mixture=unchanged)
            program.add(
                program.bind(
                    deferred.keep_books,
                    sums=sums,
                    deltas=deltas,
                    squares=squares,
                    fold_scales=fold,
                    **shared,
                )
            )
        self._mix(When.RUN_END, self.basis.from_modes)
