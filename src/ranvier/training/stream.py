"""An epoch over rows on disk, in blocks that are each a fair sample of them all.

The file is cut into equal stripes, and every block takes a slice from each. So however the rows
were sorted, a block holds each kind in proportion.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ranvier.engines.interface import Array, Examples, Order
from ranvier.training.ahead import ahead
from ranvier.training.spill import Spill

FEWEST_STRIPES, STRIPES_FOR_A_CLASS = 512, 16
"""A block's slices are then 32 kB at most. More would mix no better, and take longer to find."""


@dataclass(frozen=True, eq=False)
class Stream:
    spill: Spill
    outputs: int = 1
    mean_weight: float = 1.0
    class_weights: Array | None = None
    held_out: int = 0
    """So many rows, from the starts of the stripes, are not trained on."""

    def __len__(self) -> int:
        return self.spill.rows - self.held_out

    @staticmethod
    def first_order() -> Order:
        """There are too many rows to list. Their order is drawn from this key, once shuffled."""
        return np.arange(20, dtype=np.int64)

    def held_out_rows(self) -> Examples:
        return self._read(self._stripe_starts(), self._dealt(self.held_out))

    def blocks(
        self, key: Order, batch_size: int, done: int = 0
    ) -> Generator[tuple[Examples, Order], None, None]:
        """An epoch's rows after the first `done`. Only the very last batch may be short."""
        return ahead(self._blocks(key.tolist(), batch_size, done))

    def _blocks(
        self, key: list[int], batch_size: int, done: int
    ) -> Iterator[tuple[Examples, Order]]:
        size = max(self.spill.block_rows // batch_size, 1) * batch_size
        spans, random = spans_of(len(self), size, batch_size), np.random.default_rng(key)
        held = self._dealt(self.held_out)
        starts, sizes = self._stripe_starts() + held, self._dealt(self.spill.rows) - held
        shifts = random.integers(np.maximum(sizes, 1))
        if self.spill.shuffles:
            spans[:-1] = [spans[place] for place in random.permutation(len(spans) - 1)]
        for number, (first, stop) in enumerate(spans):
            if done < stop - first:
                order = np.arange(stop - first, dtype=np.int64)
                if self.spill.shuffles:
                    low, high = (self._dealt(self.held_out + at) - held for at in (first, stop))
                    slices = _around(starts, sizes, low + shifts, high - low)
                    np.random.default_rng([number, *key]).shuffle(order)
                else:
                    low, high = (
                        np.clip(at - sizes.cumsum() + sizes, 0, sizes) for at in (first, stop)
                    )
                    slices = starts + low, high - low
                yield self._read(*slices), order[done:]
            done = max(done - (stop - first), 0)

    def _dealt(self, rows: int) -> Array:
        """How many each stripe gets when so many rows are dealt out in turn."""
        stripes = max(FEWEST_STRIPES, STRIPES_FOR_A_CLASS * self.outputs)
        # The turns go out of order, so that a round which is not complete favours neither end.
        return (rows + np.random.default_rng(0).permutation(stripes)) // stripes

    def _stripe_starts(self) -> Array:
        sizes = self._dealt(self.spill.rows)
        return np.asarray(sizes.cumsum() - sizes)

    def _read(self, starts: Array, counts: Array) -> Examples:
        block = self.spill.read(starts, counts)
        weights = block.weights
        if self.class_weights is not None:
            by_class = self.class_weights[block.targets.ravel()]
            weights = by_class if weights is None else by_class * weights
        return replace(block, weights=weights, mean_weight=self.mean_weight)


def _around(starts: Array, sizes: Array, offsets: Array, counts: Array) -> tuple[Array, Array]:
    """Slices of the stripes. One that runs off the end of its stripe goes on at the start."""
    offsets = offsets % np.maximum(sizes, 1)
    before_end = np.minimum(counts, sizes - offsets)
    return np.r_[starts + offsets, starts], np.r_[before_end, counts - before_end]


def spans_of(rows: int, size: int, batch_size: int) -> list[tuple[int, int]]:
    """Spans of `size` rows. Less than a batch left over joins the last, as it would in one call."""
    return list(pairwise([0, *range(size, rows - batch_size + 1, size), rows]))
