"""Networks whose logits are added up, each times its weight. A single network is one of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ranvier.engines import choose_engine, name_for_predicting
from ranvier.engines.interface import Array, Predictor, Rows
from ranvier.engines.reference.embedding import embed
from ranvier.formulas.outputs import Output
from ranvier.network import Parameters

BLOCK_ROWS, BLOCK_LOGITS = 1 << 14, 1 << 21
"""Every member reads a block of rows before any goes on, so few logits are held at once."""

MOST_AVERAGES, WIDEST_GROUPED = 32, 256
"""More average rows bring contributions hardly any nearer to Shapley values. Wider inputs, such as
images, get one."""
AVERAGED_ROWS, AVERAGED_VALUES = 2048, 1 << 20


def sample_indices(count: int, most: int) -> Array:
    """The indices of all the rows, or of a random few, in order and the same on every call."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def rows_to_average(X: Rows, rows: Array) -> Rows:
    """A copy of as many of these rows as are enough."""
    most = min(AVERAGED_ROWS, max(AVERAGED_VALUES // X.shape[1], 64))
    return X[rows[sample_indices(len(rows), most)]]


def dense(X: Any) -> Array:
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X)


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: tuple[Parameters, ...]
    weights: tuple[float, ...] = (1.0,)
    """They add up to 1 for regression. For classes, their sum is the inverse temperature."""
    columns: tuple[tuple[int, ...] | None, ...] = ()
    """For each member, the inputs that it reads, rising, or None for all. Empty if all read all."""
    _predictors: dict[tuple[Any, ...], tuple[Predictor, Output | None]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self) -> None:
        if not self.members or len(self.members) != len(self.weights):
            raise ValueError("an ensemble needs members, and a weight for each")
        if not all(0 < weight < math.inf for weight in self.weights):
            raise ValueError("each member's weight must be positive and finite")
        object.__setattr__(self, "columns", self.columns or (None,) * len(self.members))

    def inputs_of(self, member: int, X: Rows) -> Rows:
        """What a member reads of encoded rows."""
        return take_columns(X, self.columns[member])

    @property
    def n_parameters(self) -> int:
        return sum(len(member.flat) for member in self.members)

    def logits(self, X: Rows, threads: int = 1, engine: str = "auto") -> Array:
        """The weighted sum of the members' logits, in float64."""
        if any(self.columns):
            first, *rest = (each.logits(X[:, own], threads, engine) for own, each in self._groups)
            return sum(rest, first)
        predict, outputs = self.predictor(X, threads, engine), self.members[0].network.outputs
        if X.shape[0] == 1:
            return np.add.reduce(self._factors * predict(X))  # type: ignore[no-any-return]
        step = min(BLOCK_ROWS, BLOCK_LOGITS // (len(self.members) * outputs) + 1)
        z = np.empty((X.shape[0], outputs))
        for start in range(0, len(z), step):
            rows = slice(start, start + step)
            np.add.reduce(self._factors * predict(X[rows]), out=z[rows])
        return z

    def lone_outputs(
        self, X: Rows, output: Output, threads: int, engine: str, depth: int | None = None
    ) -> Array:
        """`output` of a single network's logits, or of its first `depth` layers, in one pass."""
        return self.predictor(X, threads, engine, output, depth)(X)

    @np.errstate(all="ignore")  # A fit may have diverged.
    def averages(self, X: Rows, most: int, fewest: int) -> tuple[Array, ...]:
        """For each member, up to `most` averages of its first-layer inputs, from equal groups of
        similar rows. They reveal no mean of fewer than `fewest` rows."""
        is_wide = X.shape[1] > WIDEST_GROUPED
        X = rows_to_average(X, np.arange(X.shape[0]))
        first = self.members[0]
        if (is_wide or most == 1) and not first.network.embedding:  # A sparse matrix stays sparse.
            return (np.asarray(X.mean(axis=0), np.float32).reshape(1, -1),) * len(self.members)
        X = dense(X).astype(first.dtype)
        embedded = [embed(member, self.inputs_of(i, X)) for i, member in enumerate(self.members)]
        sums, groups = embedded[0] @ first.weights[0][:, :32], np.arange(X.shape[0])[np.newaxis]
        sides = 2 if fewest > 1 else 1
        while sides * len(groups) < most and (half := groups.shape[1] // 2) >= sides * fewest:
            # Each group is halved along the unit that varies most within it.
            units = sums[groups].var(axis=1).argmax(axis=1)
            order = sums[groups, units[:, np.newaxis]].argsort(axis=1, kind="stable")
            groups = np.take_along_axis(groups, order, 1)
            # Of an odd number, the middle row is left out, which moves the mean least.
            groups = np.vstack([groups[:, :half], groups[:, -half:]])
        shares = np.full((1, *groups.shape), 1 / groups.shape[1])
        if len(groups) > 1 and sides > 1:
            # A plain mean is tamer than real rows, so it is moved both ways by the group's spread.
            signs = np.random.default_rng(0).permuted(np.indices(groups.shape)[1] % 2, axis=1)
            moves = 2 * (signs - signs.mean()) / groups.shape[1] ** 0.5
            shares = shares + np.array([moves, -moves])
        return tuple(
            np.einsum("sgr,gri->sgi", shares, each[groups]).reshape(-1, each.shape[1]).astype("f4")
            for each in embedded
        )

    def predictor(
        self,
        X: Rows,
        threads: int,
        engine: str,
        output: Output | None = None,
        depth: int | None = None,
    ) -> Predictor:
        if engine != "auto":
            engine = name_for_predicting(engine, X.shape[0] * self.n_parameters)
        # Hashing an output would hash its formulas. The entry holds it, so its id is not reused.
        key = (engine, threads, id(output), depth)
        if (entry := self._predictors.get(key)) is None:
            chosen = choose_engine(engine, threads)
            if output is None:
                predictor = chosen.ensemble_predictor(self.members)
            else:
                predictor = chosen.predictor(self.members[0], output, depth)
            entry = self._predictors[key] = predictor, output
        return entry[0]

    @cached_property
    def _groups(self) -> list[tuple[Any, Ensemble]]:
        """The members that read the same inputs, each set with an index that picks those."""
        groups = []
        for own in dict.fromkeys(self.columns):
            places = [i for i, columns in enumerate(self.columns) if columns == own]
            members, weights = zip(
                *((self.members[i], self.weights[i]) for i in places), strict=True
            )
            groups.append((_index(own), Ensemble(members, weights)))
        return groups

    @cached_property
    def _factors(self) -> Array:
        return np.array(self.weights)[:, None, None]

    def __reduce__(self) -> tuple[Any, ...]:
        return Ensemble, (self.members, self.weights, self.columns)


def take_columns(X: Rows, columns: Sequence[int] | Array | None) -> Rows:
    return X if columns is None else X[:, _index(columns)]


def _index(columns: Sequence[int] | Array | None) -> slice | Array:
    """A slice where one will do, since that copies nothing."""
    if columns is None:
        return slice(None)
    is_run = columns[-1] - columns[0] + 1 == len(columns)
    return slice(columns[0], columns[-1] + 1) if is_run else np.array(columns)
