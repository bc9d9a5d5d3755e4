"""The rows of an MLP estimator from files and large memory maps."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from ranvier.data.stream import DiskCache, Stream
from ranvier.engines.interface import Array, Examples
from ranvier.estimators.holdout import Dataset, count_held_out
from ranvier.estimators.inputs import (
    FLOAT32,
    FLOAT64,
    NAMED_PRECISIONS,
    PRECISION_FOR,
    NamedRows,
    check_targets,
    is_path,
    rows_to_learn,
)
from ranvier.estimators.mapped import sample_mapped
from ranvier.estimators.parts import Part, Sampled
from ranvier.estimators.streaming import stream_of
from ranvier.estimators.table_files import Roles, blocks_to_predict, read_files
from ranvier.estimators.tasks import Classification, Regression
from ranvier.features import ColumnError, Hints, Table
from ranvier.features.file_format import FileFormat
from ranvier.features.schema import NumberColumn
from ranvier.messages import InvalidArgumentError
from ranvier.resources import BLOCKS_IN_A_SAMPLE, Budget

if TYPE_CHECKING:
    from ranvier.estimators.base import MLP
    from ranvier.estimators.fitting import Call

_USE_AUTO = "AutoClassifier, AutoRegressor and `ranvier train` read text, dates and gaps"


def open_rows(model: MLP, call: Call, resuming: bool) -> Call:
    """A call whose rows are in memory. If they are only a sample, its `whole` has them all."""
    found: Part | Sampled | None
    budget, found = Budget.of(model.max_memory), call.whole
    takes_all_at_once = model.solver == "lbfgs" or model.batch_size == "full"
    if is_path(call.X):
        if is_path(call.X_val) and call.y_val is None:
            call = replace(call, y_val=call.y)
        known = getattr(model, "feature_names_in_", None) if resuming else None
        found = _read(model, call.X, call.y, call.sample_weight, known, budget.block_bytes)
    elif found is None:
        # All at once they are read in order, which is the best way through a map.
        if takes_all_at_once or call.X.nbytes <= budget.total:
            return call
        others = {"sample_weight": call.sample_weight}
        found = sample_mapped(call.X, call.y, others, is_classifier(model), budget.block_bytes)
    whole, part = (found, found.sample) if isinstance(found, Sampled) else (None, found)
    if whole and takes_all_at_once:
        raise InvalidArgumentError(
            f"solver='lbfgs' and batch_size='full' need all {whole.rows:,} rows in memory at once: "
            "raise max_memory, or train in batches."
        )
    return replace(call, X=part.X, y=part.y, sample_weight=part.sample_weight, whole=whole)


def open_validation(model: MLP, call: Call) -> Call:
    """With the rows of the file `X_val`, or with a sample if they do not fit."""
    known, size = (
        getattr(model, "feature_names_in_", None),
        Budget.of(model.max_memory).sample_bytes,
    )
    found = _read(model, call.X_val, call.y_val, call.sample_weight_val, known, size)
    part = found.sample if isinstance(found, Sampled) else found
    return replace(call, X_val=part.X, y_val=part.y, sample_weight_val=part.sample_weight)


def _read(
    model: MLP, X: Any, y: Any, weights: Any, known: Sequence[str] | None, sample_bytes: int
) -> Part | Sampled:
    roles, most = Roles.of(y, {"sample_weight": weights}), Budget.of(model.max_memory).table_bytes
    found = read_files(X, roles, is_classifier(model), Hints(), most, sample_bytes, warnings.warn)
    start: Table = (found.sample if isinstance(found, Sampled) else found).X
    names = list(start.columns if known is None else known)
    spelling = FileFormat.of(start, map(NumberColumn, names), Hints())
    dtype = _precision(model, [start.columns[each.name] for each in spelling.columns])

    def as_arrays(part: Part) -> Part:
        rows = NamedRows(_matrix(lambda: spelling.read(part.X), dtype), names)
        columns = list(part.y.values())
        return part._replace(X=rows, y=np.stack(columns, 1) if len(columns) > 1 else columns[0])

    return found.map(as_arrays) if isinstance(found, Sampled) else as_arrays(found)


def _precision(model: MLP, columns: list[Array]) -> np.dtype[Any]:
    if model.precision != "auto":
        return NAMED_PRECISIONS[model.precision]
    exact = all(PRECISION_FOR.get(cells.dtype) == FLOAT32 for cells in columns)
    return FLOAT32 if exact else FLOAT64


def _matrix(read: Callable[[], Table], dtype: np.dtype[Any]) -> Array:
    try:
        table = read()
        by_column = np.empty((len(table.columns), len(table)), dtype)
        with np.errstate(over="ignore"):
            for row, cells in zip(by_column, table.columns.values(), strict=True):
                row[:] = math.nan if cells.dtype.kind == "M" else cells
        for name, finite in zip(table.columns, np.isfinite(by_column), strict=True):
            if not finite.all():
                raise ColumnError(
                    f"{table.describe(name, ~finite)}, where a finite number is expected"
                )
    except ColumnError as error:
        raise ColumnError(f"{error}. {_USE_AUTO}.", error.column) from None
    return np.ascontiguousarray(by_column.T)


def rows_in_files(model: MLP, X: Any) -> Iterator[Array]:
    """Blocks to predict from. A model that knows no names takes all the columns, in order."""

    def columns(start: Table) -> list[NumberColumn]:
        return list(map(NumberColumn, getattr(model, "feature_names_in_", start.columns)))

    for table in blocks_to_predict(X, columns):
        dtype = _precision(model, list(table.columns.values()))
        yield NamedRows(_matrix(lambda: table, dtype), list(table.columns)).checked(model)  # noqa: B023


def stream_rows(model: MLP, whole: Sampled, cache: DiskCache) -> Stream:
    """For a model that has its task."""
    task = model._task

    def encode(part: Part) -> Examples:
        X = rows_to_learn(model, part.X, reset=False)
        targets = task.encode(check_targets(model, part.y, X))
        # A part whose amounts happen to be whole must not set the type for the rest.
        return Examples(X, targets.astype(FLOAT64) if isinstance(task, Regression) else targets)

    def weigh_classes(totals: Array) -> Array | None:
        assert isinstance(task, Classification)
        classes = np.arange(len(task.classes))
        return model._class_weights(classes, totals[classes], incremental=False)

    weighs = isinstance(task, Classification) and model.class_weight is not None
    return stream_of(model, whole, cache, encode, task.outputs, weigh_classes if weighs else None)


def hold_out(model: MLP, stream: Stream) -> tuple[Stream, Dataset]:
    """`validation_fraction` of the rows, or as many of those as a sample has room for."""
    wanted = count_held_out(len(stream), model.validation_fraction, 1)
    stream = replace(stream, n_validation=min(wanted, BLOCKS_IN_A_SAMPLE * stream.cache.block_rows))
    examples, task = stream.validation_rows(), model._task
    if isinstance(task, Regression):
        y = examples.targets[:, :: len(task.quantiles) or 1]
        y = y.ravel() if task.columns == 1 else y
    else:
        y = examples.targets if task.multilabel else task.classes[examples.targets.ravel()]
    given = NamedRows(examples.X, list(getattr(model, "feature_names_in_", ())))
    return stream, Dataset(examples, np.arange(len(y)), given, y)
