"""The pool of worker threads, and the autotuner that decides whether to use it.

Two cores of a virtual machine were seen to pass a cache line in 50 ns at some times and 250 ns at
others, which can turn a small network's gain from a second thread into a loss. Other processes
that want the cores have the same effect. So the gain is measured as a fit runs, which changes no
result.
"""

from __future__ import annotations

import ctypes
import functools
import math
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

MAX_THREADS = 256


class WorkerPool:
    """One pool for the whole process, so that fits in many threads do not multiply it."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._callers_core = -1

    def submit(self, task: Callable[[int], None], count: int) -> None:
        """Call `task` with 1 to `count`, some time soon. The caller must manage without them."""
        with suppress(RuntimeError):  # The system may have no thread to give.
            while len(self._threads) < count:
                thread = threading.Thread(target=self._serve, name="ranvier", daemon=True)
                thread.start()
                self._threads.append(thread)
                self._callers_core = -1
        if sys.platform == "linux":
            self._steer_away(_system().sched_getcpu())
        for number in range(1, min(count, len(self._threads)) + 1):
            self._tasks.put(functools.partial(task, number))

    def _steer_away(self, core: int) -> None:
        """Linux tends to wake a thread on its waker's core, and a run is over before it moves."""
        if core != self._callers_core:
            self._callers_core = core
            with suppress(OSError):
                allowed = os.sched_getaffinity(0)
                for thread in self._threads:
                    os.sched_setaffinity(thread.native_id or 0, allowed - {core} or allowed)

    def _serve(self) -> None:
        while True:
            self._tasks.get()()


worker_pool = functools.cache(WorkerPool)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=worker_pool.cache_clear)  # A child has none of the threads.


@functools.cache
def _system() -> ctypes.CDLL:
    if sys.platform == "win32":
        return ctypes.WinDLL("kernel32")
    return ctypes.PyDLL(None)


def give_way() -> int:
    """The address of the system's function that offers this core to another thread."""
    function = getattr(_system(), "SwitchToThread" if sys.platform == "win32" else "sched_yield")
    return ctypes.c_size_t.from_buffer(function).value


TRIALS_APART_ALONE, TRIALS_APART_TOGETHER = 1000, 200
"""In lengths of a trial, so that trying the slower way costs little. A lone thread's speed seldom
changes."""
LONGER_TOGETHER = 4
"""Waking a worker can take 0.1 ms, which must not weigh on a trial more than on a real run."""


class Autotuner:
    def __init__(self, threads: int, chunks_in_run: int, chunks_in_trial: int) -> None:
        """With no chunks in a trial, all the threads are always used."""
        self.threads, self.chunks_in_run = threads, chunks_in_run
        self._trial = chunks_in_trial if threads > 1 else 0
        self._seconds = {threads: math.inf, 1: math.inf}
        self._last_way, self._weight = 0, 0
        self._planned = self._trial_of(threads) + self._trial_of(1)
        self._since_slower = 0

    def _trial_of(self, threads: int) -> list[tuple[int, int]]:
        longer = self._trial * (LONGER_TOGETHER if threads > 1 else 1)
        return [(threads, self._trial), (threads, longer)]

    def next_run(self) -> tuple[int, int]:
        """How many threads to use, and for at most how many chunks."""
        if not self._trial:
            return self.threads, self.chunks_in_run
        faster, slower = sorted(self._seconds, key=self._seconds.__getitem__)
        apart = TRIALS_APART_ALONE if slower == 1 else TRIALS_APART_TOGETHER
        left = apart * self._trial - self._since_slower
        if left <= 0 and not self._planned:
            self._planned, self._since_slower = self._trial_of(slower), 0
        if self._planned:
            return self._planned.pop(0)
        return faster, min(self.chunks_in_run, left)

    def note(self, threads: int, chunks: int, seconds: float | None) -> None:
        """Keep a mean over the last few trials' worth, so that a short run has little say."""
        self._since_slower += chunks
        switched, self._last_way = threads != self._last_way, threads
        weight = 0 if switched else self._weight
        if seconds is not None:
            before = self._seconds[threads] * weight if weight else 0
            self._seconds[threads] = (before + seconds) / (weight + chunks)
            weight = min(weight + chunks, LONGER_TOGETHER * self._trial)
        self._weight = 0 if switched else weight  # The first run of a way only fills the caches.
