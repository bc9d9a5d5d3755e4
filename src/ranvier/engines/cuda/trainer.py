"""Training: the rows and the state stay on the GPU, and a launch takes many steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import RandomState

from ranvier.engines.checks import check_config, check_indices
from ranvier.engines.cuda.driver import Memory
from ranvier.engines.cuda.launching import Launcher, Partition
from ranvier.engines.cuda.parameters import DeviceParameters
from ranvier.engines.cuda.passes import InputFormat
from ranvier.engines.cuda.programs import Training, chunk_capacity, without_rates
from ranvier.engines.cuda.updates import Goal
from ranvier.engines.cuda.uploading import Uploaded, upload_rows
from ranvier.engines.interface import (
    OUT_OF_RANGE,
    Array,
    Cost,
    Examples,
    Order,
    State,
    StepConfig,
    TrainsEpochs,
)
from ranvier.engines.shuffling import shuffle
from ranvier.engines.sizes import count_chunks, pieces
from ranvier.formulas.dropout import DRAWS
from ranvier.network import Parameters

CYCLES_IN_A_LAUNCH = 10**8
"""Some 60 ms. Ctrl-C takes effect between launches."""
SECONDS_IN_A_CALL = 0.25
"""After this, the epochs so far go to the caller's history."""


class CudaTrainer(TrainsEpochs):
    """It copies each `Examples` once, and drops the copy when the `Examples` is gone."""

    def __init__(self, partition: Partition, state: State, config: StepConfig) -> None:
        check_config(state, config)
        self.partition, self.state, self.config = partition, state, config
        self.network, self.dtype = state.parameters.network, state.parameters.dtype
        self._arrays = [state.parameters, *state.moments]
        self._uploaded: WeakKeyDictionary[Examples, Uploaded] = WeakKeyDictionary()
        self._launchers: dict[tuple[InputFormat, int | None], Launcher] = {}
        self._order_and_rates: tuple[int, Memory] | None = None
        with partition.gpu.active():
            self._queue = partition.queue()
            self._parameters = DeviceParameters(
                partition, self._queue, state.parameters, len(self._arrays)
            )
            self._parameters.load(self._arrays)

    def load(self) -> None:
        with self.partition.gpu.active():
            self._parameters.clear()
            self._parameters.load(self._arrays)

    def store(self) -> None:
        with self.partition.gpu.active():
            for plane, array in zip(self._parameters.addresses.values(), self._arrays, strict=True):
                self._parameters.store(plane, array)

    def store_values(self) -> None:
        with self.partition.gpu.active():
            self._parameters.store(self._parameters.addresses["values"], self.state.parameters)

    def train_epochs(
        self,
        examples: Examples,
        order: Order,
        learning_rates: Iterator[float],
        random: RandomState | None,
    ) -> Sequence[tuple[float, float]]:
        """The host shuffles and sends the next epoch's order while the GPU trains this one."""
        steps, due = pieces(len(order), self.config.batch_size), perf_counter() + SECONDS_IN_A_CALL
        ready: list[Launcher] = []

        def prepare_next(steps_before: int) -> None:
            if (learning_rate := next(learning_rates, None)) is not None:
                if random:
                    shuffle(order, random)
                ready.append(
                    self._prepare(examples, order, self._rates(learning_rate, steps_before, steps))
                )

        with self.partition.gpu.active():
            prepare_next(self.state.steps)
            costs = []
            while ready:
                meanwhile = (
                    partial(prepare_next, self.state.steps + steps)
                    if perf_counter() < due
                    else None
                )
                costs.append(
                    self._run(
                        ready.pop(), examples, len(order), self.config.batch_size, True, meanwhile
                    )
                )
        return costs

    def train(self, examples: Examples, order: Order, learning_rate: float | Array) -> Cost:
        batch_size = self.config.batch_size
        learning_rates = self._rates(
            learning_rate, self.state.steps, pieces(len(order), batch_size)
        )
        with self.partition.gpu.active():
            launcher = self._prepare(examples, order, learning_rates)
            return self._run(launcher, examples, len(order), batch_size, takes_steps=True)

    def _rates(self, learning_rate: float | Array, before: int, steps: int) -> Array:
        """Each step's learning rate and size."""
        learning_rates, numbers = (
            np.empty((steps, 2), self.dtype),
            np.arange(before + 1, before + steps + 1),
        )
        learning_rates[:, 0], learning_rates[:, 1] = (
            learning_rate,
            self.config.optimizer.step_size(learning_rate, numbers),
        )
        return learning_rates

    def gradient(self, examples: Examples, order: Order, out: Parameters) -> Cost:
        rows = len(order)
        with self.partition.gpu.active():
            # Powers of two, so that a few kernels serve every number of rows.
            room = 1 << (rows - 1).bit_length()
            launcher = self._prepare(examples, order, np.zeros((1, 2), self.dtype), room)
            cost = self._run(launcher, examples, rows, rows, takes_steps=False)
            self._parameters.store(launcher["gradient"], out)
        return cost

    def _run(
        self,
        launcher: Launcher,
        examples: Examples,
        rows: int,
        batch_size: int,
        takes_steps: bool,
        meanwhile: Callable[[], None] | None = None,
    ) -> Cost:
        program, before, mean_weight = launcher.program, self.state.steps, examples.mean_weight
        chunks, in_batch = count_chunks(rows, batch_size, program.capacity)
        launcher.set({"rows": rows, "batch_size": batch_size, "chunks_in_batch": in_batch})
        launcher.set({"steps_before": before, "mean_weight": mean_weight})
        at_once, loss, squares = int(CYCLES_IN_A_LAUNCH / program.cycles) + 1, 0.0, 0.0
        try:
            for start in range(0, chunks, at_once):
                stop = min(start + at_once, chunks)
                if takes_steps:  # Count first: Ctrl-C does not stop a launch.
                    taken = stop // in_batch if stop < chunks else pieces(rows, batch_size)
                    self.state.steps = before + taken
                launcher.launch(start=start, stop=stop)
                if meanwhile and stop == chunks:
                    meanwhile()
                more_loss, more_squares = launcher.tallies()
                loss, squares = loss + more_loss, squares + more_squares
        except BaseException:
            self._queue.wait()
            self._launchers = {}  # The workspace may hold part of a batch's sums.
            raise
        return Cost(loss / mean_weight, self.config.alpha / 2 * squares / mean_weight)

    def _prepare(
        self,
        examples: Examples,
        order: Order,
        learning_rates: Array,
        gradient_rows: int | None = None,
    ) -> Launcher:
        check_indices(order, "the order")
        X, queue = examples.X, self._queue
        if examples not in self._uploaded:
            self._uploaded.clear()
            self._uploaded[examples] = upload_rows(
                self.partition,
                queue,
                X,
                self.network,
                self.dtype,
                examples.targets,
                examples.weights,
            )
        if not len(order) or not X.shape[0]:
            raise ValueError("there are no rows to train on")
        order_and_rates = np.concatenate([order, learning_rates.view(np.int64).ravel()])
        if order_and_rates[: len(order)].view(np.uint64).max() >= X.shape[0]:
            raise ValueError(OUT_OF_RANGE)
        if not self._order_and_rates or self._order_and_rates[0] < order_and_rates.nbytes:
            self._order_and_rates = (
                order_and_rates.nbytes,
                queue.allocate(order_and_rates.nbytes, "the order of the rows"),
            )
        address, uploaded = self._order_and_rates[1].address, self._uploaded[examples]
        queue.upload(address, order_and_rates)
        key = uploaded.form, gradient_rows
        if key not in self._launchers:
            self._launchers[key] = self._launcher(*key)
        launcher = self._launchers[key]
        launcher.set(uploaded.addresses | {"order": address, "rates": address + 8 * len(order)})
        return launcher

    def _launcher(self, form: InputFormat, gradient_rows: int | None) -> Launcher:
        config, loss, noisy = self.config, self.config.loss, gradient_rows is None
        capacity = chunk_capacity(self.network, gradient_rows or config.batch_size)
        if gradient_rows:
            goal = Goal.GRADIENT
        elif config.max_gradient_norm is not None:
            goal = Goal.CLIPPED_STEP
        else:
            goal = Goal.STEP if config.batch_size <= capacity else Goal.STEP_IN_CHUNKS
        wanted = Training(
            without_rates(self.network, drops=noisy),
            form,
            (loss.value, loss.slope),
            len(loss.settings),
            type(config.optimizer),
            config.augmentation if noisy else None,
            goal,
            capacity,
        )
        launcher = Launcher(self.partition, self._queue, wanted, self.dtype)
        launcher.set(self._parameters.addresses | self._hyperparameters())
        if loss.settings and (place := launcher.program.settings):
            each = [np.broadcast_to(setting, place.columns) for _, setting in loss.settings]
            address = launcher["work"] + place.start * self.dtype.itemsize
            self._queue.upload(address, np.array(each, self.dtype))
        return launcher

    def _hyperparameters(self) -> dict[str, Any]:
        config = self.config
        found = asdict(config.optimizer) | {"alpha": config.alpha, "seed": config.dropout_seed}
        found["max_gradient_norm"] = config.max_gradient_norm
        for kind, i in self.network.shapes:
            multipliers = config.multipliers_of((kind, i))
            found[f"lr_multiplier.{kind}.{i}"] = multipliers.learning_rate
            found[f"decay.{kind}.{i}"] = config.weight_decay * multipliers.weight_decay
        for i, layer in enumerate(self.network.layers):
            found[f"drop.{i}"] = int(layer.dropout * DRAWS)
            found[f"boost.{i}"] = 1 / (1 - layer.dropout)
        return found
