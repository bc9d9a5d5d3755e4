"""Training: one program for each kind of input, run a stretch at a time."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.cpu import sources
from ranvier.engines.cpu.codegen.function import Vectors
from ranvier.engines.cpu.kernels import finishers
from ranvier.engines.cpu.kernels.job import Job
from ranvier.engines.cpu.kernels.runner import When
from ranvier.engines.cpu.online import DeferredLayer, basis_for
from ranvier.engines.cpu.passes import Passes
from ranvier.engines.cpu.program import Program
from ranvier.engines.cpu.sharing import new_program
from ranvier.engines.cpu.updates import Updates
from ranvier.engines.cpu.workspace import Padded
from ranvier.engines.interface import Cost, Examples, Order, Recipe, State
from ranvier.network import Parameters

PLANS_KEPT = 4


class _Purpose(NamedTuple):
    """Everything about a call that changes its program."""

    form: sources.Form
    target_type: np.dtype[Any]
    one_hot: bool
    weight_type: np.dtype[Any] | None
    order_type: str
    batch_size: int
    deferred: bool
    gradient_only: bool


@dataclass
class _Plan:
    program: Program
    chunks_in_run: int
    first_layer: DeferredLayer | None = None

    def __post_init__(self) -> None:
        self.step_sizes = np.zeros(self.chunks_in_run + 1)
        self.program.job.step_sizes = self.step_sizes.ctypes.data


class CpuTrainer:
    def __init__(self, v: Vectors, threads: int, state: State, recipe: Recipe) -> None:
        parameters = state.parameters
        if len(state.moments) != recipe.optimizer.n_moments or recipe.batch_size < 1:
            raise ValueError("the recipe needs a batch size, and the state its optimiser's moments")
        self.v, self.threads, self.state, self.recipe = v, threads, state, recipe
        self.network, self._arrays = parameters.network, [parameters, *state.moments]
        self.padded = Padded(v, self.network, len(self._arrays))
        self.load()
        self._plans: dict[_Purpose, _Plan] = {}
        self._last: tuple[Examples, Order, tuple[int, bool, bool], _Plan] | None = None

    @functools.cached_property
    def _padded_gradient(self) -> Padded:
        return Padded(self.v, self.network, 1)

    def load(self) -> None:
        self.padded.load(self._arrays)

    def store(self) -> None:
        self._last = None
        self.padded.store(self._arrays)

    def train(self, examples: Examples, order: Order, rate: float) -> Cost:
        rows, recipe = len(order), self.recipe
        basis = basis_for(recipe, rate, examples.mean_weight, rows, self.network.inputs)
        if basis and not getattr(examples.X, "has_canonical_format", True):
            basis = None  # Repeated entries would spoil the running penalty.
        plan = self._prepare(examples, order, (min(recipe.batch_size, rows), bool(basis), False))
        if basis and plan.first_layer:
            plan.first_layer.use(basis)
        return self._run(plan, rate)

    def gradient(self, examples: Examples, order: Order, out: Parameters) -> Cost:
        plan = self._prepare(examples, order, (len(order), False, True))
        cost = self._run(plan, None)
        self._padded_gradient.store([out])
        return cost

    def _run(self, plan: _Plan, rate: float | None) -> Cost:
        program, state = plan.program, self.state
        job, chunk_rows = program.job, program.chunk_rows
        full_batches, rows_left = divmod(job.rows, job.batch_size)
        in_batch = -(-job.batch_size // chunk_rows)
        chunks = full_batches * in_batch - (-rows_left // chunk_rows)
        job.steps_before = before = state.steps
        job.loss = job.penalty = 0.0
        for first in range(0, chunks, plan.chunks_in_run):
            job.first_chunk = first
            job.stop_chunk = stop = min(first + plan.chunks_in_run, chunks)
            if rate is not None:
                job.rate = rate
                numbers = np.arange(
                    before + first // in_batch + 1, before - (-stop // in_batch) + 1
                )
                plan.step_sizes[: len(numbers)] = self.recipe.optimizer.step_size(rate, numbers)
                # Count first: Ctrl-C takes effect only once the run is over.
                state.steps = before + (stop // in_batch if stop < chunks else -(-stop // in_batch))
            program.run()
            if job.out_of_range:
                job.out_of_range = 0
                raise ValueError(sources.OUT_OF_RANGE)
        return Cost(
            job.loss / job.mean_weight, self.recipe.alpha / 2 * job.penalty / job.mean_weight
        )

    def _prepare(self, examples: Examples, order: Order, manner: tuple[int, bool, bool]) -> _Plan:
        """The plan for a call, with its job pointed at the caller's arrays."""
        last = self._last
        if last and last[0] is examples and last[1] is order and last[2] == manner:
            return last[3]
        form, X = sources.describe_rows(examples.X, self.network.inputs)
        available, weights = examples.X.shape[0], examples.weights
        targets = sources.describe_targets(examples.targets, available, self.network.outputs)
        if not len(order) or not available:
            raise ValueError("there are no rows to train on")
        purpose = _Purpose(
            form,
            examples.targets.dtype,
            examples.targets.ndim == 1,
            None if weights is None else weights.dtype,
            sources.index_type(order, "the order"),
            *manner,
        )
        if purpose not in self._plans:
            if len(self._plans) >= PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[purpose] = self._plan(purpose, sources.has_many_zeros(examples.X))
        plan = self._plans[purpose]
        job: Job = plan.program.job
        job.X, job.targets, job.available = X, targets, available
        if weights is not None:
            job.weights = sources.describe(weights, (available,), "the weight array")
        job.order, job.rows = order.ctypes.data, len(order)
        job.batch_size, job.mean_weight = purpose.batch_size, examples.mean_weight
        self._last = examples, order, manner, plan
        return plan

    def _plan(self, purpose: _Purpose, zeros_likely: bool) -> _Plan:
        layers, recipe, padded, loss = (
            self.network.layers,
            self.recipe,
            self.padded,
            self.recipe.loss,
        )
        threads = 1 if purpose.deferred else self.threads
        program, chunks_in_run = new_program(
            self.v, layers, purpose.batch_size, threads, entries=purpose.form.room, learning=True
        )
        plan = _Plan(program, chunks_in_run)
        passes = Passes(
            program,
            layers,
            [planes[0] for planes in padded.weights],
            [planes[0][0] for planes in padded.biases],
            learning=True,
            dropout_seed=None if purpose.gradient_only else recipe.dropout_seed,
        )
        passes.fetch_rows(purpose.form, purpose.order_type, zeros_likely)
        if purpose.deferred:
            plan.first_layer = DeferredLayer(passes, padded.weights[0])
            plan.first_layer.forward()
        passes.forward(first_layer=purpose.deferred)
        losses = passes.score(
            (loss.value, loss.slope),
            [setting for _, setting in loss.settings],
            purpose.target_type,
            purpose.one_hot,
            purpose.weight_type,
        )
        passes.backward()

        chunked = purpose.batch_size > program.chunk_rows
        updates = Updates(passes, padded, recipe, chunked=chunked, first_weights=purpose.deferred)
        if purpose.gradient_only:
            updates.gradient(self._padded_gradient)
        elif recipe.max_gradient_norm is not None:
            updates.descend_clipped(self._padded_gradient, recipe.max_gradient_norm)
        else:
            updates.descend()
        if plan.first_layer:
            plan.first_layer.descend(updates.squares)

        program.start_phase(When.RUN_END)
        program.add(
            program.bind(
                finishers.tally,
                losses=losses,
                n_losses=program.chunk_rows,
                squares=updates.squares,
                n_squares=updates.n_penalised,
            )
        )
        program.seal()
        return plan
