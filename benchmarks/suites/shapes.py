"""Random shapes, which no kernel was tuned to, against the fastest peer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks import datasets
from benchmarks.contest import Entry, contest
from benchmarks.options import Options
from benchmarks.tables import Table
from benchmarks.workload import Workload

CASES = tuple(f"shape{number}" for number in range(1, 17))

# Rough costs to a peer. They size a fit at about a second, and alike on every machine.
SECONDS_PER_FLOP, SECONDS_PER_WEIGHT_UPDATE, SECONDS_PER_LAYER_STEP = 1.2e-11, 1e-9, 3e-5
MOST_ROWS, MOST_CELLS = 50_000, 30_000_000


def draw(seed: int, number: int, options: Options) -> Workload:
    random = np.random.default_rng([seed, number])

    def between(low: int, high: int) -> int:
        """Even on a log scale, so that small sizes come up as often as large ones."""
        return int(math.exp(random.uniform(math.log(low), math.log(high + 1))))

    features, classes, batch = between(3, 5000), between(3, 500), between(1, 3000)
    typical_width = between(8, 700)
    hidden = tuple(
        between(typical_width // 2, typical_width * 3 // 2) for _ in range(between(1, 8))
    )
    activation = str(random.choice(["relu", "relu", "tanh", "logistic"]))
    solver = str(random.choice(["adam", "sgd"]))
    momentum = float(random.choice([0, 0.9])) if solver == "sgd" else 0.0
    shape = Workload(
        *datasets.synthetic(classes, features, classes), hidden, activation, solver, batch
    )

    step_seconds = (
        SECONDS_PER_FLOP * shape.flops_per_row * batch
        + SECONDS_PER_WEIGHT_UPDATE * shape.n_weights
        + SECONDS_PER_LAYER_STEP * (len(hidden) + 1)
    )
    rows_in_a_second = batch / step_seconds
    rows = options.rows(min(rows_in_a_second / 4, MOST_ROWS, MOST_CELLS / features))
    X, y = datasets.synthetic(max(rows, batch, 2 * classes), features, classes, seed)
    epochs = options.epochs(max(round(rows_in_a_second * options.rows_scale / len(X)), 1))
    return replace(shape, X=X, y=y, epochs=epochs, momentum=momentum)


def run(options: Options) -> Iterator[Table]:
    entries = (
        Entry(name, draw(options.seed, CASES.index(name), options), floor=1.1)
        for name in options.chosen(CASES)
    )
    return contest(f"Random shapes, seed {options.seed}", entries, 3, options)
