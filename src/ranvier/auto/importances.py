"""How much each original column matters: the rise in held-out loss when it is shuffled."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ranvier.auto.problem import Problem
from ranvier.engines.interface import Array, Predictor
from ranvier.features import EmbeddedInputs

SHARE_OF_ROWS = 0.08
"""Of the rows that training saw. Predicting is a third of the work, so this is 3% of the time."""
FEWEST_ROWS, MOST_ROWS = 4, 5_000


def rises_in_loss(
    problem: Problem,
    predict: Predictor,
    held_out: Array,
    rows_seen: int,
    random: np.random.Generator,
    called_off: Callable[[], bool],
) -> Array | None:
    """For one member. All the inputs that come from one column are shuffled together."""
    if not isinstance(problem.inputs, EmbeddedInputs):
        return None
    places: dict[str, list[int]] = {}
    for place, name in enumerate(problem.inputs.origins):
        places.setdefault(name, []).append(place)
    count = min(max(int(SHARE_OF_ROWS * rows_seen / len(places)), FEWEST_ROWS), MOST_ROWS)
    rows = np.resize(random.permutation(held_out), count)
    X, others = problem.X[rows], problem.X[random.choice(held_out, count)]
    before, rises = problem.loss(predict(X), rows), {}
    for name, inputs in places.items():
        if called_off():
            return None
        own, X[:, inputs] = X[:, inputs], others[:, inputs]
        rises[name] = problem.loss(predict(X), rows) - before
        X[:, inputs] = own
    return np.array([rises.get(name, 0.0) for name in problem.inputs.schema.names])


def shares(columns: int, rises: Sequence[Array | None], weights: Sequence[float]) -> list[float]:
    """The members' rises as shares of 1, or all zeros if no column was seen to matter."""
    total = np.zeros(columns)
    for rise, weight in zip(rises, weights, strict=True):
        if rise is not None:
            total += weight * rise
    total = np.maximum(total, 0)
    return [float(share) for share in total / (total.sum() or 1)]
