"""One fit from end to end: prepare the rows, train members on folds, blend and score them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from time import perf_counter

import numpy as np

from ranvier.auto import configurations, importances
from ranvier.auto.blending import blend
from ranvier.auto.executor import EnsembleCheckpoint, Executor, Trial, TrialContext
from ranvier.auto.identities import identifying_columns
from ranvier.auto.members import Member
from ranvier.auto.preparation import AutoConfig, Validation, prepare, with_stream
from ranvier.auto.problem import Problem
from ranvier.auto.search import train_portfolio
from ranvier.data.dataset import Dataset
from ranvier.data.stream import DiskCache
from ranvier.engines.interface import Examples
from ranvier.features import EmbeddedInputs
from ranvier.messages import quote
from ranvier.model import Ensemble, Model, RegressionTarget
from ranvier.model.evaluation import judge_held_out
from ranvier.model.intervals import Intervals
from ranvier.model.model import LearningCurve
from ranvier.model.thresholds import tune_decisions
from ranvier.training.checkpoint import Checkpointer, named_arrays, open_checkpoint
from ranvier.training.progress import Listener, Progress, ProgressTracker

TIME_FOR_TRAINING = 0.94
"""Of the time left. The rest is for the last importances, and for blending."""


def fit_ensemble(
    data: Dataset,
    validation: Validation | None,
    config: AutoConfig,
    listener: Listener,
    make_executor: Callable[[TrialContext], Executor] = Executor,
) -> tuple[Model, KeyboardInterrupt | None]:
    """A Ctrl-C in training is given back beside a model of the members so far."""
    problem, data = prepare(data, validation, config, listener.note)
    listener.inputs(problem.inputs)
    identifying = identifying_columns(problem, data.X)
    for name in identifying:
        listener.note(known_values(name))
    data = replace(data, X=None)  # A table may hold a copy of the user's columns.
    with ExitStack() as files:
        if data.blocks:
            cache = files.enter_context(DiskCache(config.budget.block_bytes, shuffles=True))
            problem = with_stream(problem, data, config, cache)
            data = replace(data, blocks=None)
        checkpointer = _open_checkpoint(config, problem)
        seed, end = _seed(config, checkpointer), config.end
        if checkpointer and checkpointer.resumes:
            listener.note(checkpointer.resume_note)
            end -= checkpointer.seconds_before
        began, random = perf_counter(), np.random.default_rng(seed)
        portfolio = configurations.choose(config.effort, problem, random)
        folds = problem.folds(portfolio.folds, portfolio.folds_used, random)
        configs = portfolio.configs + portfolio.candidates
        executor = make_executor(TrialContext(problem, configs, folds, seed))
        executor.checkpoint = EnsembleCheckpoint(checkpointer) if checkpointer else None
        report = ProgressTracker(listener.progress, began, end).report
        with checkpointer or nullcontext():
            training_end = began + (end - began) * TIME_FOR_TRAINING
            members = train_portfolio(executor, portfolio, training_end, report)
            executor.finish()
    if executor.interrupt and not members:
        raise executor.interrupt
    if not any(member.is_complete for member in members.values()):
        listener.note("training ended before any network was finished: more time will do better")
    model = _model_of(problem, data, members, identifying, random)
    if not executor.interrupt:
        listener.progress(Progress(1.0, 0.0))
    return model, executor.interrupt


def known_values(name: str) -> str:
    return (
        f"column {quote(name)} nearly settles the target, as a customer's name might: the held-out "
        "score is for new rows of its known values. For the score on new ones, give it as groups"
    )


def _open_checkpoint(config: AutoConfig, problem: Problem) -> Checkpointer | None:
    if not (config.fingerprint and config.checkpoint):
        return None
    X, y, weights = problem.X, problem.y_true, problem.weights
    training, validation = (
        Examples(X[rows], y[rows], None if weights is None else weights[rows])
        for rows in (slice(problem.n_rows), slice(problem.n_rows, None))
    )
    arrays = named_arrays(training, validation)
    arrays["the groups or the times"] = problem.splitter.groups, problem.splitter.times
    path, interval, shape = (
        config.checkpoint,
        config.checkpoint_interval,
        (problem.size, X.shape[1]),
    )
    return open_checkpoint(path, interval, config.fingerprint, shape, arrays, problem.stream)


def _seed(config: AutoConfig, checkpointer: Checkpointer | None) -> int:
    state = config.random_state
    if state is None and checkpointer:
        state = checkpointer.seed_for(None)
    if state is None:  # As in scikit-learn, `np.random.seed` then decides.
        return int(np.random.randint(2**31 - 1))  # noqa: NPY002
    random = state if isinstance(state, np.random.RandomState) else np.random.RandomState(state)
    return int(random.randint(2**31 - 1))


def _model_of(
    problem: Problem,
    data: Dataset,
    members: Mapping[Trial, Member],
    identifying: tuple[str, ...],
    random: np.random.Generator,
) -> Model:
    inputs, target, blended = problem.inputs, problem.target, blend(problem, members, random)
    kept, weights = {t: members[t] for t in blended.weights}, tuple(blended.weights.values())
    rows, shares, intervals, known = blended.rows, None, None, np.arange(len(data))
    errors: tuple[float, ...] = ()
    if isinstance(inputs, EmbeddedInputs):
        rises = [member.importances for member in kept.values()]
        shares, errors = importances.shares(len(inputs.schema.columns), rises, weights)
    if isinstance(target, RegressionTarget):
        misses = problem.targets[rows] - blended.z
        intervals = Intervals.of_sizes(blended.z, abs(misses))
        ratios = misses / intervals.usual_errors(blended.z)
        intervals = intervals.calibrated(ratios, problem.weights_of(rows))
    if problem.split in ("times", "given"):  # A baseline must know no more than the model does.
        known = np.delete(known, rows)
    outputs = target.activate(blended.z)
    target = tune_decisions(target, problem.metric, data, rows, outputs)
    held_out, sample = judge_held_out(
        target, problem.split, problem.metric, data, rows, outputs, random, known
    )
    return Model(
        inputs,
        Ensemble(tuple(member.parameters for member in kept.values()), weights),
        target,
        intervals,
        named=data.named,
        curves=tuple(
            LearningCurve(*trial[:2], each.losses, each.validation_losses, each.best_epoch + 1)
            for trial, each in kept.items()
        ),
        held_out=replace(held_out, identifying=identifying),
        sample=sample,
        importances=shares,
        importance_errors=errors,
        profile=problem.profile,
    ).with_averages(problem.X[: problem.n_rows])
