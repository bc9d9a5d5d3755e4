"""Validation rows: scikit-learn's draw of them, and the score on them after each epoch."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from ranvier.data.splits import Fold
from ranvier.data.stream import Stream
from ranvier.engines.interface import Array, Examples, Order, Rows
from ranvier.formulas.outputs import OUTPUTS, Output
from ranvier.model import ClassificationTarget, RegressionTarget, Target
from ranvier.model.metrics import default_score
from ranvier.resources import BLOCKS_IN_A_SAMPLE
from ranvier.training.state import TrainingState

SLICE_VALUES = 1 << 20
"""Validation rows are gathered about this many numbers at a time."""


def split(
    training: TrainingState, target: Target, targets: Array, order: Order, fraction: float
) -> Fold:
    """Of the rows in `order`, drawn as scikit-learn draws them."""
    if training.split_random is None:
        random, training.split_random = training.random, copy.deepcopy(training.random)
    else:  # A warm start must not validate on rows that it has already learnt.
        random = copy.deepcopy(training.split_random)
    strata = None
    if isinstance(target, ClassificationTarget) and sum(map(len, target.classes)) <= 2:
        strata = targets[order].ravel()
        if lonely := target.classes[0][np.flatnonzero(np.bincount(strata) == 1)].tolist():
            raise ValueError(
                "The least populated classes in y have only 1 member, so early_stopping cannot "
                f"hold any out. Classes with too few members are: {list(map(str, lonely))}"
            )
    count = count_validation_rows(len(order), fraction, 1 if strata is None else 2)
    return Fold(*train_test_split(order, test_size=count, random_state=random, stratify=strata))


def split_stream(stream: Stream, fraction: float) -> Stream:
    """With that share of the rows held out, or as many of those as a sample has room for."""
    wanted = count_validation_rows(len(stream), fraction, 1)
    return replace(stream, n_validation=min(wanted, BLOCKS_IN_A_SAMPLE * stream.cache.block_rows))


def count_validation_rows(rows: int, fraction: float, fewest_left: int) -> int:
    count = math.ceil(fraction * rows)
    if not 2 <= count <= rows - fewest_left:
        raise ValueError(
            f"The validation set is too {'small' if count < 2 else 'large'}: "
            f"validation_fraction={fraction} holds out {count} of {rows} rows."
        )
    return count


def scorer(
    forward: Callable[[Rows, Output], Array],
    target: Target,
    examples: Examples,
    order: Order,
    metric: str | Callable[..., float],
    frame: Any = None,
) -> Callable[[], float]:
    """A function that scores the present weights on the rows in `order`. Higher is better.

    `metric` is "auto", "loss", or a function of X and y. That gets rows of `frame`, if given.
    """
    targets = examples.targets[order]
    weights = None if examples.weights is None else examples.weights[order]
    step = len(target.quantiles) or 1 if isinstance(target, RegressionTarget) else 1
    y_true = targets.reshape(len(order), -1)[:, ::step]
    if metric == "auto" and target.loss.name == "quantile":
        metric = "loss"  # R² would favour the mean over any quantile.
    output = target.output if metric == "auto" and target.output else OUTPUTS["identity"]
    slices = _slices(examples.X, order)
    if callable(metric):
        X = _safe_indexing(examples.X if frame is None else frame, order)
        y = y_true[:, 0] if y_true.shape[1] == 1 else y_true
        y = target.labels(y_true) if isinstance(target, ClassificationTarget) else y
        options = {} if weights is None else {"sample_weight": weights}

    def score() -> float:
        outputs = np.concatenate([forward(rows, output) for rows in slices()])
        # Metrics raise an error on NaN, where diverging should end the fit with its best weights.
        if not np.isfinite(outputs).all():
            return math.nan
        if callable(metric):
            return float(metric(X, y, **options))
        with np.errstate(all="ignore"):  # Diverging weights overflow, and the score shows it.
            if metric == "auto":
                return default_score(target, y_true, outputs, weights)
            return -_mean_loss(target, outputs, targets, weights)

    return score


def _slices(X: Rows, order: Order) -> Callable[[], Any]:
    """Few rows are gathered once. Many are gathered at each call, so that no copy is kept."""
    row_values = X.shape[1] if isinstance(X, np.ndarray) else X.nnz // X.shape[0] + 1
    step = SLICE_VALUES // row_values + 1
    if len(order) == X.shape[0] or len(order) <= step:
        rows = X if len(order) == X.shape[0] else X[order]
        return lambda: [rows]
    return lambda: (X[order[start : start + step]] for start in range(0, len(order), step))


def _mean_loss(target: Target, logits: Array, targets: Array, weights: Array | None) -> float:
    y = targets if targets.ndim == 2 else targets[:, None] == np.arange(target.outputs)
    settings = [np.asarray(setting, logits.dtype) for _, setting in target.loss.settings]
    losses = target.loss.value(logits, y.astype(logits.dtype), *settings)
    return float(np.average(losses.sum(1, np.float64), weights=weights)) * target.loss_scale
