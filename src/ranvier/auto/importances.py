"""How much each original column matters: the rise in held-out loss when it is shuffled."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ranvier.auto.problem import Problem
from ranvier.engines.interface import Array, Predictor
from ranvier.features import EmbeddedInputs

SHARE_OF_ROWS = 0.08
"""Of the rows that training saw. Predicting is a third of the work, so this is 3% of the time."""
FEWEST_ROWS, MOST_ROWS, FEWEST_TRIALS = 32, 5_000, 64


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
    names = {name: place for place, name in enumerate(problem.inputs.schema.names)}
    origins = np.array([names[name] for name in problem.inputs.origins])
    used, budget = np.unique(origins), int(SHARE_OF_ROWS * rows_seen)
    count = min(max(budget // len(used), FEWEST_ROWS), MOST_ROWS)
    rows = np.resize(random.permutation(held_out), count)
    X, others = problem.X[rows], problem.X[random.choice(held_out, count)]
    before = problem.loss(predict(X), rows)

    def rise(columns: Array) -> float:
        if called_off():
            return 0.0
        is_shuffled = np.zeros(len(names), bool)
        is_shuffled[columns] = True
        return problem.loss(predict(np.where(is_shuffled[origins], others, X)), rows) - before

    rises = np.zeros(len(names))
    for total, columns in _narrow_down(used, rise, max(budget // count, FEWEST_TRIALS), random):
        rises[columns] = total / len(columns)
    return None if called_off() else rises


def _narrow_down(
    columns: Array, rise: Callable[[Array], float], trials: int, random: np.random.Generator
) -> list[tuple[float, Array]]:
    """Sets of columns, each with its rise. If there are too many columns to try each alone, they
    are tried in sets, and the set that matters most is halved again and again."""
    count = len(columns) if len(columns) <= trials else trials // 2
    tried = [(rise(part), part) for part in np.array_split(random.permutation(columns), count)]
    for _ in range((trials - count) // 2 if count < len(columns) else 0):
        place = max(range(len(tried)), key=lambda i: (len(tried[i][1]) > 1, tried[i][0]))
        tried += [(rise(half), half) for half in np.array_split(tried.pop(place)[1], 2)]
    return tried


def shares(columns: int, rises: Sequence[Array | None], weights: Sequence[float]) -> list[float]:
    """The members' rises as shares of 1, or all zeros if no column was seen to matter."""
    total = np.zeros(columns)
    for rise, weight in zip(rises, weights, strict=True):
        if rise is not None:
            total += weight * rise
    total = np.maximum(total, 0)
    return [float(share) for share in total / (total.sum() or 1)]
