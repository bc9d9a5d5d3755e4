"""Fair timing: contenders take turns, each on an idle processor, and medians are kept."""

from __future__ import annotations

import gc
import operator
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

GLANCE, PATIENCE = 0.02, 2.0

SHORT = 0.2
"""A run shorter than this goes twice, and the second counts: waking cold costs a few ms."""


class Timing(NamedTuple):
    seconds: float
    result: Any
    """What the last run returned."""


def settle() -> None:
    """Wait for the last run's worker threads, which spin for a while, to go to sleep."""
    gc.collect()
    for _ in range(round(PATIENCE / GLANCE)):
        used = time.process_time()
        time.sleep(GLANCE)
        if time.process_time() - used < GLANCE / 10:
            return
    raise RuntimeError("an idle thread keeps spinning, and would spoil the next timing")


def timed(run: Callable[[], Any]) -> Timing:
    start = time.perf_counter()
    result = run()
    return Timing(time.perf_counter() - start, result)


def interleaved(runs: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, Timing]:
    """Each run's median time. Taking turns spreads a change in the machine's speed over all."""
    timings: dict[str, list[Timing]] = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            settle()
            first = timed(run)
            timings[name].append(timed(run) if first.seconds < SHORT else first)
    return {
        name: Timing(statistics.median(each.seconds for each in taken), taken[-1].result)
        for name, taken in timings.items()
    }


def least_seconds(*runs: Callable[[], Any], budget: float) -> list[float]:
    """Each run's least time in two turns, or in as many as fit in the budget."""
    settle()
    turns: list[list[float]] = []
    deadline = time.perf_counter() + budget
    while len(turns) < 2 or time.perf_counter() < deadline:
        turns.append([timed(run).seconds for run in runs])
    return [min(seconds) for seconds in zip(*turns, strict=True)]


def is_faster(one: Callable[[], Any], other: Callable[[], Any]) -> bool:
    return operator.lt(*least_seconds(one, other, budget=0.8))
