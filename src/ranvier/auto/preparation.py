"""From a `Dataset` to a `Problem`: fitting the encoder and the target, and weighing the rows."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ranvier.auto.configurations import Effort
from ranvier.auto.problem import Problem
from ranvier.data.dataset import ALL_WEIGHTS_ZERO, Dataset, Task, raw_rows
from ranvier.data.matching import match_frame
from ranvier.data.splits import Fold, Splitter, training_blocks
from ranvier.data.stream import DiskCache
from ranvier.data.streaming import stream_of
from ranvier.engines.interface import Array, Examples
from ranvier.features import EmbeddedInputs, ImageInputs, Table, infer_schema
from ranvier.features.drift import Profile
from ranvier.features.encoders import Encoder
from ranvier.formulas.losses import LOSSES
from ranvier.messages import Argument, InvalidArgumentError, Message, Note
from ranvier.model import ClassificationTarget, RegressionTarget, Target
from ranvier.resources import Budget
from ranvier.training.checkpoint import Fingerprint

Validation: TypeAlias = Callable[[Encoder, Target], Dataset]
"""Gives the rows to hold out. A file of them is read in the terms of the training rows."""

PARTS_AT_RANDOM, PARTS_IN_ORDER = 3, 20
"""Of a stream's sample, one part is held out. With groups or times, so is that part of all rows."""


@dataclass(frozen=True, kw_only=True)
class AutoConfig:
    """The Auto estimators' arguments, checked."""

    task: Task
    metric: str
    effort: Effort = "default"
    augment: bool = False
    align_images: bool = True
    categorical_features: Sequence[Any] = ()
    class_weight: str | Mapping[Any, float] | None = None
    pos_label: object = None
    random_state: int | np.random.RandomState | None = None
    end: float = np.inf
    """When the time limit runs out, on `perf_counter`'s clock."""
    budget: Budget = field(default_factory=partial(Budget.of, None))
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_interval: float | None = None
    fingerprint: Fingerprint | None = None
    """Of the arguments, for the checkpoint."""


def prepare(
    data: Dataset, validation: Validation | None, config: AutoConfig, note: Note
) -> tuple[Problem, Dataset]:
    """The problem, and the raw rows behind it. Of the validation rows, X is left out."""
    data = _checked(data, "y")
    target = _fit_target(data, config)
    by_class = _class_weights(target, data, config)

    def counted(rows: Dataset) -> Dataset:
        if by_class is None:
            return rows
        return _not_empty(rows.keep(by_class[target.y_true(rows.y)[:, 0]] > 0))

    if len(data := counted(data)) < 2:
        raise ValueError("fit needs at least 2 rows, to hold one out; got 1 sample.")
    data, y_true = replace(data, X=raw_rows(data.X)), target.y_true(data.y)
    splitter = Splitter.of(data, y_true, config.task == "classification")
    inputs = _fit_inputs(data, config, splitter.groups, note)
    profile = Profile.fit(inputs, data.X)
    X, parts, only_fold = inputs.transform(data.X), [data], None
    if isinstance(inputs, ImageInputs) and config.align_images:
        inputs = inputs.aligning(data.X, target.encode(y_true), note)
    if validation is not None:
        try:
            given = validation(inputs, target).with_targets(target.names)
            given = counted(_checked(given, "y_val"))
            rows = inputs.transform(match_frame(inputs, given.X))
            if _are_images(data):
                raw_rows(rows[:, np.newaxis])
            X, y_true = np.concatenate([X, rows]), np.concatenate([y_true, target.y_true(given.y)])
        except ValueError as error:
            raise ValueError(Message("In X_val, y_val or sample_weight_val: ", error)) from None
        parts.append(given)
        only_fold = Fold(*np.split(np.arange(len(X)), [len(data)]))
        numbers = np.concatenate([data.positions, given.positions]) + 1
        data = replace(data, y=np.concatenate([data.y, given.y]), row_numbers=numbers)
    data = replace(data, weights=(weights := _joined_weights(parts)))
    if by_class is not None:
        weights = _mean_of_one(by_class[y_true[:, 0]] * (1.0 if weights is None else weights))
    problem = Problem(inputs, target, X, y_true, config.metric, splitter, weights, config.augment)
    return replace(problem, only_fold=only_fold, profile=profile), data


def with_stream(problem: Problem, sample: Dataset, config: AutoConfig, cache: DiskCache) -> Problem:
    """Fills the cache with all the rows but those that the sample holds out."""
    parts = PARTS_AT_RANDOM if problem.split == "rows" else PARTS_IN_ORDER
    (fold,) = problem.folds(parts, 1, np.random.default_rng(0))
    blocks = training_blocks(sample, fold.validation[fold.validation < problem.n_rows])
    inputs, target, weigh = problem.inputs, problem.target, None
    if isinstance(target, ClassificationTarget) and config.class_weight is not None:
        weigh = partial(target.class_weights, config.class_weight)

    def encode(block: Dataset) -> Examples:
        rows: Any = raw_rows(block.X)
        return Examples(inputs.transform(rows), target.encode(target.y_true(block.y)))

    stream = stream_of(blocks, cache, encode, target.outputs, weigh)
    return replace(problem, stream=stream, only_fold=fold)


def _checked(data: Dataset, name: str) -> Dataset:
    """Rows of weight zero go first, so that not even their targets are looked at."""
    data = data if data.weights is None else _not_empty(data.counted())
    if not len(data):
        raise ValueError("X has no rows.")
    data.check_targets(name)
    return data


def _not_empty(data: Dataset) -> Dataset:
    if not len(data):
        raise ValueError(ALL_WEIGHTS_ZERO)
    return data


def _are_images(data: Dataset) -> bool:
    return not isinstance(data.X, Table)


def _fit_target(data: Dataset, config: AutoConfig) -> Target:
    if config.task == "classification":
        classes = ClassificationTarget.fit(data.target_names, data.y)
        return classes.with_shares(classes.y_true(data.y), data.weights, config.pos_label)
    target = RegressionTarget(data.target_names, LOSSES["squared_error"])
    return target.standardised(target.y_true(data.y))


def _class_weights(target: Target, data: Dataset, config: AutoConfig) -> Array | None:
    if not isinstance(target, ClassificationTarget) or config.class_weight is None:
        return None
    totals = np.bincount(target.y_true(data.y)[:, 0], data.weights)
    return target.class_weights(config.class_weight, totals)


def _fit_inputs(
    data: Dataset, config: AutoConfig, groups: Array | None, note: Note
) -> EmbeddedInputs | ImageInputs:
    rows = data.X
    if config.augment and not (_are_images(data) and rows.shape[3:] in ((), (1,))):
        problem = " needs grey images, of shape (n, height, width)."
        raise InvalidArgumentError(Message(Argument("augment", True), problem))
    if _are_images(data):
        if config.categorical_features:
            raise InvalidArgumentError("categorical_features needs a table, but X holds images.")
        return ImageInputs(rows.shape[1:], 1.0)
    declared = _declared(config.categorical_features, list(rows.columns))
    hints = replace(data.hints, categorical=(*data.hints.categorical, *declared))
    return EmbeddedInputs.fit(infer_schema(rows, hints, note=note), rows, groups, note)


def _declared(picks: Sequence[Any], names: Sequence[str]) -> list[str]:
    """The columns that `categorical_features` picks by name, by position or by a mask."""
    if picks and all(isinstance(pick, bool | np.bool_) for pick in picks):
        if len(picks) == len(names):
            return [name for name, pick in zip(names, picks, strict=True) if pick]
    elif all(isinstance(pick, str) or -len(names) <= pick < len(names) for pick in picks):
        return [pick if isinstance(pick, str) else names[pick] for pick in picks]
    raise InvalidArgumentError(
        f"categorical_features={picks!r} does not fit the {len(names)} columns of X."
    )


def _joined_weights(parts: Sequence[Dataset]) -> Array | None:
    each = [np.ones(len(p)) if p.weights is None else _mean_of_one(p.weights) for p in parts]
    weights = np.concatenate(each)
    return None if np.all(weights == 1) else weights


def _mean_of_one(weights: Array) -> Array:
    shrunk = np.maximum(weights / weights.max(), 1e-30)  # Sums must fit, and float32 hold each.
    return np.asarray(shrunk / shrunk.mean())
