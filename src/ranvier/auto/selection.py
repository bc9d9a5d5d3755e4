"""Which inputs a member reads: feature selection for wide tables, and whole numbers as codes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ranvier.auto.problem import Problem, some_of
from ranvier.engines.interface import Array
from ranvier.features import EmbeddedInputs

MOST_VALUES = 5_000_000
"""Inputs are ranked on about this many."""
ROWS_FOR_A_MEAN = 5


class Kinds(NamedTuple):
    """Places in X."""

    curved: Array
    plain: Array
    categories: Array
    levels: Array


def kinds_of(inputs: EmbeddedInputs, columns: Array | None = None) -> Kinds:
    columns = np.arange(inputs.width) if columns is None else columns
    ends = np.cumsum([inputs.n_curved, inputs.n_plain, len(inputs.category_order)])
    return Kinds(*np.split(columns, columns.searchsorted(ends)))


def chosen_inputs(problem: Problem, rows: Array, most: int, levels: bool) -> Array | None:
    """None for all. Only the training `rows` have a say, so held-out scores stay honest."""
    if not isinstance(inputs := problem.inputs, EmbeddedInputs):
        return None
    columns = np.arange(inputs.width - (0 if levels else len(inputs.levels)))
    if len(columns) > most:
        rows = some_of(rows, MOST_VALUES // len(columns) + 100)
        X, y = problem.X[rows][:, columns].astype(np.float64), problem.target_matrix(rows)
        # A U shape has no correlation, but its distance from the middle has.
        scores = np.maximum(relevance(X, y), relevance(abs(X), y) - 3)
        for place in np.flatnonzero(inputs.code_counts[: len(columns)]):
            scores[place] = _relevance_of_codes(X[:, place].astype(np.intp), y)
        columns = np.sort(np.argsort(-scores, kind="stable")[:most])
    return None if len(columns) == inputs.width else columns


def relevance(X: Array, y: Array) -> Array:
    """Rows times each column's mean squared correlation with the targets. Chance gives about 1."""
    return np.asarray(np.mean((_standardised(X).T @ _standardised(y)) ** 2, axis=1) / len(X))


def _relevance_of_codes(codes: Array, y: Array) -> float:
    counts = np.bincount(codes)
    sums = np.array([np.bincount(codes, each) for each in _standardised(y).T])
    explained, freedom = (
        np.mean(np.sum(sums**2 / counts.clip(1), axis=1)),
        np.count_nonzero(counts) - 1,
    )
    return float((explained - freedom) / np.sqrt(np.maximum(freedom, 1)) + 1)


def _standardised(X: Array) -> Array:
    return np.asarray((X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-9))


def is_jagged(values: Array, y: Array) -> bool:
    """Whether the targets jump about between neighbouring values, more than by chance and more
    than a smooth curve would. Only then is a whole number worth reading as a code."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    judged = ~np.isnan(values) & (counts[codes] >= ROWS_FOR_A_MEAN)
    _, codes, counts = np.unique(values[judged], return_inverse=True, return_counts=True)
    if len(counts) < 3:
        return False
    y = _standardised(
        y[judged].clip(*np.quantile(y, (0.02, 0.98), axis=0)) if y.shape[1] == 1 else y[judged]
    )
    means = np.array([np.bincount(codes, each) for each in y.T]).T / counts[:, np.newaxis]
    noise = np.mean((y - means[codes]) ** 2) / counts + 1e-12
    bends = np.mean((np.diff(means, 2, axis=0) / 2) ** 2, axis=1)
    by_chance = noise[1:-1] + (noise[:-2] + noise[2:]) / 4
    steps = np.mean(((means[2:] - means[:-2]) / 2) ** 2, axis=1)
    is_clear = np.mean(bends / by_chance) > 1 + 8 / np.sqrt(len(bends))
    return bool(is_clear and np.sum(bends / by_chance) > np.sum(steps / by_chance) / 2)
