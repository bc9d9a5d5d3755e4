"""Batch size 1 with a linear optimiser: the Python side of `kernels.deferred`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ranvier.engines.cpu.kernels import deferred, finishers
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.listing import Listing
from ranvier.engines.cpu.passes import Passes
from ranvier.engines.cpu.products import Product
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.workspace import Padded, matrix
from ranvier.engines.interface import Array, Examples, Recipe
from ranvier.engines.sizes import pieces, round_up
from ranvier.formulas.optimizers import Optimizer
from ranvier.network import Layer, Network

FEWEST_ROWS, FEWEST_WEIGHTS = 16, 400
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


def _is_large(layer: Layer) -> bool:
    return layer.inputs * round_up(layer.outputs, 8) >= FEWEST_WEIGHTS


def can_defer(network: Network, recipe: Recipe) -> bool:
    plain = not (network.embedding or recipe.paces or recipe.max_gradient_norm)
    return (
        plain
        and recipe.batch_size == 1
        and recipe.optimizer.linear
        and any(map(_is_large, network.layers))
    )


def basis_for(recipe: Recipe, examples: Examples, rows: int, rate: float | Array) -> Basis | None:
    repeats_entries = not getattr(examples.X, "has_canonical_format", True)  # It would spoil |x|.
    if rows < FEWEST_ROWS or repeats_entries or isinstance(rate, np.ndarray):
        return None
    return find_basis(
        recipe.optimizer, rate, recipe.alpha / examples.mean_weight, recipe.weight_decay
    )


class _DeferredLayer:
    def __init__(self, listing: Listing, planes: Sequence[Array], basis: Basis) -> None:
        self.listing, self.planes, count = listing, tuple(planes), len(planes)
        rows, width = len(planes[0]), round_up(planes[0].shape[1], listing.v.lanes)
        self.wide = planes[0] if count == 1 else matrix(listing.v, rows, count * width)
        self.sums, self.deltas = (matrix(listing.v, 1, count * width) for _ in range(2))
        stored, self.mode_sums = (
            tuple(each[:, m * width :] for m in range(count)) for each in (self.wide, self.sums)
        )
        self.modes = deferred.Modes(stored, rows, width, np.ones(count), np.eye(count), *basis[:2])

    def mix(self, source: tuple[Array, ...], out: tuple[Array, ...], mixture: Array) -> Routine:
        arrays = {"source": source, "out": out, "mixture": mixture}
        return self.listing.bind(deferred.mix, modes=self.modes, **arrays)

    def forward(self, x: Array | Listed, finish: Routine) -> None:
        listing, modes = self.listing, self.modes
        product = Product(listing, self.wide, listing.bind(finishers.leave_sums), totals=self.sums)
        self.x = x if isinstance(x, Listed) else product.marked(x)
        if not isinstance(x, Listed):
            listing.add(deferred.mark_row, x=self.x, depth=modes.rows)
        listing.append(product.by_tiles(self.x))
        listing.need_scratch(modes.width)
        arrays = {"scales": modes.scales, "sums": self.mode_sums}
        listing.add(deferred.combine, width=modes.width, finish=finish, **arrays)

    def _repeat(self, deltas: Array, for_step: bool) -> None:
        arrays = {"deltas": deltas[0], "out": self.deltas[0]}
        self.listing.add(deferred.repeat_deltas, for_step, modes=self.modes, **arrays)

    def backward(self, deltas: Array, finish: Routine) -> None:
        self._repeat(deltas, for_step=False)
        self.listing.append(Product(self.listing, self.wide.T, finish).by_dots(self.deltas))

    def descend(self, deltas: Array, squares: Array) -> None:
        listing, modes, v = self.listing, self.modes, self.listing.v
        self._repeat(deltas, for_step=True)
        vectors = self.sums.shape[1] // v.lanes
        for cut in np.array_split(range(vectors), pieces(vectors, v.target.registers - 3)):
            left = cut[0] * v.lanes
            arrays = {"panel": self.wide[:, left:], "deltas": self.deltas[0, left:]}
            listing.add(deferred.descend, len(cut), rows=modes.rows, x=self.x, **arrays)
        listing.add(
            deferred.keep_books,
            modes=modes,
            sums=self.mode_sums,
            deltas=deltas[0],
            x=self.x,
            squares=squares,
            fold_scales=self.mix(modes.planes, modes.planes, np.eye(len(self.planes))),
        )


class DeferredPasses(Passes):
    """Passes in which the larger layers' weights are held as modes, for the length of a run."""

    def __init__(
        self, listing: Listing, layers: Sequence[Layer], state: Padded, dropout_seed: int | None
    ) -> None:
        super().__init__(listing, layers, state.first, learning=True, dropout_seed=dropout_seed)
        count = len(state.planes["weights", 0])
        self.basis = Basis(np.ones(count), np.ones(count), np.eye(count), np.eye(count))
        self.held = {
            i: _DeferredLayer(listing, state.planes["weights", i], self.basis)
            for i, layer in enumerate(layers)
            if _is_large(layer)
        }
        listing.start_phase(When.RUN_START)
        for layer in self.held.values():
            listing.append(layer.mix(layer.planes, layer.modes.planes, self.basis.to_modes))
        listing.start_phase()

    def use(self, basis: Basis) -> None:
        for ours, theirs in zip(self.basis, basis, strict=True):
            ours[...] = theirs

    def times_weights(
        self, i: int, finish: Routine, out: Array, totals: Array | None = None
    ) -> None:
        if i in self.held:
            self.held[i].forward(self.inputs[i], finish)
        else:
            super().times_weights(i, finish, out, totals)

    def times_transpose(self, i: int, finish: Routine, out: Array) -> None:
        if i in self.held:
            self.held[i].backward(self.deltas[i], finish)
        else:
            super().times_transpose(i, finish, out)

    def descend(self, squares: Array) -> None:
        for i, layer in self.held.items():
            layer.descend(self.deltas[i], squares)
        self.listing.start_phase(When.RUN_END)
        for layer in self.held.values():
            self.listing.append(layer.mix(layer.modes.planes, layer.planes, self.basis.from_modes))
