"""Whether the held-out score and the intervals hold on test rows. Fits are those of `tables`."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import mean

import numpy as np

from benchmarks.options import Options
from benchmarks.suites.accuracy.contenders import geometric_mean, measured
from benchmarks.suites.accuracy.splits import Split, chosen_splits
from benchmarks.tables import Number, Row, Share, Table, show_progress

COVERAGES = (0.5, 0.8, 0.9, 0.95)


def estimate(options: Options) -> Iterator[Table]:
    for effort in options.efforts:
        rows = [_estimate(split, effort) for split in chosen_splits(options)]
        overall = Number(geometric_mean([row["test / held-out"] for row in rows]))
        yield Table(
            f"Held-out error against test error, {effort}",
            [*rows, {"table": "geometric mean", "test / held-out": overall}],
            "Below 1, the estimate is cautious: a held-out row has only one fold's members.",
        )


def _estimate(split: Split, effort: str) -> Row:
    result = measured(effort, split)
    scores = result.model.held_out_.scores
    metric = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[split.task]
    error = 1 - scores[metric] if split.task == "binary" else scores[metric]
    row = {"table": split.table, "split": split.number, "held-out": Number(error)}
    row |= {"test": Number(result.error), "test / held-out": Number(result.error / error)}
    show_progress(row)
    return row


def coverage(options: Options) -> Iterator[Table]:
    splits = [split for split in chosen_splits(options) if split.is_regression]
    for effort in options.efforts if splits else ():
        rows = [_coverage(split, effort) for split in splits]
        names = [str(Share(each)) for each in COVERAGES]
        overall = {name: Share(mean(row[name] for row in rows)) for name in names}
        yield Table(f"Test rows inside intervals, {effort}", [*rows, {"table": "mean"} | overall])


def _coverage(split: Split, effort: str) -> Row:
    model, row = measured(effort, split).model, {"table": split.table, "split": split.number}
    for wanted in COVERAGES:
        low, high = model.predict_interval(split.X_test, wanted).T
        row[str(Share(wanted))] = Share(np.mean((low <= split.y_test) & (split.y_test <= high)))
    show_progress(row)
    return row
