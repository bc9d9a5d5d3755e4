"""scikit-learn, at the best number of BLAS threads."""

from collections.abc import Callable

from sklearn.neural_network import MLPClassifier
from threadpoolctl import ThreadpoolController

from benchmarks.machine import CORES, fewer_threads
from benchmarks.timing import least_seconds
from benchmarks.workload import Workload


def tweaks(workload: Workload) -> list[dict]:
    return [{"threads": threads} for threads in fewer_threads()]


def prepare(workload: Workload, threads: int = CORES) -> Callable:
    arguments = workload.arguments()
    return _on(threads, lambda: MLPClassifier(**arguments).fit(workload.X, workload.y))


def on_best_threads(run: Callable, trial: Callable | None = None) -> Callable:
    """For work that is no plain fit. A `trial` is a shorter run to choose by."""
    counts = (CORES, *fewer_threads())
    seconds = least_seconds(*(_on(threads, trial or run) for threads in counts), budget=0)
    return _on(counts[seconds.index(min(seconds))], run)


def _on(threads: int, run: Callable) -> Callable:
    return ThreadpoolController().wrap(limits=threads, user_api="blas")(run)
