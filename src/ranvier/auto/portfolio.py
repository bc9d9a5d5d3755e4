"""Which designs to train, on how many folds and for how long, for each effort."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ranvier.auto import picture_designs, table_designs
from ranvier.auto.design import Design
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
    if effort == "fast":
        return _quick(problem)
    amounts = problem.target.output == "identity"
    bases = table_designs.FOR_AMOUNTS if amounts else table_designs.FOR_CLASSES
    designs = tuple(_fitted_to(problem, each) for each in bases)
    folds = 5 if effort == "default" else 8
    used = folds if problem.size <= 10 * FULL_ROWS else 2
    folds = max(folds, problem.size // MOST_HELD_OUT)
    if effort == "default":
        return Portfolio(designs, folds, used)
    varied = (table_designs.variation(base, random) for base in islice(cycle(bases), 15))
    candidates = tuple(_fitted_to(problem, each) for each in varied)
    return Portfolio(designs, folds, used, candidates, (Round(0.5, 1, 6), Round(1.0, 2, 3)))


def _quick(problem: Problem) -> Portfolio:
    scale = min(max(problem.target.outputs / 3, 1), 4)
    passes = scale * QUICK_ROWS / problem.size
    members = int(min(max(passes // 50 * 2, 2), 6))
    epochs = int(min(max(passes / members, FEWEST_EPOCHS), 30))
    design = replace(table_designs.QUICK, epochs=epochs, width=64 if scale < 2 else 128)
    design = _with_enough_steps(design, problem.size)
    assert isinstance(problem.inputs, EmbeddedInputs)
    designs = (design, replace(design, level_pace=1)) if problem.inputs.levels else (design,)
    return Portfolio(designs, max(6, problem.size // 4000), members // len(designs))


def _fitted_to(problem: Problem, design: Design) -> Design:
    """Large tables get fewer epochs of larger batches."""
    assert isinstance(problem.inputs, EmbeddedInputs)
    rows, curves = problem.size, MOST_CURVES // max(problem.inputs.n_curved, 1)
    design = replace(design, curve_size=max(1, min(design.curve_size, curves)))
    if rows <= FULL_ROWS:
        return _with_enough_steps(design, rows)
    design = replace(
        design,
        epochs=max(FEWEST_EPOCHS, math.ceil(design.epochs * FULL_ROWS / rows)),
        batch_size=design.batch_size * (2 if rows > 5 * FULL_ROWS else 1),
    )
    if design.schedule == "level" and design.epochs < 20:  # Too few epochs to average over.
        return replace(design, schedule="cosine", averaging=0.0, rate=2 * design.rate)
    return design


def _with_enough_steps(design: Design, rows: int, steps: int = FEWEST_STEPS) -> Design:
    return replace(
        design, batch_size=min(design.batch_size, max(16, rows * design.epochs // steps))
    )


def _for_pictures(effort: Effort, problem: Problem) -> Portfolio:
    design, members = picture_designs.choose(effort, problem.augment)
    folds = min(max(5, problem.size // 2000), 30)
    return Portfolio((_with_enough_steps(design, problem.size, 1000),), folds, members)
