"""The one exchange of rows: every chunk is dealt out at random, so that each worker's shard is a
fair sample however the rows were sorted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ranvier.dask.survey import Part, Survey
from ranvier.dask.team import Pending, Team
from ranvier.engines.interface import Array, Order, Rows
from ranvier.estimators.tasks import Task

PIECES = 32
"""A shard is made of about this many pieces or more. With many workers, to take a piece from every
chunk would mix no better, and the tasks would grow as the square."""

NOWHERE = -1


class Shard(NamedTuple):
    X: Rows
    targets: Array
    weights: Array | None
    """With the classes' weights in them. None is zero."""
    y: Array
    order: Order


@dataclass
class Holding:
    """A shard, as the client knows it."""

    shard: Pending
    worker: str | None
    rows: int
    weight: float


@dataclass(frozen=True)
class Holdout:
    """One row, drawn at random, from each stretch of 1 / `fraction` rows. Which they are depends
    neither on the chunks nor on the workers, so a warm start holds out the same."""

    fraction: float
    seed: int

    def among(self, span: range) -> Array:
        """Counted from the start of `span`."""
        first = max(math.floor(span.start * self.fraction) - 1, 0)
        edges = np.ceil(np.arange(first, span.stop * self.fraction + 2) / self.fraction)
        draws = np.random.Generator(np.random.PCG64(self.seed).advance(first)).random(
            len(edges) - 1
        )
        rows = (edges[:-1] + np.floor(draws * np.diff(edges))).astype(np.int64)
        return np.asarray(rows[(span.start <= rows) & (rows < span.stop)] - span.start)


@dataclass(frozen=True, eq=False)
class Dealer:
    task: Task
    by_class: Array | None
    seed: int
    shuffles: bool

    def deal(
        self, team: Team, data: Survey, shards: int, holdout: Holdout | None = None, held: int = 0
    ) -> tuple[list[Holding], list[Holding]]:
        """At most `shards` shards, and at most `held` of the rows that `holdout` picks."""
        pieces: list[list[Pending]] = [[] for _ in range(shards + held)]
        hands = zip(hands_of(data.spans, shards), hands_of(data.spans, held), strict=True)
        chunks = zip(data.parts, data.spans, team.holders(data.parts), hands, strict=True)
        for part, span, worker, (hand, other) in chunks:
            other = shards + other
            places = team.submit(worker, self._places, part, span, hand, holdout, other)
            wanted = [*hand.tolist(), *other.tolist()]
            made = team.map(worker, _piece, [part] * len(wanted), [places] * len(wanted), wanted)
            for place, piece in zip(wanted, made, strict=True):
                pieces[place].append(piece)

        workers: list[str | None] = [*team.threads()] or [None]
        homes = [workers[place % len(workers)] for place in range(len(pieces))]
        built = {
            place: team.submit(homes[place], partial(self._shard, place), *each)
            for place, each in enumerate(pieces)
            if each
        }
        sizes = team.gather(team.submit(homes[at], _size, shard) for at, shard in built.items())
        kept: tuple[list[Holding], list[Holding]] = [], []
        for (place, shard), (rows, weight) in zip(built.items(), sizes, strict=True):
            if rows:
                kept[place >= shards].append(Holding(shard, homes[place], rows, weight))
        return kept

    def _places(
        self, part: Part, span: range, hand: Array, holdout: Holdout | None, other: Array
    ) -> Array:
        """The shard of each row."""
        random = np.random.default_rng([self.seed, 0, span.start])
        places = np.zeros(len(span), np.int32)
        is_held = np.zeros(len(span), bool)
        if holdout:
            is_held[holdout.among(span)] = True
        for rows, shards in ((~is_held, hand), (is_held, other)):
            if count := np.count_nonzero(rows):
                places[rows] = shards[(random.permutation(count) + span.start) % len(shards)]
        _, weights = self._encode(part.y, part.weights)
        if weights is not None:
            places[weights == 0] = NOWHERE
        return places

    def _encode(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        targets = self.task.encode(y)
        if self.by_class is not None:
            weights = self.by_class[targets.ravel()] * (1.0 if weights is None else weights)
        return targets, weights

    def _shard(self, place: int, *pieces: Part) -> Shard | None:
        blocks, ys, given, _ = zip(*pieces, strict=True)
        y = np.concatenate(ys)
        if not len(y):
            return None
        if any(map(sparse.issparse, blocks)):
            X = sparse.vstack(list(map(sparse.csr_matrix, blocks)), "csr")
        else:
            X = np.concatenate(blocks)
        targets, weights = self._encode(y, None if given[0] is None else np.concatenate(given))
        order = np.arange(len(y))
        if self.shuffles:
            np.random.default_rng([self.seed, 1, place]).shuffle(order)
        return Shard(X, targets, weights, y, order)


def hands_of(spans: Sequence[range], shards: int) -> list[Array]:
    """For each chunk, the shards that it is dealt to. Neighbours take turns round them all."""
    hands, turn = [], 0
    for span in spans:
        count = min(shards, PIECES * math.ceil(shards * len(span) / spans[-1].stop))
        hands.append((turn + np.arange(count)) % max(shards, 1))
        turn += count
    return hands


def _piece(part: Part, places: Array, place: int) -> Part:
    rows = np.flatnonzero(places == place)
    weights = None if part.weights is None else part.weights[rows]
    return Part(part.X[rows], part.y[rows], weights, part.names)


def _size(shard: Shard | None) -> tuple[int, float]:
    if shard is None:
        return 0, 0.0
    return len(shard.y), float(len(shard.y) if shard.weights is None else shard.weights.sum())


def rehouse(team: Team, holdings: Sequence[Holding]) -> None:
    """Share the shards evenly among the living workers, moving as few as will do."""
    loads = dict.fromkeys(team.threads(), 0)
    most, homeless = math.ceil(len(holdings) / max(len(loads), 1)), []
    for holding in holdings:
        if holding.worker is not None and loads.get(holding.worker, most) < most:
            loads[holding.worker] += 1
        else:
            homeless.append(holding)
    for holding in homeless:
        holding.worker = min(loads, key=loads.__getitem__, default=None)
        if holding.worker is not None:
            loads[holding.worker] += 1
