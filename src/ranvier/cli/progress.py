"""Training as it goes, on standard error: a bar on a terminal, and plain lines in a pipe."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from ranvier.cli.terminal import say

_SECONDS_BETWEEN_BARS, _LEAST_SECONDS_BETWEEN_LINES = 0.1, 1.0


class Display(ExitStack):
    def __init__(self, caveat: str = "") -> None:
        """`caveat` goes before the time that is left."""
        super().__init__()
        self.caveat, self.started = caveat, time.perf_counter()
        self.done, self.due, self.on_terminal = 0.0, -math.inf, sys.stderr.isatty()

    def show(self, done: float, seconds_left: float | None, figures: Callable[[], str]) -> None:
        """`done` runs from 0 to 1. The figures are asked for only if they will be shown."""
        spent = time.perf_counter() - self.started
        if spent < self.due and not done == 1 > self.done:
            return
        self.done = done
        left = f"{self.caveat}{_duration(seconds_left)} left" if seconds_left else ""
        words = "  ".join(filter(None, [figures(), left]))
        if self.on_terminal:
            self._bar.update(self._bar.task_ids[0], completed=done, description=words)
            self.due = spent + _SECONDS_BETWEEN_BARS
        else:
            say(f"{done:4.0%}  {words}".rstrip())
            self.due = spent + max(_LEAST_SECONDS_BETWEEN_LINES, spent / 10)

    @cached_property
    def _bar(self) -> Any:
        from rich import console, progress

        bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
        )
        bar.add_task("", total=1)
        return self.enter_context(bar)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
