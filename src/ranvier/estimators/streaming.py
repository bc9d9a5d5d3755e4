"""From the parts of an input that is too large for memory to a stream of training rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from ranvier.data.stream import DiskCache, Stream, prefetch
from ranvier.engines.interface import Array, Examples
from ranvier.estimators.inputs import check_weights
from ranvier.estimators.parts import Part, Sampled
from ranvier.features import ColumnError


def stream_of(
    model: Any,
    whole: Sampled,
    cache: DiskCache,
    encode: Callable[[Part], Examples],
    outputs: int,
    weigh_classes: Callable[[Array], Array | None] | None,
) -> Stream:
    """Fills the cache with each part's `encode`. `weigh_classes` gets each class's total weight."""
    totals = np.zeros(max(outputs, 2) if weigh_classes else 1)

    def encoded(parts: Iterator[Part]) -> Iterator[Examples]:
        for part in parts:
            try:
                block = _weighted(model, part, encode)
            except ColumnError:
                raise
            except ValueError as error:
                first, last = part.row_numbers[[0, -1]]
                raise ValueError(f"Among rows {first:,} to {last:,}: {error}") from None
            if block is not None:
                classes = (
                    block.targets.ravel() if weigh_classes else np.zeros(len(block.targets), int)
                )
                totals[:] += np.bincount(classes, block.weights, len(totals))
                yield block

    with closing(prefetch(whole.parts())) as parts:
        cache.fill(encoded(parts))
    by_class = weigh_classes(totals) if weigh_classes else None
    total = totals.sum() if by_class is None else totals[: len(by_class)] @ by_class
    if not total > 0:
        raise ValueError("Every row's weight is zero, from sample_weight or class_weight.")
    return Stream(cache, outputs, float(total / cache.rows), by_class)


def _weighted(model: Any, part: Part, encode: Callable[[Part], Examples]) -> Examples | None:
    weights = check_weights(model, part.sample_weight, len(part.row_numbers), "sample_weight")
    if weights is None:
        return encode(part)
    if not weights.all():
        if not len(kept := np.flatnonzero(weights)):
            return None
        part, weights = part.take(kept), weights[kept]
    return replace(encode(part), weights=weights)
