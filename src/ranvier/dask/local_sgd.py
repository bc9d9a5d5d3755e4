"""Local SGD: in each round every worker trains a copy of the network on its own shard, and the
copies are averaged.

The workers' functions depend on their arguments alone, so any worker can run one again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from ranvier.dask.pool import Task, WorkerPool, allowing_large_graphs, worker_threads
from ranvier.dask.sharding import PlacedShard, Shard, rebalance
from ranvier.engines import choose_engine
from ranvier.engines.interface import Array, Cost, Examples, State, StepConfig, Trainer
from ranvier.network import Network, Parameters
from ranvier.training.sources import Pauses, RowSource, Stretches
from ranvier.training.state import Snapshot, TrainingState

WORK_IN_A_ROUND, MOST_STEPS, FEWEST_ROWS = 10**10, 1250, 30_000
"""For each shard. The work is in parameters times rows: some tenths of a second. Over more steps
the copies drift apart, and over fewer rows they would spend their time in transit."""

PROBE_STEPS, PROBE_ROWS = 20, 4000
"""A probe of a learning rate takes at least this many to warm up, and as many again to score."""

PROBE_SLACK = 0.02
"""A higher learning rate may have this much more loss, since averaging will take noise out."""


@dataclass(frozen=True, eq=False)
class WorkerConfig:
    """What stays the same throughout a fit."""

    network: Network
    step_config: StepConfig
    mean_weight: float
    engine: str
    n_jobs: int | None


class _Broadcast(NamedTuple):
    """What every worker starts a round from."""

    config: WorkerConfig
    arrays: Array
    """A row of parameters, and one for each moment."""
    steps: int


class _Slice(NamedTuple):
    """Which of its shard's rows a worker trains on in a round."""

    first: int
    rows: int
    shuffle_seed: tuple[int, ...] | None


class LocalSGD(RowSource):
    """The mean of N copies has taken only one in N of the epoch's steps. So the learning rate is
    multiplied by `factor`, which is N if the network can bear that. Unless it is given, probes
    choose it, and a round that doubles the least loss so far is taken again at half.
    """

    def __init__(
        self,
        pool: WorkerPool,
        n_shards: int,
        shards: Sequence[PlacedShard],
        training: TrainingState,
        config: WorkerConfig,
        shuffles: bool,
        rows_per_round: int | None,
    ) -> None:
        """`n_shards` is the number asked for, which a resumed fit must ask for again."""
        super().__init__()
        self._pool, self._shards, self._training, self._config = pool, shards, training, config
        self._n_shards, self._shuffles = n_shards, shuffles
        batch_size, sizes = config.step_config.batch_size, [each.rows for each in shards]
        self._rows, self._batches = sum(sizes), [-(-rows // batch_size) for rows in sizes]
        usual = min(WORK_IN_A_ROUND // config.network.n_parameters, MOST_STEPS * batch_size)
        wanted = round(max(sizes) / (rows_per_round or max(usual, FEWEST_ROWS)))
        self._rounds = min(max(wanted, 1), max(self._batches))
        self.largest_factor = -(-self._rows // batch_size) / max(self._batches)
        self.factor, self.may_back_off = 1.0, True
        self._least_loss = math.inf

    def __len__(self) -> int:
        return self._rows

    def load(self) -> None:
        """Nothing to do: each round starts from the state, and ends in it."""

    store = load

    def choose_factor(self, rate: float) -> float:
        """Double it for as long as a short probe, beside one at half the rate, does no worse."""
        doublings = max(math.ceil(math.log2(self.largest_factor) - 0.25), 0)
        factors = [self.largest_factor ** (n / doublings) for n in range(1, doublings + 1)]
        start, seed, chosen = self._broadcast(), int(self._training.random.randint(2**31 - 1)), 1.0
        with allowing_large_graphs():
            probes = [
                self._pool.submit(
                    shard.worker, _probe, start, shard.future, seed, rate * low, rate * high
                )
                for (low, high), shard in zip(pairwise([1.0, *factors]), cycle(self._shards))
            ]
        for factor, (slower, faster) in zip(factors, self._pool.gather(probes), strict=True):
            if not faster <= slower + PROBE_SLACK * abs(slower):
                break
            chosen = factor
        return chosen

    def train_stretches(self, rate: float, done: int, pauses: Pauses) -> Stretches:
        """A stretch is a round."""
        for number in range(self._rounds):
            slices = self._slices(tuple(self.order.tolist()), number)
            rows = sum(each.rows for each in slices)
            if (done := done - rows) < 0:
                yield rows, self._train_round(slices, rows, rate)

    def gradient(self, out: Parameters) -> Cost:
        rebalance(self._pool, self._shards)
        tasks = [Task(each.worker, (each.future, each.rows / self._rows)) for each in self._shards]
        out.flat[:], *cost = self._pool.tree_sum(_gradient, self._broadcast(), tasks)
        return Cost(*cost)

    def snapshot(self) -> Snapshot:
        own = {"shards": self._n_shards, "factor": self.factor, "least_loss": self._least_loss}
        return super().snapshot() | own

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self.factor, self._least_loss = snapshot["factor"], snapshot["least_loss"]

    def _train_round(self, slices: Sequence[_Slice], rows: int, rate: float) -> Cost:
        start, least = self._broadcast(), self._least_loss
        while True:
            rebalance(self._pool, self._shards)
            tasks = [
                Task(shard.worker, (shard.future, i, own, rate * self.factor, own.rows / rows))
                for i, (shard, own) in enumerate(zip(self._shards, slices, strict=True))
                if own.rows
            ]
            arrays, loss, penalty = self._pool.tree_sum(_train, start, tasks)
            is_stable = loss / rows < least + abs(least) and np.isfinite(arrays).all()
            if is_stable or self.factor <= 1 or not self.may_back_off:
                break
            self.factor = max(self.factor / 2, 1.0)
        state, self._least_loss = self._training.state, min(least, loss / rows)
        for each, row in zip((state.parameters, *state.moments), arrays, strict=True):
            each.flat[:] = row
        state.steps += -(-max(each.rows for each in slices) // self._config.step_config.batch_size)
        return Cost(loss, penalty)

    def _slices(self, key: tuple[int, ...], number: int) -> list[_Slice]:
        # Each epoch cuts the shards in a new place, so that its rounds hold other rows.
        shift = np.random.default_rng(key).random() if self._shuffles else 0.0
        batch_size, slices = self._config.step_config.batch_size, []
        for index, (shard, batches) in enumerate(zip(self._shards, self._batches, strict=True)):
            first, stop = (
                min(batches * at // self._rounds * batch_size, shard.rows)
                for at in (number, number + 1)
            )
            shuffle_seed = (number, index, *key) if self._shuffles else None
            slices.append(_Slice(first + int(shift * shard.rows), stop - first, shuffle_seed))
        return slices

    def _broadcast(self) -> _Broadcast:
        state = self._training.state
        return _Broadcast(self._config, _arrays_of(state), state.steps)


# What the workers run


def _train(
    start: _Broadcast, shard: Shard, index: int, own: _Slice, rate: float, weight: float
) -> tuple[Array, float, float]:
    """The arrays after training, times `weight`, then the loss and the penalty."""
    order = shard.order.take(np.arange(own.first, own.first + own.rows), mode="wrap")
    if own.shuffle_seed is not None:
        np.random.default_rng(own.shuffle_seed).shuffle(order)
    state, trainer, examples = _replica(start, shard, index)
    cost = trainer.train(examples, order, rate)
    trainer.store()
    arrays = _arrays_of(state)
    arrays *= weight
    return arrays, *cost


def _gradient(start: _Broadcast, shard: Shard, weight: float) -> tuple[Array, float, float]:
    """The shard's gradient, times `weight`, then its loss and its part of the penalty."""
    state, trainer, examples = _replica(start, shard, 0)
    out = Parameters(start.config.network, state.parameters.dtype)
    cost = trainer.gradient(examples, shard.order, out)
    return weight * out.flat, *cost


def _probe(start: _Broadcast, shard: Shard, seed: int, *rates: float) -> list[float]:
    """The loss after some steps at each learning rate, from the same weights and rows."""
    rows = len(shard.order)
    count = max(PROBE_STEPS * min(start.config.step_config.batch_size, rows), PROBE_ROWS)
    drawn = np.random.default_rng(seed).choice(rows, min(2 * count, rows), replace=False)
    warm_up, scored = np.resize(drawn, (2, count))
    losses = []
    for rate in rates:
        _, trainer, examples = _replica(start, shard, 0)
        trainer.train(examples, warm_up, rate)
        losses.append(trainer.train(examples, scored, rate).loss)
    return losses


def _arrays_of(state: State) -> Array:
    return np.stack([each.flat for each in (state.parameters, *state.moments)])


def _replica(start: _Broadcast, shard: Shard, index: int) -> tuple[State, Trainer, Examples]:
    config, step_config = start.config, start.config.step_config
    parameters, *moments = (Parameters(config.network, row.dtype, row) for row in start.arrays)
    state = State(parameters, tuple(moments), start.steps)
    batch_size = min(step_config.batch_size, len(shard.order))
    step_config = replace(
        step_config,
        batch_size=batch_size,
        # The penalty is for a full batch.
        alpha=step_config.alpha * (batch_size / step_config.batch_size),
        dropout_seed=(step_config.dropout_seed + index) % 2**31,
    )
    trainer = choose_engine(config.engine, worker_threads(config.n_jobs)).trainer(
        state, step_config
    )
    return state, trainer, replace(shard.examples, mean_weight=config.mean_weight)
