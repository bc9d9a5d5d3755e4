"""Training members side by side in threads, within a time limit and under Ctrl-C."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ranvier.auto import networks
from ranvier.auto.design import Design
from ranvier.auto.folds import Fold
from ranvier.auto.ledger import Ledger
from ranvier.auto.members import Bookmark, Member, train_member
from ranvier.auto.problem import Problem
from ranvier.engines import choose_engine, networks_at_once
from ranvier.engines.interface import Engine
from ranvier.network import Parameters
from ranvier.training.annealing import AnnealingTrainer, Deadline

GLANCE = 0.1
"""Seconds between reports of progress."""


class Job(NamedTuple):
    design: int
    fold: int
    share: float = 1.0
    """Of the design's epochs."""


@dataclass(frozen=True, eq=False)
class Brief:
    """All that a job refers to."""

    problem: Problem
    designs: Sequence[Design]
    folds: Sequence[Fold]
    seed: int


def train_job(
    brief: Brief,
    job: Job,
    engine: Engine,
    deadline: Deadline,
    watch: Callable[[AnnealingTrainer], object] = lambda trainer: None,
    bookmark: Bookmark | None = None,
) -> Member:
    """A member depends on its job and the brief alone, unless time runs short."""
    random, fold = np.random.default_rng([brief.seed, job.design, job.fold]), brief.folds[job.fold]
    start = networks.start_of(brief.designs[job.design], brief.problem, fold.training, random)
    start = replace(start, epochs=math.ceil(start.epochs * job.share))
    return train_member(brief.problem, fold, start, random, engine, deadline, watch, bookmark)


@dataclass(eq=False)
class Crew:
    brief: Brief
    threads: int = 1
    engine: str = "auto"

    members: dict[Job, Member] = field(default_factory=dict)
    interrupt: KeyboardInterrupt | None = None
    ledger: Ledger | None = None
    _stop: threading.Event = field(default_factory=threading.Event)
    _running: dict[Job, AnnealingTrainer] = field(default_factory=dict)
    _seconds_for_work: list[float] = field(default_factory=list)

    def work(self, job: Job) -> float:
        return networks.work_of(self.brief.designs[job.design], self.brief.problem) * job.share

    def train(self, jobs: Sequence[Job], end: float, report: Callable[[float], object]) -> None:
        """Add to `members`, in about this order, those for which there is time before `end`.

        `report` is told the share of the work done. Ctrl-C is kept in `interrupt`, not raised.
        """
        if self.ledger:
            self._recall(self.ledger, jobs)
            if (
                self.ledger.checkpointer.is_finished
            ):  # Under a time limit, some jobs may never have run.
                return
        # Finished jobs keep their places: a member's share of a GPU shows in its last bits.
        works = [0.0 if job in self.members else self.work(job) for job in jobs]
        places, at_once = [place for place, work in enumerate(works) if work], self._at_once()
        if not places or self.interrupt:
            return
        waves = [works[at : at + at_once] for at in range(0, len(jobs), at_once)]
        lengths = [max(wave) for wave in waves]

        def run(place: int) -> None:
            wave = place // at_once
            share_of_time, ways = lengths[wave] / sum(lengths[wave:]), len(waves[wave])
            self._run(jobs[place], works[place], share_of_time, end, ways, place == places[0])

        def show() -> None:
            done = sum(work * self._progress(job) for job, work in zip(jobs, works, strict=True))
            report(done / sum(works))

        with ThreadPoolExecutor(at_once, "ranvier-member") as pool:
            try:
                pending = {pool.submit(run, place) for place in places}
                while pending:
                    finished, pending = wait(pending, GLANCE, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    show()
                    if self.ledger:
                        self.ledger.tend(self.members)
            except BaseException as error:
                self._stop.set()
                if not isinstance(error, KeyboardInterrupt):
                    raise
                self.interrupt = error

    def _recall(self, ledger: Ledger, jobs: Sequence[Job]) -> None:
        for job in jobs:
            network = networks.network_of(self.brief.designs[job.design], self.brief.problem)
            if member := ledger.finished(job, Parameters(network, np.float32)):
                self.members[job] = member

    def _progress(self, job: Job) -> float:
        trainer = self._running.get(job)
        return trainer.progress if trainer else float(job in self.members)

    def _run(
        self, job: Job, work: float, share_of_time: float, end: float, ways: int, must: bool
    ) -> None:
        began = perf_counter()
        # A member with under half the time that others had would only hold the ensemble back.
        needed = min(self._seconds_for_work, default=0) * work / 2
        if (self._stop.is_set() or began + needed > end) and (self.members or not must):
            return
        deadline = Deadline(began + (end - began) * share_of_time, end, self._stop.is_set)
        self.members[job] = self._train(job, ways, deadline)
        self._running.pop(job, None)
        self._seconds_for_work.append((perf_counter() - began) / work)

    def _at_once(self) -> int:
        return networks_at_once(self.engine, self.threads)

    def _train(self, job: Job, ways: int, deadline: Deadline) -> Member:
        """On a thread of its own, as one of `ways` members that train side by side."""
        engine = choose_engine(self.engine, self.threads, ways)

        def watch(trainer: AnnealingTrainer) -> None:
            self._running[job] = trainer

        bookmark = self.ledger.bookmark(job) if self.ledger else None
        return train_job(self.brief, job, engine, deadline, watch, bookmark)
