"""The page that `--report` asks for."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np

import ranvier
from ranvier.cli.models import Model
from ranvier.cli.terminal import say
from ranvier.cli.truth import Known
from ranvier.features import Table


def check_report(path: Path | None) -> None:
    if path:
        from ranvier.estimators.presenting import require_extra  # It imports scikit-learn.

        require_extra("report")


def write_report(path: Path, model_path: Path, model: Model, known: Known, rows: str) -> None:
    """`rows` is what the page calls them."""
    estimator, X = ranvier.load(model_path), known.rows
    if isinstance(estimator, ranvier.MLPClassifier | ranvier.MLPRegressor):
        assert isinstance(X, Table)
        X = np.column_stack(list(X.columns.values()))
    elif isinstance(X, Table):
        unused = {column.name: np.full(len(X), np.nan) for column in model.columns}
        X = Table(unused | dict(X.columns), X.row_numbers)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        estimator.report(path, X, known.targets(model), rows=rows)
    say(f"Wrote {path}")
