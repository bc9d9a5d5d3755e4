"""The workers of one fit: submitting tasks to them, and summing their results up a tree."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self, TypeVar
from weakref import WeakSet

from distributed import Client, Future, get_worker

from ranvier.resources import threads_within

FAN_OUT = 4
"""In a sum over the workers, neither the client nor a worker deals with more others than this."""

Value = TypeVar("Value")


class Task(NamedTuple):
    """One term of `tree_sum`: where to compute it, and from what."""

    worker: str | None
    arguments: tuple[Any, ...]


class WorkerPool:
    """Leaving its `with` frees the workers' memory, even if a traceback holds the futures."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._futures: WeakSet[Future] = WeakSet()
        self.size = len(self.threads())
        """The workers at the start, so that what becomes of them later changes no result."""
        if not self.size:
            raise ValueError("The Dask cluster has no workers: start some, or wait for them.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for future in list(self._futures):
            future.release()

    def threads(self, n_jobs: int | None = None) -> dict[str, int]:
        """Of each worker that is alive now, by its address."""
        workers = sorted(self.client.nthreads().items())
        return {worker: threads_within(threads, n_jobs) for worker, threads in workers}

    def submit(self, worker: str | None, function: Callable[..., Any], *arguments: Any) -> Future:
        """Run on `worker` if it lives, and otherwise on any."""
        future: Future = self.client.submit(function, *arguments, pure=False, **_on(worker))
        self._futures.add(future)
        return future

    def map(
        self, worker: str | None, function: Callable[..., Any], *columns: Iterable[Any]
    ) -> list[Future]:
        futures = self.client.map(function, *map(list, columns), pure=False, **_on(worker))
        self._futures.update(futures)
        return list(futures)

    def compute(self, delayed: Sequence[Any]) -> list[Future]:
        with allowing_large_graphs():
            futures = self.client.compute(list(delayed))
        self._futures.update(futures)
        return list(futures)

    def gather(self, futures: Iterable[Future]) -> list[Any]:
        return list(self.client.gather(list(futures)))

    def holders(self, futures: Sequence[Future]) -> list[str | None]:
        """A worker that has each result."""
        known = self.client.who_has(futures)
        return [min(known.get(future.key, ()), default=None) for future in futures]

    def tree_sum(
        self, function: Callable[..., tuple[Any, ...]], common: Any, tasks: Sequence[Task]
    ) -> tuple[Any, ...]:
        """The sum of `function(common, *arguments)`, field by field, and in a fixed order.

        `common` goes down a tree of workers, and the sums come up it.
        """

        def branch(source: Any, group: Sequence[Task]) -> Future:
            worker = group[0].worker
            if len(group) == 1:
                return self.submit(worker, function, source, *group[0].arguments)
            source = self.submit(worker, relay, source)
            return self.submit(worker, _add, *[branch(source, each) for each in _groups(group)])

        with allowing_large_graphs():
            futures = [branch(common, group) for group in _groups(tasks)]
        results = self.gather(futures)
        # For its developers, Dask keeps the last thousand messages, and so as many sets of weights.
        self.client.scheduler_comm.recent_message_log.clear()
        return _add(*results)


def _on(worker: str | None) -> dict[str, Any]:
    return {"workers": [worker], "allow_other_workers": True} if worker else {}


def _groups(tasks: Sequence[Task]) -> list[Sequence[Task]]:
    return [tasks[first::FAN_OUT] for first in range(min(len(tasks), FAN_OUT))]


def _add(*results: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sum(field[1:], field[0]) for field in zip(*results, strict=True))


def relay(value: Value) -> Value:
    """As a task, it puts a value on a worker, from which the others fetch it."""
    return value


@contextmanager
def allowing_large_graphs() -> Iterator[None]:
    """Dask advises scattering large values instead, but those are lost when their worker dies."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def worker_threads(n_jobs: int | None) -> int:
    """Within a task. Dask sets OMP_NUM_THREADS to 1, however many threads the worker has."""
    return threads_within(get_worker().state.nthreads, n_jobs)
