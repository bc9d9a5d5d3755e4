"""No feature falls off the fast path."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import neural_network

from benchmarks import datasets
from benchmarks.duels import duel, fit_duel, tabulate
from benchmarks.fits import our_fit
from benchmarks.options import Options
from benchmarks.peers.sklearn_fit import on_best_threads
from benchmarks.tables import Row
from benchmarks.workload import SEED, Workload
from ranvier import MLPClassifier, MLPRegressor
from ranvier.formulas import Activation, sin
from ranvier.formulas.activations import ACTIVATIONS

SPEEDUP, COST = 2, 1.5
CLASSIFIER_LOSSES = [
    *({"loss": name} for name in ("hinge", "squared_hinge", "crammer_singer", "focal")),
    {"label_smoothing": 0.1},
    {"loss": "squared_error", "output_activation": "logistic"},
]
REGRESSOR_LOSSES = [
    *({"loss": name} for name in ("poisson", "absolute_error", "huber")),
    {"loss": "quantile", "quantile": (0.1, 0.5, 0.9)},
]


def _table(options: Options, **changes) -> Workload:
    return options.scaled(Workload(*datasets.synthetic(20_000, 54, 7), **changes))


def lbfgs(options: Options) -> Iterator[Row]:
    table = _table(options, solver="lbfgs", epochs=50)
    result = fit_duel(table, options)
    iterations = [side.result.n_iter_ for side in result[:2]]
    yield result.per(*iterations).faster(f"an iteration of lbfgs on {table.size}", SPEEDUP)


def sparse_rows(options: Options) -> Iterator[Row]:
    random = np.random.default_rng(SEED)
    X = sparse.random_array((20_000, 100_000), density=1e-3, dtype=np.float32, rng=random).tocsr()
    y = (X @ random.standard_normal((X.shape[1], 5))).argmax(axis=1)
    table = options.scaled(Workload(X, y, epochs=1))
    yield fit_duel(table, options).faster(f"an epoch at 0.1% density on {table.size}", SPEEDUP)


def partial_fit(options: Options) -> Iterator[Row]:
    table = _table(options)

    def stream(estimator: type, batches: list):
        model = estimator(random_state=SEED).partial_fit(*batches[0], classes=np.unique(table.y))
        return lambda: [model.partial_fit(*batch) for batch in batches]

    for size in (1, 200):
        starts = range(0, table.rows, size)[:500]
        batches = [(table.X[i : i + size], table.y[i : i + size]) for i in starts]
        ours, theirs = stream(MLPClassifier, batches), stream(neural_network.MLPClassifier, batches)
        result = duel(ours, on_best_threads(theirs), options).per(len(batches))
        yield result.faster(f"partial_fit on {size} x 54, (100,)", SPEEDUP)


def early_stopping(options: Options) -> Iterator[Row]:
    table = _table(options, extra={"early_stopping": True})
    yield fit_duel(table, options).faster(f"{table.epochs} epochs on {table.size}", SPEEDUP)


def multilabel(options: Options) -> Iterator[Row]:
    table = _table(options)
    result = fit_duel(replace(table, y=(table.X[:, :20] > 0.5).astype(int)), options)
    yield result.faster(f"20 labels, {table.epochs} epochs on {table.size}", SPEEDUP)


def _against_default(changes: list[dict], options: Options, estimator=MLPClassifier):
    table = _table(options, hidden=(256, 256), epochs=5)
    default = our_fit(table, estimator)
    for change in changes:
        what = ", ".join(
            f"{name}={getattr(value, 'name', value)}" for name, value in change.items()
        )
        rival = f"default {estimator.__name__}"
        result = duel(our_fit(table, estimator, **change), default, options, rival)
        yield result.costs(f"{what} on (256, 256)", COST)


def activations(options: Options) -> Iterator[Row]:
    own = Activation(lambda z: z + sin(z) ** 2, lambda z, a: 1 + sin(2 * z), "(a user's own)")
    others = [name for name in ACTIVATIONS if name != "relu"]
    return _against_default([{"activation": each} for each in (*others, own)], options)


def losses(options: Options) -> Iterator[Row]:
    yield from _against_default(CLASSIFIER_LOSSES, options)
    yield from _against_default(REGRESSOR_LOSSES, options, MLPRegressor)


CASES = {
    "lbfgs": lbfgs,
    "sparse": sparse_rows,
    "partial_fit": partial_fit,
    "early_stopping": early_stopping,
    "multilabel": multilabel,
    "dropout": partial(_against_default, [{"dropout": 0.2}]),
    "activations": activations,
    "losses": losses,
}
run = partial(tabulate, "Features", CASES)
