"""Held-out rows: choosing them, and scoring a network on them after each epoch."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from ranvier.engines.interface import Array, Examples, Order, Rows
from ranvier.estimators.inputs import NamedRows
from ranvier.estimators.prediction import run_network
from ranvier.estimators.tasks import Classification, Task
from ranvier.formulas.outputs import OUTPUTS, Output
from ranvier.training.state import TrainingState

if TYPE_CHECKING:
    from ranvier.estimators.base import MLP

SLICE_VALUES = 1 << 20
"""Held-out rows are gathered about this many numbers at a time."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Checked rows, beside the form in which the user gave them, which a scorer expects."""

    examples: Examples
    order: Order
    """The rows that count."""
    given_X: Any
    y: Array


def split(run: TrainingState, task: Task, data: Dataset, fraction: float) -> tuple[Order, Order]:
    """Training rows and held-out rows, drawn as scikit-learn draws them."""
    if run.split_random is None:
        random, run.split_random = run.random, copy.deepcopy(run.random)
    else:  # A warm start must not validate on rows that it has already learnt.
        random = copy.deepcopy(run.split_random)
    strata = None
    if isinstance(task, Classification) and not task.multilabel and len(task.classes) <= 2:
        strata = data.examples.targets[data.order].ravel()
        if lonely := task.classes[np.flatnonzero(np.bincount(strata) == 1)].tolist():
            raise ValueError(
                "The least populated classes in y have only 1 member, so early_stopping cannot "
                f"hold any out. Classes with too few members are: {list(map(str, lonely))}"
            )
    held_out = count_held_out(len(data.order), fraction, 1 if strata is None else 2)
    training, validation = train_test_split(
        data.order, test_size=held_out, random_state=random, stratify=strata
    )
    return training, validation


def count_held_out(rows: int, fraction: float, fewest_left: int) -> int:
    held_out = math.ceil(fraction * rows)
    if not 2 <= held_out <= rows - fewest_left:
        raise ValueError(
            f"The validation set is too {'small' if held_out < 2 else 'large'}: "
            f"validation_fraction={fraction} holds out {held_out} of {rows} rows."
        )
    return held_out


def scorer(model: MLP, data: Dataset) -> Callable[[], float]:
    """A function that scores the model's present weights on `data`. Higher is better."""
    task, metric = model._task, model.stopping_metric
    targets, weights = data.examples.targets[data.order], data.examples.weights
    weights = None if weights is None else weights[data.order]
    if metric == "auto" and task.loss.name == "quantile":
        metric = "loss"  # R² would favour the mean over any quantile.
    if metric not in ("auto", "loss"):
        return _scikit_learn_scorer(model, data, weights)
    predict = _predictor(model, data, task.loss.output if metric == "auto" else OUTPUTS["identity"])

    def score() -> float:
        with np.errstate(all="ignore"):  # Diverging weights overflow, and the score shows it.
            prediction = predict()
            if not np.isfinite(prediction).all():
                return math.nan
            if metric == "auto":
                return task.score(prediction, targets, weights)
            return -_mean_loss(task, prediction, targets, weights)

    return score


def _predictor(model: MLP, data: Dataset, output: Output) -> Callable[[], Array]:
    X: Rows = data.examples.X
    parameters, order = model._run.state.parameters, data.order
    row_values = X.shape[1] if isinstance(X, np.ndarray) else X.nnz // X.shape[0] + 1
    step = SLICE_VALUES // row_values + 1
    if len(order) == X.shape[0] or len(order) <= step:
        rows = X if len(order) == X.shape[0] else X[order]
        return lambda: run_network(model, parameters, rows, output)
    slices = [order[start : start + step] for start in range(0, len(order), step)]
    return lambda: np.concatenate([run_network(model, parameters, X[at], output) for at in slices])


def _mean_loss(task: Task, z: Array, targets: Array, weights: Array | None) -> float:
    y = targets if targets.ndim == 2 else targets[:, None] == np.arange(task.outputs)
    settings = [np.asarray(setting, z.dtype) for _, setting in task.loss.settings]
    losses = task.loss.value(z, y.astype(z.dtype), *settings).sum(axis=1, dtype=np.float64)
    return float(np.average(losses, weights=weights)) * task.loss_scale


def _scikit_learn_scorer(model: MLP, data: Dataset, weights: Array | None) -> Callable[[], float]:
    metric = check_scoring(model, model.stopping_metric)
    X = data.given_X if hasattr(model, "feature_names_in_") else data.examples.X
    X = _safe_indexing(X.as_frame() if isinstance(X, NamedRows) else X, data.order)
    y, options = data.y[data.order], {} if weights is None else {"sample_weight": weights}
    raw_scores = _predictor(model, data, OUTPUTS["identity"])

    def score() -> float:
        # Metrics raise an error on NaN, where diverging should end the fit with its best weights.
        return (
            float(metric(model, X, y, **options)) if np.isfinite(raw_scores()).all() else math.nan
        )

    return score
