"""From the blocks of an input that is too large for memory to a `Stream` of training rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from ranvier.data.dataset import ALL_WEIGHTS_ZERO, Blocks, Dataset
from ranvier.data.stream import DiskCache, Stream, prefetch
from ranvier.engines.interface import Array, Examples
from ranvier.features import ColumnError
from ranvier.messages import Message


def stream_of(
    blocks: Blocks,
    cache: DiskCache,
    encode: Callable[[Dataset], Examples],
    outputs: int,
    weigh_classes: Callable[[Array], Array] | None,
) -> Stream:
    """Fills the cache with each block's `encode`. `weigh_classes` gets the classes' totals."""
    totals = np.zeros(max(outputs, 2) if weigh_classes else 1)

    def encoded(blocks: Iterator[Dataset]) -> Iterator[Examples]:
        for block in blocks:
            try:
                block.check_targets()
                examples = encode(block)
            except ColumnError:
                raise
            except ValueError as error:
                first, last = block.positions[[0, -1]] + 1
                raise ValueError(Message(f"Among rows {first:,} to {last:,}: ", error)) from None
            classes = examples.targets.ravel() if weigh_classes else np.zeros(len(block), int)
            totals[:] += np.bincount(classes, block.weights, len(totals))
            yield Examples(examples.X, examples.targets, block.weights)

    with closing(prefetch(blocks.map(Dataset.counted).read())) as ahead:
        cache.fill(encoded(ahead))
    by_class = weigh_classes(totals) if weigh_classes else None
    total = totals.sum() if by_class is None else totals[: len(by_class)] @ by_class
    if not total > 0:
        raise ValueError(ALL_WEIGHTS_ZERO)
    return Stream(cache, outputs, float(total / cache.rows), by_class)
