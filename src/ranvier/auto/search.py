"""Working through a portfolio: the candidates race, and the survivors train on every fold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from statistics import fmean
from time import perf_counter

from ranvier.auto.blending import OutOfFold
from ranvier.auto.configurations import Portfolio, Round
from ranvier.auto.executor import Executor, Trial
from ranvier.auto.members import Member

NOISELESS = 0.03
"""A held-out error below this share of the target's deviation."""
LITTLE_NOISE = 0.015
"""A held-out loss."""
LONGER = 3.0
"""Times the config's epochs."""


def train_portfolio(
    executor: Executor,
    portfolio: Portfolio,
    n_folds: int,
    end: float,
    report: Callable[[float], object],
) -> dict[Trial, Member]:
    """The members to blend. The executor's configs are the portfolio's, and then its candidates.
    Any folds that it has after the first `n_folds` are a backtest's."""
    context, settled = executor.context, range(len(portfolio.configs))
    alive = list(range(len(settled), len(context.configs) - portfolio.reserves))
    reserves = list(range(len(context.configs) - portfolio.reserves, len(context.configs)))
    rounds = [each._replace(folds=min(each.folds, n_folds)) for each in portfolio.rounds]
    # A stream's backtest has only the sample to learn from, and so has time for more epochs.
    longer = min(context.problem.size / context.problem.n_rows, 5.0)

    def on_all_folds(configs: Iterable[int]) -> list[Trial]:
        trials = _trials(configs, len(context.folds))
        trials = [t if t.fold < n_folds else t._replace(share=longer) for t in trials]
        return sorted(trials, key=lambda t: t.fold if t.fold < n_folds else t.fold - n_folds + 0.5)

    # The settled configs go first, so that a search cut short still leaves a sound model.
    first = on_all_folds(settled)
    works = [sum(map(executor.work, first)), *_planned_work(executor, alive, rounds)]
    total = sum(works)

    def train(trials: list[Trial], least_share_of_time: float) -> None:
        now, left = perf_counter(), sum(works)
        work = works.pop(0)
        share = max(work / left if left else 1.0, least_share_of_time)
        stage_end = now + (end - now) * share if share else now
        executor.train(trials, stage_end, lambda done: report((total - left + done * work) / total))

    train(first, 0.5)
    for share, folds, survivors in rounds:
        train(_trials(alive, folds, share), 0.0 if settled else 0.6)
        if reserves and any(m.least_loss < LITTLE_NOISE for m in executor.members.values()):
            now = perf_counter()
            executor.train(
                _trials(reserves, folds, share), now + (end - now) / 3, lambda done: None
            )
            alive += reserves
        alive = _survivors(executor, _trials(alive, folds, share), survivors, not settled)
    train(on_all_folds(alive), 0.0)

    trials = on_all_folds([*settled, *alive])
    members = {trial: executor.members[trial] for trial in trials if trial in executor.members}
    complete = {trial: member for trial, member in members.items() if member.is_complete}
    if not any(trial.fold < n_folds for trial in complete):
        return members
    return _retrained_if_noiseless(executor, complete, n_folds, end)


def _retrained_if_noiseless(
    executor: Executor, members: dict[Trial, Member], n_folds: int, end: float
) -> dict[Trial, Member]:
    """With no noise in the target, the error left is that of unfinished optimisation. The best
    config then trains again, for longer."""
    problem, trials = executor.context.problem, [t for t in members if t.fold < n_folds]
    winner = min(trials, key=lambda trial: members[trial].least_loss)
    own = [trial for trial in trials if trial.config == winner.config]
    loss = fmean(members[trial].least_loss for trial in own)
    if not problem.regresses or loss > NOISELESS ** (1 if problem.metric == "mae" else 2):
        return members
    repeats = [trial._replace(share=LONGER) for trial in own]
    executor.train(repeats, end, lambda done: None)
    for trial, repeat in zip(own, repeats, strict=True):
        longer = executor.members.get(repeat)
        if longer and longer.is_complete and longer.least_loss < members[trial].least_loss:
            members[trial] = longer
    return members


def _trials(configs: Iterable[int], folds: int, share: float = 1.0) -> list[Trial]:
    """Fold by fold, so that whenever training stops, the configs have rows to be compared on."""
    return sorted((Trial(c, f, share) for c in configs for f in range(folds)), key=lambda t: t.fold)


def _planned_work(executor: Executor, candidates: list[int], rounds: list[Round]) -> list[float]:
    """For each round, and then for the survivors' remaining folds."""
    usual = sum(map(executor.work, _trials(candidates, 1))) / max(len(candidates), 1)
    works, count, trained = [], len(candidates), 0
    for share, folds, survivors in [*rounds, Round(1.0, len(executor.context.folds), 0)]:
        works.append(usual * count * share * (max(folds - trained, 0) if share == 1 else folds))
        count, trained = min(count, survivors), max(trained, folds if share == 1 else 0)
    return works


def _survivors(executor: Executor, trials: list[Trial], count: int, needs_one: bool) -> list[int]:
    """The best config, and then each time the one that adds most to those already chosen."""
    tried = {trial: executor.members[trial] for trial in trials if trial in executor.members}
    complete = {trial: member for trial, member in tried.items() if member.is_complete}
    if not (judged := complete or (tried if needs_one else {})):
        return []
    evidence, problem, chosen = OutOfFold.of(judged).sample(), executor.context.problem, list[int]()
    judge = problem.judge(evidence.rows, (1.0,) if problem.regresses else (0.7, 1.0, 1.4))

    def loss_with(config: int) -> float:
        weights = dict.fromkeys([*chosen, config], 1 / (len(chosen) + 1))
        return float(judge(evidence.blended(weights)).min())

    while len(chosen) < min(count, len(evidence.logits)):
        chosen.append(min((c for c in evidence.logits if c not in chosen), key=loss_with))
    return sorted(chosen)
