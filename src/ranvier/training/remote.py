"""Rows that a trainer keeps elsewhere, as on a cluster."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from ranvier.engines.interface import Examples, Order


class Remote(ABC):
    """As with a `Stream`, the loop shuffles only a key, from which the rows' order is drawn."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def stretches(self, key: Order, done: int) -> Iterator[tuple[Examples, Order]]:
        """What to hand the trainer for an epoch's rows after the first `done`."""

    @abstractmethod
    def snapshot(self) -> dict[str, Any]:
        """What a checkpoint must hold, besides the run."""
