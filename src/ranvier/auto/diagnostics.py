"""Finding what would flatter a held-out score: copies of rows, columns like a customer's name,
columns that give the target away, and dates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranvier.auto.problem import Problem, some_of
from ranvier.engines.interface import Array
from ranvier.features import EmbeddedInputs, Table
from ranvier.features.schema import UNKNOWN, read_strictly
from ranvier.features.text import factorise
from ranvier.messages import Argument, Message, Note, quote

FEWEST_VALUES = 20
LARGEST_SHARE = 0.25
"""A column with more of its rows in one value, such as 0, is not one of names."""
FEWEST_COPIES, FEWEST_DISTINCT = 0.005, 50
GIVES_AWAY, RUNS_IN_TIME = 0.005, 0.5
"""How unlike neighbouring rows may be, as a share of how unlike any two are."""


def copies_in(X: Any, y_true: Array) -> Array | None:
    """For each row a number, which its copies share. None if hardly any row has one.

    Rows that are alike by chance, as in a table of a few categories, are no copies: new rows will
    be like them too. Such rows have common values, or else differ in their targets.
    """
    n, columns = len(y_true), X.columns.values() if isinstance(X, Table) else _row_hashes(X)
    rows, same, chance = np.arange(n), np.zeros(n, np.int64), np.zeros(n)
    for cells in columns:
        same = np.unique(same * n + factorise(cells[rows])[1], return_inverse=True)[1]
        is_repeated = np.bincount(same)[same] > 1
        rows, same = rows[is_repeated], same[is_repeated]
        if len(rows) <= FEWEST_COPIES * n:
            return None
    for cells in columns:
        codes = factorise(cells)[1]
        chance += np.log(np.bincount(codes)[codes] / n)
    _, firsts, same = np.unique(same, return_index=True, return_inverse=True)
    first = rows[firsts][same]
    differ = np.any(y_true[rows] != y_true[first], axis=1)
    is_copy = (chance[rows] < np.log(0.05 / n)) & (np.bincount(same, differ)[same] == 0)
    numbers = np.arange(n)
    numbers[rows[is_copy]] = first[is_copy]
    numbers = np.unique(numbers, return_inverse=True)[1]
    are_real = is_copy.sum() > max(FEWEST_COPIES * n, len(rows) / 2)
    return numbers if are_real and numbers.max() + 1 >= FEWEST_DISTINCT else None


def _row_hashes(X: Any) -> list[Array]:
    """Three numbers for each image or sparse row, which stand in for its columns."""
    X = X.reshape(X.shape[0], -1) if X.ndim > 2 else X
    keys = np.random.default_rng(0).normal(size=(X.shape[1], 3))
    if not isinstance(X, np.ndarray):
        return list((X @ keys).T)
    step = (1 << 18) // X.shape[1] + 1
    blocks = [X[start : start + step] @ keys for start in range(0, len(X), step)]
    return list(np.concatenate(blocks, dtype=np.float32).T)  # Rounding hides the sums' order.


def note_leaks(problem: Problem, importances: Sequence[float], note: Note) -> None:
    """Of the columns that the model leans on, names those that settle the target by themselves."""
    inputs = problem.table_inputs
    rows = some_of(np.arange(problem.n_rows), 20_000)
    if (copies := problem.splitter.copies) is not None:
        rows = rows[np.unique(copies[rows], return_index=True)[1]]
    rows = np.random.default_rng(0).permutation(rows)
    if len(rows) < FEWEST_DISTINCT:
        return
    chance, origins = _gaps(problem, rows).mean(), np.array(inputs.origins)
    for column, share in zip(inputs.schema.columns, importances, strict=True):
        if share < 0.25:
            continue
        own = problem.X[np.ix_(rows, np.flatnonzero(origins == column.name))].T
        gap = min(_gaps(problem, rows[np.argsort(each, kind="stable")]).mean() for each in own)
        # Sorted by class, the rows still change class a few times.
        gap -= 0 if problem.regresses else min(problem.target.outputs, 0.02 * len(rows)) / len(rows)
        name = f"column {quote(column.name)}"
        if column.kind == "date" and problem.split == "rows" and gap < RUNS_IN_TIME * chance:
            found = (
                f"rows that are close in {name} are much alike, which flatters the held-out score"
            )
            note(Message(found, ": for the score on later dates, give it as ", Argument("times")))
        elif gap < GIVES_AWAY * chance and len(inputs.schema.used_names) > 1:
            note(
                f"{name} gives the target away by itself: it is a leak, unless it is known in time"
            )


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
    return bool(unrelated >= 0.75 * chance and gaps[same].mean() < unrelated / 4)


def _gaps(problem: Problem, rows: Array) -> Array:
    """How much each row's target differs from the next one's."""
    if not problem.regresses:
        return np.asarray(np.mean(np.diff(problem.y_true[rows], axis=0) != 0, axis=1))
    return np.asarray(np.mean(np.diff(problem.targets[rows], axis=0) ** 2, axis=1))
