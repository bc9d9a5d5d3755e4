"""From what `AutoClassifier.fit` and `AutoRegressor.fit` are given to a checked `Problem`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.auto.model import matrix_of
from ranvier.auto.problem import Problem
from ranvier.auto.targets import Target
from ranvier.engines.interface import Array
from ranvier.estimators.auto_rows import keeping_cells, read_rows, rows_to_predict
from ranvier.estimators.inputs import check_targets, check_weights
from ranvier.estimators.rules import is_sequence
from ranvier.features import EmbeddedInputs, Hints, ImageInputs, Table, as_table, infer_schema
from ranvier.features.containers import has_names
from ranvier.features.ranks import ranks_of
from ranvier.features.text import category_of
from ranvier.messages import InvalidArgumentError

if TYPE_CHECKING:
    from ranvier.estimators.auto import Auto


@dataclass(frozen=True, eq=False)
class Call:
    """What `fit` was given, not yet checked."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    times: Any
    X_val: Any
    y_val: Any
    sample_weight_val: Any
    hints: Hints | None


@dataclass(frozen=True, eq=False)
class Given:
    """Rows whose weight is above zero."""

    rows: Table | Array
    y: Array
    """With a column for each target."""
    weights: Array | None
    positions: Array
    """Among all the rows that were given."""

    def take(self, kept: Array) -> Given:
        if kept.all():
            return self
        rows = self.rows.take(kept) if isinstance(self.rows, Table) else self.rows[kept]
        weights = None if self.weights is None else self.weights[kept]
        if not kept.any():
            raise ValueError("Every row's weight is zero, from sample_weight or class_weight.")
        return Given(rows, self.y[kept], weights, self.positions[kept])


def pose(model: Auto, call: Call, note: Callable[[str], object]) -> tuple[Problem, list[Given]]:
    """The problem, and the rows behind it: those to learn from, then any for validation."""
    _check_combination(call)
    rows = read_rows(model, call.X)
    data = given_rows(model, rows, call.y, call.sample_weight, "")
    target = model._target_of(_target_names(call.y, data.y.shape[1]), data.y)
    by_class = model._class_weights(target, data)

    def counted(given: Given) -> Given:
        if by_class is None:
            return given
        return given.take(by_class[model._truth(target, given.y)[:, 0]] > 0)

    data = counted(data)
    if len(data.y) < 2:
        raise ValueError("fit needs at least 2 rows, to hold one out; got 1 sample.")
    groups, times = (
        None if values is None else ranks_of(values, name, len(rows), data.positions, call.hints)
        for name, values in (("groups", call.groups), ("times", call.times))
    )
    inputs = _fit_inputs(model, data.rows, call.hints or Hints(), groups, note)
    named = has_names(call.X)
    parts, matrices = [data], [matrix_of(inputs, data.rows)]
    truths = [model._truth(target, data.y)]
    if call.X_val is not None:
        try:
            other = read_rows(model, rows_to_predict(model, inputs, named, call.X_val), inputs)
            given = given_rows(model, other, call.y_val, call.sample_weight_val, "_val")
            parts.append(counted(given))
            matrices.append(matrix_of(inputs, parts[1].rows))
            truths.append(model._truth(target, parts[1].y))
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
    truth, own_weights = np.concatenate(truths), _joined_weights(parts)
    weights = own_weights
    if by_class is not None:
        weights = _mean_of_one(by_class[truth[:, 0]] * (1.0 if weights is None else weights))
    X = matrices[0] if len(parts) == 1 else np.concatenate(matrices)
    metric, augment = model._metric(), bool(model.augment)
    problem = Problem(inputs, target, X, truth, metric, len(data.y), weights, own_weights)
    return replace(problem, groups=groups, times=times, augment=augment, named=named), parts


def _check_combination(call: Call) -> None:
    ways = [name for name in ("groups", "times", "X_val") if getattr(call, name) is not None]
    if len(ways) > 1:
        raise ValueError(f"{' and '.join(ways)} each say which rows to hold out: give only one.")
    if call.X_val is None and (call.y_val is not None or call.sample_weight_val is not None):
        raise ValueError("y_val and sample_weight_val need X_val.")


def given_rows(model: Auto, rows: Table | Array, y: Any, weights: Any, suffix: str) -> Given:
    name, positions = f"y{suffix}", np.arange(len(rows))
    weights = check_weights(model, weights, len(rows), f"sample_weight{suffix}")
    y = _target_values(y)
    if not isinstance(y, np.ndarray) or y.shape[:1] != (len(rows),):
        y = check_targets(model, y, positions, name)
    given = Given(rows, y, weights, positions)
    # Rows of weight zero go first, so that not even their targets are looked at.
    given = given if weights is None else given.take(weights > 0)
    if given.y.dtype.kind in "mM":
        raise ValueError(
            f"{name} holds dates or durations: give numbers, in a unit of your choice."
        )
    if given.y.dtype.kind in "fO":
        gaps = _gaps(given.y).reshape(len(given.y), -1).any(axis=1)
        if gaps.any():
            row = given.positions[gaps][0] + 1
            raise ValueError(f"Input {name} contains NaN or no value, first in data row {row}.")
    y = check_targets(model, given.y, given.positions, name)
    return replace(given, y=y.reshape(len(y), -1))


def _target_values(y: Any) -> Any:
    """A frame's columns keep their own types, which scikit-learn would make floats of."""
    if isinstance(y, Mapping) and has_names(y):
        columns = [np.asarray(keeping_cells(column)) for column in y.values()]
        is_mixed = len({column.dtype.kind for column in columns}) > 1
        stacked = np.stack(columns, axis=1, dtype=object if is_mixed else None)
        return columns[0] if len(columns) == 1 else stacked
    y = keeping_cells(y)
    return np.asarray(y) if hasattr(y, "__array__") else y


def _gaps(y: Array) -> Array:
    if y.dtype != object:
        return np.asarray(np.isnan(y))
    cells = y.ravel().tolist()
    return np.array([not isinstance(cell, str) and not category_of(cell) for cell in cells])


def _target_names(y: Any, count: int) -> tuple[str, ...]:
    if has_names(y):
        return tuple(map(str, y) if isinstance(y, Mapping) else as_table(y).columns)
    if count == 1:
        return (name if isinstance(name := getattr(y, "name", None), str) and name else "y",)
    return tuple(f"y{place}" for place in range(count))


def _fit_inputs(
    model: Auto,
    rows: Table | Array,
    hints: Hints,
    groups: Array | None,
    note: Callable[[str], object],
) -> EmbeddedInputs | ImageInputs:
    is_grey = not isinstance(rows, Table) and rows.shape[3:] in ((), (1,))
    if model.augment and not is_grey:
        raise InvalidArgumentError("augment=True needs pictures of shape (n, height, width).")
    if not isinstance(rows, Table):
        if model.categorical_features is not None:
            raise InvalidArgumentError("categorical_features needs a table, but X holds pictures.")
        return ImageInputs(rows.shape[1:], 1.0)
    declared = _declared(model.categorical_features, list(rows.columns))
    hints = replace(hints, categorical=(*hints.categorical, *declared))
    return EmbeddedInputs.fit(infer_schema(rows, hints, note=note), rows, groups)


def _declared(chosen: Any, names: Sequence[str]) -> list[str]:
    """The columns that `categorical_features` picks by name, by position or by a mask."""
    picks = [] if chosen is None else list(chosen) if is_sequence(chosen) else [chosen]
    if picks and all(isinstance(pick, bool | np.bool_) for pick in picks):
        if len(picks) == len(names):
            return [name for name, pick in zip(names, picks, strict=True) if pick]
    elif all(isinstance(pick, str) or -len(names) <= pick < len(names) for pick in picks):
        return [pick if isinstance(pick, str) else names[pick] for pick in picks]
    raise InvalidArgumentError(
        f"categorical_features={chosen!r} does not fit the {len(names)} columns of X."
    )


def _joined_weights(parts: Sequence[Given]) -> Array | None:
    each = [np.ones(len(p.y)) if p.weights is None else _mean_of_one(p.weights) for p in parts]
    weights = np.concatenate(each)
    return None if np.all(weights == 1) else weights


def _mean_of_one(weights: Array) -> Array:
    shrunk = np.maximum(weights / weights.max(), 1e-30)  # Sums must fit, and float32 hold each.
    return np.asarray(shrunk / shrunk.mean())


def check_columns_of_y(target: Target, y: Array) -> None:
    if y.shape[1] != len(target.names):
        raise ValueError(f"y has {y.shape[1]} columns, but the model has {len(target.names)}.")
