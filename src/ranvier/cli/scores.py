"""How wrong a network is, in the target's own terms, beside a model that ignores its inputs."""

from __future__ import annotations

import numpy as np

from ranvier.cli.problems import Part, Problem
from ranvier.cli.terminal import counted
from ranvier.engines.interface import Array
from ranvier.features.table import quote
from ranvier.features.targets import Amount, Classes


def error_of(target: Classes | Amount, predicted: Array | float, part: Part) -> str:
    """The share of wrong classes, or the root mean squared error."""
    if isinstance(target, Classes):
        return f"{np.mean(predicted != part.y):.2%}"
    error = target.scale * float(np.sqrt(np.mean((predicted - part.y) ** 2)))
    return f"{error:,.0f}" if 1e4 <= error < 1e12 else f"{error:.4g}"


def error_name(target: Classes | Amount) -> str:
    return "error" if isinstance(target, Classes) else "RMSE"


def score_line(title: str, problem: Problem, predicted: Array, part: Part) -> str:
    target = problem.target
    if isinstance(target, Classes):
        guess = int(np.bincount(problem.training.y).argmax())
        baseline = quote(target.labels[guess])
    else:
        guess, baseline = 0, "the mean"  # The target is standardised.
    return (
        f"{title} {error_name(target)} {error_of(target, predicted, part)} on "
        f"{counted(len(part.y), 'row')} (baseline, always {baseline}: "
        f"{error_of(target, guess, part)})"
    )
