"""Whether the held-out score and the intervals hold on test rows. Fits are those of `tables` and
`varied`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.options import Options
from benchmarks.suites.accuracy.contenders import measured
from benchmarks.suites.accuracy.splits import Split, chosen_splits
from benchmarks.tables import Number, Row, Share, Table, show_progress

COVERAGES = (0.5, 0.8, 0.9, 0.95)
BOTH = ("tabular", "varied")


def estimate(options: Options, copies: int = 1) -> Iterator[Table]:
    splits = [split for split in chosen_splits(options, collections=BOTH) if not split.is_future]
    if copies > 1:
        splits = [replace(s, X=pd.concat([s.X] * copies), y=np.tile(s.y, copies)) for s in splits]
    for effort in options.efforts if splits else ():
        rows = [_estimate(split, effort) for split in splits]
        within = Share(np.mean([abs(row["apart"]) <= 2 for row in rows]))
        yield Table(
            f"Held-out score against the test rows', {effort}" + ", rows doubled" * (copies > 1),
            [*rows, {"table": "within two", "apart": within}],
            "Log loss or RMSE. `apart` is in standard errors of their difference, and is above 0 "
            "where the held-out score is cautious.",
        )


def doubled(options: Options) -> Iterator[Table]:
    """Each training row is there twice."""
    return estimate(options, copies=2)


def _estimate(split: Split, effort: str) -> Row:
    model = measured(effort, split).model
    if split.is_regression:
        losses = (split.y_test - model.predict(split.X_test)) ** 2
        test = math.sqrt(losses.mean())
        losses = losses / (2 * test)  # So that they vary as the root does.
    else:
        p = model.predict_proba(split.X_test) * (split.y_test[:, None] == model.classes_)
        losses = -np.log(np.maximum(p.sum(axis=1), 1e-15))
        test = losses.mean()
    error = math.hypot(losses.std() / math.sqrt(len(losses)), model.held_out_.standard_error)
    row = {"table": split.table, "split": split.number, "held-out": Number(model.held_out_score_)}
    row |= {"test": Number(test), "apart": Number((model.held_out_score_ - test) / error)}
    show_progress(row)
    return row


def coverage(options: Options) -> Iterator[Table]:
    splits = [split for split in chosen_splits(options, collections=BOTH) if split.is_regression]
    for effort in options.efforts if splits else ():
        inside = {split: _inside(split, effort) for split in splits}
        rows = [{"table": s.table, "split": s.number} | _shares([inside[s]]) for s in splits]
        for title, is_future in (("all at random", False), ("all of the future", True)):
            if pooled := [inside[split] for split in splits if split.is_future == is_future]:
                rows.append({"table": title} | _shares(pooled))
        yield Table(f"Test rows inside intervals, {effort}", rows)


def _inside(split: Split, effort: str) -> np.ndarray:
    """By row and coverage."""
    model, y = measured(effort, split).model, split.y_test
    bounds = (model.predict_interval(split.X_test, wanted).T for wanted in COVERAGES)
    return np.transpose([(low <= y) & (y <= high) for low, high in bounds])


def _shares(inside: list[np.ndarray]) -> Row:
    shares = np.concatenate(inside).mean(axis=0)
    return {str(Share(asked)): Share(share) for asked, share in zip(COVERAGES, shares, strict=True)}
