"""`predict_proba` and `partial_fit`, with the same weights in every contender."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.base import clone

from benchmarks import datasets
from benchmarks.duels import duel
from benchmarks.fits import our_fit
from benchmarks.machine import CORES, fewer_threads
from benchmarks.options import Options
from benchmarks.peers.sklearn_fit import on_best_threads
from benchmarks.tables import Row
from benchmarks.timing import least_seconds
from benchmarks.workload import Workload
from ranvier import MLPRegressor

CALLS = 2000


def _models(rows: int):
    table = Workload(*datasets.synthetic(rows, 54, 7), epochs=1)
    ours = our_fit(table.head(2000))()
    return table.X, ours, ours.to_sklearn()


def _agreeing_duel(ours, theirs, options: Options, rival: str = "scikit-learn"):
    np.testing.assert_allclose(ours(), theirs(), atol=1e-5)  # This warms both, too.
    return duel(ours, theirs, options, rival)


def one_row(options: Options) -> Iterator[Row]:
    X, *models = _models(CALLS)
    rows = list(X[:, None])
    ours, theirs = (lambda model=model: list(map(model.predict_proba, rows)) for model in models)
    result = _agreeing_duel(ours, on_best_threads(theirs), options).per(CALLS)
    yield result.faster("predict_proba of 1 x 54, (100,)", 10)


def partial_fit(options: Options) -> Iterator[Row]:
    X = np.random.default_rng(0).normal(size=(CALLS, 10))
    calls = list(zip(X[:, None], X.sum(1, keepdims=True), strict=True))
    ours = MLPRegressor(hidden_layer_sizes=(32,), random_state=0)

    def learn(model) -> np.ndarray:
        for row, target in calls:
            model.partial_fit(row, target)
        return model.predict(X[:100])

    theirs = on_best_threads(lambda: learn(ours.to_sklearn()))
    result = _agreeing_duel(lambda: learn(clone(ours)), theirs, options).per(CALLS)
    yield result.faster("partial_fit of 1 x 10, (32,)", 20)


def million_rows(options: Options) -> Iterator[Row]:
    X, ours, theirs = _models(options.rows(1_000_000))
    what, predict = f"predict_proba of {len(X):,} x 54, (100,)", partial(ours.predict_proba, X)
    peer = on_best_threads(partial(theirs.predict_proba, X))
    yield _agreeing_duel(predict, peer, options).faster(what, 3)
    yield _agreeing_duel(predict, _onnx_runtime(theirs, X), options, "ONNX Runtime").faster(what, 1)


def _onnx_runtime(model, X: np.ndarray):
    """At its best thread count and block of rows, giving a plain array of probabilities alone."""
    import onnxruntime
    from skl2onnx import to_onnx
    from skl2onnx.helpers.onnx_helper import select_model_inputs_outputs

    graph = to_onnx(model, X[:1], options={"zipmap": False})
    graph = select_model_inputs_outputs(graph, "probabilities").SerializeToString()

    def predict(runtime, block: int) -> np.ndarray:
        parts = [runtime.run(None, {"X": X[i : i + block]})[0] for i in range(0, len(X), block)]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    ways = []
    for threads in (CORES, *fewer_threads()):
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        settings.log_severity_level = 3  # It would report each constant of the labels that we cut.
        runtime = onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"])
        ways += [partial(predict, runtime, block) for block in (len(X), 4096)]
    return min(ways, key=lambda way: least_seconds(way, budget=0))
