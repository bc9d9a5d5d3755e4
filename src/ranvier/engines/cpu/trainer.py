"""Training: one program for each kind of input, run a stretch at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_void_p, cast
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.random import RandomState

from ranvier.engines.checks import check_recipe
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu import sources
from ranvier.engines.cpu.kernels import shuffling
from ranvier.engines.cpu.kernels.job import Job
from ranvier.engines.cpu.online import basis_for, can_defer
from ranvier.engines.cpu.step_plan import MOST_EPOCHS, Purpose, StepPlan
from ranvier.engines.interface import (
    Array,
    Cost,
    Examples,
    Order,
    Recipe,
    State,
    TrainsEpochs,
    warn_of_no_bfloat16,
)
from ranvier.engines.shuffling import bits_of, shuffle
from ranvier.engines.sizes import count_chunks, pieces
from ranvier.network import Parameters

PLANS_KEPT, MOST_PARAMETERS_IN_PLANS = 4, 1 << 22
"""Each plan has a copy of the state, so a large network keeps only the plan in use."""


@contextmanager
def _shuffling(job: Job, random: RandomState | None) -> Iterator[None]:
    if random is None:
        yield
        return
    bits = bits_of(random)
    try:
        with bits.lock:
            job.draw, job.generator = (
                cast(bits.ctypes.next_uint32, c_void_p),
                bits.ctypes.state_address,
            )
            yield
    finally:
        job.generator = 0


class CpuTrainer(TrainsEpochs):
    def __init__(self, v: Vectors, threads: int, state: State, recipe: Recipe) -> None:
        parameters = state.parameters
        check_recipe(state, recipe)
        if recipe.bfloat16 and (v.itemsize != 4 or not v.target.has_fast_bfloat16):
            lack = "it needs an AMD processor with avx512_bf16"
            warn_of_no_bfloat16(lack if v.itemsize == 4 else "the weights are float64")
            recipe = replace(recipe, bfloat16=False)
        self.v, self.threads, self.state, self.recipe = v, threads, state, recipe
        self.network, self._arrays = parameters.network, [parameters, *state.moments]
        self._can_defer = can_defer(self.network, recipe)
        self._plans: dict[Purpose, StepPlan] = {}
        self._holder: StepPlan | None = None
        """Each plan lays the state out in its own way. This one has it, once one has loaded it."""
        self._last: tuple[Examples, Order, tuple[int, bool, bool], StepPlan] | None = None

    def load(self) -> None:
        self._holder = None

    def store(self) -> None:
        self._last = None
        self._put_back()

    store_values = store

    def train(self, examples: Examples, order: Order, rate: float | Array) -> Cost:
        rows, recipe = len(order), self.recipe
        basis = basis_for(recipe, examples, rows, rate) if self._can_defer else None
        plan = self._prepare(examples, order, (min(recipe.batch_size, rows), bool(basis), False))
        if basis and plan.deferred:
            plan.deferred.use(basis)
        return Cost(*self._run(plan, rate)[0].tolist())

    def train_epochs(
        self, examples: Examples, order: Order, rates: Iterator[float], random: RandomState | None
    ) -> Sequence[tuple[float, float]] | Array:
        rows = len(order)
        if self._can_defer or rows > shuffling.MOST_ROWS or not order.flags.writeable:
            if random:
                shuffle(order, random)
            return [self.train(examples, order, next(rates))]
        plan = self._prepare(examples, order, (min(self.recipe.batch_size, rows), False, False))
        program, job = plan.program, plan.program.job
        chunks, _ = count_chunks(rows, job.batch_size, program.chunk_rows)
        chosen = list(
            islice(rates, min(max(program.pacer.chunks_in_run // chunks, 1), MOST_EPOCHS))
        )
        rate = (
            chosen[0] if len(set(chosen)) == 1 else np.repeat(chosen, pieces(rows, job.batch_size))
        )
        with _shuffling(job, random):
            return self._run(plan, rate, len(chosen))

    def gradient(self, examples: Examples, order: Order, out: Parameters) -> Cost:
        if self.recipe.bfloat16:
            warn_of_no_bfloat16("L-BFGS needs an exact gradient")
        plan = self._prepare(examples, order, (len(order), False, True))
        (cost,) = self._run(plan, 0.0).tolist()
        for piece in plan.gradients:
            piece.store([out])
        return Cost(*cost)

    def _run(self, plan: StepPlan, rate: float | Array, epochs: int = 1) -> Array:
        """Gives the two parts of each epoch's `Cost`."""
        program, state, job, costs = plan.program, self.state, plan.program.job, plan.costs[:epochs]
        chunks, in_batch = count_chunks(job.rows, job.batch_size, program.chunk_rows)
        job.steps_before, before, costs[:] = state.steps, state.steps, 0

        def steps_ended(counted: int) -> int:
            epoch, chunk = divmod(counted, chunks)
            return epoch * pieces(chunks, in_batch) + chunk // in_batch

        def set_rates(first: int, stop: int) -> None:
            begun, reached = steps_ended(first), steps_ended(stop - 1) + 1
            rates = rate[begun:reached] if isinstance(rate, np.ndarray) else rate
            plan.set_rates(self.recipe.optimizer, rates, before + begun, before + reached)
            # Count first: Ctrl-C during the run takes effect as it ends.
            state.steps = before + steps_ended(stop)

        try:
            program.run(chunks, None if plan.purpose.gradient_only else set_rates, epochs)
        except BaseException:
            self._forget_plans()
            raise
        with np.errstate(all="ignore"):  # Divergence shows in the cost.
            return np.asarray(costs * (1, self.recipe.alpha / 2) / job.mean_weight)

    def _put_back(self) -> None:
        if self._holder and not self._holder.purpose.gradient_only:
            for piece in self._holder.layout.states:
                piece.store(self._arrays)

    def _release(self) -> None:
        self._put_back()
        self._holder = None

    def _with_state(self, plan: StepPlan) -> StepPlan:
        if plan is not self._holder:
            self._release()
            plan.layout.load(self._arrays[: plan.layout.n_planes])
            self._holder = plan
        return plan

    def _forget_plans(self) -> None:
        """After an error, a plan holds part of a job's sums."""
        self._plans, self._last = {}, None

    def _prepare(
        self, examples: Examples, order: Order, manner: tuple[int, bool, bool]
    ) -> StepPlan:
        """The plan for a call, with its job pointed at the caller's arrays."""
        last = self._last
        if last and last[0] is examples and last[1] is order and last[2] == manner:
            return self._with_state(last[3])
        del last
        form, X = sources.describe_rows(examples.X, self.network)
        available, weights = examples.X.shape[0], examples.weights
        targets = sources.describe_targets(examples.targets, available, self.network.outputs)
        if not len(order) or not available:
            raise ValueError("there are no rows to train on")
        purpose = Purpose(
            form,
            examples.targets.dtype,
            examples.targets.ndim == 1,
            None if weights is None else weights.dtype,
            sources.index_type(order, "the order"),
            *manner,
        )
        if purpose not in self._plans:
            if self.network.n_parameters > MOST_PARAMETERS_IN_PLANS:
                self._release()
                self._forget_plans()
            elif len(self._plans) >= PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[purpose] = StepPlan(
                self.v,
                self.threads,
                self.network,
                self.recipe,
                purpose,
                sources.has_many_zeros(examples.X),
            )
        plan = self._plans[purpose]
        job: Job = plan.program.job
        job.X, job.targets, job.available = X, targets, available
        if weights is not None:
            job.weights = sources.describe(weights, (available,), "the weight array")
        job.order, job.rows = order.ctypes.data, len(order)
        job.batch_size, job.mean_weight = purpose.batch_size, examples.mean_weight
        self._last = examples, order, manner, plan
        return self._with_state(plan)
