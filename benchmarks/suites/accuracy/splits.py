"""The real tables, split and scored as `peers.csv` was."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.options import Options

TEST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Split:
    table: str
    number: int
    task: str
    """One of binary, multiclass and regression."""
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    is_whole: bool = False
    """Whether it has all of a real table's rows, so that recorded errors apply."""
    is_future: bool = False
    """Whether the test rows are the latest, by the column `date`."""

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def text_columns(self) -> list[str]:
        return [name for name in self.X if not pd.api.types.is_numeric_dtype(self.X[name])]

    def error_of(self, model, X_test: pd.DataFrame) -> float:
        """1 - ROC AUC, the log loss, or the RMSE."""
        if self.is_regression:
            return root_mean_squared_error(self.y_test, model.predict(X_test))
        p = model.predict_proba(X_test)
        if self.task == "binary":
            return 1 - roc_auc_score(self.y_test, p[:, 1])
        # A sample may lack a rare class, which then has no column.
        given = (p * (self.y_test[:, None] == np.unique(self.y))).sum(axis=1)
        return float(-np.log(np.maximum(given, np.finfo(float).eps)).mean())


def chosen_splits(
    options: Options, rows: int | None = None, collections: Sequence[str] = ("tabular",)
) -> list[Split]:
    """With `rows`, training is on as much as a table of that size would give. The test rows are
    still those of the whole table, which makes for a steadier score."""
    folders = [options.data_path(name) for name in collections]
    known = [pd.read_csv(path)["name"] for path in options.data.glob("*/index.csv")]
    if unknown := set(options.tables or ()).difference(*known):
        raise SystemExit(f"no table {min(unknown)}: choose from {', '.join(pd.concat(known))}")
    return [
        _split(folder, each.name, each.task, number, size, getattr(each, "kind", "") == "future")
        for folder in folders
        for each in pd.read_csv(folder / "index.csv").itertuples()
        if each.name in (options.tables or [each.name])
        for size in [options.rows(min(rows or np.inf, each.rows))]
        for number in options.splits
    ]


@cache
def _split(folder: Path, name: str, task: str, number: int, size: int, is_future: bool) -> Split:
    frame = pd.read_csv(folder / f"{name}.csv.gz")
    y = frame.pop(frame.columns[-1]).to_numpy()
    if task != "regression":
        y = np.unique(y, return_inverse=True)[1]
    strata = None if task == "regression" else y
    training, test = train_test_split(
        np.arange(len(y)), test_size=TEST_SHARE, random_state=number, stratify=strata
    )
    if is_future:  # Each split ends a tenth earlier.
        kept = round(len(y) * (1 - 0.1 * number))
        training, test = np.split(np.arange(kept), [kept - round(kept * TEST_SHARE)])
    if not (is_whole := size >= len(y)):
        training = training[: round(size * (1 - TEST_SHARE))]
    X, X_test = frame.iloc[training], frame.iloc[test]
    return Split(name, number, task, X, y[training], X_test, y[test], is_whole, is_future)
