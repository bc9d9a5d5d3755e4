"""What the commands need from a saved model, whichever kind it is."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ranvier.auto.model import HeldOut
from ranvier.engines.interface import Array
from ranvier.features.schema import Column
from ranvier.features.table import Table
from ranvier.features.targets import Label


class Answer(NamedTuple):
    """Each sequence has an array for each target."""

    predicted: Sequence[Array]
    """Amounts, or indices of labels."""
    probabilities: Sequence[Array] = ()
    bounds: tuple[tuple[str, Sequence[Array]], ...] = ()
    """An interval's ends, or quantiles, each under its name."""


@dataclass(frozen=True)
class Model:
    answer: Callable[[Table | Array, float | None], Answer]
    """From a table with `columns`, or from pictures; and the coverage of any interval."""
    columns: tuple[Column, ...]
    """Empty for a model of pictures."""
    picture_shape: tuple[int, ...] | None
    targets: tuple[str, ...]
    labels: tuple[tuple[Label, ...], ...]
    """For each target. Empty for amounts."""
    multilabel: bool
    facts: dict[str, Any]
    """On the networks and their training."""
    held_out: HeldOut | None = None
    importances: tuple[float, ...] | None = None

    @property
    def task(self) -> str:
        return "classification" if self.labels else "regression"

    @property
    def outputs(self) -> int:
        return sum(map(len, self.labels)) or len(self.targets)

    def shape_for(self, data: object) -> tuple[int, ...]:
        """The shape to which picture files are brought."""
        if self.picture_shape is None:
            raise ValueError(f"{data} holds pictures, but the model takes a table")
        return self.picture_shape

    def check_images(self, images: Array, data: object) -> None:
        shape, found = self.shape_for(data), images.shape[1:]
        if {found, (*found, 1)}.isdisjoint({shape, (math.prod(shape),)}):
            raise ValueError(f"{data} has pictures of shape {found}, but the model takes {shape}")


def numbered(count: int) -> tuple[str, ...]:
    """The names of targets that came without any."""
    return ("y",) if count == 1 else tuple(f"y{place}" for place in range(count))
