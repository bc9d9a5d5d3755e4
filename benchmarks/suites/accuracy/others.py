"""A smooth function, pictures, a large table, and one row at a time."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.duels import beside, duel
from benchmarks.options import Options
from benchmarks.suites.accuracy.contenders import catboost, measured
from benchmarks.suites.accuracy.splits import TEST_SHARE, Split, chosen_splits
from benchmarks.tables import Bytes, Number, Row, Seconds, Share, at_most
from benchmarks.timing import timed
from ranvier import AutoClassifier
from ranvier.storage.idx import read_idx_folder

CALLS = 200
MIXED_TABLES = ("credit_g", "adult", "california_housing")


def borehole(unit: np.ndarray) -> np.ndarray:
    """The flow of water through a borehole: a standard test function of eight inputs."""
    low = np.array([0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045])
    bore, reach, upper, head, lower, foot, length, conductivity = (low + unit * (high - low)).T
    log_ratio = np.log(reach / bore)
    resistance = 1 + 2 * length * upper / (log_ratio * bore**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (head - foot) / (log_ratio * resistance)


def waves(unit: np.ndarray) -> np.ndarray:
    """Every input matters, and each only together with others."""
    a, b, c, d, e, f, g, h = (2 * unit - 1).T
    return np.sin(2 * (a + b * c)) + np.exp(-((d - e) ** 2) - f**2) + g * np.cos(2 * h + a)


def smooth(options: Options) -> Iterator[Row]:
    X = pd.DataFrame(np.random.default_rng(0).random((options.rows(20_000), 8))).add_prefix("x")
    cut = round(len(X) * (1 - TEST_SHARE))
    for function in (waves, borehole):
        y = function(X.to_numpy())
        split = Split(function.__name__, 0, "regression", X[:cut], y[:cut], X[cut:], y[cut:])
        ours, theirs = (measured(name, split).error for name in ("default", "catboost"))
        row = beside(f"RMSE on {split.table}", Number(ours), "CatBoost", Number(theirs))
        yield row | at_most(0.1, Number(ours / theirs))


def _pictures(
    folder: Path, options: Options, most_error: float, most_seconds: float, **arguments
) -> Iterator[Row]:
    data = read_idx_folder(folder)
    pictures, labels = (each[: options.rows(len(each))] for each in data.train)
    seconds, model = timed(
        partial(AutoClassifier(random_state=0, **arguments).fit, pictures, labels)
    )
    yield {"what": "test error", **at_most(most_error, Share(1 - model.score(*data.test)))}
    held_out = Share(1 - model.held_out_.scores["accuracy"])
    yield {"what": f"error on {model.held_out_.rows:,} held-out rows", "measured": held_out}
    yield {"what": "time to fit", **at_most(most_seconds, Seconds(seconds))}


def mnist(options: Options) -> Iterator[Row]:
    return _pictures(options.data_path("mnist"), options, 0.013, 20)


def mnist_augmented(options: Options) -> Iterator[Row]:
    return _pictures(options.data_path("mnist"), options, 0.006, 120, augment=True)


def mnist_best(options: Options) -> Iterator[Row]:
    return _pictures(options.data_path("mnist"), options, 0.0045, 600, augment=True, effort="best")


def fashion_mnist(options: Options) -> Iterator[Row]:
    return _pictures(options.fashion_path(), options, 0.1, 30)


def large_table(options: Options) -> Iterator[Row]:
    """Forty columns of numbers, some with gaps, five of whole numbers and five of text."""
    X, y = datasets.synthetic(options.rows(1_000_000), 50, 2)
    frame = pd.DataFrame(X, dtype=float).add_prefix("x")
    for name in frame.columns[:5]:
        frame[name] = frame[name].mask(frame[name] > 2)
    for name in frame.columns[40:45]:
        frame[name] = (frame[name] * 3).round().astype(int)
    for name, spread in zip(frame.columns[45:], (1, 3, 10, 30, 300), strict=True):
        frame[name] = "c" + (frame[name] * spread).round().astype(int).astype(str)
    tracemalloc.start()
    try:
        seconds, model = timed(partial(AutoClassifier(random_state=0).fit, frame, y))
        peak = Bytes(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    what = f"{len(frame):,} rows of 50 columns"
    yield {"what": f"{what}: time, while tracing memory", **at_most(300, Seconds(seconds))}
    yield {"what": f"{what}: peak allocated beyond the frame", **at_most(2e9, peak)}
    yield {"what": f"{what}: held-out log loss", "measured": Number(model.held_out_score_)}


def raw_row(options: Options) -> Iterator[Row]:
    """Unless tables are named, it runs on a few that have text. CatBoost's text is filled in."""
    for split in chosen_splits(options, 2000):
        if split.number == options.splits[0] and (options.tables or split.table in MIXED_TABLES):
            method = "predict" if split.is_regression else "predict_proba"
            ours, theirs = (
                getattr(measured(n, split).model, method) for n in ("default", "catboost")
            )
            row, filled = split.X_test[:1], catboost(split)[1](split.X_test[:1])
            forms = {
                "a frame": (row, filled),
                "an array": (row.to_numpy(), filled.to_numpy()),
                "a dict (CatBoost: a list)": (
                    row.to_dict("records")[0],
                    filled.to_numpy().tolist(),
                ),
            }
            for form, (one, other) in forms.items():
                result = duel(_repeat(ours, one), _repeat(theirs, other), options, "CatBoost")
                yield result.per(CALLS).faster(f"a row of {split.table} as {form}", 1)


def _repeat(predict, row):
    return lambda: [predict(row) for _ in range(CALLS)]
