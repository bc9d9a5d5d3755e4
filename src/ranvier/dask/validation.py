"""Scoring held-out rows after each epoch, on the workers that have them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ranvier.dask.dealing import Holding, Shard, rehouse
from ranvier.dask.survey import named
from ranvier.dask.team import Errand, Team
from ranvier.engines.interface import Examples
from ranvier.estimators import holdout
from ranvier.estimators.base import MLP

if TYPE_CHECKING:
    from ranvier.dask.mlp import DaskMLP


def scorer(model: DaskMLP, team: Team, held_out: Sequence[Holding]) -> Callable[[], float]:
    total = sum(each.weight for each in held_out)

    def score() -> float:
        rehouse(team, held_out)
        errands = [Errand(each.worker, (each.shard, each.weight / total)) for each in held_out]
        return float(team.add_up(_score, model._for_workers(), errands)[0])

    return score


def _score(model: MLP, shard: Shard, share: float) -> tuple[float]:
    X = named(shard.X, getattr(model, "feature_names_in_", None))
    examples = Examples(shard.X, shard.targets, shard.weights)
    data = holdout.Dataset(examples, np.arange(len(shard.y)), X, shard.y)
    return (share * holdout.scorer(model, data)(),)
