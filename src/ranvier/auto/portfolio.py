"""Which designs to train, on how many folds and for how long, for each effort."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ranvier.auto.design import Design
from ranvier.auto.problem import Problem
from ranvier.features import ImageInputs

Effort: TypeAlias = Literal["fast", "default", "best"]

FULL_ROWS = 20_000
"""Beyond this many rows, members take fewer epochs, and then there are fewer members."""
FEWEST_EPOCHS, FEWEST_STEPS = 4, 200
MOST_HELD_OUT = 25_000


class Round(NamedTuple):
    """A round of the search: the candidates left train briefly, and the best go on."""

    share: float
    """Of each design's epochs."""
    folds: int
    survivors: int


@dataclass(frozen=True)
class Portfolio:
    designs: tuple[Design, ...]
    """These train on every fold used, and so do the candidates that survive all the rounds."""
    folds: int
    """Each member holds out one part in this many."""
    folds_used: int
    candidates: tuple[Design, ...] = ()
    rounds: tuple[Round, ...] = ()


def choose(effort: Effort, problem: Problem, random: np.random.Generator) -> Portfolio:
    if isinstance(problem.inputs, ImageInputs):
        return _for_pictures(effort, problem)
    base = Design(rate=0.1, dropout=0.05) if problem.target.output == "identity" else Design()
    rows = problem.n_rows
    folds = max(5, rows // MOST_HELD_OUT)
    if effort == "fast":
        fast = replace(base, width=64, depth=2, epochs=16, schedule="cosine")
        return Portfolio((_for_rows(fast, rows),), folds, 2)
    used = 5 if rows <= 10 * FULL_ROWS else 2
    designs = tuple(_for_rows(each, rows) for each in (base, replace(base, curve="wave")))
    if effort == "default":
        return Portfolio(designs, folds, used)
    candidates = tuple(_for_rows(sample(base, random), rows) for _ in range(24))
    return Portfolio(designs, folds, used, candidates, (Round(0.33, 1, 8), Round(1.0, 2, 4)))


def sample(base: Design, random: np.random.Generator) -> Design:
    """A design some way from `base`."""

    def near(value: float, factor: float) -> float:
        return float(value * factor ** random.uniform(-1, 1))

    return replace(
        base,
        width=int(random.choice([128, 192, 256])),
        depth=int(random.integers(2, 5)),
        dropout=random.uniform(0, 0.4),
        epochs=round(near(1.5 * base.epochs, 1.5)),
        rate=near(base.rate, 2.5),
        weight_decay=near(base.weight_decay, 4),
        curve="ramp" if random.random() < 0.6 else "wave",
        curve_units=int(random.choice([8, 16, 32])),
        frequency=near(2, 5),
        line_pace=near(base.line_pace, 3),
        mix_pace=near(base.mix_pace, 6),
        level_pace=float(random.choice([0, 1])),
    )


def _for_rows(design: Design, rows: int) -> Design:
    """Small tables get smaller batches, and large ones fewer epochs of larger batches."""
    if rows > FULL_ROWS:
        epochs = max(FEWEST_EPOCHS, math.ceil(design.epochs * FULL_ROWS / rows))
        batch_size = design.batch_size * (2 if rows > 5 * FULL_ROWS else 1)
        return replace(design, epochs=epochs, batch_size=batch_size)
    batch_size = min(design.batch_size, max(16, rows * design.epochs // FEWEST_STEPS))
    return replace(design, batch_size=batch_size)


def _for_pictures(effort: Effort, problem: Problem) -> Portfolio:
    width, epochs, members = {"fast": (256, 5, 1), "default": (512, 12, 2), "best": (1024, 30, 4)}[
        effort
    ]
    design = Design(
        width=width,
        depth=2,
        activation="relu",
        dropout=0.0 if problem.augment else 0.15,
        epochs=epochs * (6 if problem.augment else 1),
        schedule="cosine",
        beta_2=0.99,
    )
    batch_size = min(design.batch_size, max(16, problem.n_rows * design.epochs // 1000))
    folds = min(max(5, problem.n_rows // 2000), 30)
    return Portfolio((replace(design, batch_size=batch_size),), folds, members)
