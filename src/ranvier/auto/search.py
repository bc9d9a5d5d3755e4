"""Working through a portfolio: successive halving of the candidates, then every fold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from statistics import fmean
from time import perf_counter

from ranvier.auto.configurations import Portfolio, Round
from ranvier.auto.executor import Executor, Trial
from ranvier.auto.members import Member

NOISELESS = 0.03
"""A held-out error below this share of the target's deviation."""
LONGER = 3.0
"""Times the config's epochs."""


def train_portfolio(
    executor: Executor, portfolio: Portfolio, end: float, report: Callable[[float], object]
) -> dict[Trial, Member]:
    """The members to blend. The executor's configs are the portfolio's, and then its candidates."""
    settled, n_folds = range(len(portfolio.configs)), len(executor.context.folds)
    alive = list(range(len(settled), len(executor.context.configs)))
    rounds = [each._replace(folds=min(each.folds, n_folds)) for each in portfolio.rounds]
    # The settled configs go first, so that a search cut short still leaves a sound model.
    first = _trials(settled, n_folds)
    works = [sum(map(executor.work, first)), *_planned_work(executor, alive, rounds)]
    total = sum(works)

    def train(trials: list[Trial], least_share_of_time: float = 0.0) -> None:
        now, left = perf_counter(), sum(works)
        work = works.pop(0)
        share = max(work / left if left else 1.0, least_share_of_time)
        stage_end = now + (end - now) * share if share else now
        executor.train(trials, stage_end, lambda done: report((total - left + done * work) / total))

    train(first, least_share_of_time=0.5)
    for share, folds, survivors in rounds:
        train(_trials(alive, folds, share))
        alive = _best(executor, alive, folds, share)[:survivors]
    train(_trials(alive, n_folds))

    trials = _trials([*settled, *alive], n_folds)
    members = {trial: executor.members[trial] for trial in trials if trial in executor.members}
    complete = {trial: member for trial, member in members.items() if member.is_complete}
    return _retrained_if_noiseless(executor, complete, end) if complete else members


def _retrained_if_noiseless(
    executor: Executor, members: dict[Trial, Member], end: float
) -> dict[Trial, Member]:
    """With no noise in the target, the error left is that of unfinished optimisation. The best
    config then trains again, for longer."""
    problem, winner = (
        executor.context.problem,
        min(members, key=lambda trial: members[trial].least_loss),
    )
    own = [trial for trial in members if trial.config == winner.config]
    loss = fmean(members[trial].least_loss for trial in own)
    if problem.link != "identity" or loss > NOISELESS ** (1 if problem.metric == "mae" else 2):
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
    return sorted((Trial(d, f, share) for d in configs for f in range(folds)), key=lambda j: j.fold)


def _planned_work(executor: Executor, candidates: list[int], rounds: list[Round]) -> list[float]:
    """For each round, and then for the survivors' remaining folds."""
    usual = sum(map(executor.work, _trials(candidates, 1))) / max(len(candidates), 1)
    works, count, trained = [], len(candidates), 0
    for share, folds, survivors in [*rounds, Round(1.0, len(executor.context.folds), 0)]:
        works.append(usual * count * share * (max(folds - trained, 0) if share == 1 else folds))
        count, trained = min(count, survivors), max(trained, folds if share == 1 else 0)
    return works


def _best(executor: Executor, configs: list[int], folds: int, share: float) -> list[int]:
    """Best first, by the folds on which all were tried. Those never tried are left out."""
    losses = {
        trial: member.least_loss
        for trial in _trials(configs, folds, share)
        if (member := executor.members.get(trial)) and member.is_complete
    }
    tried = [config for config in configs if Trial(config, 0, share) in losses]
    shared = [f for f in range(folds) if all(Trial(d, f, share) in losses for d in tried)]
    return sorted(tried, key=lambda d: sum(losses[Trial(d, f, share)] for f in shared))
