"""MNIST by the classic recipe and by the defaults, and the wait for the first kernels."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from functools import partial

from benchmarks import datasets
from benchmarks.duels import beside, duel, fit_duel, tabulate
from benchmarks.fits import our_fit
from benchmarks.options import Options
from benchmarks.peers import numpy_rows
from benchmarks.processes import IRIS, run_fresh
from benchmarks.tables import Row, Seconds, Share, at_least, at_most
from benchmarks.workload import Workload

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


CASES = {"recipe": recipe, "default": default, "compiling": compiling}
run = partial(tabulate, "Basics", CASES)
