"""From a `Dataset` to a `Problem`: fitting the encoder and the target, and weighing the rows."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from ranvier.auto import regression
from ranvier.auto.configurations import Effort
from ranvier.auto.diagnostics import copies_in
from ranvier.auto.executor import cross_fit
from ranvier.auto.problem import Inputs, Problem, some_of
from ranvier.auto.selection import is_jagged
from ranvier.auto.text import with_texts
from ranvier.auto.trends import clocks_of
from ranvier.data.dataset import ALL_WEIGHTS_ZERO, Dataset, Task, raw_rows
from ranvier.data.matching import match_frame
from ranvier.data.splits import Fold, Splitter, training_blocks
from ranvier.data.stream import DiskCache
from ranvier.data.streaming import stream_of
from ranvier.engines.interface import Array, Examples
from ranvier.features import EmbeddedInputs, ImageInputs, Table, infer_schema
from ranvier.features.encoders import Encoder, MatrixInputs
from ranvier.features.schema import read_strictly
from ranvier.formulas.losses import LOSSES
from ranvier.messages import Argument, InvalidArgumentError, Message, Note, counted
from ranvier.model import ClassificationTarget, RegressionTarget, Target
from ranvier.model.ensemble import dense
from ranvier.resources import Budget
from ranvier.training.checkpoint import Fingerprint

Validation: TypeAlias = Callable[[Encoder, Target], Dataset]
"""Gives the rows to hold out. A file of them is read in the terms of the training rows."""

PARTS_AT_RANDOM, PARTS_BY_GROUP = 3, 20
"""Of a stream's sample, one part is held out. With groups, so is that part of all the rows."""
WIDEST_TABLE, MOST_CELLS = 1_000, 20_000_000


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
    threads: int = 1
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

    def weighed(rows: Dataset) -> Dataset:
        if by_class is None:
            return rows
        return _not_empty(rows.keep(by_class[target.y_true(rows.y)[:, 0]] > 0))

    def weights_for(parts: Sequence[Dataset], y_true: Array) -> Array | None:
        weights = _joined_weights(parts)
        if by_class is None:
            return weights
        return _mean_of_one(by_class[y_true[:, 0]] * (1.0 if weights is None else weights))

    if len(data := weighed(data)) < 2:
        raise ValueError("fit needs at least 2 rows, to hold one out; got 1 sample.")
    data, y_true = replace(data, X=_raw_rows(data.X)), target.y_true(data.y)
    if isinstance(target, RegressionTarget):
        y_true = regression.without_wild_values(y_true, data, note)
        target = regression.fit_target(target, y_true)
    splitter = Splitter.of(data, y_true, config.task == "classification")
    inputs, splitter = _fit_inputs(data, y_true, splitter, config, note)
    problem = Problem(
        inputs,
        target,
        None,
        y_true,
        config.metric,
        splitter._replace(times=None),
        weights_for([data], y_true),
        config.augment,
        splitter.times,
    )
    # What a checkpoint's fingerprint covers must not depend on the clock.
    end = np.inf if config.checkpoint else perf_counter() * 0.7 + config.end * 0.3
    train = partial(cross_fit, threads=config.threads, end=end)
    if isinstance(inputs, EmbeddedInputs):
        problem = with_texts(_with_jagged_levels(problem, data.X), data.X, train, note)
    else:
        problem = replace(problem, X=inputs.transform(data.X))
    if isinstance(inputs, ImageInputs) and config.align_images:
        problem = replace(problem, inputs=inputs.aligning(data.X, target.encode(y_true), note))
    problem = regression.with_best_link(problem, train)
    if validation is None:
        return problem, replace(data, weights=_joined_weights([data]))

    try:
        given = validation(problem.inputs, target).with_targets(target.names)
        given = weighed(_checked(given, "y_val"))
        X, y_val = _appended(problem, given.X), target.y_true(given.y)
    except ValueError as error:
        raise ValueError(Message("In X_val, y_val or sample_weight_val: ", error)) from None
    if isinstance(target, RegressionTarget):
        y_val = y_val.clip(target.lows, target.highs)
    y_true, parts = np.concatenate([y_true, y_val]), [data, given]
    fold = Fold(*np.split(np.arange(len(y_true)), [len(data)]))
    numbers, y = (
        np.concatenate([data.positions, given.positions]) + 1,
        np.concatenate([data.y, given.y]),
    )
    return (
        replace(problem, X=X, y_true=y_true, weights=weights_for(parts, y_true), only_fold=fold),
        replace(data, y=y, row_numbers=numbers, weights=_joined_weights(parts)),
    )


def _raw_rows(X: Any) -> Any:
    """A sparse matrix stays one only if it is too wide or too large to be read as a table."""
    if not issparse(X):
        return raw_rows(X)
    if X.shape[1] <= WIDEST_TABLE and math.prod(X.shape) <= max(MOST_CELLS, 10 * X.nnz):
        return raw_rows(X.toarray())
    if not np.isfinite(X.data).all():
        raise ValueError(f"a sparse X of {X.shape[1]:,} columns cannot hold NaN or infinity.")
    return X


def _appended(problem: Problem, rows: Any) -> Any:
    """X, with more raw rows after its own."""
    if isinstance(problem.inputs, MatrixInputs):
        return vstack([problem.X, csr_array(problem.inputs.transform(rows))], "csr")
    X = problem.inputs.transform(
        match_frame(problem.inputs, dense(rows) if issparse(rows) else rows)
    )
    if isinstance(problem.inputs, ImageInputs):
        raw_rows(X[:, np.newaxis])
    return np.concatenate([problem.X, X])


def with_stream(problem: Problem, sample: Dataset, config: AutoConfig, cache: DiskCache) -> Problem:
    """Fills the cache with all the rows but those that the sample holds out."""
    parts = PARTS_AT_RANDOM if problem.splitter.groups is None else PARTS_BY_GROUP
    (fold,) = problem.folds(parts, 1, np.random.default_rng(0))
    blocks = training_blocks(
        replace(sample, times=None), fold.validation[fold.validation < problem.n_rows]
    )
    inputs, target, weigh = problem.inputs, problem.target, None
    if isinstance(target, ClassificationTarget) and config.class_weight is not None:
        weigh = partial(target.class_weights, config.class_weight)

    def encode(block: Dataset) -> Examples:
        y_true = target.y_true(block.y)
        if isinstance(target, RegressionTarget):  # The sample may have missed a wild value.
            y_true = y_true.clip(target.lows, target.highs)
        return Examples(inputs.transform(_raw_rows(block.X)), target.encode(y_true))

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


def _fit_target(data: Dataset, config: AutoConfig) -> Target:
    if config.task == "classification":
        classes = ClassificationTarget.fit(data.target_names, data.y)
        return classes.with_shares(classes.y_true(data.y), data.weights, config.pos_label)
    return RegressionTarget(data.target_names, LOSSES["squared_error"], units=data.target_units)


def _class_weights(target: Target, data: Dataset, config: AutoConfig) -> Array | None:
    if not isinstance(target, ClassificationTarget) or config.class_weight is None:
        return None
    totals = np.bincount(target.y_true(data.y)[:, 0], data.weights)
    return target.class_weights(config.class_weight, totals)


def _fit_inputs(
    data: Dataset, y_true: Array, splitter: Splitter, config: AutoConfig, note: Note
) -> tuple[Inputs, Splitter]:
    """The encoder, and a splitter that knows which rows are copies."""
    rows = data.X
    if config.augment and not (isinstance(rows, np.ndarray) and rows.shape[3:] in ((), (1,))):
        problem = " needs grey images, of shape (n, height, width)."
        raise InvalidArgumentError(Message(Argument("augment", True), problem))
    if not isinstance(rows, Table):
        if config.categorical_features:
            held = "is a wide sparse matrix" if issparse(rows) else "holds images"
            raise InvalidArgumentError(f"categorical_features needs a table, but X {held}.")
        if issparse(rows):
            return MatrixInputs(rows.shape[1]), _with_copies(splitter, rows, y_true, note)
        return ImageInputs(rows.shape[1:], 1.0), _with_copies(splitter, rows, y_true, note)
    declared = _declared(config.categorical_features, list(rows.columns))
    hints = replace(data.hints, categorical=(*data.hints.categorical, *declared))
    times = (
        []
        if data.times is None
        else [k for k, v in rows.columns.items() if _rank_alike(v, splitter.times)]
    )
    schema = infer_schema(rows, hints, note=note, times=times, reads_text=True)
    if schema.used_names:
        splitter = _with_copies(
            splitter, rows.select({n: n for n in schema.used_names}), y_true, note
        )
    clusters = splitter.groups if splitter.copies is None else splitter.copies
    return EmbeddedInputs.fit(schema, rows, clusters, note), splitter


def _rank_alike(cells: Array, ranks: Any) -> bool:
    return cells.dtype.kind in "iuf" and np.array_equal(
        np.unique(cells, return_inverse=True)[1], ranks
    )


def _with_copies(splitter: Splitter, rows: Any, y_true: Array, note: Note) -> Splitter:
    if splitter.groups is not None or (copies := copies_in(rows, y_true)) is None:
        return splitter
    count = counted(len(copies) - int(copies.max()) - 1, "row")
    note(f"found copies of earlier rows in {count}: a row is held out together with its copies")
    return splitter._replace(copies=copies)


def _with_jagged_levels(problem: Problem, table: Table) -> Problem:
    """Whole numbers are read as codes too only where the target shows that they are."""
    inputs = problem.table_inputs
    rows = some_of(np.arange(len(table)), 50_000)
    sample, y, columns = table.take(rows), problem.target_matrix(rows), inputs.schema.quantities
    levels = [e for e in inputs.levels if is_jagged(read_strictly(columns[e.source], sample), y)]
    inputs = replace(inputs, levels=tuple(levels))
    problem = replace(problem, inputs=inputs, X=inputs.transform(table))
    if clocks := {inputs.curved[place].source for place in clocks_of(problem)}:  # Next year is new.
        stays = [each.source not in clocks for each in levels]
        if not all(stays):
            X = problem.X.compress([True] * (inputs.width - len(levels)) + stays, axis=1)
            return replace(
                problem, inputs=replace(inputs, levels=tuple(compress(levels, stays))), X=X
            )
    return problem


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
