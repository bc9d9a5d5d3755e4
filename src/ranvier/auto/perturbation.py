"""New rows like the given ones: each mixes a row with its neighbours (Bucilua et al., 2006)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ranvier.engines.interface import Array, Rows
from ranvier.features import EmbeddedInputs, TableInputs
from ranvier.features.encoders import Encoder

NEIGHBOURS, LEAF_ROWS = 8, 2048
NOISE = 0.8
"""In half of the copies, each number moves by about this share of the way to a neighbour's."""
BLOCK_VALUES, BLOCK_ROWS = 1 << 20, 1 << 14


def perturbed(inputs: Encoder, X: Rows, count: int, random: np.random.Generator) -> Iterator[Rows]:
    """About so many encoded rows, in blocks. A copy takes each column from one of two rows."""
    step = min(BLOCK_VALUES // (X.size // X.shape[0] + 1) + 1, BLOCK_ROWS)
    sizes = [min(step, count - start) for start in range(0, count, step)]
    if not isinstance(X, np.ndarray):  # Sparse rows have no near neighbours, and lose entries.
        for size in sizes:
            copies = X[random.integers(X.shape[0], size=size)]
            copies.data *= random.random(copies.nnz) < 0.7
            yield copies
        return
    origins, is_smooth, points = np.arange(X.shape[1]), np.ones(X.shape[1], bool), X
    if isinstance(inputs, EmbeddedInputs | TableInputs):
        origins = np.unique(inputs.origins, return_inverse=True)[1]
        is_smooth = np.bincount(origins)[origins] == 1
    if isinstance(inputs, EmbeddedInputs):
        is_smooth[:] = False
        coded = {each.source for each in inputs.levels}
        is_smooth[: len(inputs.curved)] = [each.source not in coded for each in inputs.curved]
        points = _points(X, inputs.code_counts, random)
    neighbours = _neighbours(points, random)
    for size in sizes:
        rows = random.integers(len(X), size=size)
        donors, others = neighbours[rows, random.integers(neighbours.shape[1], size=(2, size))]
        is_swapped = random.random((size, origins.max() + 1), np.float32) < 0.5
        copies = np.where(is_swapped[:, origins], X[donors], X[rows])
        noise = random.standard_normal(copies.shape, np.float32) * (X[others] - X[rows])
        copies += np.float32(NOISE) * noise * (is_smooth & (random.random((size, 1)) < 0.5))
        yield copies


def _points(X: Array, code_counts: list[int], random: np.random.Generator) -> Array:
    """Numbers are standardised, and a column's codes lie about 1 apart, at random."""
    numbers = X[:, np.equal(code_counts, 0)]
    parts = [numbers / (numbers.std(axis=0) + 1e-9)]
    for place in np.flatnonzero(code_counts):
        parts.append(random.normal(0, 0.35, (code_counts[place], 4))[X[:, place].astype(int)])
    return np.hstack(parts, dtype=np.float32)


def _neighbours(points: Array, random: np.random.Generator) -> Array:
    """For each point, some that are near it, itself included, within a random projection tree."""
    found = np.empty((len(points), min(NEIGHBOURS + 1, len(points))), np.intp)
    pending = [np.arange(len(points))]
    while pending:
        own = points[rows := pending.pop()]
        own = own - own.mean(axis=0)
        if len(rows) > LEAF_ROWS:
            direction = np.subtract(*random.choice(own, 2))
            pending += np.array_split(rows[np.argsort(own @ direction, kind="stable")], 2)
        else:
            distances = np.einsum("ij,ij->i", own, own) - 2 * own @ own.T
            nearest = np.argpartition(distances, found.shape[1] - 1, axis=1)[:, : found.shape[1]]
            found[rows] = rows[np.sort(nearest, axis=1)]
    return found
