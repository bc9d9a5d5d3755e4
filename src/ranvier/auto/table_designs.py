"""The designs for tables. No one of them is best everywhere: they are chosen to differ.

They were settled on 11 of the 17 benchmark tables, mostly cut to 3,000 rows.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ranvier.auto.design import Design

# A level rate with averaged weights gives a sound model at every epoch, so noisy tables stop soon.
_AVERAGED = Design(schedule="level", averaging=0.85, patience=12, rate=0.025, weight_decay=0.008)
_ANNEALED = Design(schedule="cosine", averaging=0.5, patience=20, rate=0.04, weight_decay=0.004)

_THRESHOLDS: dict[str, Any] = {
    "activation": "selu",
    "depth": 2,
    "curve_units": 32,
    "ramp_width": 0.7,
}
_STRAIGHT: dict[str, Any] = {"curve_units": 0, "curve_size": 1}

FOR_CLASSES = (
    # Many steep ramps, which learn thresholds as trees do.
    replace(_AVERAGED, **_THRESHOLDS, curve_size=5, mix_pace=0.3, line_pace=4, vector_pace=0.4),
    # Waves, for detail at every scale.
    replace(_AVERAGED, curve="wave", frequency=3.3, gain_pace=0.2, curve_size=2, batch_size=96),
    # Wide and smooth.
    replace(_AVERAGED, width=192, depth=2, curve_units=8, rank_start=0.5, smoothing=0.03),
    # Whole numbers taken as categories too.
    replace(_AVERAGED, **_STRAIGHT, width=80, activation="selu", line_pace=0.5, level_pace=1),
    # Narrow, with ramps that move to where they are needed.
    replace(
        _AVERAGED, width=64, epochs=64, curve_units=24, curve_size=3, mix_pace=0.6, gain_pace=2
    ),
)
FOR_AMOUNTS = (
    replace(
        _ANNEALED,
        **_THRESHOLDS,
        curve_size=6,
        mix_pace=0.3,
        gain_pace=1,
        rank_start=0.6,
        dropout=0.07,
    ),
    replace(
        _AVERAGED,
        width=96,
        rate=0.03,
        gain_pace=1,
        line_pace=0.6,
        rank_start=0.7,
        dropout=0.07,
        level_pace=1,
    ),
    replace(
        _ANNEALED,
        width=96,
        rate=0.07,
        curve="wave",
        frequency=4,
        gain_pace=0.6,
        mix_pace=0.3,
        dropout=0.07,
    ),
    # With no dropout and no bends in its inputs, this one can follow a smooth function closely.
    Design(
        **_STRAIGHT,
        width=64,
        depth=4,
        activation="gelu",
        dropout=0.0,
        epochs=110,
        batch_size=64,
        rate=0.06,
        schedule="cosine",
        beta_2=0.99,
        weight_decay=0.0007,
        line_pace=0.1,
    ),
    replace(_ANNEALED, **_THRESHOLDS, width=64, epochs=64, line_pace=5, mix_pace=0.5, dropout=0.03),
)
QUICK = replace(
    _ANNEALED,
    width=64,
    depth=2,
    activation="selu",
    rate=0.07,
    dropout=0.05,
    curve_size=3,
    mix_pace=0.3,
    rank_start=0.4,
)


def variation(base: Design, random: np.random.Generator) -> Design:
    """A design some way from `base`, for the search to try."""

    def near(value: float, factor: float) -> float:
        return float(value * factor ** random.uniform(-1, 1))

    return replace(
        base,
        width=16 * round(near(1.25 * base.width, 1.4) / 16),
        depth=int(random.integers(2, 5)),
        activation=str(random.choice(["mish", "selu", "silu"])),
        dropout=min(near(base.dropout, 2.5), 0.45),
        epochs=round(near(1.4 * base.epochs, 1.3)),
        patience=2 * base.patience,
        rate=near(base.rate, 2),
        weight_decay=near(1.5 * base.weight_decay, 4),
        curve_units=round(near(base.curve_units, 1.6)),
        frequency=near(base.frequency, 3),
        line_pace=near(base.line_pace, 3),
        mix_pace=near(base.mix_pace, 3),
    )
