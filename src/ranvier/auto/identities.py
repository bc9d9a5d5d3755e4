"""Finding columns like a customer's name, which flatter a score on rows held out at random."""

from __future__ import annotations

import numpy as np

from ranvier.auto.problem import Problem
from ranvier.engines.interface import Array
from ranvier.features import EmbeddedInputs, Table
from ranvier.features.schema import UNKNOWN, read_strictly

FEWEST_VALUES = 20
LARGEST_SHARE = 0.25
"""A column with more of its rows in one value, such as 0, is not one of names."""


def identifying_columns(problem: Problem, table: Table) -> tuple[str, ...]:
    """Columns of many repeated values, each of which nearly settles the target by itself."""
    if not isinstance(problem.inputs, EmbeddedInputs) or problem.split != "rows":
        return ()
    schema, found = problem.inputs.schema, []
    shuffled = np.random.default_rng(0).permutation(len(table))
    for category in schema.categoricals:
        if len(category.categories) >= FEWEST_VALUES:
            codes = category.read(table.columns[category.name])
            if _identifies(problem, codes, shuffled[codes[shuffled] != UNKNOWN], may_measure=False):
                found.append(category.name)
    for column in schema.quantities:
        if column.kind == "number":
            values = read_strictly(column, table)
            is_whole = np.isfinite(values) & (values == np.floor(values))
            if 2 * is_whole.sum() > len(values) and _identifies(
                problem, values, shuffled[is_whole[shuffled]], may_measure=True
            ):
                found.append(column.name)
    return tuple(found)


def _identifies(problem: Problem, values: Array, rows: Array, may_measure: bool) -> bool:
    """Whether rows of one value are far more alike than any two, while those of neighbouring
    values are not. `rows` come in a random order."""
    ordered = rows[np.argsort(values[rows], kind="stable")]
    same = values[ordered[1:]] == values[ordered[:-1]]
    counts = np.diff(np.flatnonzero(np.r_[True, ~same, True]))
    if len(counts) < FEWEST_VALUES or 2 * same.sum() < len(values):
        return False
    if counts.max() > LARGEST_SHARE * len(values):
        return False
    chance, gaps = _gaps(problem, rows).mean(), _gaps(problem, ordered)
    # Weighted, or else a measure's sparse and noisy tail would speak for all of it.
    between_neighbours = np.average(gaps[~same], weights=np.minimum(counts[1:], counts[:-1]))
    unrelated = min(chance, between_neighbours) if may_measure else chance
    return bool(unrelated >= 0.75 * chance and gaps[same].mean() < unrelated / 2)


def _gaps(problem: Problem, rows: Array) -> Array:
    """How much each row's target differs from the next one's."""
    if problem.link != "identity":
        return np.asarray(np.mean(np.diff(problem.y_true[rows], axis=0) != 0, axis=1))
    return np.asarray(np.mean(np.diff(problem.targets[rows], axis=0) ** 2, axis=1))
