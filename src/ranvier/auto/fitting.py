"""One fit from end to end: prepare the rows, train members on folds, blend and score them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ranvier.auto import configurations, importances, trends
from ranvier.auto.blending import OutOfFold, blend_weights
from ranvier.auto.diagnostics import identifying_columns, note_leaks
from ranvier.auto.executor import EnsembleCheckpoint, Executor, Trial, TrialContext, cross_fit
from ranvier.auto.linear import fit_linear
from ranvier.auto.members import Member, ensemble_of
from ranvier.auto.preparation import AutoConfig, Validation, prepare, with_stream
from ranvier.auto.problem import Problem, some_of
from ranvier.auto.regression import fit_intervals, for_the_future
from ranvier.auto.search import train_portfolio
from ranvier.data.dataset import Dataset
from ranvier.data.stream import DiskCache
from ranvier.engines.interface import Array, Examples
from ranvier.features import EmbeddedInputs
from ranvier.features.drift import Profile
from ranvier.features.encoders import MatrixInputs
from ranvier.messages import Note, quote
from ranvier.model import Model
from ranvier.model.ensemble import AVERAGED_ROWS
from ranvier.model.evaluation import judge_held_out
from ranvier.model.model import LearningCurve
from ranvier.model.thresholds import tune_decisions
from ranvier.resources import serial_blas
from ranvier.training.checkpoint import Checkpointer, named_arrays, open_checkpoint
from ranvier.training.progress import Listener, Progress, ProgressTracker

TIME_FOR_LINEAR, TIME_FOR_TRAINING = 0.2, 0.9
"""Of the time left. The rest is for the last importances, the blend and the intervals."""
PERIODS = 3
"""Of a backtest."""


def fit_ensemble(
    data: Dataset,
    validation: Validation | None,
    config: AutoConfig,
    listener: Listener,
    make_executor: Callable[[TrialContext], Executor] = Executor,
) -> tuple[Model, KeyboardInterrupt | None]:
    """A Ctrl-C in training is given back beside a model of the members so far."""
    with serial_blas:  # More threads would change the last bits.
        problem, data = prepare(data, validation, config, listener.note)
    listener.inputs(problem.inputs)
    identifying = identifying_columns(problem, data.X)
    for name in identifying:
        listener.note(known_values(name))
    profile = (
        None if isinstance(problem.inputs, MatrixInputs) else Profile.fit(problem.inputs, data.X)
    )
    ranges = trends.ranges_of(problem, data.X)
    data = replace(data, X=None)  # A table may hold a copy of the user's columns.
    problem, scales = _with_small_columns(problem)
    with ExitStack() as files:
        if data.blocks:
            cache = files.enter_context(DiskCache(config.budget.block_bytes, shuffles=True))
            problem = with_stream(problem, data, config, cache)
            data = replace(data, blocks=None)
        trained = _train(problem, config, listener, make_executor)
    blend = partial(_model_of, problem, data, trained, ranges, config.threads, note=listener.note)
    with serial_blas:
        try:
            model = blend(-math.inf if trained.interrupt else trained.end)
        except KeyboardInterrupt as interrupt:
            if trained.interrupt:
                raise
            # The members are trained, and a blend in haste keeps that work.
            model, trained = blend(-math.inf), trained._replace(interrupt=interrupt)
    assert model.held_out is not None
    model = replace(
        model, held_out=replace(model.held_out, identifying=identifying), profile=profile
    )
    if scales is not None:
        for member in model.ensemble.members:
            member.weights[0][:] /= scales[:, np.newaxis]
        model = replace(model, averages=tuple(each * scales for each in model.averages))
    if not trained.interrupt:
        listener.progress(Progress(1.0, 0.0))
    return model, trained.interrupt


class _Trained(NamedTuple):
    members: dict[Trial, Member]
    """Those of the folds at random."""
    linear: dict[Trial, Member]
    """The linear member of all the rows, if there is one, which stands in for its folds'."""
    backtest: trends.Backtest | None
    end: float
    interrupt: KeyboardInterrupt | None


def _train(
    problem: Problem,
    config: AutoConfig,
    listener: Listener,
    make_executor: Callable[[TrialContext], Executor],
) -> _Trained:
    checkpointer = _open_checkpoint(config, problem)
    seed, end = _seed(config, checkpointer), config.end
    if checkpointer and checkpointer.resumes:
        listener.note(checkpointer.resume_note)
        end -= checkpointer.seconds_before
    began, random = perf_counter(), np.random.default_rng(seed)
    portfolio = configurations.choose(config.effort, problem, random)
    folds = problem.folds(portfolio.folds, portfolio.folds_used, random)
    periods, n_folds = {}, len(folds)
    if problem.split == "times":
        for period, fold in problem.periods(min(n_folds, PERIODS), random):
            periods[len(folds)] = period
            folds.append(fold)
    configs = portfolio.configs + portfolio.candidates
    executor = make_executor(TrialContext(problem, configs, folds, seed))
    executor.checkpoint = EnsembleCheckpoint(checkpointer) if checkpointer else None
    report, linear = ProgressTracker(listener.progress, began, end).report, None
    if portfolio.has_linear:
        due = math.inf if checkpointer else began + (end - began) * TIME_FOR_LINEAR
        with serial_blas:
            linear = fit_linear(problem, folds, lambda: perf_counter() > due)
    with checkpointer or nullcontext():
        training_end = began + (end - began) * TIME_FOR_TRAINING
        members = train_portfolio(executor, portfolio, n_folds, training_end, report)
        executor.finish()
    if not any(trial.fold < n_folds for trial in members):
        raise executor.interrupt or TimeoutError("time_limit ran out before any network had begun.")
    if not any(member.is_complete for member in members.values()):
        listener.note("training ended before any network was finished: more time will do better")
    whole = {}
    if linear:
        trained = {trial.fold for trial in members}
        members |= {Trial(len(configs), f): m for f, m in enumerate(linear[0]) if f in trained}
        whole = {Trial(len(configs), 0): linear[1]}
    tested = {trial: members.pop(trial) for trial in list(members) if trial.fold in periods}
    backtest = None
    if {trial.config for trial in members} & {t.config for t in tested} - {len(configs)}:
        backtest = trends.Backtest.of(problem, tested, periods)
    elif periods:
        listener.note("there was no time to test on later rows: the score is for rows at random")
    return _Trained(members, whole, backtest, end, executor.interrupt)


def _with_small_columns(problem: Problem) -> tuple[Problem, Array | None]:
    """A sparse matrix has no encoder to scale it, so its scales end up in the members' weights."""
    if not isinstance(problem.inputs, MatrixInputs):
        return problem, None
    X = problem.X.astype(np.float32)
    own = X[: problem.n_rows]
    sizes, counts = (np.bincount(own.indices, w, X.shape[1]) for w in (abs(own.data), None))
    scales = np.maximum(sizes / counts.clip(1), 1).astype(np.float32)
    X.data /= scales[X.indices]
    return replace(problem, X=X), scales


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
    arrays["the groups or the times"] = problem.splitter.groups, problem.times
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
    trained: _Trained,
    ranges: Sequence[trends.Range],
    threads: int,
    end: float,
    note: Note,
) -> Model:
    inputs, target, backtest = problem.inputs, problem.target, trained.backtest
    scored = out_of_fold = OutOfFold.of(trained.members)
    by_config = blend_weights(problem, [scored, backtest.forecasts(1.0)] if backtest else [scored])
    if backtest:
        strength = backtest.best_strength(problem, by_config)
        scored = backtest.forecasts(strength)
    replaced = {trial.config for trial in trained.linear}
    kept = {t: m for t, m in trained.members.items() if t.config not in replaced} | trained.linear
    kept = {trial: member for trial, member in kept.items() if trial.config in by_config}
    counts = Counter(trial.config for trial in kept)
    weights = [by_config[trial.config] / counts[trial.config] for trial in kept]
    ensemble, outputs = (
        ensemble_of(list(kept.values()), weights),
        target.activate(scored.blended(by_config)),
    )

    intervals, shares, slopes, clocks = None, None, [], trends.clocks_of(problem)
    errors: tuple[float, ...] = ()
    if isinstance(inputs, EmbeddedInputs):
        rises = [member.importances for member in kept.values()]
        shares, errors = importances.shares(len(inputs.schema.columns), rises, weights)
        note_leaks(problem, shares, note)
        if problem.regresses:
            slopes = trends.slopes_past_ranges(problem, ensemble, shares, clocks)
    if problem.regresses:
        train = partial(cross_fit, threads=threads, end=end) if perf_counter() < end else None
        fitted = target.activate(out_of_fold.blended(by_config))
        intervals = fit_intervals(problem, out_of_fold.rows, fitted, train)
        if backtest:
            intervals, growth = for_the_future(
                intervals, problem, scored.rows, outputs, backtest.distances
            )
            slope = trends.slope_in_time(problem, ensemble, np.arange(problem.n_rows), clocks)
            slopes += [trends.Slope(place, 1, strength * slope, growth) for place in clocks[:1]]
    if clocks or slopes:
        inputs, ensemble, intervals = trends.with_slopes(
            problem, ensemble, intervals, ranges, slopes, clocks
        )

    rows, split = (
        scored.rows,
        "rows" if problem.split == "times" and not backtest else problem.split,
    )
    known = np.arange(len(data))
    if split in ("times", "given"):  # A baseline must know no more than the model does.
        known = np.delete(known, rows)
    clusters = None if split == "given" else problem.splitter.clusters[rows]
    if split == "times" and problem.times is not None:  # Errors come in runs.
        clusters = np.quantile(problem.times[rows], np.arange(1, 12) / 12).searchsorted(
            problem.times[rows]
        )
    target = tune_decisions(target, problem.metric, data, rows, outputs)
    held_out, sample = judge_held_out(
        target,
        split,
        problem.metric,
        data,
        rows,
        outputs,
        np.random.default_rng(0),
        known,
        clusters,
    )
    X = problem.X[some_of(np.arange(problem.n_rows), AVERAGED_ROWS)]
    if inputs.width > X.shape[1]:  # No training row lies along a trend.
        X = np.pad(X, ((0, 0), (0, inputs.width - X.shape[1])))
    return Model(
        inputs,
        ensemble,
        target,
        intervals,
        named=data.named,
        curves=tuple(
            LearningCurve(*trial[:2], each.losses, each.validation_losses, each.best_epoch + 1)
            for trial, each in kept.items()
        ),
        held_out=held_out,
        sample=sample,
        importances=shares,
        importance_errors=errors,
    ).with_averages(X)
