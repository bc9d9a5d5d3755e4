"""Whole jobs, where importing, compiling and sharing the cores count."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from joblib.externals.loky import get_reusable_executor
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from benchmarks.duels import beside, duel
from benchmarks.machine import CORES
from benchmarks.options import Options
from benchmarks.peers.sklearn_fit import on_best_threads
from benchmarks.processes import IRIS, run_fresh
from benchmarks.tables import Number, Row, Seconds, at_most
from benchmarks.workload import SEED
from ranvier import MLPClassifier

GRID = {
    "hidden_layer_sizes": [(32,), (50,), (100,), (64, 64), (128, 50)],
    "alpha": [1e-4, 1e-2],
}
"""Ten settings, which five folds make 50 fits."""

COUNT_KERNELS = """
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from ranvier import MLPClassifier
from ranvier.engines.cpu.runtime import jit

X, y = load_digits(return_X_y=True)
GridSearchCV(MLPClassifier(max_iter=1), {grid}, refit=False).fit(X.astype("float32") / 16, y)
print(jit.compiled_count())
"""


def first_script(options: Options) -> Iterator[Row]:
    modules = ("ranvier", "sklearn.neural_network")
    result = duel(*(partial(run_fresh, IRIS.format(module=name)) for name in modules), options)
    longer = Seconds(result.ours.seconds - result.theirs.seconds)
    yield result.row("a first script on Iris: time more") | at_most(0.15, longer)


def grid_search(options: Options) -> Iterator[Row]:
    X, y = load_digits(return_X_y=True)
    X, epochs = X.astype("float32") / 16, options.epochs(50)

    def search(estimator: type, jobs: int, epochs: int = epochs) -> GridSearchCV:
        model = estimator(max_iter=epochs, n_iter_no_change=epochs, random_state=SEED)
        return GridSearchCV(model, GRID, n_jobs=jobs, refit=False).fit(X, y)

    for jobs in (1, -1, 4 * CORES):
        estimators = MLPClassifier, neural_network.MLPClassifier
        ours, theirs = (partial(search, estimator, jobs) for estimator in estimators)
        ours(epochs=1)  # Starts the workers, and has them import and compile.
        theirs = on_best_threads(theirs, trial=partial(theirs, epochs=1))
        crowd = " (oversubscribed)" if jobs > CORES else ""
        what = f"50 fits of {epochs} epochs on digits, n_jobs={jobs}{crowd}"
        yield duel(ours, theirs, options).faster(what, 5)
    get_reusable_executor().shutdown()

    one_setting = {name: values[-1:] for name, values in GRID.items()}
    whole, one = (Number(run_fresh(COUNT_KERNELS.format(grid=g))) for g in (GRID, one_setting))
    yield beside("kernels compiled in a search", whole, "one setting", one) | at_most(one, whole)
