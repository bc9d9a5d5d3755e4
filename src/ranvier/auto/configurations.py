"""Which members to train, on how many folds and for how long, for each effort.

No one config is best on every table: they are chosen to differ. They were settled on some of the
benchmark tables, and those for images on MNIST's and Fashion-MNIST's training sets.
"""

from __future__ import annotations

import math
import sys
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
MOST_HELD_OUT, MOST_LOGITS = 25_000, 2_000_000
"""In one fold: rows, and rows times outputs."""
SMALL_ROWS, STEPS_WHEN_SMALL = 1_000, 600
MOST_INPUTS, FEW_INPUTS = 128, 16
"""A member of a wide table reads the most relevant, unless there are two rows for each."""
MOST_LINEAR_OUTPUTS = 100
RACE_ROWS = 700
"""Configs race on as many folds as hold out this many rows."""
QUICK_ROWS = 1_100_000
"""How many rows all the members of a fast fit see between them, for every three outputs."""


@dataclass(frozen=True)
class MemberConfig:
    """One member's hyperparameters. An `lr_scale` multiplies some parameters' learning rate."""

    width: int = 128
    depth: int = 3
    widths: tuple[int, ...] = ()
    """Of each hidden layer, in place of `width`."""
    activation: str = "mish"
    dropout: float = 0.12
    weight_spread: float = 1.3
    """The deviation of a hidden layer's first weights, times the root of its inputs."""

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

    curve_units: int = 16
    curve_size: int = 4
    ramp_width: float = 1.0
    """How far a ramp reaches either way, in gaps between ramps."""
    rank_start: float = 0.0
    """How much of a column's first curve starts as its rank, which ramps add up to."""
    curve_spread: float = 0.0
    """Each curve also starts as a random walk of this deviation along the column's ranks. Rows then
    look alike to the network only if they are close in rank, much as they do to a forest."""
    line_lr_scale: float = 3.0
    mix_lr_scale: float = 0.1
    gain_lr_scale: float = 0.0

    vector_lr_scale: float = 1.0
    level_lr_scale: float = 0.0
    """For whole numbers taken as categories. With 0 they are numbers only."""
    most_inputs: int = sys.maxsize
    most_curves: int = 600
    """Over all columns. A wide table gets fewer for each, to keep its first layer in bounds."""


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
    has_linear: bool = False
    reserves: int = 0
    """So many of the last candidates join the first round only if the others find little noise."""


# With a level rate and a weight EMA, every epoch gives a sound model, so noisy tables stop soon.
_AVERAGED = MemberConfig(
    schedule="level", ema_decay=0.85, patience=12, learning_rate=0.025, weight_decay=0.008
)
_ANNEALED = MemberConfig(schedule="cosine", ema_decay=0.5, patience=12, weight_decay=0.004)
_STRAIGHT: dict[str, Any] = {"curve_units": 0, "curve_size": 1}

_WIDE = replace(
    _ANNEALED,
    width=192,
    depth=2,
    activation="relu",
    epochs=40,
    learning_rate=0.07,
    label_smoothing=0.03,
    curve_units=8,
    curve_size=3,
    line_lr_scale=3.4,
    mix_lr_scale=0.05,
    gain_lr_scale=0.3,
    vector_lr_scale=0.4,
)
FOR_CLASSIFICATION = (
    # Its ramps learn quickly and its lines slowly, so it finds thresholds as trees do.
    replace(
        _AVERAGED,
        width=96,
        depth=2,
        dropout=0.1,
        epochs=56,
        patience=10,
        learning_rate=0.021,
        weight_decay=0.004,
        curve_units=32,
        curve_spread=0.25,
        mix_lr_scale=1.2,
        line_lr_scale=0.45,
        vector_lr_scale=0.4,
    ),
    # Rough curves and a high rate, with weight decay to prune what does not hold up.
    replace(
        _ANNEALED,
        depth=2,
        dropout=0.04,
        weight_spread=0.6,
        epochs=40,
        batch_size=64,
        learning_rate=0.078,
        weight_decay=0.04,
        ema_decay=0.75,
        patience=8,
        curve_units=48,
        curve_size=3,
        curve_spread=0.8,
        line_lr_scale=2,
        mix_lr_scale=0.65,
    ),
    replace(_WIDE, epochs=36, curve_units=16, curve_spread=0.3, mix_lr_scale=0.4),
    # Its curves stay smooth.
    _WIDE,
)
# For classification, where whole numbers are codes too.
_CODES = replace(
    _AVERAGED, **_STRAIGHT, width=80, activation="selu", line_lr_scale=0.5, level_lr_scale=1
)
# Small and quick to learn.
_SMALL = replace(
    _ANNEALED,
    width=64,
    depth=2,
    activation="hardswish",
    epochs=24,
    batch_size=64,
    learning_rate=0.08,
    weight_decay=0.025,
    curve_size=6,
    curve_spread=0.5,
    mix_lr_scale=0.6,
    gain_lr_scale=1.5,
)
FOR_REGRESSION = (
    # One wide layer on ramps that hardly move. It does as well as deeper ones, for less arithmetic.
    replace(
        _ANNEALED,
        width=256,
        depth=1,
        activation="hardswish",
        dropout=0.1,
        epochs=32,
        batch_size=64,
        learning_rate=0.09,
        curve_units=48,
        curve_spread=0.5,
        line_lr_scale=3.4,
        mix_lr_scale=0.05,
        gain_lr_scale=0.3,
        vector_lr_scale=0.4,
        level_lr_scale=1,
    ),
    replace(_SMALL, dropout=0.05, curve_units=24, line_lr_scale=1.5),
    replace(_SMALL, dropout=0.0, rank_start=0.9, line_lr_scale=4.5, level_lr_scale=1),
)
# With no dropout and no bends in its inputs, this one can follow a smooth function closely.
_PRECISE = MemberConfig(
    **_STRAIGHT,
    width=64,
    depth=4,
    activation="gelu",
    dropout=0.0,
    epochs=110,
    batch_size=64,
    learning_rate=0.06,
    beta_2=0.99,
    weight_decay=0.0007,
    line_lr_scale=0.1,
)
_QUICK = replace(
    _ANNEALED,
    patience=20,
    width=64,
    depth=2,
    learning_rate=0.07,
    dropout=0.05,
    weight_decay=0.02,
    curve_size=3,
    curve_spread=0.4,
    mix_lr_scale=0.7,
    line_lr_scale=1.5,
)


_SPARSE = (
    MemberConfig(
        depth=0,
        epochs=24,
        learning_rate=0.1,
        beta_2=0.999,
        weight_decay=0.0,
        schedule="level",
        ema_decay=0.3,
        patience=2,
    ),
    MemberConfig(
        width=32,
        depth=1,
        activation="relu",
        dropout=0.3,
        epochs=12,
        learning_rate=0.03,
        beta_2=0.999,
        weight_decay=0.0,
        schedule="level",
        ema_decay=0.3,
        patience=2,
    ),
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
    portfolio = _choose(effort, problem, random)
    held_out = min(MOST_HELD_OUT, max(MOST_LOGITS // problem.target.outputs, 100))
    return replace(portfolio, folds=max(portfolio.folds, problem.size // held_out))


def _choose(effort: Effort, problem: Problem, random: np.random.Generator) -> Portfolio:
    if isinstance(problem.inputs, ImageInputs):
        return _for_images(effort, problem)
    if not isinstance(problem.inputs, EmbeddedInputs):
        configs = tuple(_fitted_to(problem, each) for each in _SPARSE)
        return Portfolio(configs, 5, 2 if effort == "fast" else 5)
    has_linear = problem.target.outputs <= MOST_LINEAR_OUTPUTS
    if effort == "fast":
        return replace(_quick(problem), has_linear=has_linear)
    bases = [*FOR_REGRESSION, _PRECISE] if problem.regresses else [*FOR_CLASSIFICATION]
    bases += [_CODES] * (not problem.regresses and bool(problem.inputs.levels))
    configs = tuple(_fitted_to(problem, each) for each in bases)
    if _is_wide(problem):
        configs = (replace(configs[0], most_inputs=FEW_INPUTS), *configs)
    folds = 5 if effort == "default" else 8
    used = folds if problem.size <= 10 * FULL_ROWS else 2
    if effort == "best":
        varied = (_variation(base, random) for base in islice(cycle(bases), 15))
        candidates = tuple(_fitted_to(problem, each) for each in varied)
        rounds = Round(0.5, 1, 6), Round(1.0, 2, 3)
        return Portfolio(configs, folds, used, candidates, rounds, has_linear)
    race = Round(1.0, math.ceil(RACE_ROWS * folds / problem.size), 2)
    if race.folds >= used:
        return Portfolio(configs, folds, used, has_linear=has_linear)
    return Portfolio((), folds, used, configs, (race,), has_linear, reserves=int(problem.regresses))


def for_text(problem: Problem) -> MemberConfig:
    """The linear network from a text's n-grams to the target."""
    return _fitted_to(problem, _SPARSE[0])


def for_brief_trial(problem: Problem) -> MemberConfig:
    """A small network, to choose a link or to learn which rows are noisy."""
    config = replace(_QUICK, width=32, epochs=12, patience=4, most_inputs=MOST_INPUTS)
    config = replace(config, curve_units=8, curve_spread=0.0, rank_start=0.4, mix_lr_scale=0.3)
    return _with_enough_steps(config, problem.size)


def _is_wide(problem: Problem) -> bool:
    return problem.inputs.width > max(3 * FEW_INPUTS, problem.size / 10)


def _quick(problem: Problem) -> Portfolio:
    scale = min(max(problem.target.outputs / 3, 1), 4)
    passes = scale * QUICK_ROWS / problem.size
    members = int(min(max(passes // 50 * 2, 2), 6))
    epochs = int(min(max(passes / members, FEWEST_EPOCHS), 30))
    config = replace(_QUICK, epochs=epochs, width=64 if scale < 2 else 128)
    config = replace(
        _with_enough_steps(config, problem.size), most_inputs=max(MOST_INPUTS, problem.size // 2)
    )
    assert isinstance(problem.inputs, EmbeddedInputs)
    configs = (config, replace(config, level_lr_scale=1)) if problem.inputs.levels else (config,)
    return Portfolio(configs, max(6, problem.size // 4000), members // len(configs))


def _fitted_to(problem: Problem, config: MemberConfig) -> MemberConfig:
    """Small tables get smaller networks, and large ones fewer epochs of larger batches."""
    rows = problem.size
    config = replace(
        config,
        width=min(config.width, max(64, 16 * (rows // 16))),
        most_inputs=max(MOST_INPUTS, rows // 2),
        most_curves=min(config.most_curves, max(MOST_INPUTS, rows)),
    )
    if rows < SMALL_ROWS and config.curve_units and isinstance(problem.inputs, EmbeddedInputs):
        # The best epoch comes early, so the ramps must learn their thresholds sooner.
        config = replace(
            config,
            epochs=round(1.5 * config.epochs),
            patience=1.5 * config.patience,
            weight_decay=config.weight_decay + 0.08,
            rank_start=max(config.rank_start, 0.6),
            line_lr_scale=1.0,
            mix_lr_scale=1.0,
        )
        return _with_enough_steps(config, rows, STEPS_WHEN_SMALL)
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
        curve_spread=near(base.curve_spread, 2),
        line_lr_scale=near(base.line_lr_scale, 3),
        mix_lr_scale=near(base.mix_lr_scale, 2),
    )
