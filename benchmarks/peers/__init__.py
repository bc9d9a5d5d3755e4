"""The libraries that we race, each tuned to the workload before it is timed.

A peer is a module with two functions. `prepare(workload, **settings)` does what is left out of the
timing, and returns a function that trains afresh and gives the model or its last loss.
`tweaks(workload)` lists the settings worth trying. The GPU's peers list `VARIANTS` instead,
which are all raced.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from benchmarks.timing import is_faster
from benchmarks.workload import Workload

TRIAL_FLOPS = 3e10


def at_its_best(peer: str, workload: Workload) -> tuple[Callable[[], Any], dict[str, Any]]:
    """Try each tweak on a short fit and keep those that help. Gives the fit and its settings."""
    module = importlib.import_module(f"{__name__}.{peer}_fit")
    trial = replace(workload, epochs=math.ceil(workload.epochs / 10))
    trial = trial.head(int(TRIAL_FLOPS / workload.flops_per_row))
    best: dict[str, Any] = {}
    holder = module.prepare(trial)
    for tweak in module.tweaks(workload):
        challenger = module.prepare(trial, **best | tweak)
        if is_faster(challenger, holder):
            best, holder = best | tweak, challenger
    return module.prepare(workload, **best), best
