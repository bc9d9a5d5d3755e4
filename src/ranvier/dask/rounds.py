"""A worker's part in a round. Each function depends on its arguments alone, so that another worker
can run it again and get the same answer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ranvier.dask.dealing import Shard
from ranvier.dask.team import threads_here
from ranvier.engines import choose_engine
from ranvier.engines.interface import Array, Examples, Recipe, State, Trainer
from ranvier.network import Network, Parameters

TRIAL_STEPS, TRIAL_ROWS = 20, 4000
"""A trial takes at least this many to get under way, and as many again for its score."""


class Start(NamedTuple):
    """Where a round begins."""

    setting: Setting
    arrays: Array
    """A row of parameters, and one for each moment."""
    steps: int


@dataclass(frozen=True, eq=False)
class Setting:
    """What stays the same throughout a fit."""

    network: Network
    recipe: Recipe
    mean_weight: float
    engine: str
    n_jobs: int | None


class Turn(NamedTuple):
    """Which of its shard's rows a worker trains on."""

    first: int
    rows: int
    shuffle_seed: tuple[int, ...] | None


def train(
    start: Start, shard: Shard, place: int, turn: Turn, rate: float, share: float
) -> tuple[Array, float, float]:
    """`share` of the arrays after the turn, then its loss and its penalty."""
    order = shard.order.take(np.arange(turn.first, turn.first + turn.rows), mode="wrap")
    if turn.shuffle_seed is not None:
        np.random.default_rng(turn.shuffle_seed).shuffle(order)
    state, trainer, examples = _take_up(start, shard, place)
    cost = trainer.train(examples, order, rate)
    trainer.store()
    arrays = arrays_of(state)
    arrays *= share
    return arrays, *cost


def gradient(start: Start, shard: Shard, share: float) -> tuple[Array, float, float]:
    """`share` of the shard's gradient, then its loss and its part of the penalty."""
    state, trainer, examples = _take_up(start, shard, 0)
    out = Parameters(start.setting.network, state.parameters.dtype)
    cost = trainer.gradient(examples, shard.order, out)
    return share * out.flat, *cost


def try_rates(start: Start, shard: Shard, seed: int, *rates: float) -> list[float]:
    """The loss after some steps at each rate, from the same weights and on the same rows."""
    rows = len(shard.order)
    count = max(TRIAL_STEPS * min(start.setting.recipe.batch_size, rows), TRIAL_ROWS)
    drawn = np.random.default_rng(seed).choice(rows, min(2 * count, rows), replace=False)
    lead, scored = np.resize(drawn, (2, count))
    losses = []
    for rate in rates:
        _, trainer, examples = _take_up(start, shard, 0)
        trainer.train(examples, lead, rate)
        losses.append(trainer.train(examples, scored, rate).loss)
    return losses


def arrays_of(state: State) -> Array:
    return np.stack([each.flat for each in (state.parameters, *state.moments)])


def _take_up(start: Start, shard: Shard, place: int) -> tuple[State, Trainer, Examples]:
    setting, recipe = start.setting, start.setting.recipe
    parameters, *moments = (Parameters(setting.network, row.dtype, row) for row in start.arrays)
    state = State(parameters, tuple(moments), start.steps)
    batch_size = min(recipe.batch_size, len(shard.order))
    recipe = replace(
        recipe,
        batch_size=batch_size,
        alpha=recipe.alpha * (batch_size / recipe.batch_size),  # Part of a batch has its part.
        dropout_seed=(recipe.dropout_seed + place) % 2**31,
    )
    trainer = choose_engine(setting.engine, threads_here(setting.n_jobs)).trainer(state, recipe)
    return state, trainer, Examples(shard.X, shard.targets, shard.weights, setting.mean_weight)
