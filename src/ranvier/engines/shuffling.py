"""Rows are shuffled just as scikit-learn shuffles them, so that a seed gives its very steps."""

from __future__ import annotations

import numpy as np

from ranvier.engines.interface import Order


def bits_of(random: np.random.RandomState) -> np.random.BitGenerator:
    return random._bit_generator


def shuffle(order: Order, random: np.random.RandomState) -> None:
    """What `random.shuffle` does, but other threads may run meanwhile."""
    if len(order) > 1:
        np.random.Generator(bits_of(random)).shuffle(order)
