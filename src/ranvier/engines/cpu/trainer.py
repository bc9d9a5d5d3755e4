"""Training: a whole step as one program for each kind of input, and the trainer that runs them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_void_p, cast
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from numpy.random import RandomState

from ranvier.engines.checks import check_config
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.fast_paths.lazy_update import LazyPasses, basis_for, can_be_lazy
from ranvier.engines.cpu.fast_paths.narrow import NarrowPasses, is_narrow
from ranvier.engines.cpu.kernels import batches, sweeps
from ranvier.engines.cpu.parallel.planning import Planner
from ranvier.engines.cpu.runtime import job as jobs
from ranvier.engines.cpu.runtime import specializer
from ranvier.engines.cpu.runtime.job import InputFormat, Job
from ranvier.engines.cpu.runtime.runner import When
from ranvier.engines.cpu.runtime.workspace import PaddedParameters
from ranvier.engines.cpu.step.inputs import Embedding, augment
from ranvier.engines.cpu.step.passes import Passes
from ranvier.engines.cpu.step.updates import Updates
from ranvier.engines.interface import (
    Array,
    Cost,
    Examples,
    Order,
    State,
    StepConfig,
    TrainsEpochs,
    warn_of_no_bfloat16,
)
from ranvier.engines.shuffling import bits_of, shuffle
from ranvier.engines.sizes import count_chunks, pieces
from ranvier.formulas.optimizers import Optimizer
from ranvier.network import Network, Parameters
from ranvier.network.parameters import aligned_zeros

MOST_EPOCHS = 1024


class Signature(NamedTuple):
    """Everything about a call that changes its program."""

    form: InputFormat
    target_type: np.dtype[Any]
    one_hot: bool
    weight_type: np.dtype[Any] | None
    order_type: str
    batch_size: int
    lazy: bool
    gradient_only: bool


STEPS_AHEAD = 64


class StepPlan:
    def __init__(
        self,
        v: Vectors,
        threads: int,
        network: Network,
        config: StepConfig,
        signature: Signature,
        zeros_likely: bool,
    ) -> None:
        self.network, self.config, self.signature = network, config, signature
        self._zeros_likely = zeros_likely
        self._narrow = is_narrow(network, config, signature.form, signature.batch_size)
        n_planes = 1 if signature.gradient_only else 1 + config.optimizer.n_moments
        planner = Planner(v, network, signature.batch_size, signature.form.room, n_planes)
        if signature.lazy or self._narrow:
            program, self.layout = planner.for_one_thread()
        else:
            program, self.layout = planner.for_threads(threads, bool(config.augmentation))
        self.program = program
        self.lazy: LazyPasses | None = None
        self.gradients: list[PaddedParameters] = []
        """Room for the whole gradient, which most steps never hold."""
        self.costs = np.zeros((MOST_EPOCHS, 2))
        """Each epoch of a job adds its loss and its squared weights to a row."""

        for listing in program.listings:
            listing.barrier(When.EPOCH_START)
            if listing is program.listings[0] and not signature.gradient_only:
                listing.add(batches.shuffle, signature.order_type)
            listing.barrier()
        stages = [self._add_passes(part) for part in range(len(program.listings))]
        most_slots = max(updates.n_slots for updates, _ in stages)
        lengths = aligned_zeros(len(stages) * most_slots, np.float64).reshape(len(stages), -1)
        for part, (updates, _) in enumerate(stages):
            self._add_updates(part, updates, lengths)
        for updates, losses in stages:
            counts = {"n_losses": len(losses), "n_squares": updates.n_penalised}
            program.listings[0].add(
                sweeps.add_up_costs,
                losses=losses,
                squares=updates.squares,
                costs=self.costs,
                **counts,
            )
        program.seal()
        is_small = planner.work.in_chunk <= specializer.MOST_WORK and not planner.chunked
        self.note_time = specializer.Specializer(program).note if is_small else None
        self._steady: tuple[float, int] | None = None
        self._ahead: tuple[Any, int, list[float]] = None, 0, []

    def _add_passes(self, part: int) -> tuple[Updates, Array]:
        """Gives what will add the listing's updates, and the array of its losses."""
        network, config, signature, loss = (
            self.network,
            self.config,
            self.signature,
            self.config.loss,
        )
        listing, state = self.program.listings[part], self.layout.states[part]
        seed = None if signature.gradient_only else config.dropout_seed
        passes: Passes
        if self._narrow:
            passes = NarrowPasses(listing, network.layers, state.first)
        elif signature.lazy:
            passes = self.lazy = LazyPasses(listing, network.layers, state, seed)
        else:
            passes = self.layout.passes(part, seed)
            passes.bfloat16 = config.bfloat16 and not signature.gradient_only

        passes.fetch_rows(signature.form, network.inputs, signature.order_type, self._zeros_likely)
        if config.augmentation and seed is not None:
            if signature.form.index_type or len(config.augmentation.places) != 2 * network.inputs:
                raise ValueError("augmentation needs dense rows that each hold one image")
            augment(passes, config.augmentation, seed)
        embedding = Embedding(passes, network.embedding) if network.embedding else None
        passes.forward()
        losses = passes.compute_loss(
            (loss.value, loss.slope),
            [setting for _, setting in loss.settings],
            signature.target_type,
            signature.one_hot,
            signature.weight_type,
        )
        passes.backward()
        if embedding:
            embedding.backward()

        learning = [
            (kind, i)
            for kind, i in sorted(network.shapes, key=lambda key: key[0] != "weights")
            if (kind != "bias" or network.layers[i].has_bias)
            and not (kind == "weights" and self.lazy and i in self.lazy.held)
        ]
        return self.layout.updates(part, passes, embedding, config, learning), losses

    def _add_updates(self, part: int, updates: Updates, lengths: Array) -> None:
        limit = self.config.max_gradient_norm
        if self.signature.gradient_only or limit is not None:
            self.gradients.append(self.layout.room(part, 1))
        if self.signature.gradient_only:
            updates.descend(self.gradients[part])
        elif limit is not None:
            updates.descend_clipped(self.gradients[part], limit, lengths, part)
        else:
            updates.descend()
        if self.lazy:
            self.lazy.descend(updates.squares)
        updates.listing.barrier(When.EPOCH_END)

    def set_rates(
        self, optimizer: Optimizer, learning_rates: float | Array, done: int, stop: int
    ) -> None:
        """For the steps after number `done`, up to number `stop`."""
        steady = None if isinstance(learning_rates, np.ndarray) else (learning_rates, stop - done)
        if steady and stop - done == 1 and steady != self._steady:
            # A lone step takes less time than NumPy does to size it, so many are sized at once.
            if self._ahead[:2] != (learning_rates, first := done - done % STEPS_AHEAD):
                sizes = optimizer.step_size(
                    learning_rates, np.arange(first, first + STEPS_AHEAD) + 1
                )
                self._ahead = learning_rates, first, np.broadcast_to(sizes, STEPS_AHEAD).tolist()
            table = self.program.step_sizes
            table[0, 0], table[0, 1], self._steady = (
                self._ahead[2][done - first],
                learning_rates,
                None,
            )
            return
        if steady is None or steady != self._steady:
            sizes = optimizer.step_size(learning_rates, np.arange(done + 1, stop + 1))
            table = self.program.step_sizes[: stop - done]
            table[:, 0], table[:, 1] = sizes, learning_rates
            self._steady = None if isinstance(sizes, np.ndarray) else steady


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
    def __init__(self, v: Vectors, threads: int, state: State, config: StepConfig) -> None:
        parameters = state.parameters
        check_config(state, config)
        if config.bfloat16 and (v.itemsize != 4 or not v.target.has_fast_bfloat16):
            lack = "it needs an AMD processor with avx512_bf16"
            warn_of_no_bfloat16(lack if v.itemsize == 4 else "the weights are float64")
            config = replace(config, bfloat16=False)
        self.v, self.threads, self.state, self.config = v, threads, state, config
        self.network, self._arrays = parameters.network, [parameters, *state.moments]
        self._can_be_lazy = can_be_lazy(self.network, config)
        self._plans: dict[Signature, StepPlan] = {}
        self._holder: StepPlan | None = None
        """Each plan lays the state out in its own way. This one has it, once one has loaded it."""
        self._last: tuple[ref[Examples], ref[Order], tuple[int, bool, bool], StepPlan] | None = None

    def load(self) -> None:
        self._holder = None

    def store(self) -> None:
        if self._holder and not self._holder.signature.gradient_only:
            for piece in self._holder.layout.states:
                piece.store(self._arrays)

    store_values = store

    def train(self, examples: Examples, order: Order, learning_rate: float | Array) -> Cost:
        rows, config = len(order), self.config
        basis = basis_for(config, examples, rows, learning_rate) if self._can_be_lazy else None
        plan = self._prepare(examples, order, (min(config.batch_size, rows), bool(basis), False))
        if basis and plan.lazy:
            plan.lazy.use(basis)
        return self._cost(plan, *self._run(plan, learning_rate)[0].tolist())

    def train_epochs(
        self,
        examples: Examples,
        order: Order,
        learning_rates: Iterator[float],
        random: RandomState | None,
    ) -> Sequence[tuple[float, float]] | Array:
        rows = len(order)
        if self._can_be_lazy or rows > batches.MOST_SHUFFLED_ROWS or not order.flags.writeable:
            if random:
                shuffle(order, random)
            return [self.train(examples, order, next(learning_rates))]
        plan = self._prepare(examples, order, (min(self.config.batch_size, rows), False, False))
        program, job = plan.program, plan.program.job
        chunks, _ = count_chunks(rows, job.batch_size, program.chunk_rows)
        chosen = list(
            islice(
                learning_rates, min(max(program.autotuner.chunks_in_run // chunks, 1), MOST_EPOCHS)
            )
        )
        learning_rate = (
            chosen[0] if len(set(chosen)) == 1 else np.repeat(chosen, pieces(rows, job.batch_size))
        )
        with _shuffling(job, random), np.errstate(all="ignore"):  # Divergence shows in the cost.
            return np.transpose(self._cost(plan, *self._run(plan, learning_rate, len(chosen)).T))

    def gradient(self, examples: Examples, order: Order, out: Parameters) -> Cost:
        if self.config.bfloat16:
            warn_of_no_bfloat16("L-BFGS needs an exact gradient")
        plan = self._prepare(examples, order, (len(order), False, True))
        (cost,) = self._run(plan, 0.0).tolist()
        for piece in plan.gradients:
            piece.store([out])
        return self._cost(plan, *cost)

    def _cost(self, plan: StepPlan, loss: Any, squares: Any) -> Cost:
        mean_weight = plan.program.job.mean_weight
        return Cost(loss / mean_weight, squares * (self.config.alpha / 2) / mean_weight)

    def _run(self, plan: StepPlan, learning_rate: float | Array, epochs: int = 1) -> Array:
        """Gives each epoch's summed loss and squared weights."""
        program, state, job, costs = plan.program, self.state, plan.program.job, plan.costs[:epochs]
        chunks, in_batch = count_chunks(job.rows, job.batch_size, program.chunk_rows)
        job.steps_before, before, costs[:] = state.steps, state.steps, 0

        def steps_ended(counted: int) -> int:
            epoch, chunk = divmod(counted, chunks)
            return epoch * pieces(chunks, in_batch) + chunk // in_batch

        def set_rates(first: int, stop: int) -> None:
            begun, reached = steps_ended(first), steps_ended(stop - 1) + 1
            learning_rates = (
                learning_rate[begun:reached]
                if isinstance(learning_rate, np.ndarray)
                else learning_rate
            )
            plan.set_rates(self.config.optimizer, learning_rates, before + begun, before + reached)
            # Count first: Ctrl-C during the run takes effect as it ends.
            state.steps = before + steps_ended(stop)

        try:
            before_each = None if plan.signature.gradient_only else set_rates
            program.run(chunks, epochs, before_each, plan.note_time)
        except BaseException:
            self._forget_plans()
            raise
        return costs

    def _release(self) -> None:
        self.store()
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
        if last and last[0]() is examples and last[1]() is order and last[2] == manner:
            return self._with_state(last[3])
        del last
        form, X = jobs.describe_rows(examples.X, self.network)
        available, weights = examples.X.shape[0], examples.weights
        targets = jobs.describe_targets(examples.targets, available, self.network.outputs)
        if not len(order) or not available:
            raise ValueError("there are no rows to train on")
        signature = Signature(
            form,
            examples.targets.dtype,
            examples.targets.ndim == 1,
            None if weights is None else weights.dtype,
            jobs.index_type(order, "the order"),
            *manner,
        )
        if signature not in self._plans:
            if self.network.n_parameters > MOST_PARAMETERS_IN_PLANS:
                self._release()
                self._forget_plans()
            elif len(self._plans) >= PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[signature] = StepPlan(
                self.v,
                self.threads,
                self.network,
                self.config,
                signature,
                jobs.has_many_zeros(examples.X),
            )
        plan = self._plans[signature]
        job: Job = plan.program.job
        job.X, job.targets, job.available = X, targets, available
        if weights is not None:
            job.weights = jobs.describe(weights, (available,), "the weight array")
        job.order, job.rows = order.ctypes.data, len(order)
        job.batch_size, job.mean_weight = signature.batch_size, examples.mean_weight
        self._last = ref(examples), ref(order), manner, plan
        return self._with_state(plan)
