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
from ranvier.auto.members import Member, train_member
from ranvier.auto.problem import Problem
from ranvier.engines import choose_engine
from ranvier.training.annealing import AnnealingTrainer, Deadline

GLANCE = 0.1
"""Seconds between reports of progress."""


class Job(NamedTuple):
    design: int
    fold: int
    share: float = 1.0
    """Of the design's epochs."""


@dataclass(eq=False)
class Crew:
    """A member depends on its job and the seed alone, unless time runs short."""

    problem: Problem
    designs: Sequence[Design]
    folds: Sequence[Fold]
    seed: int
    threads: int
    engine: str = "auto"

    members: dict[Job, Member] = field(default_factory=dict)
    interrupt: KeyboardInterrupt | None = None
    _stop: threading.Event = field(default_factory=threading.Event)
    _running: dict[Job, AnnealingTrainer] = field(default_factory=dict)
    _seconds_for_work: list[float] = field(default_factory=list)

    def work(self, job: Job) -> float:
        return networks.work_of(self.designs[job.design], self.problem) * job.share

    def train(self, jobs: Sequence[Job], end: float, report: Callable[[float], object]) -> None:
        """Add to `members`, in about this order, those for which there is time before `end`.

        `report` is told the share of the work done. Ctrl-C is kept in `interrupt`, not raised.
        """
        jobs = [job for job in jobs if job not in self.members]
        if not jobs or self.interrupt:
            return
        works = [self.work(job) for job in jobs]
        waves = [works[at : at + self.threads] for at in range(0, len(jobs), self.threads)]
        lengths = [max(wave) for wave in waves]

        def run(place: int) -> None:
            wave = place // self.threads
            share_of_time = lengths[wave] / sum(lengths[wave:])
            threads = self.threads // len(waves[wave])
            self._run(jobs[place], works[place], share_of_time, end, threads, must=not place)

        def show() -> None:
            done = sum(work * self._progress(job) for job, work in zip(jobs, works, strict=True))
            report(done / sum(works))

        with ThreadPoolExecutor(self.threads, "ranvier-member") as pool:
            try:
                pending = {pool.submit(run, place) for place in range(len(jobs))}
                while pending:
                    finished, pending = wait(pending, GLANCE, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    show()
            except BaseException as error:
                self._stop.set()
                if not isinstance(error, KeyboardInterrupt):
                    raise
                self.interrupt = error

    def _progress(self, job: Job) -> float:
        trainer = self._running.get(job)
        return trainer.progress if trainer else float(job in self.members)

    def _run(
        self, job: Job, work: float, share_of_time: float, end: float, threads: int, must: bool
    ) -> None:
        began = perf_counter()
        # A member with under half the time that others had would only hold the ensemble back.
        needed = min(self._seconds_for_work, default=0) * work / 2
        if (self._stop.is_set() or began + needed > end) and (self.members or not must):
            return
        random, fold = (
            np.random.default_rng([self.seed, job.design, job.fold]),
            self.folds[job.fold],
        )
        start = networks.start_of(self.designs[job.design], self.problem, fold.training, random)
        self.members[job] = train_member(
            self.problem,
            fold,
            replace(start, epochs=math.ceil(start.epochs * job.share)),
            random,
            choose_engine(self.engine, threads),
            Deadline(began + (end - began) * share_of_time, end, self._stop.is_set),
            lambda trainer: self._running.update({job: trainer}),
        )
        del self._running[job]
        self._seconds_for_work.append((perf_counter() - began) / work)
