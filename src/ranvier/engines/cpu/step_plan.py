"""A whole training step, from fetching rows to new parameters, as one program."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.arrangement import Arrangement
from ranvier.engines.cpu.front import Embedding, distort
from ranvier.engines.cpu.kernels import shuffling, sweeps
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.narrow import NarrowPasses, is_narrow
from ranvier.engines.cpu.online import DeferredPasses
from ranvier.engines.cpu.passes import Passes
from ranvier.engines.cpu.sources import Form
from ranvier.engines.cpu.updates import Updates
from ranvier.engines.cpu.workspace import Padded
from ranvier.engines.interface import Array, Recipe
from ranvier.formulas.optimizers import Optimizer
from ranvier.network import Network
from ranvier.network.parameters import aligned_zeros

MOST_EPOCHS = 1024


class Purpose(NamedTuple):
    """Everything about a call that changes its program."""

    form: Form
    target_type: np.dtype[Any]
    one_hot: bool
    weight_type: np.dtype[Any] | None
    order_type: str
    batch_size: int
    deferred: bool
    gradient_only: bool


class StepPlan:
    def __init__(
        self,
        v: Vectors,
        threads: int,
        network: Network,
        recipe: Recipe,
        purpose: Purpose,
        zeros_likely: bool,
    ) -> None:
        self.network, self.recipe, self.purpose = network, recipe, purpose
        self._zeros_likely = zeros_likely
        self._narrow = is_narrow(network, recipe, purpose.form, purpose.batch_size)
        n_planes = 1 if purpose.gradient_only else 1 + recipe.optimizer.n_moments
        arrangement = Arrangement(v, network, purpose.batch_size, purpose.form.room, n_planes)
        if purpose.deferred or self._narrow:
            program, self.layout = arrangement.for_one_thread()
        else:
            program, self.layout = arrangement.for_threads(threads, bool(recipe.distortion))
        self.program = program
        self.deferred: DeferredPasses | None = None
        self.gradients: list[Padded] = []
        """Room for the whole gradient, which most steps never hold."""
        self.costs = np.zeros((MOST_EPOCHS, 2))
        """Each epoch of a job adds its loss and its squared weights to a row."""

        for listing in program.listings:
            listing.meet(When.EPOCH_START)
            if listing is program.listings[0] and not purpose.gradient_only:
                listing.add(shuffling.shuffle, purpose.order_type)
            listing.meet()
        stages = [self._add_passes(part) for part in range(len(program.listings))]
        most_slots = max(updates.n_slots for updates, _ in stages)
        lengths = aligned_zeros(len(stages) * most_slots, np.float64).reshape(len(stages), -1)
        for part, (updates, _) in enumerate(stages):
            self._add_updates(part, updates, lengths)
        for updates, losses in stages:
            counts = {"n_losses": len(losses), "n_squares": updates.n_penalised}
            program.listings[0].add(
                sweeps.tally, losses=losses, squares=updates.squares, costs=self.costs, **counts
            )
        program.seal()
        self._steady: tuple[float, int] | None = None

    def _add_passes(self, part: int) -> tuple[Updates, Array]:
        """Gives what will add the listing's updates, and the array of its losses."""
        network, recipe, purpose, loss = self.network, self.recipe, self.purpose, self.recipe.loss
        listing, state = self.program.listings[part], self.layout.states[part]
        seed = None if purpose.gradient_only else recipe.dropout_seed
        passes: Passes
        if self._narrow:
            passes = NarrowPasses(listing, network.layers, state.first)
        elif purpose.deferred:
            passes = self.deferred = DeferredPasses(listing, network.layers, state, seed)
        else:
            passes = self.layout.passes(part, seed)
            passes.bfloat16 = recipe.bfloat16 and not purpose.gradient_only

        passes.fetch_rows(purpose.form, network.inputs, purpose.order_type, self._zeros_likely)
        if recipe.distortion and seed is not None:
            if purpose.form.index_type or len(recipe.distortion.places) != 2 * network.inputs:
                raise ValueError("distortion needs dense rows that each hold one picture")
            distort(passes, recipe.distortion, seed)
        embedding = Embedding(passes, network.embedding) if network.embedding else None
        passes.forward()
        losses = passes.score(
            (loss.value, loss.slope),
            [setting for _, setting in loss.settings],
            purpose.target_type,
            purpose.one_hot,
            purpose.weight_type,
        )
        passes.backward()
        if embedding:
            embedding.backward()

        learning = [
            (kind, i)
            for kind, i in sorted(network.shapes, key=lambda key: key[0] != "weights")
            if (kind != "bias" or network.layers[i].has_bias)
            and not (kind == "weights" and self.deferred and i in self.deferred.held)
        ]
        return self.layout.updates(part, passes, embedding, recipe, learning), losses

    def _add_updates(self, part: int, updates: Updates, lengths: Array) -> None:
        limit = self.recipe.max_gradient_norm
        if self.purpose.gradient_only or limit is not None:
            self.gradients.append(self.layout.room(part, 1))
        if self.purpose.gradient_only:
            updates.descend(self.gradients[part])
        elif limit is not None:
            updates.descend_clipped(self.gradients[part], limit, lengths, part)
        else:
            updates.descend()
        if self.deferred:
            self.deferred.descend(updates.squares)
        updates.listing.meet(When.EPOCH_END)

    def set_rates(self, optimizer: Optimizer, rates: float | Array, done: int, stop: int) -> None:
        """For the steps after number `done`, up to number `stop`."""
        steady = None if isinstance(rates, np.ndarray) else (rates, stop - done)
        if steady is None or steady != self._steady:
            sizes = optimizer.step_size(rates, np.arange(done + 1, stop + 1))
            table = self.program.step_sizes[: stop - done]
            table[:, 0], table[:, 1] = sizes, rates
            self._steady = None if isinstance(sizes, np.ndarray) else steady
