"""Where the training rows are, and how a stretch of them is trained there.

A stretch is a run of batches within an epoch. Between two, the loop may save a checkpoint, report
progress or stop. Stretches depend on sizes and never on the clock, so sums round alike in each run.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from time import perf_counter
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import RandomState

from ranvier.data.stream import Stream, spans_of
from ranvier.engines.interface import Array, Cost, Examples, Order, Trainer, TrainsEpochs
from ranvier.engines.shuffling import shuffle
from ranvier.network import Parameters
from ranvier.training.state import Snapshot

Stretches: TypeAlias = Generator[tuple[int, Cost], None, None]
"""The number of rows and the cost of each stretch, once it has been trained."""

Trained: TypeAlias = tuple[int, Sequence[tuple[float, float]] | Array, float]
"""The number of rows in each of some epochs, the `Cost` of each, and the seconds of them all."""


class Pauses(NamedTuple):
    """What happens between stretches, and how long they are."""

    take: Callable[[], bool]
    """Returns whether to end the epoch where it stands."""
    required: bool
    """Whether rows in memory are cut into stretches too, which costs a tiny epoch much time."""
    steps: int
    batch_size: int


class Position(NamedTuple):
    """How much of an epoch is done."""

    rows: int = 0
    loss: float = 0.0
    penalty: float = 0.0
    seconds: float = 0.0


class RowSource(ABC):
    """Training rows, together with whatever trains a `State` on them."""

    position = Position()

    def __init__(self, order: Order | None = None) -> None:
        """`order` is shuffled in place before each epoch. Where the rows are too many to list, it
        is a short key from which their order is drawn."""
        self.order = np.arange(20, dtype=np.int64) if order is None else order

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def train_stretches(self, rate: float, done: int, pauses: Pauses) -> Stretches:
        """Train on the epoch's rows after the first `done`, one stretch for each item taken."""

    @abstractmethod
    def load(self) -> None:
        """As `Trainer.load`."""

    @abstractmethod
    def store(self) -> None:
        """As `Trainer.store`."""

    def gradient(self, out: Parameters) -> Cost:
        """As `Trainer.gradient`, for all the rows."""
        raise ValueError("L-BFGS needs all the rows in memory.")

    def train_epochs(
        self, most: int, rates: Iterator[float], random: RandomState | None, pauses: Pauses
    ) -> Trained:
        """Train from one to `most` epochs, taking a learning rate for each. `random` shuffles."""
        started = perf_counter()
        if random and not self.position.rows:
            shuffle(self.order, random)
        with closing(self.train_stretches(next(rates), self.position.rows, pauses)) as stretches:
            for rows, (loss, penalty) in stretches:
                before = self.position
                self.position = Position(
                    before.rows + rows,
                    before.loss + loss,
                    before.penalty + penalty,
                    before.seconds + perf_counter() - started,
                )
                if self.position.rows < len(self) and pauses.take():
                    break
                started = perf_counter()
        total, self.position = self.position, Position()
        return total.rows, [(total.loss, total.penalty)], total.seconds

    def snapshot(self) -> Snapshot:
        return {"order": self.order.copy(), "place": list(self.position)}

    def restore(self, snapshot: Snapshot) -> None:
        self.order[:], self.position = snapshot["order"], Position(*snapshot["place"])


class _LocalSource(RowSource):
    """Rows that one of this process's engines trains on."""

    trainer: Trainer

    def load(self) -> None:
        self.trainer.load()

    def store(self) -> None:
        self.trainer.store()

    def _train_block(self, block: Examples, order: Order, rate: float, pauses: Pauses) -> Stretches:
        size = pauses.steps * pauses.batch_size
        for first, stop in spans_of(len(order), size, pauses.batch_size):
            # An engine sets up faster for the very array that it was last given.
            rows = order if stop - first == len(order) else order[first:stop]
            yield len(rows), self.trainer.train(block, rows, rate)


class ArraySource(_LocalSource):
    """Those of the examples that `order` lists."""

    def __init__(self, trainer: Trainer, examples: Examples, order: Order) -> None:
        self.trainer, self.examples, self.order = trainer, examples, order

    def __len__(self) -> int:
        return len(self.order)

    def train_stretches(self, rate: float, done: int, pauses: Pauses) -> Stretches:
        order = self.order[done:] if done else self.order
        return self._train_block(self.examples, order, rate, pauses)

    def train_epochs(
        self, most: int, rates: Iterator[float], random: RandomState | None, pauses: Pauses
    ) -> Trained:
        """Whole epochs go to the engine in one call, since a tiny one takes only microseconds."""
        if pauses.required:
            return super().train_epochs(most, rates, random, pauses)
        started, trainer, order = perf_counter(), self.trainer, self.order
        if most > 1 and isinstance(trainer, TrainsEpochs):
            costs = trainer.train_epochs(self.examples, order, rates, random)
        else:
            if random:
                shuffle(order, random)
            costs = [trainer.train(self.examples, order, next(rates))]
        return len(order), costs, perf_counter() - started

    def gradient(self, out: Parameters) -> Cost:
        return self.trainer.gradient(self.examples, self.order, out)


class StreamSource(_LocalSource):
    """Rows that are read from disk a block at a time."""

    def __init__(self, trainer: Trainer, stream: Stream) -> None:
        super().__init__()
        self.trainer, self.stream = trainer, stream

    def __len__(self) -> int:
        return len(self.stream)

    def train_stretches(self, rate: float, done: int, pauses: Pauses) -> Stretches:
        with closing(self.stream.blocks(self.order, pauses.batch_size, done)) as blocks:
            for block, order in blocks:
                yield from self._train_block(block, order, rate, pauses)
