"""Rows that are too many for memory: a sample of them, and a way to read them all in parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from ranvier.engines.interface import Array
from ranvier.estimators.inputs import NamedRows
from ranvier.features import ColumnError, Hints, Table, as_table
from ranvier.features.inference import ColumnReader
from ranvier.features.schema import read_strictly
from ranvier.features.text import category_of, factorise


class Part(NamedTuple):
    """Some rows, in a form that `fit` takes."""

    row_numbers: Array
    """Rising, and counted from 1."""
    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    times: Any = None

    def take(self, rows: Array | slice) -> Part:
        return Part(*(_take(values, rows) for values in self))


def _take(values: Any, rows: Array | slice) -> Any:
    if values is None or np.isscalar(values):
        return values
    if isinstance(values, NamedRows):
        return values._replace(rows=values.rows[rows])
    if isinstance(values, Table):
        return values.take(rows)
    if isinstance(values, Mapping):
        return {name: _take(column, rows) for name, column in values.items()}
    return values[rows] if isinstance(values, np.ndarray) else _safe_indexing(values, rows)


@dataclass(frozen=True, eq=False)
class Sampled:
    """An Auto estimator takes one of these as X, with no y."""

    sample: Part
    """Spread over all the rows, with every class in it."""
    rows: int
    parts: Callable[[], Iterator[Part]]

    def map(self, change: Callable[[Part], Part]) -> Sampled:
        parts = self.parts
        return Sampled(change(self.sample), self.rows, lambda: map(change, parts()))

    def with_bare_sample(self) -> Sampled:
        """Lets go of the sample's inputs, once they have been encoded."""
        return replace(self, sample=self.sample._replace(X=None))

    def keeping(self, wanted: Callable[[Part], Array]) -> Sampled:
        """With only the rows that `wanted` marks in its parts. The sample stays as it is."""

        def parts(every: Callable[[], Iterator[Part]] = self.parts) -> Iterator[Part]:
            for part in every():
                if (kept := wanted(part)).any():
                    yield part if kept.all() else part.take(np.flatnonzero(kept))

        return replace(self, parts=parts)

    def without(self, held_out: Array, hints: Hints) -> Sampled:
        """Leaves out these rows of the sample, and every row of their groups or of their time."""
        sample = self.sample
        if not len(held_out):
            return self
        if sample.groups is not None:
            held = set(_groups(sample.take(held_out))[0])

            def of_other_groups(part: Part) -> Array:
                names, indices = _groups(part)
                return np.asarray(np.array([name not in held for name in names])[indices])

            return self.keeping(of_other_groups)
        if sample.times is not None:
            reader = ColumnReader(_column(sample, "times"), replace(hints, categorical=()), str)
            found = reader.quantity("times")
            assert found is not None
            column, start = found[0], found[1][held_out].min()

            def earlier(part: Part) -> Array:
                times = read_strictly(column, _column(part, "times"))
                _check_present(part, "times", np.isnan(times))
                return np.asarray(times < start)

            return self.keeping(earlier)
        numbers = np.sort(sample.row_numbers[held_out])
        return self.keeping(
            lambda part: (
                numbers.take(numbers.searchsorted(part.row_numbers), mode="clip")
                != part.row_numbers
            )
        )


def _column(part: Part, role: str) -> Table:
    return replace(as_table({role: getattr(part, role)}), row_numbers=part.row_numbers)


def _groups(part: Part) -> tuple[list[str], Array]:
    distinct, indices = factorise(_column(part, "groups").columns["groups"])
    names = list(map(category_of, distinct))
    _check_present(part, "groups", (np.array(names) == "")[indices])
    return names, indices


def _check_present(part: Part, role: str, missing: Array) -> None:
    if missing.any():
        raise ColumnError(f"{role} has no value for data row {part.row_numbers[missing][0]}.")
