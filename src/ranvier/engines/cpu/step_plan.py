"""A whole training step, from fetching rows to new parameters, as one program."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.epochs import Epochs
from ranvier.engines.cpu.front import Embedding, distort
from ranvier.engines.cpu.kernels import sweeps
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.narrow import NarrowPasses, is_narrow
from ranvier.engines.cpu.online import DeferredPasses
from ranvier.engines.cpu.passes import Passes
from ranvier.engines.cpu.sharing import new_program
from ranvier.engines.cpu.sources import Form
from ranvier.engines.cpu.updates import Updates
from ranvier.engines.cpu.workspace import Padded
from ranvier.engines.interface import Array, Recipe
from ranvier.formulas.optimizers import Optimizer
from ranvier.network import Network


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
        state: Padded,
        gradient: Callable[[], Padded],
        zeros_likely: bool,
    ) -> None:
        """`gradient` gives room for the whole gradient, which most steps never hold."""
        form, loss, noisy = purpose.form, recipe.loss, not purpose.gradient_only
        layers, rows, seed = (
            network.layers,
            purpose.batch_size,
            recipe.dropout_seed if noisy else None,
        )
        narrow = is_narrow(network, recipe, form, rows)
        threads = 1 if purpose.deferred or narrow else threads
        program = new_program(
            v, layers, rows, threads, entries=form.room, learning=True, slices=not narrow
        )
        self.deferred = DeferredPasses(program, layers, state, seed) if purpose.deferred else None
        passes: Passes
        if narrow:
            passes = NarrowPasses(program, layers, state.first)
        else:
            passes = self.deferred or Passes(
                program, layers, state.first, learning=True, dropout_seed=seed
            )

        passes.fetch_rows(form, network.inputs, purpose.order_type, zeros_likely)
        if recipe.distortion and noisy:
            if form.index_type or len(recipe.distortion.places) != 2 * network.inputs:
                raise ValueError("distortion needs dense rows that each hold one picture")
            distort(passes, recipe.distortion, recipe.dropout_seed)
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

        chunked = purpose.batch_size > program.chunk_rows
        updates = Updates(
            passes, embedding, state, recipe, chunked=chunked, deferred=purpose.deferred
        )
        if purpose.gradient_only:
            updates.gradient(gradient())
        elif recipe.max_gradient_norm is not None:
            updates.descend_clipped(gradient(), recipe.max_gradient_norm)
        else:
            updates.descend()
        if self.deferred:
            self.deferred.descend(updates.squares)

        program.start_phase(When.JOB_END)
        counts = {"n_losses": program.chunk_rows, "n_squares": updates.n_penalised}
        program.add(program.bind(sweeps.tally, losses=losses, squares=updates.squares, **counts))
        program.seal()
        self.program, self._order_type = program, purpose.order_type
        self._steady: tuple[float, int] | None = None

    @cached_property
    def epochs(self) -> Epochs:
        return Epochs(self.program, self._order_type)

    def set_rates(self, optimizer: Optimizer, rates: float | Array, done: int, stop: int) -> None:
        """For the steps after number `done`, up to number `stop`."""
        steady = None if isinstance(rates, np.ndarray) else (rates, stop - done)
        if steady is None or steady != self._steady:
            sizes = optimizer.step_size(rates, np.arange(done + 1, stop + 1))
            table = self.program.step_sizes[: stop - done]
            table[:, 0], table[:, 1] = sizes, rates
            self._steady = None if isinstance(sizes, np.ndarray) else steady
