"""One member's settings."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Design:
    """A `pace` is a factor on the rate."""

    width: int = 128
    depth: int = 3
    activation: str = "mish"
    dropout: float = 0.12

    epochs: int = 48
    batch_size: int = 128
    rate: float = 0.04
    """At the schedule's peak. A layer's weights get this over the root of its inputs."""
    schedule: str = "cosine"
    """One of `formulas.schedules.SHAPES`."""
    beta_2: float = 0.95
    weight_decay: float = 0.02
    smoothing: float = 0.0
    averaging: float = 0.0
    """The share of the weights' moving average that each epoch keeps."""
    patience: float = math.inf

    curve: Literal["ramp", "wave"] = "ramp"
    curve_units: int = 16
    curve_size: int = 4
    ramp_width: float = 1.0
    """How far a ramp reaches either way, in gaps between ramps."""
    frequency: float = 1.0
    """The deviation of the waves' gains."""
    rank_start: float = 0.0
    """How much of a column's first curve starts as its rank, which ramps add up to."""
    line_pace: float = 3.0
    mix_pace: float = 0.1
    gain_pace: float = 0.0

    vector_pace: float = 1.0
    level_pace: float = 0.0
    """For whole numbers taken as categories. With 0 they are numbers only."""
