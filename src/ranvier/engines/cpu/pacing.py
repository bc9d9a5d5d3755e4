"""Whether helper threads pay just now. It is measured, since the answer changes no result.

Two cores of a virtual machine were seen to pass a cache line in 50 ns at some times and 200 ns at
others, which turned a small network's gain of 1.4x from a second thread into a loss of 1.4x. Other
processes that want the cores have the same effect.
"""

from __future__ import annotations

import math

TRIALS_APART = 80
"""In lengths of a trial, so that trying the slower way costs little."""


class Pacer:
    def __init__(self, threads: int, chunks_in_run: int, chunks_in_trial: int) -> None:
        """With no chunks in a trial, all the threads are always used."""
        self.threads, self.chunks_in_run = threads, chunks_in_run
        self._trial = chunks_in_trial if threads > 1 else 0
        self._seconds = {threads: math.inf, 1: math.inf}
        # A way is tried twice, and the second time counts: the first fills the caches.
        self._planned = [threads, threads, 1, 1]
        self._until_trial = TRIALS_APART * self._trial

    def next_run(self) -> tuple[int, int]:
        """How many threads to use, and for at most how many chunks."""
        if not self._trial:
            return self.threads, self.chunks_in_run
        faster, slower = sorted(self._seconds, key=self._seconds.__getitem__)
        if self._until_trial <= 0:
            self._planned, self._until_trial = [slower, slower], TRIALS_APART * self._trial
        if self._planned:
            return self._planned.pop(0), self._trial
        return faster, min(self.chunks_in_run, self._until_trial)

    def note(self, threads: int, chunks: int, seconds: float) -> None:
        self._seconds[threads] = seconds / chunks
        self._until_trial -= chunks
