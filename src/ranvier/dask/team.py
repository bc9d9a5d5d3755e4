"""The workers of one fit: giving them tasks, and adding up what they answer."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar
from weakref import WeakSet

from distributed import Client, Future, get_worker

from ranvier.resources import threads_within

BRANCHES = 4
"""In a sum over the workers, neither the client nor a worker deals with more others than this."""

Value = TypeVar("Value")
Pending: TypeAlias = Future


class Errand(NamedTuple):
    """One worker's part in a sum."""

    worker: str | None
    arguments: tuple[Any, ...]


class Team:
    """Leaving it as a context frees the workers' memory, though a traceback may hold the tasks."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._tasks: WeakSet[Pending] = WeakSet()
        self.size = len(self.threads())
        """The workers at the start, so that what becomes of them later changes no result."""
        if not self.size:
            raise ValueError("The Dask cluster has no workers: start some, or wait for them.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for task in list(self._tasks):
            task.release()

    def threads(self, n_jobs: int | None = None) -> dict[str, int]:
        """Of each worker that is alive now, by its address."""
        workers = sorted(self.client.nthreads().items())
        return {worker: threads_within(threads, n_jobs) for worker, threads in workers}

    def submit(self, worker: str | None, function: Callable[..., Any], *arguments: Any) -> Pending:
        """Run on `worker` if it lives, and otherwise on any."""
        task: Pending = self.client.submit(function, *arguments, pure=False, **_on(worker))
        self._tasks.add(task)
        return task

    def map(
        self, worker: str | None, function: Callable[..., Any], *columns: Iterable[Any]
    ) -> list[Pending]:
        tasks = self.client.map(function, *map(list, columns), pure=False, **_on(worker))
        self._tasks.update(tasks)
        return list(tasks)

    def compute(self, delayed: Sequence[Any]) -> list[Pending]:
        with large_tasks():
            tasks = self.client.compute(list(delayed))
        self._tasks.update(tasks)
        return list(tasks)

    def gather(self, tasks: Iterable[Pending]) -> list[Any]:
        return list(self.client.gather(list(tasks)))

    def holders(self, tasks: Sequence[Pending]) -> list[str | None]:
        """A worker that has each result."""
        known = self.client.who_has(tasks)
        return [min(known.get(task.key, ()), default=None) for task in tasks]

    def add_up(
        self, function: Callable[..., tuple[Any, ...]], common: Any, errands: Sequence[Errand]
    ) -> tuple[Any, ...]:
        """The sum of `function(common, *arguments)`, field by field, and in a fixed order.

        `common` goes down a tree of workers, and the sums come up it.
        """

        def branch(source: Any, group: Sequence[Errand]) -> Pending:
            worker = group[0].worker
            if len(group) == 1:
                return self.submit(worker, function, source, *group[0].arguments)
            source = self.submit(worker, relay, source)
            return self.submit(worker, _add, *[branch(source, each) for each in _groups(group)])

        with large_tasks():
            tasks = [branch(common, group) for group in _groups(errands)]
        answers = self.gather(tasks)
        # For its developers, Dask keeps the last thousand messages, and so as many sets of weights.
        self.client.scheduler_comm.recent_message_log.clear()
        return _add(*answers)


def _on(worker: str | None) -> dict[str, Any]:
    return {"workers": [worker], "allow_other_workers": True} if worker else {}


def _groups(errands: Sequence[Errand]) -> list[Sequence[Errand]]:
    return [errands[first::BRANCHES] for first in range(min(len(errands), BRANCHES))]


def _add(*answers: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sum(field[1:], field[0]) for field in zip(*answers, strict=True))


def relay(value: Value) -> Value:
    """As a task, it puts a value on a worker, from which the others fetch it."""
    return value


@contextmanager
def large_tasks() -> Iterator[None]:
    """Dask advises scattering large values instead, but those are lost when their worker dies."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def threads_here(n_jobs: int | None) -> int:
    """Within a task. Dask sets OMP_NUM_THREADS to 1, however many threads the worker has."""
    return threads_within(get_worker().state.nthreads, n_jobs)
