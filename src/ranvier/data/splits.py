"""Which rows are trained on, and which are held out for validation."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ranvier.data.dataset import Blocks, Dataset
from ranvier.engines.interface import Array, Order
from ranvier.features import ColumnError, Table
from ranvier.features.inference import ColumnReader
from ranvier.features.schema import Quantity, read_strictly
from ranvier.features.text import category_of, factorise
from ranvier.messages import Argument, Message, ignore

LATEST_SHARE = 0.25
"""With a time order, the folds between them hold out at most this much of the end."""


class Fold(NamedTuple):
    training: Order
    validation: Order


class Splitter(NamedTuple):
    """Splits by time, by group, or else at random with every part seeing the target's range."""

    strata: Array
    """The first target: numbers, or indices of classes."""
    classifies: bool
    groups: Array | None = None
    times: Array | None = None
    copies: Array | None = None
    """All three are ranks, from 0. Copies of a row stay together, as a group does."""

    @classmethod
    def of(cls, data: Dataset, y_true: Array, classifies: bool) -> Splitter:
        groups = None if data.groups is None else _ranks(*_groups(data), "groups")
        times = None if data.times is None else _ranks(_times(data), slice(None), "times")
        return cls(y_true[:, 0], classifies, groups, times)

    @property
    def clusters(self) -> Array:
        """For each row, the number that it shares with those that must stay with it."""
        kept_together = self.copies if self.groups is None else self.groups
        return np.arange(len(self.strata)) if kept_together is None else kept_together

    def take(self, rows: Array) -> Splitter:
        """For some of the rows, at random but for their clusters, if there are still several."""
        clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
        return Splitter(
            self.strata[rows], self.classifies, copies=clusters if clusters.any() else None
        )

    def folds(self, parts: int, used: int, random: np.random.Generator) -> list[Fold]:
        """Up to `used` folds that each hold out one part in `parts`. None has an empty side."""
        if self.times is not None:
            return _by_time(self.times, min(1 / parts, LATEST_SHARE / used), used)
        part_of = self._parts(parts, random)
        return [_fold(part_of == part) for part in range(min(used, part_of.max() + 1))]

    def holdout(self, share: float, random: np.random.Generator) -> Fold:
        """One split, of any share. No class is held out whole."""
        rows = len(self.strata)
        order, ranks = random.permutation(rows), self.times
        if self.groups is not None:
            ranks = random.permutation(self.groups.max() + 1)[self.groups]
        if ranks is not None and share:
            return _by_time(ranks, share, 1)[0]
        strata = self.strata[order] if self.classifies else np.zeros(rows)
        by_class = np.argsort(strata, kind="stable")
        held = np.diff(np.floor(np.arange(rows + 1) * share + 1e-9)) > 0
        held[np.unique(strata[by_class], return_index=True)[1]] = False
        return _fold(held[np.argsort(order[by_class])])

    def _parts(self, parts: int, random: np.random.Generator) -> Array:
        """Each row's part, or -1 if it is never held out. Groups, or lone rows, are sorted by
        their target and dealt out like cards."""
        strata, groups = self.strata, self.clusters
        sizes = np.bincount(groups)
        order = random.permutation(len(sizes))
        order = order[np.argsort((np.bincount(groups, strata) / sizes)[order], kind="stable")]
        if self.classifies and self.groups is None:
            # To hold out a class's only row would leave a member that cannot know of the class.
            classes = strata[np.unique(groups, return_index=True)[1]]
            has_company = np.bincount(classes)[classes[order]] > 1
            order = order[has_company] if has_company.any() else order
        part_of = np.full(len(sizes), -1)
        part_of[order] = np.arange(len(order)) % parts
        return np.asarray(part_of[groups])


def _fold(held_out: Array) -> Fold:
    return Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out))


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


def check_one_split(**ways: object) -> None:
    given = [Argument(name) for name, value in ways.items() if value is not None]
    if len(given) > 1:
        advice = " each say which rows to hold out: give only one"
        raise ValueError(Message(given[0], " and ", given[1], advice))


def training_blocks(sample: Dataset, validation: Order) -> Blocks:
    """All the rows but these of the sample, and those that share their groups or their time."""
    assert sample.blocks is not None
    if not len(validation):
        return sample.blocks
    held = replace(sample, X=None).take(validation)
    if sample.groups is not None:
        groups = _groups(held)[0]

        def is_trained_on(block: Dataset) -> Array:
            names, places = _groups(block)
            return np.asarray(~np.isin(names, groups)[places])

    elif sample.times is not None:
        column = _time_column(sample)
        start = _times(held, column).min()

        def is_trained_on(block: Dataset) -> Array:
            return np.asarray(_times(block, column) < start)

    else:
        numbers = np.sort(held.positions)

        def is_trained_on(block: Dataset) -> Array:
            nearest = numbers.take(numbers.searchsorted(block.positions), mode="clip")
            return np.asarray(nearest != block.positions)

    return sample.blocks.map(lambda block: block.keep(is_trained_on(block)))


def _groups(data: Dataset) -> tuple[Array, Array]:
    """The groups' names, and each row's place among them."""
    assert data.groups is not None
    distinct, places = factorise(data.groups)
    names = np.array(list(map(category_of, distinct)))
    _check_present(data, "groups", (names == "")[places])
    return names, places


def _time_table(data: Dataset) -> Table:
    assert data.times is not None
    return Table({"times": data.times}, data.positions + 1)


def _time_column(data: Dataset) -> Quantity:
    reader = ColumnReader(_time_table(data), replace(data.hints, categorical=()), ignore)
    if (found := reader.quantity("times")) is None:
        raise ValueError(Message(Argument("times"), " must hold numbers or dates"))
    return found[0]


def _times(data: Dataset, column: Quantity | None = None) -> Array:
    times = read_strictly(column or _time_column(data), _time_table(data))
    _check_present(data, "times", np.isnan(times))
    return times


def _ranks(values: Array, places: Array | slice, name: str) -> Array:
    ranks = np.unique(values, return_inverse=True)[1][places]
    if not ranks.any():
        problem = " needs at least 2 different values, so that one can be held out"
        raise ValueError(Message(Argument(name), problem))
    return np.asarray(ranks)


def _check_present(data: Dataset, name: str, missing: Array) -> None:
    if missing.any():
        row = data.positions[missing][0] + 1
        raise ColumnError(Message(Argument(name), f" has no value for data row {row}"))
