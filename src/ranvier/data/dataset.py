"""`Dataset`: rows with their targets, the one form in which every fit and score receives them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ranvier.engines.interface import Array
from ranvier.features import Hints, Table, as_table
from ranvier.features.containers import has_names
from ranvier.features.text import category_of
from ranvier.messages import InvalidArgumentError, quote, quote_some
from ranvier.storage.idx import LabelledImages

Task: TypeAlias = Literal["classification", "regression"]

ALL_WEIGHTS_ZERO = "Every row's weight is zero, from sample_weight or class_weight."
BRIGHTEST = 1e15
"""The square of a pixel must fit in float32."""


class Blocks(NamedTuple):
    """The rows of an input that is too large for memory."""

    rows: int
    read: Callable[[], Iterator[Dataset]]

    def map(self, change: Callable[[Dataset], Dataset]) -> Blocks:
        read = self.read
        return Blocks(self.rows, lambda: filter(len, map(change, read())))


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Any
    """A `Table` of raw cells, a matrix (dense or CSR), or an array of images."""
    y: Array
    """Labels or numbers, with a column for each target."""
    target_names: tuple[str, ...] = ("y",)
    weights: Array | None = None
    groups: Array | None = None
    times: Array | None = None
    row_numbers: Array | None = None
    """Each row's place in its source, from 1 and rising. None if no row has been left out."""
    named: bool = False
    """Whether the columns came with names."""
    task: Task | None = None
    """What a file's target was read for. None for arrays, whose estimator decides."""
    hints: Hints = field(default_factory=Hints)
    blocks: Blocks | None = None
    """All the rows, if these are only a sample: one from all along them, with every class in it."""
    test_images: LabelledImages | None = None
    """Those that came with the training images."""
    target_units: tuple[str, ...] = ()
    """What a file writes beside the numbers of each regression target."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def positions(self) -> Array:
        """In the source, from 0."""
        return np.arange(len(self)) if self.row_numbers is None else self.row_numbers - 1

    def take(self, rows: Array | slice) -> Dataset:
        def of(values: Array | None) -> Any:
            return None if values is None else values[rows]

        if self.row_numbers is not None:
            numbers = self.row_numbers[rows]
        elif isinstance(rows, slice):  # A memory map may have too many rows to list.
            numbers = np.arange(*rows.indices(len(self))) + 1
        else:
            numbers = (np.flatnonzero(rows) if rows.dtype == bool else rows) + 1
        X = self.X.take(rows) if isinstance(self.X, Table) else of(self.X)
        others = {name: of(getattr(self, name)) for name in ("y", "weights", "groups", "times")}
        return replace(self, X=X, row_numbers=numbers, **others)

    def keep(self, kept: Array) -> Dataset:
        """The rows that a mask marks, without a copy if that is all of them."""
        return self if kept.all() else self.take(kept)

    def counted(self) -> Dataset:
        """Without the rows of weight zero, which count as absent."""
        return self if self.weights is None else self.keep(self.weights > 0)

    def check_targets(self, name: str = "y") -> None:
        y = self.y
        if y.dtype.kind in "mM":
            raise ValueError(f"{name} holds dates or durations: give numbers, in a unit of yours.")
        if y.dtype == object:
            cells = y.ravel().tolist()
            missing = np.array([not isinstance(c, str) and not category_of(c) for c in cells])
        elif y.dtype.kind == "f" and y.size and not (np.isfinite(y.min()) and np.isfinite(y.max())):
            if not (missing := np.isnan(y)).any():
                raise ValueError(f"Input {name} contains infinity or a value too large.")
        else:
            return
        if missing.any():
            row = self.positions[missing.reshape(y.shape).any(axis=1)][0] + 1
            raise ValueError(f"Input {name} contains NaN or no value, first in data row {row}.")

    def with_targets(self, names: Sequence[str]) -> Dataset:
        """With y's columns in the order of a model's targets. Names win over positions."""
        own = self.target_names
        if tuple(names) == own or len(own) == 1:
            return self
        if not (found := Table(dict(zip(own, self.y.T, strict=True)), np.arange(0)).match(names)):
            return self
        if absent := [name for name in names if name not in found]:
            raise ValueError(f"y has no column {quote_some(absent)}: it has {quote_some(own)}")
        places = [own.index(found[name]) for name in names]
        return replace(self, y=self.y[:, places], target_names=tuple(names))


def raw_rows(X: Table | Array) -> Table | Array:
    """A dataset's X as an encoder is fitted to it: a table, or else checked images."""
    if isinstance(X, Table) or X.ndim == 2:
        if not len(table := as_table(X)):
            raise ValueError("X has no rows.")
        return table
    if X.dtype.kind not in "biuf" or X.ndim > 4 or not X.size:
        raise ValueError(
            "Images must be numbers of shape (n, height, width) or (n, height, width, channels); "
            f"got {X.dtype} of shape {X.shape}."
        )
    if X.dtype.kind == "f" and not np.maximum(X.max(), -X.min()).item() <= BRIGHTEST:
        raise ValueError(f"X has NaN, or the size of a pixel is above {BRIGHTEST:g}.")
    return X


def numbered_targets(count: int) -> tuple[str, ...]:
    """The names of targets that came without any."""
    return ("y",) if count == 1 else tuple(map("y{}".format, range(count)))


def from_arrays(
    X: Any, y: Any, weights: Any = None, groups: Any = None, times: Any = None, suffix: str = ""
) -> Dataset:
    """X is a `Table`, a matrix or images. In messages, `suffix` follows the arguments' names."""
    given = {"y": y, "sample_weight": weights, "groups": groups, "times": times}
    for role, value in given.items():
        if isinstance(value, str):
            raise InvalidArgumentError(
                f"{role}{suffix} can name a column only if X{suffix} is a file: in place of "
                f"{quote(value)}, pass that column's values."
            )
    rows = len(X) if isinstance(X, Table) else X.shape[0]
    matrix, names = target_matrix(y, f"y{suffix}")
    if len(matrix) != rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[rows, len(matrix)]} "
            f"(the rows, and y{suffix})."
        )
    weights = checked_weights(weights, rows, f"sample_weight{suffix}")
    groups, times = _cells(groups, rows, "groups"), _cells(times, rows, "times")
    return Dataset(X, matrix, names, weights, groups, times)


def target_matrix(y: Any, name: str = "y") -> tuple[Array, tuple[str, ...]]:
    """A column for each target, and their names. An array is not copied."""
    names: tuple[str, ...] = ()
    if y is None:
        raise ValueError(f"The estimator requires {name} to be passed, but the target y is None.")
    if type(y) is not np.ndarray or y.dtype.names:
        if isinstance(y, Table):
            y = y.columns
        if has_names(y):
            by_name = y if isinstance(y, Mapping) else _columns_of_frame(y)
            names = tuple(map(str, by_name))
            y = stack_columns([np.asarray(keeping_cells(column)) for column in by_name.values()])
        else:
            names = (title,) if isinstance(title := getattr(y, "name", ""), str) and title else ()
            y = np.asarray(y.toarray() if hasattr(y, "toarray") else keeping_cells(y))
    if y.ndim not in (1, 2) or y.dtype.kind == "c" or 0 in y.shape[1:]:
        raise ValueError(
            "Complex data not supported."
            if y.dtype.kind == "c"
            else f"{name} must have one column or several; got the shape {y.shape}."
        )
    matrix = y[:, np.newaxis] if y.ndim == 1 else y
    return matrix, names or numbered_targets(matrix.shape[1])


def _columns_of_frame(frame: Any) -> Mapping[Any, Any]:
    """Each keeps its own type, which one array for the whole frame would lose."""
    if isinstance(frame, np.ndarray):
        return {name: frame[name] for name in frame.dtype.names or ()}
    if isinstance(frame, list | tuple):
        return {name: [record.get(name) for record in frame] for name in frame[0]}
    import narwhals as nw

    columns = nw.from_native(frame, eager_only=True).iter_columns()
    return {column.name: column.to_native() for column in columns}


def stack_columns(columns: Sequence[Array]) -> Array:
    """Side by side, as objects if their kinds differ."""
    if len(columns) == 1:
        return columns[0][:, np.newaxis]
    is_mixed = len({column.dtype.kind for column in columns}) > 1
    return np.stack(columns, axis=1, dtype=object if is_mixed else None)


def keeping_cells(values: Any) -> Any:
    """Left to itself, NumPy would make text of the numbers among text, and drop a mask."""
    if isinstance(values, list | tuple):
        plain = np.asarray(values)
        return plain if plain.dtype.kind in "biuf" else np.array(values, dtype=object)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.ma.filled(values.astype(float if values.dtype.kind in "iuf" else object), np.nan)
    return values


def checked_weights(weights: Any, rows: int, name: str) -> Array | None:
    if weights is None:
        return None
    checked = np.asarray(np.full(rows, weights) if np.isscalar(weights) else weights, np.float64)
    if checked.shape != (rows,):
        raise ValueError(f"{name} must have the shape {(rows,)}; got {checked.shape}.")
    if not np.isfinite(checked.max(initial=0)):
        raise ValueError(f"Input {name} contains NaN or infinity.")
    if checked.min(initial=0) < 0:
        raise ValueError(f"Negative values in {name} are not allowed.")
    return checked


def _cells(values: Any, rows: int, name: str) -> Array | None:
    if values is None:
        return None
    if np.shape(values) != (rows,):
        raise ValueError(f"{name} must have the shape {(rows,)}; got {np.shape(values)}.")
    return as_table({name: values}).columns[name]
