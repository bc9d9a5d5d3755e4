"""Showing training go by: a bar on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ranvier.training.state import Epoch


def print_line(epoch: Epoch) -> None:
    """In scikit-learn's format, which scripts parse."""
    print(f"Iteration {epoch.number}, loss = {epoch.loss:.8f}", flush=True)
    if epoch.validation_score is not None:
        print(f"Validation score: {epoch.validation_score:f}", flush=True)


@contextmanager
def show_progress(epochs: int) -> Iterator[Callable[[Epoch], None]]:
    """Gives the function to call after each of at most `epochs` epochs."""
    if epochs == 1 or not sys.stdout.isatty():
        yield print_line
        return

    from rich import progress  # Slow to import, and most fits show nothing.

    with progress.Progress(
        progress.TextColumn("epoch"),
        progress.MofNCompleteColumn(),
        progress.BarColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.description}"),
    ) as bar:
        task = bar.add_task("", total=epochs)

        def advance(epoch: Epoch) -> None:
            figures = f"loss {epoch.loss:.5g}"
            if epoch.validation_score is not None:
                figures += f"  validation {epoch.validation_score:.5g}"
            bar.update(task, completed=epoch.number, description=figures)

        yield advance


@contextmanager
def show_fraction() -> Iterator[Callable[[float, float | None], None]]:
    """Gives the function to call with the share of the work done, and the seconds left."""

    def words(seconds_left: float | None) -> str:
        return "" if seconds_left is None else f"about {seconds_left:.0f} s left"

    if not sys.stdout.isatty():
        shown = 0

        def print_tenths(fraction: float, seconds_left: float | None) -> None:
            nonlocal shown
            if int(10 * fraction) > shown:
                shown = int(10 * fraction)
                print(f"Training: {fraction:.0%}, {words(seconds_left)}", flush=True)

        yield print_tenths
        return

    from rich import progress

    columns = progress.BarColumn(), progress.TaskProgressColumn(), "{task.description}"
    with progress.Progress("training", *columns) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, left: bar.update(task, completed=done, description=words(left))
