"""Which rows each member trains on, and which it is judged on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ranvier.auto.problem import Problem
from ranvier.auto.targets import ClassTarget
from ranvier.engines.interface import Array, Order

LATEST_SHARE = 0.25
"""With a time order, the folds between them hold out at most this much of the end."""


class Fold(NamedTuple):
    training: Order
    held_out: Order


def make_folds(problem: Problem, parts: int, used: int, random: np.random.Generator) -> list[Fold]:
    """Up to `used` folds that each hold out about one part in `parts`. None has an empty side."""
    if problem.streamed:
        return [Fold(problem.streamed.training, problem.streamed.held_out)] * used
    if problem.split == "given":
        rows = np.arange(len(problem.X))
        return [Fold(rows[: problem.n_rows], rows[problem.n_rows :])] * used
    if problem.times is not None:
        return _by_time(problem.times, min(1 / parts, LATEST_SHARE / used), used)
    part_of = _deal(problem, parts, random)
    return [
        Fold(np.flatnonzero(part_of != part), np.flatnonzero(part_of == part))
        for part in range(min(used, part_of.max() + 1))
    ]


def _deal(problem: Problem, parts: int, random: np.random.Generator) -> Array:
    """Each row's part, or -1 if it is never held out. Groups, or lone rows, are sorted by their
    target and dealt out like cards, so that every part sees the whole range."""
    groups = np.arange(problem.n_rows) if problem.groups is None else problem.groups
    truth, sizes = problem.truth, np.bincount(groups)
    order = random.permutation(len(sizes))
    order = order[np.argsort((np.bincount(groups, truth[:, 0]) / sizes)[order], kind="stable")]
    if isinstance(problem.target, ClassTarget) and problem.groups is None:
        # To hold out a class's only row would leave a member that cannot know of the class.
        has_company = np.bincount(truth[:, 0])[truth[order, 0]] > 1
        order = order[has_company] if has_company.any() else order
    part_of = np.full(len(sizes), -1)
    part_of[order] = np.arange(len(order)) % parts
    return np.asarray(part_of[groups])


def _by_time(times: Array, share: float, used: int) -> list[Fold]:
    """Each fold holds out a stretch near the end, and trains on all before it. The first has the
    latest stretch. Rows of one moment stay together."""
    starts = np.quantile(times, 1 - share * np.arange(1, used + 1), method="higher")
    starts = np.unique(np.maximum(starts, 1))
    ends = np.append(starts[1:], times.max() + 1)
    return [
        Fold(np.flatnonzero(times < start), np.flatnonzero((start <= times) & (times < end)))
        for start, end in zip(starts[::-1], ends[::-1], strict=True)
    ]
