"""When to save a checkpoint: at intervals, and before a signal ends the training."""

from __future__ import annotations

import signal
import threading
import warnings
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

import numpy as np

from ranvier.training.snapshots import Snapshot

SHORTEST_INTERVAL, INTERVAL_IN_SAVES = 30.0, 100
"""Unless told otherwise, wait this many seconds, or as many times as long as the last save took."""


class CheckpointWarning(UserWarning):
    """A checkpoint could not be saved. The last one stands, and training goes on."""


class Keeper:
    """Within `with`, SIGTERM and Ctrl-C wait for the next save, and make it due."""

    def __init__(
        self,
        saved: Mapping[str, Snapshot],
        write: Callable[[dict[str, Snapshot]], object],
        interval: float | None = None,
    ) -> None:
        self.saved, self._write, self._interval = dict(saved), write, interval
        fit = self.saved.pop("fit", None)
        self.resumes = fit is not None
        self._seed: int | None = fit["seed"] if fit else None
        self.seconds_before: float = fit["seconds"] if fit else 0.0
        self.is_finished: bool = fit["finished"] if fit else False
        self._handlers: dict[int, Any] = {}
        self._signals: list[int] = []

    def __enter__(self) -> Keeper:
        self._began = perf_counter()
        self._due = self._began + (SHORTEST_INTERVAL if self._interval is None else self._interval)
        self._catch_signals()
        return self

    def __exit__(self, *error: object) -> None:
        self._release_signals()

    def seed_for(self, random_state: object) -> int | None:
        """For a fit that was given no `random_state`, a seed that is the same in every attempt."""
        if random_state is not None:
            return None
        if self._seed is None:  # From the generator that such a fit would otherwise use.
            self._seed = int(np.random.randint(2**31 - 1))  # noqa: NPY002
        return self._seed

    def resuming_words(self, path: object) -> str:
        if self.is_finished:
            return f"the checkpoint {path} holds this fit, already finished"
        return f"carrying on from {path}, after {self.seconds_before:,.0f} s of training"

    def is_due(self) -> bool:
        return bool(self._signals) or perf_counter() >= self._due

    def save(self, take: Callable[[], dict[str, Snapshot]], finished: bool = False) -> None:
        """Write what `take` gives. Then any signal that was kept waiting has its effect."""
        began = perf_counter()
        seconds = self.seconds_before + began - self._began
        try:
            self._write(
                {"fit": {"seed": self._seed, "seconds": seconds, "finished": finished}} | take()
            )
        except OSError as error:
            message = f"The checkpoint {error.filename} stays as it was: {error.strerror}."
            warnings.warn(message, CheckpointWarning, stacklevel=2)
        now = perf_counter()
        usual = max(SHORTEST_INTERVAL, INTERVAL_IN_SAVES * (now - began))
        self._due = now + (usual if self._interval is None else self._interval)
        if self._signals:
            self._release_signals()
            self._catch_signals()  # The program's own handler has chosen to carry on.

    def _catch_signals(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return  # Python lets no other thread have them.
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._handlers[number] = signal.signal(number, self._hold)

    def _hold(self, number: int, frame: object) -> None:
        is_second_ctrl_c = number == signal.SIGINT and number in self._signals
        if number not in self._signals:
            self._signals.append(number)
        if is_second_ctrl_c:
            self._release_signals()

    def _release_signals(self) -> None:
        handlers, self._handlers = self._handlers, {}
        for number, handler in handlers.items():
            signal.signal(number, handler)
        waiting, self._signals = self._signals, []
        for number in waiting:
            if not callable(handlers[number]):
                raise SystemExit(128 + number)  # As shells report it, but after cleaning up.
            handlers[number](number, None)
