"""MNIST by the classic recipe and by the defaults, and the wait for the first kernels."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

from benchmarks import datasets
from benchmarks.duels import beside, duel, fit_duel, tabulate
from benchmarks.fits import our_fit
from benchmarks.options import Options
from benchmarks.peers import numpy_rows
from benchmarks.processes import IRIS, run_fresh
from benchmarks.suites import race
from benchmarks.tables import Row, Seconds, Share, Times, at_least, at_most
from benchmarks.timing import interleaved
from benchmarks.workload import Workload
from ranvier.engines.cpu.runtime import specializer

RECIPE = {
    "loss": "squared_error",
    "output_activation": "logistic",
    "init": "uniform",
    "init_scale": 0.5,
    "fit_intercept": (True, False),
    "alpha": 0,
    "shuffle": False,
    "learning_rate": "harmonic",
    "learning_rate_init": 0.8,
}
ACCURACY_NOISE = 0.003
"""About two standard errors of an accuracy near 98% on 10,000 test rows."""


def recipe(options: Options) -> Iterator[Row]:
    mnist = partial(datasets.images, options.data_path("mnist"), divisor=2550)
    fit = options.scaled(Workload(*mnist("train"), (100,), "logistic", "sgd", batch=1, epochs=40))
    loop = partial(numpy_rows.epoch, fit.X, fit.y, *fit.hidden, RECIPE["learning_rate_init"])
    result = duel(our_fit(fit, **RECIPE), loop, options, "a per-row NumPy loop")
    yield result.per(fit.epochs, 1).faster("an epoch of the MNIST recipe", 30)
    error = Share(1 - result.ours.result.score(*mnist("test")))
    yield {"what": f"test error after {fit.epochs} epochs", **at_most(0.039, error)}


def default(options: Options) -> Iterator[Row]:
    mnist = partial(datasets.images, options.data_path("mnist"))
    fit = options.scaled(Workload(*mnist("train")))
    result = fit_duel(fit, options)
    yield result.faster(f"the default classifier on MNIST, {fit.epochs} epochs", 4)
    ours, theirs = (Share(side.result.score(*mnist("test"))) for side in result[:2])
    row = beside("test accuracy", ours, result.rival, theirs)
    yield row | at_least(theirs - ACCURACY_NOISE, ours)


def compiling(options: Options) -> Iterator[Row]:
    report = "from ranvier.engines.cpu.runtime import jit; print(jit.compile_seconds())"
    script = IRIS.format(module="ranvier") + report
    seconds = statistics.median(run_fresh(script) for _ in range(options.repeats))
    yield {"what": "compiling for a first fit and prediction", **at_most(0.5, Seconds(seconds))}


def exact_shape(options: Options) -> Iterator[Row]:
    def fit_with_delay(seconds: float, fit: Callable) -> None:
        with mock.patch.object(specializer, "SECONDS_PER_KERNEL", seconds):
            fit()

    for name in ("tiny", "online", "dense_rows", "dense_rows+adam", "small", "table"):
        fit = our_fit(race.workload(name, options))
        runs = {"exact": partial(fit_with_delay, 0, fit)}
        runs["general"] = partial(fit_with_delay, math.inf, fit)
        runs["exact"]()  # The first timing waits for this to end its compiling.
        exact, general = (each.seconds for each in interleaved(runs, options.repeats).values())
        row = beside(f"{name}, compiled for its shape", Seconds(exact), "general", Seconds(general))
        yield row | at_least(1, Times(general / exact))


CASES = {"recipe": recipe, "default": default, "compiling": compiling, "exact_shape": exact_shape}
run = partial(tabulate, "Basics", CASES)
