"""Whether helper threads pay just now. It is measured, since the answer changes no result.

Two cores of a virtual machine were seen to pass a cache line in 50 ns at some times and 250 ns at
others, which can turn a small network's gain from a second thread into a loss. Other
processes that want the cores have the same effect.
"""

from __future__ import annotations

import math

TRIALS_APART_ALONE, TRIALS_APART_TOGETHER = 1000, 200
"""In lengths of a trial, so that trying the slower way costs little. A lone thread's speed seldom
changes."""
LONGER_TOGETHER = 4
"""Waking a helper can take 0.1 ms, which must not weigh on a trial more than on a real run."""


class Pacer:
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
