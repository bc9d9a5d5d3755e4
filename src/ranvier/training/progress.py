"""How far training has come, and the one display of it: a bar on a terminal, or else lines."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from ranvier.messages import Note, ignore

if TYPE_CHECKING:
    from ranvier.features.encoders import Encoder
    from ranvier.training.state import Epoch

SECONDS_BETWEEN_BARS, LEAST_SECONDS_BETWEEN_LINES = 0.1, 1.0


class Progress(NamedTuple):
    fraction: float
    """The fraction of the training that is done, from 0 to 1. It never falls."""
    seconds_left: float | None
    """None until there is something to go by."""
    epoch: Epoch | None = None
    """A single network's latest whole epoch. None before the first, and for an ensemble."""


@dataclass(frozen=True)
class Listener:
    """What a fit tells whoever waits for it. All calls come on the thread that called `fit`."""

    note: Note = ignore
    """Told of each decision or doubt that the user might not expect."""
    inputs: Callable[[Encoder], object] = ignore
    """Told once, before training, how the columns or images are read."""
    progress: Callable[[Progress], object] = ignore
    """Told about ten times a second by an ensemble, and after each epoch by a single network."""


@dataclass
class ProgressTracker:
    """Turns the fraction of the work done into `Progress`. Times are those of `perf_counter`."""

    listener: Callable[[Progress], object] | None
    began: float
    end: float = math.inf
    _latest: Progress = Progress(0.0, None)  # noqa: RUF009

    def report(self, fraction: float, epoch: Epoch | None = None) -> None:
        if self.listener is None:
            return
        spent, allowed = perf_counter() - self.began, self.end - self.began
        fraction = max(self._latest.fraction, fraction, spent / allowed if allowed > 0 else 1.0)
        fraction = min(fraction, 1.0)
        # The first second goes mostly on compiling, and says little about the rest.
        left = spent / fraction - spent if spent > 1 and fraction else None
        self._latest = Progress(fraction, left, epoch or self._latest.epoch)
        self.listener(self._latest)

    def is_out_of_time(self) -> bool:
        return perf_counter() >= self.end


def describe_epoch(epoch: Epoch) -> str:
    figures, score = f"epoch {epoch.number}  loss {epoch.loss:.4g}", epoch.validation_score
    return figures if score is None else f"{figures}  validation {score:.4g}"


class ProgressDisplay(ExitStack):
    """A context manager, to be called with each `Progress`.

    It writes to `file`, by default standard output. `describe` is called only for the epochs that
    are shown. With `line_per_epoch`, the lines are scikit-learn's, which scripts parse.
    """

    def __init__(
        self,
        file: TextIO | None = None,
        describe: Callable[[Epoch], str] = describe_epoch,
        line_per_epoch: bool = False,
    ) -> None:
        super().__init__()
        self._file, self._describe = file or sys.stdout, describe
        self._line_per_epoch, self._on_terminal = line_per_epoch, self._file.isatty()
        self._started, self._due = perf_counter(), 0.0
        self._latest, self._is_shown = Progress(0.0, None), True

    def __call__(self, progress: Progress) -> None:
        before, self._latest = self._latest, progress
        # Training that is over at its first report, as partial_fit's is, gets no bar.
        has_bar = self._on_terminal and (self._due or progress.fraction < 1)
        if self._line_per_epoch and not has_bar:
            if progress.epoch and progress.epoch is not before.epoch:
                self._print_epoch(progress.epoch)
            return
        spent = perf_counter() - self._started
        self._is_shown = spent >= self._due or progress.fraction == 1 > before.fraction
        if self._is_shown:
            self._show(progress)
            between_lines = max(LEAST_SECONDS_BETWEEN_LINES, spent / 10)
            self._due = spent + (SECONDS_BETWEEN_BARS if self._on_terminal else between_lines)

    def __exit__(self, *error: Any) -> None:
        if self._on_terminal and not self._is_shown and not any(error):
            self._show(self._latest._replace(seconds_left=None))
        super().__exit__(*error)

    def _print_epoch(self, epoch: Epoch) -> None:
        print(f"Iteration {epoch.number}, loss = {epoch.loss:.8f}", file=self._file, flush=True)
        if epoch.validation_score is not None:
            print(f"Validation score: {epoch.validation_score:f}", file=self._file, flush=True)

    def _show(self, progress: Progress) -> None:
        fraction, seconds_left, epoch = progress
        parts = [self._describe(epoch)] if epoch else []
        if seconds_left:  # A single network may stop early.
            parts.append(f"{'at most' if epoch else 'about'} {_duration(seconds_left)} left")
        if self._on_terminal:
            self._bar.update(
                self._bar.task_ids[0], completed=fraction, description="  ".join(parts)
            )
        else:
            print("  ".join([f"Training: {fraction:.0%}", *parts]), file=self._file, flush=True)

    @cached_property
    def _bar(self) -> Any:
        from rich import console, progress  # Slow to import, and most fits show nothing.

        bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(file=self._file),
        )
        bar.add_task("", total=1)
        return self.enter_context(bar)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
