"""The inputs of a network that embeds its columns: clipped numbers, flags and category codes.

The columns of the matrix, in order:

| Part | Holds | For |
|---|---|---|
| `curved` | `smooth_clip((value - centre) / scale)`, or 0 if missing | `NumericalEmbedding` |
| `phases` | Each `sin(2 pi value / period)`, then the cosines; 0 if missing | the same |
| `two_valued` | As `curved` | scaling alone |
| `missing` | 1 if the value is missing, else 0 | scaling alone |
| `texts` | Each one's embedding | scaling alone |
| `category_order` | The schema's code | `CategoricalEmbedding` |
| `levels` | 1 + the value's place among `values`, or 0 | `CategoricalEmbedding` |
| `trends` | How far each lies below its range, then how far above, from 0 to 1 | scaling alone |

Each `source` is a place among the schema's `quantities`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ranvier.features.containers import lone_row
from ranvier.features.inference import note_trimmed
from ranvier.features.inputs import CYCLES
from ranvier.features.ngrams import TextEmbedding
from ranvier.features.schema import (
    UNKNOWN,
    CategoryColumn,
    Column,
    Encoded,
    IgnoredColumn,
    Schema,
    Watch,
    read_strictly,
)
from ranvier.features.table import TEXT, Cells, Table
from ranvier.features.text import text_of
from ranvier.formulas import maximum, sqrt
from ranvier.formulas.vocabulary import look_up
from ranvier.messages import Note, ignore

BOUND = 3.0
FAR = 1e6
"""A scaled value is first cut to this size, so that infinity gives a number and squares fit."""

FARTHEST_UNCLIPPED = 30.0

MAX_CATEGORIES = 10_000
MAX_LEVELS, ROWS_FOR_A_LEVEL, LARGEST_LEVEL = 255, 20, 2**31
BLOCK_VALUES = 1 << 19
"""Rows are encoded about this many numbers at a time."""


def median_and_spread(values: NDArray[np.float64]) -> tuple[float, float]:
    """A centre and a scale that outliers hardly move: the median and the interquartile range.

    Where most values are the same, half of the whole range stands in.
    """
    finite = np.clip(values[np.isfinite(values)], -1e300, 1e300)  # Differences must not overflow.
    if not len(finite):
        return 0.0, 1.0
    low, median, high = np.quantile(finite, (0.25, 0.5, 0.75)).tolist()
    if high > low:
        return median, high - low
    departures = abs(finite[finite != median] - median)
    if not len(departures):
        return median, 1.0
    # One wild value must not flatten all the others.
    usual = np.quantile(departures, 0.5, method="lower")
    return median, float(min(np.ptp(finite) / 2, 100 * usual)) or 1.0


def reach_of(values: NDArray[np.float64]) -> float:
    """How far beyond their range values still count: its width, unless outliers stretch that."""
    low, inner_low, inner_high, high = np.quantile(values.clip(-1e300, 1e300), (0, 0.05, 0.95, 1))
    return float(min(high - low, 2 * (inner_high - inner_low) or math.inf))


def smooth_clip(scaled: NDArray[np.float64]) -> NDArray[np.float64]:
    """Nearly the identity around 0, and within `BOUND` everywhere (Holzmüller et al., 2024)."""
    clipped: NDArray[np.float64] = scaled / np.sqrt(1 + scaled * scaled / BOUND**2)
    return clipped


def unclip(clipped: Any) -> Any:
    """The inverse of `smooth_clip`, as far as `FARTHEST_UNCLIPPED` either way."""
    return clipped / sqrt(
        maximum(1 - clipped * clipped / BOUND**2, BOUND**2 / FARTHEST_UNCLIPPED**2)
    )


@dataclass(frozen=True)
class Scaled:
    source: int
    centre: float
    scale: float
    low: float = -math.inf
    high: float = math.inf
    """A value is first cut to lie between these."""

    def __post_init__(self) -> None:
        if not math.isfinite(self.centre) or not 0 < self.scale < math.inf:
            raise ValueError("a column's centre must be finite, and its scale positive")
        if not self.low <= self.high:
            raise ValueError("a column's lowest value cannot be above its highest")


@dataclass(frozen=True)
class Trend:
    """Predictions go on in a straight line beyond `low` and `high`, as far as `reach`."""

    source: int
    low: float
    high: float
    reach: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.low + self.high) or not 0 < self.reach < math.inf:
            raise ValueError("a trend needs a finite range, and a positive reach")


@dataclass(frozen=True)
class Phase:
    """Where a date falls in the year, the week or the day."""

    source: int
    period: float

    def __post_init__(self) -> None:
        if not 1 <= self.period < math.inf:
            raise ValueError("a date's period must be at least a second")


@dataclass(frozen=True)
class Levels:
    """Whole numbers that repeat may be codes, so they are given as categories too."""

    source: int
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        bounded = (-LARGEST_LEVEL, *self.values, LARGEST_LEVEL)
        if not self.values or not all(low < high for low, high in pairwise(bounded)):
            raise ValueError("a column's levels must rise, and fit in 32 bits")


@dataclass(frozen=True)
class EmbeddedInputs:
    schema: Schema
    """With only those categories that have a code of their own."""
    curved: tuple[Scaled, ...]
    phases: tuple[Phase, ...]
    two_valued: tuple[Scaled, ...]
    missing: tuple[int, ...]
    levels: tuple[Levels, ...]
    trends: tuple[Trend, ...] = ()
    texts: tuple[TextEmbedding, ...] = ()
    kind: Literal["embedded"] = "embedded"

    def __post_init__(self) -> None:
        parts: list[Any] = [*self._scaled, *self.phases, *self.levels, *self.trends]
        sources = [*self.missing, *(part.source for part in parts)]
        if not all(0 <= source < len(self.schema.quantities) for source in sources) or not all(
            0 <= each.source < len(self.schema.categoricals) for each in self.texts
        ):
            raise ValueError("an input comes from a column that the schema lacks")
        if not self.width:
            raise ValueError(
                "no column is left to learn from: each is empty, constant or an identifier"
            )

    @classmethod
    def fit(
        cls, schema: Schema, table: Table, groups: NDArray[Any] | None = None, note: Note = ignore
    ) -> EmbeddedInputs:
        """`groups` gives each row a whole number. A value that only one group has is rare."""
        curved: list[Scaled] = []
        two_valued: list[Scaled] = []
        phases, missing, levels = [], [], []
        for source, column in enumerate(schema.quantities):
            values = read_strictly(column, table)
            present = ~np.isnan(values)
            if not present.all():
                missing.append(source)
                values = values[present]
            distinct = np.unique(values)
            if len(distinct) < 2:
                continue
            reach = reach_of(values)
            low, high = float(distinct[0]) - reach, float(distinct[-1]) + reach
            scaled = Scaled(source, *median_and_spread(values), low, high)
            (curved if len(distinct) > 2 else two_valued).append(scaled)
            if column.kind == "date":
                phases += [Phase(source, float(each)) for each in _periods_shown(distinct)]
            elif _may_be_codes(distinct, len(table)):
                indices = distinct.searchsorted(values)
                common = _repeated(indices, None if groups is None else groups[present])
                if len(common):
                    levels.append(Levels(source, tuple(distinct[common].tolist())))
        kept = tuple(_without_rare(column, table, groups) for column in schema.columns)
        trimmed = replace(schema, columns=kept)
        note_trimmed(schema, trimmed, MAX_CATEGORIES, note)
        return cls(
            trimmed, tuple(curved), tuple(phases), tuple(two_valued), tuple(missing), tuple(levels)
        )

    @property
    def n_curved(self) -> int:
        return len(self.curved) + 2 * len(self.phases)

    @property
    def n_plain(self) -> int:
        return len(self.two_valued) + len(self.missing) + sum(each.size for each in self.texts)

    @cached_property
    def category_order(self) -> list[int]:
        """Places among the schema's `categoricals`, those with the fewest categories first."""
        sizes = [len(column.categories) for column in self.schema.categoricals]
        return sorted(range(len(sizes)), key=sizes.__getitem__)

    @property
    def category_counts(self) -> tuple[int, ...]:
        """How many codes each column of categories has, the unknown one included. They rise."""
        return tuple(len(self.schema.categoricals[i].categories) + 1 for i in self.category_order)

    @property
    def level_counts(self) -> tuple[int, ...]:
        return tuple(len(each.values) + 1 for each in self.levels)

    @cached_property
    def code_counts(self) -> list[int]:
        """For each input, its number of codes, or 0 if it is a number."""
        numbers, distances = [0] * (self.n_curved + self.n_plain), [0, 0] * len(self.trends)
        return [*numbers, *self.category_counts, *self.level_counts, *distances]

    @cached_property
    def width(self) -> int:
        return len(self.code_counts)

    @property
    def origins(self) -> list[str]:
        """For each input, the name of the column that it comes from."""
        names = [column.name for column in self.schema.quantities]
        categories = self.schema.categoricals
        parts: list[Scaled | Phase] = [*self.curved, *self.phases, *self.phases, *self.two_valued]
        return [
            *(names[part.source] for part in parts),
            *(names[source] for source in self.missing),
            *(categories[text.source].name for text in self.texts for _ in range(text.size)),
            *(categories[place].name for place in self.category_order),
            *(names[part.source] for part in self.levels),
            *(names[part.source] for part in 2 * self.trends),
        ]

    def transform(self, data: Any, watch: Watch = lambda *seen: None) -> NDArray[np.float32]:
        """A row-major matrix, from raw rows in any form that `Schema.encode` takes."""
        row = lone_row(data, self.schema.names)
        if row is not None and (encoded := self.schema.encode_row(row)):
            watch(encoded, None)
            return self._with_texts(encoded, lambda name: np.array([text_of(row[name])], TEXT))
        table = self.schema.match(data)
        rows = np.empty((len(table), self.width), np.float32)
        step = max(BLOCK_VALUES // self.width, 1024)
        for start in range(0, len(table) or 1, step):
            block = table.take(slice(start, start + step))
            watch(encoded := self.schema.encode(block), block)
            rows[start : start + step] = self._with_texts(encoded, block.columns.__getitem__)
        return rows

    def _with_texts(self, encoded: Encoded, cells: Callable[[str], Cells]) -> NDArray[np.float32]:
        if self.texts:
            columns = self.schema.categoricals
            sums = tuple(each.read(cells(columns[each.source].name)) for each in self.texts)
            encoded = encoded._replace(texts=sums)
        return self.expand(encoded)

    def expand(self, encoded: Encoded) -> NDArray[np.float32]:
        """The matrix, from parsed cells. The exports trace this."""
        numbers, (sources, centres, scales, lows, highs) = encoded.numbers, self._scaling
        with np.errstate(over="ignore"):
            scaled = (_columns(numbers, sources) - centres) / scales
            scaled = _zero_for_nan(smooth_clip(np.minimum(np.maximum(scaled, lows), highs)))
        parts: list[NDArray[Any]] = [scaled[:, : len(self.curved)]]
        if self.phases:
            periods = np.array([phase.period for phase in self.phases])
            with np.errstate(invalid="ignore"):
                within = numbers[:, [phase.source for phase in self.phases]] % periods
            parts += [_zero_for_nan(f(2 * np.pi / periods * within)) for f in (np.sin, np.cos)]
        parts.append(scaled[:, len(self.curved) :])
        if self.missing:
            parts.append(np.isnan(_columns(numbers, self.missing)))
        parts += map(TextEmbedding.normalise, self.texts, encoded.texts)
        if self.category_order:
            parts.append(_columns(encoded.codes, self.category_order))
        if self.levels:
            parts.append(self._level_finder(numbers))
        if self.trends:
            sources, ends, reaches = self._trend_ends
            beyond = (_columns(numbers, sources) - ends) / reaches
            parts.append(_zero_for_nan(np.minimum(np.maximum(beyond, 0), 1)))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    @cached_property
    def _trend_ends(self) -> tuple[NDArray[Any], ...]:
        """The source, the place and the signed reach of each low end, then of each high end."""
        sources, lows, highs, reaches = np.array(list(map(astuple, self.trends))).T
        both = np.tile(sources, 2).astype(np.intp)
        return both, np.append(lows, highs), np.append(-reaches, reaches)

    @property
    def _scaled(self) -> tuple[Scaled, ...]:
        return self.curved + self.two_valued

    @cached_property
    def _scaling(self) -> tuple[NDArray[Any], ...]:
        """The sources, centres and scales, and the bounds once they are scaled."""
        sources, centres, scales, *bounds = (
            np.array([getattr(each, field.name) for each in self._scaled])
            for field in fields(Scaled)
        )
        with np.errstate(over="ignore"):
            bounds = [((each - centres) / scales).clip(-FAR, FAR) for each in bounds]
        return sources.astype(np.intp), centres, scales, *bounds

    @cached_property
    def _level_finder(self) -> _LevelFinder:
        return _LevelFinder(self.levels)


class _LevelFinder:
    """One search serves all the columns, since each has a stretch of the number line to itself."""

    def __init__(self, levels: Sequence[Levels]) -> None:
        counts = np.array([len(each.values) for each in levels])
        self.sources = np.array([each.source for each in levels])
        self.shifts = 2.0 * LARGEST_LEVEL * np.arange(len(levels))
        self.values = np.concatenate([each.values for each in levels])
        self.keys = self.values + np.repeat(self.shifts, counts)
        self.first, self.last = np.cumsum(counts) - counts, np.cumsum(counts) - 1
        self.before = self.first - 1

    def __call__(self, numbers: NDArray[np.float64]) -> NDArray[np.intp]:
        wanted = _columns(numbers, self.sources)
        found = np.searchsorted(self.keys, wanted + self.shifts)
        found = np.minimum(np.maximum(found, self.first), self.last)
        return np.where(look_up(self.values, found) == wanted, found - self.before, UNKNOWN)


def _zero_for_nan(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.isnan(values), 0.0, values)


def _columns(matrix: NDArray[Any], chosen: Sequence[int] | NDArray[np.intp]) -> NDArray[Any]:
    """`matrix[:, chosen]`, in a third of the time for a lone row."""
    return matrix.T.take(chosen, axis=0).T


def _periods_shown(moments: NDArray[np.float64]) -> list[float]:
    """The cycles that these dates, in rising order, go round and fall at several points of."""
    moments = moments[np.isfinite(moments)]
    span = moments[-1] - moments[0] if len(moments) else 0
    return [period for period in CYCLES if span >= period and np.ptp(moments % period) > 0]


def _may_be_codes(distinct: NDArray[np.float64], rows: int) -> bool:
    few = 2 < len(distinct) <= min(MAX_LEVELS, rows / ROWS_FOR_A_LEVEL)
    return few and bool(abs(distinct).max() < LARGEST_LEVEL) and not np.any(distinct % 1)


def _repeated(indices: NDArray[Any], groups: NDArray[Any] | None) -> NDArray[np.intp]:
    """The indices found in several rows, or in several groups. The others teach nothing of their
    own, and so train the code that values never seen will get."""
    if groups is not None:
        stride = int(groups.max()) + 1
        indices = np.unique(indices.astype(np.int64) * stride + groups) // stride
    return np.flatnonzero(np.bincount(indices) > 1)


def _without_rare(column: Column, table: Table, groups: NDArray[Any] | None) -> Column:
    if not isinstance(column, CategoryColumn):
        return column
    codes = _repeated(column.read(table.columns[table.find(column.name)]), groups)
    common = tuple(column.categories[code - 1] for code in codes[codes != UNKNOWN][:MAX_CATEGORIES])
    is_used = common or column.text
    return (
        replace(column, categories=common) if is_used else IgnoredColumn(column.name, "identifier")
    )
