"""The real tables, split and scored as `peers.csv` was."""

from __future__ import annotations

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


def chosen_splits(options: Options, rows: int | None = None) -> list[Split]:
    """With `rows`, training is on as much as a table of that size would give. The test rows are
    still those of the whole table, which makes for a steadier score."""
    folder = options.data_path("tabular")
    index = pd.read_csv(folder / "index.csv", index_col="name")
    if unknown := set(options.tables or ()) - set(index.index):
        raise SystemExit(f"no table {min(unknown)}: choose from {', '.join(index.index)}")
    return [
        _split(folder, name, index.task[name], number, size)
        for name in options.tables or index.index
        for size in [options.rows(min(rows or np.inf, index.rows[name]))]
        for number in options.splits
    ]


@cache
def _split(folder: Path, name: str, task: str, number: int, size: int) -> Split:
    frame = pd.read_csv(folder / f"{name}.csv.gz")
    y = frame.pop(frame.columns[-1]).to_numpy()
    if task != "regression":
        y = np.unique(y, return_inverse=True)[1]
    strata = None if task == "regression" else y
    training, test = train_test_split(
        np.arange(len(y)), test_size=TEST_SHARE, random_state=number, stratify=strata
    )
    if not (is_whole := size >= len(y)):
        training = training[: round(size * (1 - TEST_SHARE))]
    X, X_test = frame.iloc[training], frame.iloc[test]
    return Split(name, number, task, X, y[training], X_test, y[test], is_whole)
