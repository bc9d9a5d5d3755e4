"""Which members to train, on how many folds and for how long, for each effort.

No one config is best on every table: they are chosen to differ. They were settled on 11 of the 17
benchmark tables, and those for images on MNIST's and Fashion-MNIST's training sets.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ranvier.auto.problem import Problem
from ranvier.features import EmbeddedInputs, ImageInputs

Effort: TypeAlias = Literal["fast", "default", "best"]

FULL_ROWS = 20_000
"""Beyond this many rows, members take fewer epochs, and then there are fewer members."""
FEWEST_EPOCHS, FEWEST_STEPS = 4, 200
MOST_HELD_OUT = 25_000
MOST_CURVES = 600
"""Over all columns. A wide table gets fewer for each, to keep its first layer in bounds."""
QUICK_ROWS = 1_100_000
"""How many rows all the members of a fast fit see between them, for every three outputs."""


@dataclass(frozen=True)
class MemberConfig:
    """One member's hyperparameters. An `lr_scale` multiplies some parameters' learning rate."""

    width: int = 128
    depth: int = 3
    activation: str = "mish"
    dropout: float = 0.12

    epochs: int = 48
    batch_size: int = 128
    learning_rate: float = 0.04
    """At the schedule's peak. A layer's weights get this over the root of its inputs."""
    schedule: str = "cosine"
    """One of `formulas.schedules.SHAPES`."""
    beta_2: float = 0.95
    weight_decay: float = 0.02
    label_smoothing: float = 0.0
    ema_decay: float = 0.0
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
    line_lr_scale: float = 3.0
    mix_lr_scale: float = 0.1
    gain_lr_scale: float = 0.0

    vector_lr_scale: float = 1.0
    level_lr_scale: float = 0.0
    """For whole numbers taken as categories. With 0 they are numbers only."""


class Round(NamedTuple):
    """A round of the search: the candidates left train briefly, and the best go on."""

    share: float
    """Of each config's epochs."""
    folds: int
    survivors: int


@dataclass(frozen=True)
class Portfolio:
    configs: tuple[MemberConfig, ...]
    """These train on every fold used, and so do the candidates that survive all the rounds."""
    folds: int
    """Each member holds out one part in this many."""
    folds_used: int
    candidates: tuple[MemberConfig, ...] = ()
    rounds: tuple[Round, ...] = ()


# With a level rate and a weight EMA, every epoch gives a sound model, so noisy tables stop soon.
_AVERAGED = MemberConfig(
    schedule="level", ema_decay=0.85, patience=12, learning_rate=0.025, weight_decay=0.008
)
_ANNEALED = MemberConfig(
    schedule="cosine", ema_decay=0.5, patience=20, learning_rate=0.04, weight_decay=0.004
)

_THRESHOLDS: dict[str, Any] = {
    "activation": "selu",
    "depth": 2,
    "curve_units": 32,
    "ramp_width": 0.7,
}
_STRAIGHT: dict[str, Any] = {"curve_units": 0, "curve_size": 1}

FOR_CLASSIFICATION = (
    # Many steep ramps, which learn thresholds as trees do.
    replace(
        _AVERAGED,
        **_THRESHOLDS,
        curve_size=5,
        mix_lr_scale=0.3,
        line_lr_scale=4,
        vector_lr_scale=0.4,
    ),
    # Waves, for detail at every scale.
    replace(_AVERAGED, curve="wave", frequency=3.3, gain_lr_scale=0.2, curve_size=2, batch_size=96),
    # Wide and smooth.
    replace(_AVERAGED, width=192, depth=2, curve_units=8, rank_start=0.5, label_smoothing=0.03),
    # Whole numbers taken as categories too.
    replace(
        _AVERAGED, **_STRAIGHT, width=80, activation="selu", line_lr_scale=0.5, level_lr_scale=1
    ),
    # Narrow, with ramps that move to where they are needed.
    replace(
        _AVERAGED,
        width=64,
        epochs=64,
        curve_units=24,
        curve_size=3,
        mix_lr_scale=0.6,
        gain_lr_scale=2,
    ),
)
FOR_REGRESSION = (
    replace(
        _ANNEALED,
        **_THRESHOLDS,
        curve_size=6,
        mix_lr_scale=0.3,
        gain_lr_scale=1,
        rank_start=0.6,
        dropout=0.07,
    ),
    replace(
        _AVERAGED,
        width=96,
        learning_rate=0.03,
        gain_lr_scale=1,
        line_lr_scale=0.6,
        rank_start=0.7,
        dropout=0.07,
        level_lr_scale=1,
    ),
    replace(
        _ANNEALED,
        width=96,
        learning_rate=0.07,
        curve="wave",
        frequency=4,
        gain_lr_scale=0.6,
        mix_lr_scale=0.3,
        dropout=0.07,
    ),
    # With no dropout and no bends in its inputs, this one can follow a smooth function closely.
    MemberConfig(
        **_STRAIGHT,
        width=64,
        depth=4,
        activation="gelu",
        dropout=0.0,
        epochs=110,
        batch_size=64,
        learning_rate=0.06,
        schedule="cosine",
        beta_2=0.99,
        weight_decay=0.0007,
        line_lr_scale=0.1,
    ),
    replace(
        _ANNEALED,
        **_THRESHOLDS,
        width=64,
        epochs=64,
        line_lr_scale=5,
        mix_lr_scale=0.5,
        dropout=0.03,
    ),
)
_QUICK = replace(
    _ANNEALED,
    width=64,
    depth=2,
    activation="selu",
    learning_rate=0.07,
    dropout=0.05,
    curve_size=3,
    mix_lr_scale=0.3,
    rank_start=0.4,
)


# ReLU, since the engine skips its zeros.
_IMAGES = MemberConfig(
    activation="relu",
    depth=2,
    dropout=0.17,
    batch_size=256,
    learning_rate=0.055,
    schedule="cosine",
    beta_2=0.99,
    label_smoothing=0.15,
)
# Augmentation does the regularising, and more layers then pay.
_AUGMENTED = replace(
    _IMAGES, depth=3, dropout=0.0, learning_rate=0.04, weight_decay=0.01, label_smoothing=0.1
)

_IMAGE_SIZES = {  # Width, epochs and members; then the same with augmentation.
    "fast": ((256, 6, 1), (256, 16, 1)),
    "default": ((448, 24, 2), (384, 56, 2)),
    "best": ((768, 40, 4), (640, 120, 4)),
}


def choose(effort: Effort, problem: Problem, random: np.random.Generator) -> Portfolio:
    if isinstance(problem.inputs, ImageInputs):
        return _for_images(effort, problem)
    if effort == "fast":
        return _quick(problem)
    bases = FOR_REGRESSION if problem.link == "identity" else FOR_CLASSIFICATION
    configs = tuple(_fitted_to(problem, each) for each in bases)
    folds = 5 if effort == "default" else 8
    used = folds if problem.size <= 10 * FULL_ROWS else 2
    folds = max(folds, problem.size // MOST_HELD_OUT)
    if effort == "default":
        return Portfolio(configs, folds, used)
    varied = (_variation(base, random) for base in islice(cycle(bases), 15))
    candidates = tuple(_fitted_to(problem, each) for each in varied)
    return Portfolio(configs, folds, used, candidates, (Round(0.5, 1, 6), Round(1.0, 2, 3)))


def _quick(problem: Problem) -> Portfolio:
    scale = min(max(problem.target.outputs / 3, 1), 4)
    passes = scale * QUICK_ROWS / problem.size
    members = int(min(max(passes // 50 * 2, 2), 6))
    epochs = int(min(max(passes / members, FEWEST_EPOCHS), 30))
    config = replace(_QUICK, epochs=epochs, width=64 if scale < 2 else 128)
    config = _with_enough_steps(config, problem.size)
    assert isinstance(problem.inputs, EmbeddedInputs)
    configs = (config, replace(config, level_lr_scale=1)) if problem.inputs.levels else (config,)
    return Portfolio(configs, max(6, problem.size // 4000), members // len(configs))


def _fitted_to(problem: Problem, config: MemberConfig) -> MemberConfig:
    """Large tables get fewer epochs of larger batches."""
    assert isinstance(problem.inputs, EmbeddedInputs)
    rows, curves = problem.size, MOST_CURVES // max(problem.inputs.n_curved, 1)
    config = replace(config, curve_size=max(1, min(config.curve_size, curves)))
    if rows <= FULL_ROWS:
        return _with_enough_steps(config, rows)
    config = replace(
        config,
        epochs=max(FEWEST_EPOCHS, math.ceil(config.epochs * FULL_ROWS / rows)),
        batch_size=config.batch_size * (2 if rows > 5 * FULL_ROWS else 1),
    )
    if config.schedule == "level" and config.epochs < 20:  # Too few epochs to average over.
        return replace(
            config, schedule="cosine", ema_decay=0.0, learning_rate=2 * config.learning_rate
        )
    return config


def _with_enough_steps(config: MemberConfig, rows: int, steps: int = FEWEST_STEPS) -> MemberConfig:
    return replace(
        config, batch_size=min(config.batch_size, max(16, rows * config.epochs // steps))
    )


def _for_images(effort: Effort, problem: Problem) -> Portfolio:
    width, epochs, members = _IMAGE_SIZES[effort][problem.augment]
    config = replace(_AUGMENTED if problem.augment else _IMAGES, width=width, epochs=epochs)
    folds = min(max(5, problem.size // 2000), 30)
    return Portfolio((_with_enough_steps(config, problem.size, 1000),), folds, members)


def _variation(base: MemberConfig, random: np.random.Generator) -> MemberConfig:
    """A config some way from `base`, for the search to try."""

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
        learning_rate=near(base.learning_rate, 2),
        weight_decay=near(1.5 * base.weight_decay, 4),
        curve_units=round(near(base.curve_units, 1.6)),
        frequency=near(base.frequency, 3),
        line_lr_scale=near(base.line_lr_scale, 3),
        mix_lr_scale=near(base.mix_lr_scale, 3),
    )
