"""What a fit tells whoever is waiting for it. All calls come on the thread that called `fit`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ranvier.features import EmbeddedInputs, ImageInputs


class Progress(NamedTuple):
    fraction: float
    """Of the training, from 0 to 1. It never falls."""
    seconds_left: float | None
    """None until there is something to go by."""


def _ignore(news: object) -> None:
    pass


@dataclass(frozen=True)
class Listener:
    note: Callable[[str], object] = _ignore
    """Told of each decision or doubt that the user might not expect."""
    inputs: Callable[[EmbeddedInputs | ImageInputs], object] = _ignore
    """Told once, before training, how the columns or pictures are read."""
    progress: Callable[[Progress], object] = _ignore
    """Told about ten times a second."""
