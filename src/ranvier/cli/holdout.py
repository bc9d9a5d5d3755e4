"""Which rows a single network is kept from, to stop by and to be scored on."""

from __future__ import annotations

import numpy as np

from ranvier.cli.data import Data
from ranvier.engines.interface import Array
from ranvier.features.ranks import ranks_of
from ranvier.features.targets import TargetColumn
from ranvier.messages import counted

USUAL_SHARE, MOST_HELD_OUT = 0.2, 5_000


def split(data: Data, share: float | None, seed: int) -> tuple[Array, Array]:
    """Training rows and held-out rows."""
    n_rows, random = len(data.rows), np.random.default_rng(seed)
    if share is None:
        share = min(USUAL_SHARE, MOST_HELD_OUT / n_rows)
    held = _at_random(data.target, share, random)
    for role, cells in data.order.items() if share else ():
        ranks = ranks_of(cells, role, n_rows, np.arange(n_rows), data.hints)
        if role == "groups":
            ranks = random.permutation(ranks.max() + 1)[ranks]
        held = ranks >= max(np.quantile(ranks, 1 - share, method="higher"), 1)
    if share and held.sum() < 2:
        raise ValueError(
            f"{counted(n_rows, 'row')} are too few to hold {share:.0%} out: pass a larger "
            "--holdout, or --holdout 0 to train on all of them"
        )
    return np.flatnonzero(~held), np.flatnonzero(held)


def _at_random(target: TargetColumn, share: float, random: np.random.Generator) -> Array:
    """With each class in proportion, and none wholly held out."""
    n_rows = len(target.values)
    order = random.permutation(n_rows)
    strata = target.values[order] if target.classes else np.zeros(n_rows)
    by_class = np.argsort(strata, kind="stable")
    held = np.diff(np.floor(np.arange(n_rows + 1) * share + 1e-9)) > 0
    held[np.unique(strata[by_class], return_index=True)[1]] = False
    return np.asarray(held[np.argsort(order[by_class])])
