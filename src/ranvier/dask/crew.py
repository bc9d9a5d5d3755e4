"""An ensemble's members as tasks. Each worker gets the rows once, and trains whole members."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import perf_counter
from typing import cast
from uuid import uuid4

from distributed import Event, Variable

from ranvier.auto.crew import Brief, Crew, Job, train_job
from ranvier.auto.members import Member
from ranvier.dask.team import Pending, Team, large_tasks, relay, threads_here
from ranvier.engines import choose_engine
from ranvier.training.annealing import AnnealingTrainer, Deadline

CALL_INTERVAL = 0.5
"""Seconds between a member's calls to the scheduler, to tell its progress and hear of a stop."""
GRACE = 2.0
"""A member that waited for its worker, or began again on another, is stopped this late."""


class ClusterCrew(Crew):
    """Each of a worker's threads trains a member. The crew's own threads only wait for them."""

    def __init__(self, brief: Brief, team: Team, n_jobs: int | None) -> None:
        super().__init__(brief)
        self._team, self._n_jobs = team, n_jobs
        with large_tasks():
            self._sent = team.submit(None, relay, brief)
        self._busy: Counter[str | None] = Counter()
        self._lock = threading.Lock()
        self._heard: dict[Job, float] = {}

    def _at_once(self) -> int:
        return sum(self._team.threads(self._n_jobs).values()) or 1

    def _progress(self, job: Job) -> float:
        return 1.0 if job in self.members else self._heard.get(job, 0.0)

    def _train(self, job: Job, ways: int, deadline: Deadline) -> Member:
        workers, name = self._team.threads(self._n_jobs), f"ranvier-{uuid4()}"
        threads = max(sum(workers.values()) // ways, 1)
        with self._seat(workers) as worker:
            now = perf_counter()
            seconds = deadline.due - now, deadline.latest - now  # Machines' clocks differ.
            task = self._team.submit(
                worker, train_here, self._sent, job, seconds, threads, self._n_jobs, name
            )
            return self._follow(job, task, name, deadline)

    def _follow(self, job: Job, task: Pending, name: str, deadline: Deadline) -> Member:
        """The client's end of a member's calls, until there is a result."""
        stop, progress = Event(name, self._team.client), Variable(name, self._team.client)
        progress.set(0.0)  # Reading it would wait until it has a value.
        with ExitStack() as tidying:
            tidying.callback(progress.delete)
            is_stopped = False
            while not _is_done_within(task, CALL_INTERVAL):
                self._heard[job] = progress.get()
                is_late = perf_counter() > deadline.latest + GRACE
                if not is_stopped and (is_stopped := deadline.is_cancelled() or is_late):
                    stop.set()
                    tidying.callback(stop.clear)
        return cast(Member, task.result())

    @contextmanager
    def _seat(self, workers: dict[str, int]) -> Iterator[str | None]:
        """The least busy worker. Dask would queue members on the few that have the rows so far."""
        with self._lock:
            worker = min(workers, key=lambda each: self._busy[each] / workers[each], default=None)
            self._busy[worker] += 1
        try:
            yield worker
        finally:
            with self._lock:
                self._busy[worker] -= 1


def _is_done_within(task: Pending, seconds: float) -> bool:
    """`task.result(seconds)` would time the download too, and give it up half-way."""
    with suppress(TimeoutError):
        task.exception(seconds)
    return bool(task.done())


def train_here(
    brief: Brief,
    job: Job,
    seconds: tuple[float, float],
    threads: int,
    n_jobs: int | None,
    name: str,
) -> Member:
    began, line = perf_counter(), _Line(name)
    deadline = Deadline(began + seconds[0], began + seconds[1], line.is_called_off)
    engine = choose_engine(threads=min(threads, threads_here(n_jobs)))
    return train_job(brief, job, engine, deadline, line.watch)


class _Line:
    """A member's end of its calls."""

    def __init__(self, name: str) -> None:
        self._name, self._called, self._is_stopped = name, perf_counter(), False

    def watch(self, trainer: AnnealingTrainer) -> None:
        self._trainer = trainer

    def is_called_off(self) -> bool:
        if not self._is_stopped and perf_counter() > self._called + CALL_INTERVAL:
            Variable(self._name).set(float(self._trainer.progress))
            self._is_stopped, self._called = Event(self._name).is_set(), perf_counter()
        return self._is_stopped
