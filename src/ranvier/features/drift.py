"""Data drift: whether new rows are unlike those that a model was trained on.

A `Profile` counts the training rows that meet a few conditions in each column, such as being
missing or above some value. A `DriftCheck` counts new rows likewise, and compares the shares.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranvier.features.embedded import EmbeddedInputs, median_and_spread
from ranvier.features.encoders import Encoder, MatrixInputs
from ranvier.features.inference import words_in
from ranvier.features.inputs import ImageInputs, TableInputs
from ranvier.features.numbers import DAY
from ranvier.features.schema import UNKNOWN, CategoryColumn, DateColumn, Encoded, Quantity
from ranvier.features.table import Table
from ranvier.features.text import MISSING, text_of
from ranvier.messages import counted, quote

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
MARGIN, FAR = 0.1, 100
"""Values count as outside a column's range, and as far outside, by these multiples of its width."""
MOST_LISTED = 10
"""Of the columns that moved most."""
N_EDGES = len(QUANTILES) + 4
_INSIDE = range(2, N_EDGES - 2)
_CONDITIONS = [(1, "below"), (0, "below"), (N_EDGES - 2, "above"), (N_EDGES - 1, "above")]
_CONDITIONS += [(place, side) for place in _INSIDE for side in ("at most", "above")]
"""An edge and a side of it. Of two that the same rows meet, the earlier says more."""
ODDS = 1e5
"""How unlikely a difference must be to count, for each column that is compared."""
LARGE_SHIFT = 0.5
"""Within the range, rows may well be a subset. So large a share that moves suggests other units."""

_FEW_VALUES, _MOST_ROWS, _MOST_VALUES, _MOST_NAMED = 7, 100_000, 5_000_000, 5
_CALENDAR = re.compile(
    r"(year|yr|quarter|season|month|mnth|week|weekday|day|hour|hr|period|time|t)"
)
_PIXELS = ("brightest pixel", "mean pixel")


class DriftWarning(UserWarning):
    """The rows to predict are unlike the training rows, so the predictions may be poor."""


@dataclass(frozen=True)
class NumberSummary:
    role: Literal["quantity", "level", "time"]
    """Among few levels any mix is normal. So is any time but an earlier one."""
    edges: tuple[float, ...]
    """Far below the range, below it, the `QUANTILES`, above it and far above it."""
    counts: tuple[int, ...]
    """The rows above each edge, and last those that have a value."""


@dataclass(frozen=True)
class Profile:
    """The training rows in summary: each quantity and category of the schema, or the pixels."""

    rows: int
    numbers: tuple[NumberSummary, ...]
    categories: tuple[tuple[int, ...], ...]
    """The rows that are missing, unknown, and of each of the commonest `N_EDGES` categories."""

    def __post_init__(self) -> None:
        sizes = {len(each.edges) for each in self.numbers}
        sizes |= {len(each.counts) - 1 for each in self.numbers}
        sizes |= {len(counts) - 2 for counts in self.categories}
        counts = [*(each.counts for each in self.numbers), *self.categories]
        if sizes != {N_EDGES} or not all(0 <= min(c) <= max(c) <= self.rows for c in counts):
            raise ValueError("the profile of the training rows is incomplete or miscounted")

    @classmethod
    def fit(cls, inputs: Encoder, X: Any, rows: NDArray[Any] | None = None) -> Profile:
        """From the raw rows that `inputs` was fitted to. Rare categories stand for unseen ones."""
        size = min(max(_MOST_VALUES // inputs.width, 1000), _MOST_ROWS)
        rows = np.arange(len(X)) if rows is None else rows
        rows = np.sort(np.random.default_rng(0).choice(rows, min(size, len(rows)), replace=False))
        X = X.take(rows) if isinstance(X, Table) else X[rows]
        if isinstance(inputs, ImageInputs):
            encoded = _pixel_statistics(inputs.flatten(X))
            layouts = _pixel_layouts(*encoded.numbers.T)
        else:
            encoded = inputs.schema.encode(X := inputs.schema.match(X))
            layouts = list(map(_layout, inputs.schema.quantities, encoded.numbers.T))
        counts = _count_numbers(encoded.numbers, _as_limits([edges for _, edges in layouts]))
        numbers = (
            NumberSummary(*each, (*c,)) for each, c in zip(layouts, counts.tolist(), strict=True)
        )
        categories = _count_categories(_categoricals(inputs), encoded, X, {})
        for row, column, codes in zip(
            categories, _categoricals(inputs), encoded.codes.T, strict=True
        ):
            # Had a row been new, a category that only one other row has would be unknown too.
            pairs = np.flatnonzero(np.bincount(codes) == 2)
            row[1] += 2 * np.count_nonzero((pairs != UNKNOWN) & (pairs != column.code_of("")))
        return cls(len(X), tuple(numbers), tuple(map(tuple, categories.tolist())))

    def check_fits(self, inputs: Encoder) -> None:
        n_numbers = len(_PIXELS if isinstance(inputs, ImageInputs) else inputs.schema.quantities)
        sizes = (n_numbers, len(_categoricals(inputs)))
        if isinstance(inputs, MatrixInputs) or sizes != (len(self.numbers), len(self.categories)):
            raise ValueError("the profile of the training rows does not fit the columns")

    @cached_property
    def limits(self) -> NDArray[np.float64]:
        return _as_limits([each.edges for each in self.numbers])

    @cached_property
    def far_limits(self) -> tuple[list[float], list[float]]:
        return self.limits[:, 0].tolist(), self.limits[:, -1].tolist()


class Change(NamedTuple):
    """A condition that more of a column's new rows meet than chance would explain."""

    column: str
    """For images, the statistic of their pixels."""
    condition: str
    rows: int
    share: float
    training_share: float
    alarming: bool
    """Whether the model cannot know such rows. Otherwise only the mix of known values differs."""

    def __str__(self) -> str:
        shares = f"{percent(self.share)}, against {percent(self.training_share)} in training"
        return f"{quote(self.column)} is {self.condition} in {counted(self.rows, 'row')} ({shares})"


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if 0.0001 <= share < 0.1 else f"{share:.0%}"


class DriftCheck:
    """Encodes one input, in any number of blocks, and counts its rows on the way."""

    def __init__(self, inputs: Encoder, profile: Profile | None) -> None:
        self._inputs, self._profile, self._rows = inputs, profile, 0
        self._numbers: Any = 0
        self._categories: Any = 0
        self._unknown_examples: dict[str, str] = {}

    def transform(self, rows: Any) -> Any:
        """What the encoder's `transform` gives."""
        inputs = self._inputs
        if self._profile and isinstance(inputs, EmbeddedInputs | TableInputs):
            return inputs.transform(rows, self._count)
        if self._profile and isinstance(inputs, ImageInputs):
            self._count(_pixel_statistics(pixels := inputs.flatten(rows)), None)
            return inputs.expand(pixels)
        return inputs.transform(rows)

    def _count(self, encoded: Encoded, table: Table | None) -> None:
        assert self._profile is not None
        numbers = encoded.numbers
        if len(numbers) == 1 and not self._rows:  # Nothing less can be beyond chance in one row.
            (low, high), row = self._profile.far_limits, numbers[0].tolist()
            if not (any(map(operator.le, row, low)) or any(map(operator.gt, row, high))):
                return
        self._rows += len(numbers)
        self._numbers += _count_numbers(numbers, self._profile.limits)
        columns = _categoricals(self._inputs)
        self._categories += _count_categories(columns, encoded, table, self._unknown_examples)

    def changes(self) -> list[Change]:
        """At most one for each column: the alarming ones first, and then the largest."""
        if not (profile := self._profile) or not self._rows:
            return []
        inputs = self._inputs
        quantities = _PIXELS if isinstance(inputs, ImageInputs) else inputs.schema.quantities
        numbers = zip(quantities, profile.numbers, self._numbers.tolist(), strict=True)
        categories = zip(
            _categoricals(inputs), profile.categories, self._categories.tolist(), strict=True
        )
        columns = [self._of_number(*each) for each in numbers]
        columns += [self._of_category(*each) for each in categories]
        found = (max(changes, key=_weight, default=None) for changes in columns)
        return sorted(filter(None, found), key=_weight, reverse=True)

    def warning(self) -> str | None:
        if not self._rows or not (found := [str(each) for each in self.changes() if each.alarming]):
            return None
        if len(found) > _MOST_NAMED:
            found[_MOST_NAMED:] = [f"and {counted(len(found) - _MOST_NAMED, 'more column')}"]
        return "these rows are unlike the training rows: " + "; ".join(found)

    def _of_number(
        self, column: Quantity | str, old: NumberSummary, counts: list[int]
    ) -> Iterator[Change]:
        assert self._profile is not None
        name = column if isinstance(column, str) else column.name
        rows, old_rows = counts[-1], old.counts[-1]
        missing = _Shares(rows, self._rows, old_rows, self._profile.rows).others
        if self._is_beyond_chance(missing):
            yield missing.change(name, "missing", missing.has_leapt)
        for place, side in _CONDITIONS if rows and old_rows else ():
            if old.role == "time" and side != "below":
                continue
            shares = _Shares(counts[place], rows, old.counts[place], old_rows)
            shares = shares if side == "above" else shares.others
            is_wild = place in (0, N_EDGES - 1) and not shares.old and 100 * shares.new >= rows
            if is_wild or self._is_beyond_chance(shares):
                is_large = old.role == "quantity" and shares.rise >= LARGE_SHIFT
                condition = _in_words(side, old.edges[place], isinstance(column, DateColumn))
                yield shares.change(
                    name, condition, is_large if place in _INSIDE else shares.has_leapt
                )

    def _of_category(
        self, column: CategoryColumn, old: Sequence[int], counts: list[int]
    ) -> Iterator[Change]:
        assert self._profile is not None
        missing, unknown, *known = (
            _Shares(count, self._rows, old_count, self._profile.rows)
            for count, old_count in zip(counts, old, strict=True)
        )
        if self._is_beyond_chance(missing):
            yield missing.change(column.name, "missing", missing.has_leapt)
        if self._is_beyond_chance(unknown) and not _is_free_text(column, unknown):
            example = quote(self._unknown_examples.get(column.name, ""))
            yield unknown.change(
                column.name, f"an unseen category, such as {example},", unknown.has_leapt
            )
        for category, shares in zip(column.categories, known, strict=False):
            if category and self._is_beyond_chance(shares):
                yield shares.change(column.name, quote(category), False)

    def _is_beyond_chance(self, shares: _Shares) -> bool:
        """By the likelihood-ratio (G) test, with Bonferroni's correction."""
        assert self._profile is not None
        new, rows, old, old_rows = shares
        old, old_rows = old + 1, old_rows + 1  # What no training row met is rare, not impossible.
        if new * old_rows <= old * rows:
            return False
        apart = _log_likelihood(new, rows) + _log_likelihood(old, old_rows)
        columns = len(self._profile.numbers) + len(self._profile.categories)
        return apart - _log_likelihood(new + old, rows + old_rows) > math.log(ODDS * columns)


class _Shares(NamedTuple):
    """How many of the new rows meet a condition, and how many of the training rows."""

    new: int
    rows: int
    old: int
    old_rows: int

    @property
    def others(self) -> _Shares:
        return _Shares(self.rows - self.new, self.rows, self.old_rows - self.old, self.old_rows)

    @property
    def rise(self) -> float:
        return self.new / self.rows - self.old / self.old_rows

    @property
    def has_leapt(self) -> bool:
        """With millions of rows, even a change that does not matter is beyond chance."""
        return self.rise >= min(self.old / self.old_rows, 0.25)

    def change(self, column: str, condition: str, alarming: bool) -> Change:
        shares = self.new / self.rows, self.old / self.old_rows
        return Change(column, condition, self.new, *shares, alarming)


def _log_likelihood(hits: int, rows: int) -> float:
    return sum(count * math.log(count / rows) for count in (hits, rows - hits) if count)


def _weight(change: Change) -> tuple[bool, float]:
    return change.alarming, change.share - change.training_share


def _in_words(side: str, edge: float, is_date: bool) -> str:
    if is_date and abs(edge) < 6e10:
        return f"before {date(1970, 1, 1) + timedelta(math.ceil(edge / DAY))}"
    return f"{side} {edge:,.12g}"


def _is_free_text(column: CategoryColumn, unknown: _Shares) -> bool:
    spaces = sum(category.count(" ") for category in column.categories)
    is_wordy = column.text or spaces >= 3 * len(column.categories)
    return unknown.old > (0.05 if is_wordy else 0.5) * unknown.old_rows


def _categoricals(inputs: Encoder) -> list[CategoryColumn]:
    return [] if isinstance(inputs, ImageInputs) else inputs.schema.categoricals


def _as_limits(edges: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    """A little above each edge, so that a value on it stays on one side in float32 too."""
    exact = np.reshape(edges, (-1, N_EDGES))
    return np.asarray(exact + 2e-7 * abs(exact))


def _count_numbers(numbers: NDArray[np.float64], limits: NDArray[np.float64]) -> NDArray[np.int64]:
    columns = np.ascontiguousarray(numbers.T)
    met = np.empty((len(columns), N_EDGES + 1, len(numbers)), bool)
    np.greater(columns[:, np.newaxis], limits[..., np.newaxis], out=met[:, :-1])
    np.equal(columns, columns, out=met[:, -1])
    return np.asarray(np.bitwise_count(np.packbits(met, axis=2)).sum(axis=2, dtype=np.int64))


def _count_categories(
    columns: Sequence[CategoryColumn],
    encoded: Encoded,
    table: Table | None,
    examples: dict[str, str],
) -> NDArray[np.int64]:
    """`examples` gets an unknown value for each column that has one."""
    counts = np.zeros((len(columns), N_EDGES + 2), np.int64)
    for row, column, codes in zip(counts, columns, encoded.codes.T, strict=True):
        by_code = np.bincount(codes, minlength=max(len(column.categories), N_EDGES) + 1)
        row[1:] = by_code[: N_EDGES + 1]
        if code := column.code_of(""):
            row[0] = by_code[code]
        if by_code[UNKNOWN] and table is not None and not (code and column.name in examples):
            texts = list(map(text_of, table.columns[column.name][codes == UNKNOWN].tolist()))
            unseen = [text for text in texts if text not in MISSING]
            row[:2] = row[0] + len(texts) - len(unseen), len(unseen)
            if unseen:
                examples.setdefault(column.name, str(unseen[0]))
    return counts


def _layout(column: Quantity, values: NDArray[np.float64]) -> tuple[Any, tuple[float, ...]]:
    """A column's role and edges. A year, or a counter of days, is a time as a date is."""
    finite = np.clip(values[np.isfinite(values)], -1e300, 1e300)
    finite = finite if len(finite) else np.zeros(1)
    words = words_in(column.name)
    is_calendar = any(map(_CALENDAR.fullmatch, words))
    are_years = "year" in words and 1800 < finite.min() <= finite.max() < 2200
    edges = _edges(finite, float(np.ptp(finite)) or max(abs(float(finite[0])), 1))
    if column.kind == "date" or are_years or (is_calendar and np.all(np.diff(finite) >= 0)):
        return "time", (*edges[:-1], math.inf)
    is_level = len(np.unique(finite)) <= (366 if is_calendar else _FEW_VALUES)
    return "level" if is_level else "quantity", edges


def _edges(values: NDArray[np.float64], width: float) -> tuple[float, ...]:
    """To two digits of the spread, so that they give away no row's own value."""
    low, *quantiles, high = np.quantile(values, (0, *QUANTILES, 1)).tolist()
    spread = min(median_and_spread(values)[1], width)

    def rounded(edge: float, unit: float) -> float:
        more = math.floor(math.log10(max(abs(edge), unit))) - math.floor(math.log10(unit))
        return float(f"{edge:.{min(2 + more, 17)}g}")

    far, near = FAR * width, MARGIN * width
    outer = [rounded(edge, width) for edge in (low - far, low - near, high + near, high + far)]
    return (*outer[:2], *(rounded(each, spread) for each in quantiles), *outer[2:])


def _pixel_statistics(pixels: Any) -> Encoded:
    some = pixels[:, :: 2 * (pixels.shape[1] // 256) + 1]  # A mean of them all would take longer.
    numbers = np.array([pixels.max(axis=1), some.mean(axis=1, dtype=np.float64)], np.float64)
    return Encoded(numbers.T, np.empty((len(pixels), 0), np.int32))


def _pixel_layouts(brightest: Any, means: Any) -> list[tuple[Any, tuple[float, ...]]]:
    width = float(max(abs(brightest).max(), abs(means).max())) or 1.0
    far, *others = _edges(brightest, width)
    if brightest.min() > 0:  # Pixels from 0 to 1 lie within the range of those from 0 to 255.
        far = float(f"{2 * brightest.min() / FAR:.2g}")
    return [("quantity", (far, *others)), ("level", _edges(means, width))]
