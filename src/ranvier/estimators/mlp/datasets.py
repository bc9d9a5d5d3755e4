"""From what `fit` is given to a `Dataset` whose X is a matrix of finite numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import column_or_1d

from ranvier.data.dataset import Dataset, Task, from_arrays
from ranvier.data.loading import as_dataset, as_file, is_mapped
from ranvier.data.matching import FileMatcher
from ranvier.estimators.base import warn
from ranvier.estimators.validation import NAMED_PRECISIONS, check_finite, checked_matrix
from ranvier.features import ColumnError, Table
from ranvier.features.encoders import USE_AUTO, MatrixInputs
from ranvier.messages import Argument, InvalidArgumentError, Message, Note
from ranvier.model import Target
from ranvier.model.evaluation import read_labelled
from ranvier.resources import Budget


def read_dataset(estimator: Any, given: Any, previous: Target | None, note: Note) -> Dataset:
    """From X, y and the weights. Unless it resumes, the estimator takes on X's width and names."""
    X, y, weights = given
    needs_all = estimator.solver == "lbfgs" or estimator.batch_size == "full"
    task: Task = "classification" if is_classifier(estimator) else "regression"
    file, budget = as_file(X), Budget.of(estimator.max_memory)
    if file and file.holds_images:
        raise ValueError(f"{file} holds images, which MLPPipeline and the Auto estimators read")
    if not file and not isinstance(X, Dataset):
        X = _matrix(estimator, X, reset=not previous)
        # All at once the rows are read in order, which is the best way through a memory map.
        if needs_all or not is_mapped(X):
            return _checked(estimator, from_arrays(X, y, weights), y, previous)
    data = as_dataset(X, y, weights, task=task, budget=budget, is_encoded=True, note=note)
    if data.blocks and needs_all:
        problem = (
            f"solver='lbfgs' and batch_size='full' need all {data.blocks.rows:,} rows in memory"
        )
        advice = Message(" at once: raise ", Argument("max_memory"), ", or train in batches.")
        raise InvalidArgumentError(Message(problem, advice))
    if not isinstance(data.X, Table):
        _matrix(estimator, data.X, reset=not previous)
        return _checked(estimator, data, y, previous)
    if not previous:
        estimator.feature_names_in_ = np.array(list(data.X.columns), object)
        estimator.n_features_in_ = len(data.X.columns)
    sample, convert = _converter(estimator, data)
    sample = replace(sample, blocks=data.blocks.map(convert) if data.blocks else None)
    return _checked(estimator, sample, None, previous)


def read_validation(estimator: Any, given: Any, target: Target) -> Dataset:
    """A file that is too large for memory gives a sample."""
    X, y, weights = given
    if not (file := as_file(X)):
        data = from_arrays(_matrix(estimator, X, reset=False), y, weights, suffix="_val")
        return _checked(estimator, data, y, target, "y_val")
    inputs, budget = _inputs(estimator), Budget.of(estimator.max_memory)
    data = read_labelled(inputs, target, file, y, weights, budget, warn)
    return replace(data, X=inputs.transform(data.X, NAMED_PRECISIONS.get(estimator.precision)))


def _matrix(estimator: Any, X: Any, reset: bool) -> Any:
    # Frames are column-major, and gathering shuffled rows from columns is slow.
    return checked_matrix(estimator, X, reset, None if isinstance(X, np.ndarray) else "C")


def _inputs(estimator: Any) -> MatrixInputs:
    names = getattr(estimator, "feature_names_in_", None)
    return MatrixInputs(estimator.n_features_in_, None if names is None else tuple(names))


def _converter(estimator: Any, sample: Dataset) -> tuple[Dataset, Callable[[Dataset], Dataset]]:
    """A file's rows as a matrix, and the function that makes one of the same type of any block."""
    inputs = _inputs(estimator)
    matcher = FileMatcher.of(inputs, sample.X, sample.hints)

    def convert(block: Dataset, dtype: Any) -> Dataset:
        try:
            table = matcher.read(block.X)
        except ColumnError as error:
            raise ColumnError(Message(error, f". {USE_AUTO}."), error.column) from None
        return replace(block, X=inputs.transform(table, dtype))

    first = convert(sample, NAMED_PRECISIONS.get(estimator.precision))
    dtype = first.X.dtype
    return first, lambda block: convert(block, dtype)


def _checked(
    estimator: Any, data: Dataset, y: Any, target: Target | None, name: str = "y"
) -> Dataset:
    """`y` is as it was given. Its columns are put in the order of `target`'s."""
    check_finite(estimator, data.X, "X")
    if data.y.shape[1] == 1 and np.asarray(y).ndim == 2:
        column_or_1d(data.y[:1], warn=True)
    data.check_targets(name)
    if target is None:
        return data
    blocks = data.blocks and data.blocks.map(lambda block: block.with_targets(target.names))
    return (replace(data, blocks=blocks) if blocks else data).with_targets(target.names)
