"""scikit-learn, at the best number of BLAS threads."""

from sklearn.neural_network import MLPClassifier
from threadpoolctl import ThreadpoolController

from benchmarks.machine import fewer_threads
from benchmarks.workload import Workload


def tweaks(workload: Workload) -> list[dict]:
    return [{"threads": threads} for threads in fewer_threads()]


def prepare(workload: Workload, threads: int | None = None):
    pools = ThreadpoolController()

    def fit() -> MLPClassifier:
        with pools.limit(limits=threads, user_api="blas"):
            return MLPClassifier(**workload.arguments()).fit(workload.X, workload.y)

    return fit
