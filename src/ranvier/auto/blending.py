"""Weighing configs by their out-of-fold predictions, and calibrating the blend."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.optimize import minimize_scalar

from ranvier.auto.executor import Trial
from ranvier.auto.members import Member
from ranvier.auto.problem import Problem
from ranvier.engines.interface import Array

SHRINKAGE = 20.0
"""The pull towards equal weights, as so many rows' worth. It keeps luck out of the score."""
NEGLIGIBLE = 0.1
"""A config with less than this share of an equal weight is dropped."""
MOST_VALUES = 200_000
"""Weights are fitted on about this many logits."""
STEPS, SWEEPS = (0.5, 0.2, 0.07), 4
MOST_SCALE = 5.0


@dataclass(frozen=True, eq=False)
class Blend:
    weights: dict[Trial, float]
    """For the members that are kept."""
    rows: Array
    z: Array
    """The blend's logits for `rows`, each from the members that held it out."""


def blend(problem: Problem, members: Mapping[Trial, Member], random: np.random.Generator) -> Blend:
    by_config: dict[int, list[Member]] = {}
    first_fold = min(trial.fold for trial in members)
    for trial, member in members.items():
        # Training that was cut short may have left a config with no fold that all others have.
        if trial._replace(fold=first_fold) in members:
            by_config.setdefault(trial.config, []).append(member)
    held_out = (np.unique(np.concatenate([m.rows for m in each])) for each in by_config.values())
    rows = reduce(np.intersect1d, held_out)
    logits = [_out_of_fold(each, rows) for each in by_config.values()]

    some = np.sort(random.permutation(len(rows))[: max(MOST_VALUES // logits[0].shape[1], 2000)])
    weights = _fit_weights(problem, [z[some] for z in logits], rows[some])
    counts = Counter(trial.config for trial in members)
    each_member = {d: float(w) / counts[d] for d, w in zip(by_config, weights, strict=True) if w}
    kept = {trial: each_member[trial.config] for trial in members if trial.config in each_member}
    return Blend(kept, rows, _mix(weights, logits))


def _out_of_fold(members: Sequence[Member], rows: Array) -> Array:
    """For each row, the mean logits of those members that held it out."""
    total, counts = np.zeros((len(rows), members[0].z.shape[1])), np.zeros((len(rows), 1))
    for member in members:
        _, places, own = np.intersect1d(rows, member.rows, assume_unique=True, return_indices=True)
        total[places] += member.z[own]
        counts[places] += 1
    return np.asarray(total / counts)


def _mix(weights: Array, logits: Sequence[Array]) -> Array:
    return np.asarray(sum(weight * z for weight, z in zip(weights, logits, strict=True)))


def _fit_weights(problem: Problem, logits: Sequence[Array], rows: Array) -> Array:
    """Moves weight to and from each config in turn. That needs no gradient, so any metric does."""
    count = len(logits)
    equal: Array = np.full(count, 1 / count)
    weights = equal
    if count == 1:
        return weights * _inverse_temperature(problem, logits[0], rows)
    scale = _inverse_temperature(problem, _mix(equal, logits), rows)

    def cost(trial: Array) -> float:
        error = problem.error(_mix(scale * trial, logits), rows)
        pull = SHRINKAGE / len(rows) * float(np.sum((trial - equal) ** 2))
        return math.log(max(error, 1e-300)) + pull

    least = cost(weights)
    for step in STEPS:
        for _ in range(SWEEPS):
            before = least
            for move in np.concatenate([np.eye(count), -np.eye(count)]) * step:
                trial = np.maximum(weights + move, 0)
                if (tried := cost(trial := trial / trial.sum())) < least:
                    weights, least = trial, tried
            if not least < before:
                break
    weights = np.where(weights < NEGLIGIBLE / count, 0, weights)
    weights /= weights.sum()
    return weights * _inverse_temperature(problem, _mix(weights, logits), rows)


def _inverse_temperature(problem: Problem, z: Array, rows: Array) -> float:
    """The factor on logits that gives the least log loss."""
    if problem.link == "identity":
        return 1.0

    def cost(log_factor: float) -> float:
        # With few rows, or none wrong, the pull towards 1 stops the factor from running away.
        return problem.loss(math.exp(log_factor) * z, rows) + 2 * log_factor**2 / len(rows)

    bound = math.log(MOST_SCALE)
    return math.exp(minimize_scalar(cost, bounds=(-bound, bound), options={"xatol": 0.005}).x)
