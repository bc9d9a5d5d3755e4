"""Working through a portfolio: successive halving of the candidates, then every fold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from statistics import fmean
from time import perf_counter

from ranvier.auto.crew import Crew, Job
from ranvier.auto.members import Member
from ranvier.auto.portfolio import Portfolio, Round

NOISELESS = 0.03
"""A held-out error below this share of the amounts' deviation."""
ENCORE = 3.0
"""Times the design's epochs."""


def train_portfolio(
    crew: Crew, portfolio: Portfolio, end: float, report: Callable[[float], object]
) -> dict[Job, Member]:
    """The members to blend. The crew's designs are the portfolio's, and then its candidates."""
    settled, n_folds = range(len(portfolio.designs)), len(crew.brief.folds)
    alive = list(range(len(settled), len(crew.brief.designs)))
    rounds = [each._replace(folds=min(each.folds, n_folds)) for each in portfolio.rounds]
    # The settled designs go first, so that a search cut short still leaves a sound model.
    first = _jobs(settled, n_folds)
    works = [sum(map(crew.work, first)), *_planned_work(crew, alive, rounds)]
    total = sum(works)

    def train(jobs: list[Job], least_share_of_time: float = 0.0) -> None:
        now, left = perf_counter(), sum(works)
        work = works.pop(0)
        share = max(work / left if left else 1.0, least_share_of_time)
        stage_end = now + (end - now) * share if share else now
        crew.train(jobs, stage_end, lambda done: report((total - left + done * work) / total))

    train(first, least_share_of_time=0.5)
    for share, folds, survivors in rounds:
        train(_jobs(alive, folds, share))
        alive = _best(crew, alive, folds, share)[:survivors]
    train(_jobs(alive, n_folds))

    jobs = _jobs([*settled, *alive], n_folds)
    members = {job: crew.members[job] for job in jobs if job in crew.members}
    complete = {job: member for job, member in members.items() if member.is_complete}
    return _with_encore(crew, complete, end) if complete else members


def _with_encore(crew: Crew, members: dict[Job, Member], end: float) -> dict[Job, Member]:
    """With no noise in the amounts, the error left is that of unfinished optimisation. The best
    design then trains again, for longer."""
    problem, winner = crew.brief.problem, min(members, key=lambda job: members[job].least_loss)
    own = [job for job in members if job.design == winner.design]
    loss = fmean(members[job].least_loss for job in own)
    if problem.target.output != "identity" or loss > NOISELESS ** (
        1 if problem.metric == "mae" else 2
    ):
        return members
    encores = [job._replace(share=ENCORE) for job in own]
    crew.train(encores, end, lambda done: None)
    for job, encore in zip(own, encores, strict=True):
        longer = crew.members.get(encore)
        if longer and longer.is_complete and longer.least_loss < members[job].least_loss:
            members[job] = longer
    return members


def _jobs(designs: Iterable[int], folds: int, share: float = 1.0) -> list[Job]:
    """Fold by fold, so that whenever training stops, the designs have rows to be compared on."""
    return sorted((Job(d, f, share) for d in designs for f in range(folds)), key=lambda j: j.fold)


def _planned_work(crew: Crew, candidates: list[int], rounds: list[Round]) -> list[float]:
    """For each round, and then for the survivors' remaining folds."""
    usual = sum(map(crew.work, _jobs(candidates, 1))) / max(len(candidates), 1)
    works, count, trained = [], len(candidates), 0
    for share, folds, survivors in [*rounds, Round(1.0, len(crew.brief.folds), 0)]:
        works.append(usual * count * share * (max(folds - trained, 0) if share == 1 else folds))
        count, trained = min(count, survivors), max(trained, folds if share == 1 else 0)
    return works


def _best(crew: Crew, designs: list[int], folds: int, share: float) -> list[int]:
    """Best first, by the folds on which all were tried. Those never tried are left out."""
    losses = {
        job: member.least_loss
        for job in _jobs(designs, folds, share)
        if (member := crew.members.get(job)) and member.is_complete
    }
    tried = [design for design in designs if Job(design, 0, share) in losses]
    shared = [f for f in range(folds) if all(Job(d, f, share) in losses for d in tried)]
    return sorted(tried, key=lambda d: sum(losses[Job(d, f, share)] for f in shared))
