"""The one exchange of rows: the chunks are repartitioned at random, so that each worker's shard is
a fair sample however the rows were sorted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import Future
from scipy import sparse

from ranvier.dask.pool import WorkerPool
from ranvier.dask.scan import ScannedChunks
from ranvier.data.dataset import ALL_WEIGHTS_ZERO, Dataset
from ranvier.engines.interface import Array, Examples, Order
from ranvier.model import Target

PIECES = 32
"""A shard is made of about this many pieces or more. With many workers, to take a piece from every
chunk would mix no better, and the tasks would grow as the square."""

NO_SHARD = -1

# Dask decides by size what to move, and what to spill to disk.
sizeof.register((Dataset, Examples), lambda rows: sizeof(list(vars(rows).values())))


class Shard(NamedTuple):
    examples: Examples
    """Their weights include the classes', and none is zero."""
    order: Order


@dataclass
class PlacedShard:
    """A shard, as the client knows it."""

    future: Future
    worker: str | None
    rows: int
    weight: float


@dataclass(frozen=True)
class ValidationSplit:
    """One row, drawn at random, from each run of 1 / `fraction` rows. Which they are depends
    neither on the chunks nor on the workers, so a warm start holds out the same."""

    fraction: float
    seed: int

    def among(self, span: range) -> Array:
        """Counted from the start of `span`."""
        first = max(math.floor(span.start * self.fraction) - 1, 0)
        edges = np.ceil(np.arange(first, span.stop * self.fraction + 2) / self.fraction)
        random = np.random.Generator(np.random.PCG64(self.seed).advance(first))
        offsets = np.floor(random.random(len(edges) - 1) * np.diff(edges))
        rows = (edges[:-1] + offsets).astype(np.int64)
        return np.asarray(rows[(span.start <= rows) & (rows < span.stop)] - span.start)


@dataclass(frozen=True, eq=False)
class Partitioner:
    target: Target
    class_weights: Array | None
    seed: int
    shuffles: bool

    def repartition(
        self,
        pool: WorkerPool,
        data: ScannedChunks,
        n_shards: int,
        split: ValidationSplit | None = None,
        n_validation: int = 0,
    ) -> tuple[list[PlacedShard], list[PlacedShard]]:
        """At most `n_shards` shards, and at most `n_validation` of the rows that `split` picks."""
        pieces: list[list[Future]] = [[] for _ in range(n_shards + n_validation)]
        holders = pool.holders(data.datasets)
        routes = destinations(data.spans, n_shards), destinations(data.spans, n_validation)
        for chunk, span, worker, training, validation in zip(
            data.datasets, data.spans, holders, *routes, strict=True
        ):
            validation = n_shards + validation
            assigned = pool.submit(worker, self._assign, chunk, span, training, split, validation)
            wanted = [*training.tolist(), *validation.tolist()]
            cut = pool.map(worker, _piece, [chunk] * len(wanted), [assigned] * len(wanted), wanted)
            for index, piece in zip(wanted, cut, strict=True):
                pieces[index].append(piece)

        workers: list[str | None] = [*pool.threads()] or [None]
        homes = [workers[index % len(workers)] for index in range(len(pieces))]
        built = {
            index: pool.submit(homes[index], partial(self._join, index), *each)
            for index, each in enumerate(pieces)
            if each
        }
        sizes = pool.gather(pool.submit(homes[at], _size, shard) for at, shard in built.items())
        shards: tuple[list[PlacedShard], list[PlacedShard]] = [], []
        for (index, shard), (rows, weight) in zip(built.items(), sizes, strict=True):
            if rows:
                shards[index >= n_shards].append(PlacedShard(shard, homes[index], rows, weight))
        if not shards[0]:
            raise ValueError(ALL_WEIGHTS_ZERO)
        if split and not shards[1]:
            raise ValueError("The validation set is too small: all its rows have a weight of zero.")
        return shards

    def _assign(
        self,
        data: Dataset,
        span: range,
        training: Array,
        split: ValidationSplit | None,
        validation: Array,
    ) -> Array:
        """The shard of each row."""
        random = np.random.default_rng([self.seed, 0, span.start])
        assigned, is_held_out = np.zeros(len(span), np.int32), np.zeros(len(span), bool)
        if split:
            is_held_out[split.among(span)] = True
        for rows, shards in ((~is_held_out, training), (is_held_out, validation)):
            if count := np.count_nonzero(rows):
                assigned[rows] = shards[(random.permutation(count) + span.start) % len(shards)]
        if (weights := encode(self.target, data, self.class_weights).weights) is not None:
            assigned[weights == 0] = NO_SHARD
        return assigned

    def _join(self, index: int, *pieces: Dataset) -> Shard | None:
        blocks, y = [each.X for each in pieces], np.concatenate([each.y for each in pieces])
        if not len(y):
            return None
        if any(map(sparse.issparse, blocks)):
            X = sparse.vstack(list(map(sparse.csr_matrix, blocks)), "csr")
        else:
            X = np.concatenate(blocks)
        weights = [each.weights for each in pieces if each.weights is not None]
        data = replace(pieces[0], X=X, y=y, weights=np.concatenate(weights) if weights else None)
        order = np.arange(len(y))
        if self.shuffles:
            np.random.default_rng([self.seed, 1, index]).shuffle(order)
        return Shard(encode(self.target, data, self.class_weights), order)


def encode(target: Target, data: Dataset, class_weights: Array | None = None) -> Examples:
    targets, weights = target.encode(target.y_true(data.with_targets(target.names).y)), data.weights
    if class_weights is not None:
        weights = class_weights[targets.ravel()] * (1.0 if weights is None else weights)
    return Examples(data.X, targets, weights)


def destinations(spans: Sequence[range], n_shards: int) -> list[Array]:
    """For each chunk, the shards that get its rows. The chunks go round them all in turn."""
    routes, first = [], 0
    for span in spans:
        count = min(n_shards, PIECES * math.ceil(n_shards * len(span) / spans[-1].stop))
        routes.append((first + np.arange(count)) % max(n_shards, 1))
        first += count
    return routes


def _piece(data: Dataset, assigned: Array, index: int) -> Dataset:
    return replace(data.take(np.flatnonzero(assigned == index)), row_numbers=None)


def _size(shard: Shard | None) -> tuple[int, float]:
    if shard is None:
        return 0, 0.0
    rows, weights = len(shard.order), shard.examples.weights
    return rows, float(rows if weights is None else weights.sum())


def rebalance(pool: WorkerPool, shards: Sequence[PlacedShard]) -> None:
    """Spread the shards evenly over the living workers, moving as few as will do."""
    loads = dict.fromkeys(pool.threads(), 0)
    most, to_move = math.ceil(len(shards) / max(len(loads), 1)), []
    for shard in shards:
        if shard.worker is not None and loads.get(shard.worker, most) < most:
            loads[shard.worker] += 1
        else:
            to_move.append(shard)
    for shard in to_move:
        shard.worker = min(loads, key=loads.__getitem__, default=None)
        if shard.worker is not None:
            loads[shard.worker] += 1
