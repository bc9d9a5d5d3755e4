"""How much each original column matters: the rise in held-out loss when it is shuffled."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ranvier.auto.problem import Problem
from ranvier.engines.interface import Array, Predictor
from ranvier.features import EmbeddedInputs
from ranvier.model.ensemble import take_columns

SHARE_OF_ROWS = 0.08
"""Of the rows that training saw. Predicting is a third of the work, so this is 3% of the time."""
FEWEST_ROWS, MOST_ROWS, FEWEST_TRIALS = 32, 5_000, 64
VALUES_AT_ONCE = 1 << 20


def permutation_importances(
    problem: Problem,
    predict: Predictor,
    columns: Array | None,
    held_out: Array,
    rows_seen: int,
    random: np.random.Generator,
    called_off: Callable[[], bool],
) -> Array | None:
    """For a member that reads these `columns` of X. Inputs of one origin are shuffled together."""
    if not isinstance(problem.inputs, EmbeddedInputs):
        return None
    names = {name: place for place, name in enumerate(problem.inputs.schema.names)}
    origins = np.array([names[name] for name in problem.inputs.origins])
    origins = origins if columns is None else origins[columns]
    used, budget = np.unique(origins), int(SHARE_OF_ROWS * rows_seen)
    count = min(max(budget // len(used), FEWEST_ROWS), MOST_ROWS)
    rows = np.resize(random.permutation(held_out), count)
    X, others = (
        take_columns(problem.X[r], columns) for r in (rows, random.choice(held_out, count))
    )
    judge, at_once = (
        problem.judge(rows),
        max(VALUES_AT_ONCE // (X.size + count * problem.target.outputs), 1),
    )
    before = judge(predict(X))[0]

    def rise(parts: Sequence[Array]) -> list[float]:
        """For each set of columns."""
        is_shuffled, found = np.zeros((len(parts), len(names)), bool), np.zeros(len(parts))
        for mask, part in zip(is_shuffled, parts, strict=True):
            mask[part] = True
        for first in range(0, len(parts), at_once):
            if not called_off():
                trials = np.where(
                    is_shuffled[first : first + at_once, np.newaxis, origins], others, X
                )
                z = predict(trials.reshape(-1, X.shape[1])).reshape(len(trials), count, -1)
                found[first : first + at_once] = judge(z)[0] - before
        return found.tolist()

    rises = np.zeros(len(names))
    for total, part in _narrow_down(used, rise, max(budget // count, FEWEST_TRIALS), random):
        rises[part] = total / len(part)
    return None if called_off() else rises


def _narrow_down(
    columns: Array,
    rise: Callable[[Sequence[Array]], list[float]],
    trials: int,
    random: np.random.Generator,
) -> list[tuple[float, Array]]:
    """Sets of columns, each with its rise. If there are too many columns to try each alone, they
    are tried in sets, and the set that matters most is halved again and again."""
    count = len(columns) if len(columns) <= trials else trials // 2
    parts = np.array_split(random.permutation(columns), count)
    tried = list(zip(rise(parts), parts, strict=True))
    for _ in range((trials - count) // 2 if count < len(columns) else 0):
        place = max(range(len(tried)), key=lambda i: (len(tried[i][1]) > 1, tried[i][0]))
        halves = np.array_split(tried.pop(place)[1], 2)
        tried += zip(rise(halves), halves, strict=True)
    return tried


def shares(
    columns: int, rises: Sequence[Array | None], weights: Sequence[float]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The members' rises as shares of 1, or all zeros if no column was seen to matter; and, of
    several members, the shares' standard errors."""
    pairs = [(rise, w) for rise, w in zip(rises, weights, strict=True) if rise is not None]
    total = sum((weight * rise for rise, weight in pairs), np.zeros(columns))
    scale, errors = np.maximum(total, 0).sum() or 1, np.zeros(0)
    if (count := len(pairs)) > 1:
        mean = total / sum(weight for _, weight in pairs)
        squares = sum((weight * (rise - mean)) ** 2 for rise, weight in pairs)
        errors = np.sqrt(squares * count / (count - 1))
    return tuple((np.maximum(total, 0) / scale).tolist()), tuple((errors / scale).tolist())
