"""An ensemble's members as tasks. Each worker gets the rows once, and trains whole members."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import perf_counter
from typing import cast
from uuid import uuid4

from distributed import Event, Future, Variable

from ranvier.auto.executor import Executor, Trial, TrialContext, train_trial
from ranvier.auto.members import Member
from ranvier.dask.pool import WorkerPool, allowing_large_graphs, relay, worker_threads
from ranvier.engines import choose_engine
from ranvier.training.annealing import AnnealingTrainer, Deadline

POLL_INTERVAL = 0.5
"""Seconds between a member's heartbeats, which report its progress and ask whether to stop."""
GRACE = 2.0
"""A member that waited for its worker, or began again on another, is stopped this late."""


class ClusterExecutor(Executor):
    """Each of a worker's threads trains a member. The executor's own threads only wait for them."""

    def __init__(self, context: TrialContext, pool: WorkerPool, n_jobs: int | None) -> None:
        super().__init__(context)
        self._pool, self._n_jobs = pool, n_jobs
        with allowing_large_graphs():
            self._remote_context = pool.submit(None, relay, context)
        self._busy: Counter[str | None] = Counter()
        self._lock = threading.Lock()
        self._reported: dict[Trial, float] = {}

    def _at_once(self) -> int:
        return sum(self._pool.threads(self._n_jobs).values()) or 1

    def _progress(self, trial: Trial) -> float:
        return 1.0 if trial in self.members else self._reported.get(trial, 0.0)

    def _train(self, trial: Trial, ways: int, deadline: Deadline) -> Member:
        workers, name = self._pool.threads(self._n_jobs), f"ranvier-{uuid4()}"
        threads = max(sum(workers.values()) // ways, 1)
        with self._least_busy_worker(workers) as worker:
            now = perf_counter()
            seconds = deadline.due - now, deadline.latest - now  # Machines' clocks differ.
            arguments = self._remote_context, trial, seconds, threads, self._n_jobs, name
            future = self._pool.submit(worker, train_on_worker, *arguments)
            return self._wait_for(trial, future, name, deadline)

    def _wait_for(self, trial: Trial, future: Future, name: str, deadline: Deadline) -> Member:
        """Reads the member's heartbeats, and tells it when to stop."""
        stop, progress = Event(name, self._pool.client), Variable(name, self._pool.client)
        progress.set(0.0)  # Reading it would wait until it has a value.
        with ExitStack() as cleanup:
            cleanup.callback(progress.delete)
            is_stopped = False
            while not _is_done_within(future, POLL_INTERVAL):
                self._reported[trial] = progress.get()
                is_late = perf_counter() > deadline.latest + GRACE
                if not is_stopped and (is_stopped := deadline.is_cancelled() or is_late):
                    stop.set()
                    cleanup.callback(stop.clear)
        return cast(Member, future.result())

    @contextmanager
    def _least_busy_worker(self, workers: dict[str, int]) -> Iterator[str | None]:
        """Left to itself, Dask would queue members on the few that have the rows so far."""
        with self._lock:
            worker = min(workers, key=lambda each: self._busy[each] / workers[each], default=None)
            self._busy[worker] += 1
        try:
            yield worker
        finally:
            with self._lock:
                self._busy[worker] -= 1


def _is_done_within(future: Future, seconds: float) -> bool:
    """`future.result(seconds)` would time the download too, and give it up half-way."""
    with suppress(TimeoutError):
        future.exception(seconds)
    return bool(future.done())


def train_on_worker(
    context: TrialContext,
    trial: Trial,
    seconds: tuple[float, float],
    threads: int,
    n_jobs: int | None,
    name: str,
) -> Member:
    began, heartbeat = perf_counter(), _Heartbeat(name)
    deadline = Deadline(began + seconds[0], began + seconds[1], heartbeat.is_cancelled)
    engine = choose_engine(threads=min(threads, worker_threads(n_jobs)))
    return train_trial(context, trial, engine, deadline, heartbeat.watch)


class _Heartbeat:
    """A member's link to the client, through the scheduler."""

    def __init__(self, name: str) -> None:
        self._name, self._last, self._is_stopped = name, perf_counter(), False

    def watch(self, trainer: AnnealingTrainer) -> None:
        self._trainer = trainer

    def is_cancelled(self) -> bool:
        if not self._is_stopped and perf_counter() > self._last + POLL_INTERVAL:
            Variable(self._name).set(float(self._trainer.progress))
            self._is_stopped, self._last = Event(self._name).is_set(), perf_counter()
        return self._is_stopped
