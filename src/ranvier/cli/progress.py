"""The epochs as they go, on standard error: a bar on a terminal, and plain lines in a pipe."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ranvier.cli.terminal import say


@contextmanager
def epoch_display(epochs: int) -> Iterator[Callable[[int, str], None]]:
    """Gives a function to call with each epoch's number and figures."""
    if not sys.stderr.isatty():
        yield lambda number, figures: say(f"epoch {number:{len(str(epochs))}}  {figures}")
        return

    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("epoch {task.completed}/{task.total}"),
        progress.BarColumn(bar_width=20),
        progress.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True),
    ) as bar:
        task = bar.add_task("", total=epochs)
        yield lambda number, figures: bar.update(task, completed=number, description=figures)
