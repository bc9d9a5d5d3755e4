"""The story of a fit: choose designs, train them on folds, blend them, and judge the blend."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from time import perf_counter

import numpy as np

from ranvier.auto import importances, portfolio
from ranvier.auto.blending import Blend, blend
from ranvier.auto.crew import Brief, Crew
from ranvier.auto.ensemble import Ensemble
from ranvier.auto.folds import make_folds
from ranvier.auto.intervals import Intervals
from ranvier.auto.ledger import Ledger
from ranvier.auto.metrics import all_scores
from ranvier.auto.model import AutoModel, Curve, HeldOut, Sample
from ranvier.auto.portfolio import Effort
from ranvier.auto.problem import Problem
from ranvier.auto.search import train_portfolio
from ranvier.auto.targets import ClassTarget
from ranvier.engines.interface import Array
from ranvier.features import EmbeddedInputs
from ranvier.training.checkpoint import Checkpointer
from ranvier.training.progress import Listener, Progress, ProgressTracker

TIME_FOR_TRAINING = 0.94
"""Of the time left. The rest is for the last importances, and for blending."""
SAMPLE_ROWS, SAMPLE_VALUES = 5_000, 500_000


def fit(
    problem: Problem,
    effort: Effort,
    seed: int,
    end: float = math.inf,
    listener: Listener | None = None,
    make_crew: Callable[[Brief], Crew] = Crew,
    checkpointer: Checkpointer | None = None,
) -> tuple[AutoModel, KeyboardInterrupt | None]:
    """Finishes by `end`, on `perf_counter`'s clock. An interrupt that comes during training is
    given back beside a model of the members so far."""
    began, random, listener = perf_counter(), np.random.default_rng(seed), listener or Listener()
    chosen = portfolio.choose(effort, problem, random)
    folds = make_folds(problem, chosen.folds, chosen.folds_used, random)
    crew = make_crew(Brief(problem, chosen.designs + chosen.candidates, folds, seed))
    training_end = began + (end - began) * TIME_FOR_TRAINING
    report = ProgressTracker(listener.progress, began, end).report
    crew.ledger = Ledger(checkpointer) if checkpointer else None
    with checkpointer or nullcontext():
        members = train_portfolio(crew, chosen, training_end, report)
        if crew.ledger and not (crew.interrupt or crew.ledger.checkpointer.is_finished):
            crew.ledger.save(crew.members, finished=True)
    if crew.interrupt and not members:
        raise crew.interrupt
    if not any(member.is_complete for member in members.values()):
        listener.note("training ended before any network was finished: more time will do better")

    blended = blend(problem, members, random)
    kept, weights = {job: members[job] for job in blended.weights}, tuple(blended.weights.values())
    shares = intervals = None
    if isinstance(problem.inputs, EmbeddedInputs):
        rises = [member.rises for member in kept.values()]
        shares = tuple(importances.shares(len(problem.inputs.schema.columns), rises, weights))
    if not isinstance(problem.target, ClassTarget):
        rows = blended.rows
        intervals = Intervals.fit(blended.z, problem.targets[rows], problem.weights_of(rows))
    model = AutoModel(
        problem.inputs,
        problem.target,
        Ensemble(tuple(member.parameters for member in kept.values()), weights),
        _held_out(problem, blended),
        tuple(
            Curve(job.design, job.fold, each.losses, each.validation_losses, each.best_epoch + 1)
            for job, each in kept.items()
        ),
        problem.named,
        shares,
        intervals,
        sample=_sample(problem, blended, random),
    )
    if not crew.interrupt:
        listener.progress(Progress(1.0, 0.0))
    return model, crew.interrupt


def _held_out(problem: Problem, blended: Blend) -> HeldOut:
    target, rows, all_weights = problem.target, blended.rows, problem.score_weights
    truth, weights = problem.truth[rows], None if all_weights is None else all_weights[rows]
    scores = all_scores(target, truth, target.columns(blended.z), weights)
    trivial = [np.broadcast_to(each, (len(rows), *each.shape)) for each in _trivial(problem, rows)]
    baseline = all_scores(target, truth, trivial, weights)
    return HeldOut(problem.split, len(rows), problem.metric, scores, baseline)


def _trivial(problem: Problem, held_out: Array) -> list[Array]:
    """For each column of y, the answer that ignores X."""
    known = np.ones(len(problem.truth), bool)
    if problem.split in ("times", "given"):  # It must not know more of these than the model does.
        known[held_out] = False
    truth, target = problem.truth[known], problem.target
    weights = None if problem.score_weights is None else problem.score_weights[known]
    if not isinstance(target, ClassTarget):
        return [np.array(mean) for mean in np.average(truth, axis=0, weights=weights)]
    columns = zip(truth.T, target.classes, strict=True)
    totals = [np.bincount(column, weights, len(classes)) for column, classes in columns]
    return [total / total.sum() for total in totals]


def _sample(problem: Problem, blended: Blend, random: np.random.Generator) -> Sample:
    target = problem.target
    count = min(SAMPLE_ROWS, SAMPLE_VALUES // target.outputs + 1)
    some = np.sort(random.permutation(len(blended.rows))[:count])
    rows, z = blended.rows[some], blended.z[some]
    truth = problem.truth[rows]
    if isinstance(target, ClassTarget):
        return Sample(rows, target.labels(truth), target.decode(z), target.probabilities(z))
    return Sample(rows, truth[:, 0] if target.outputs == 1 else truth, target.decode(z), None)
