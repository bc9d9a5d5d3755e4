"""Weighing configs by their out-of-fold predictions, and calibrating the blend."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ranvier.auto.executor import Trial
from ranvier.auto.members import Member
from ranvier.auto.problem import Problem, some_of
from ranvier.engines.interface import Array

SHRINKAGE = 20.0
"""The pull towards equal weights, as so many rows' worth. It keeps luck out of the score."""
NEGLIGIBLE = 0.2
"""A config with less than this share of an equal weight is dropped."""
MOST_VALUES, FEWEST_ROWS = 100_000, 50
"""Weights are fitted on about this many logits."""
STEPS, SWEEPS = (0.5, 0.2, 0.07), 4
MOST_SCALE = 5.0


class OutOfFold(NamedTuple):
    rows: Array
    logits: dict[int, Array]
    """For each config, from the members that held these rows out."""

    @classmethod
    def of(cls, members: Mapping[Trial, Member]) -> OutOfFold:
        by_config: dict[int, list[Member]] = {}
        first_fold = min(trial.fold for trial in members)
        for trial, member in members.items():
            # Training that was cut short may have left a config with no fold that all others have.
            if trial._replace(fold=first_fold) in members:
                by_config.setdefault(trial.config, []).append(member)
        held_out = (np.unique(np.concatenate([m.rows for m in own])) for own in by_config.values())
        rows = reduce(np.intersect1d, held_out)
        return cls(rows, {config: _mean_logits(own, rows) for config, own in by_config.items()})

    def blended(self, weights: Mapping[int, float]) -> Array:
        terms = (weight * self.logits[config] for config, weight in weights.items())
        return np.asarray(sum(terms), np.float64)

    def sample(self) -> OutOfFold:
        outputs = next(iter(self.logits.values())).shape[1]
        some = some_of(np.arange(len(self.rows)), max(MOST_VALUES // outputs, FEWEST_ROWS))
        return OutOfFold(self.rows[some], {config: z[some] for config, z in self.logits.items()})


def _mean_logits(members: Sequence[Member], rows: Array) -> Array:
    total = np.zeros((len(rows), members[0].z.shape[1]), members[0].z.dtype)
    counts = np.zeros((len(rows), 1), total.dtype)
    for member in members:
        _, places, own = np.intersect1d(rows, member.rows, assume_unique=True, return_indices=True)
        total[places] += member.z[own]
        counts[places] += 1
    return np.divide(total, counts, out=total)


def blend_weights(problem: Problem, evidence: Sequence[OutOfFold]) -> dict[int, float]:
    """For the configs worth keeping, the weights that do best on all of the evidence.

    Weight moves to and from each config in turn. That needs no gradient, so any metric does.
    """
    evidence = [each.sample() for each in evidence]
    configs = [c for c in evidence[0].logits if all(c in each.logits for each in evidence)]
    equal: Array = np.full(len(configs), 1 / len(configs))

    def scales_for(weights: Array) -> list[float]:
        named = dict(zip(configs, weights.tolist(), strict=True))
        return [_inverse_temperature(problem, each.blended(named), each.rows) for each in evidence]

    def log_error(weights: Array) -> float:
        errors = (
            problem.error(
                each.blended(dict(zip(configs, (scale * weights).tolist(), strict=True))), each.rows
            )
            for scale, each in zip(scales, evidence, strict=True)
        )
        return fmean(math.log(max(error, 1e-300)) for error in errors)

    def cost(weights: Array) -> float:
        pull = SHRINKAGE / len(evidence[0].rows) * float(np.sum((weights - equal) ** 2))
        return log_error(weights) + pull

    weights = equal
    for step in STEPS if len(configs) > 1 else ():
        scales = scales_for(weights)
        least = cost(weights)
        for _ in range(SWEEPS):
            before = least
            for move in np.concatenate([np.eye(len(configs)), -np.eye(len(configs))]) * step:
                moved = np.maximum(weights + move, 0)
                if moved.any() and (tried := cost(moved := moved / moved.sum())) < least:
                    weights, least = moved, tried
            if not least < before:
                break
    weights = np.where(weights < NEGLIGIBLE / len(configs), 0, weights)
    weights /= weights.sum()
    scale = scales_for(weights)[-1]
    return {c: scale * w for c, w in zip(configs, weights.tolist(), strict=True) if w}


def _inverse_temperature(problem: Problem, z: Array, rows: Array) -> float:
    """The factor on logits that gives the least log loss."""
    if problem.regresses:
        return 1.0

    def cost(log_factor: float) -> float:
        # With few rows, or none wrong, the pull towards 1 stops the factor from running away.
        return problem.loss(math.exp(log_factor) * z, rows) + 2 * log_factor**2 / len(rows)

    bound = math.log(MOST_SCALE)
    return math.exp(minimize_scalar(cost, bounds=(-bound, bound), options={"xatol": 0.005}).x)
