"""Predicting beyond the training rows: past the last date, and past the range of a column.

There the members see the column held at its last value, and one more member, with no hidden layer,
continues the slope that they had until then.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ranvier.auto.blending import OutOfFold
from ranvier.auto.executor import Trial
from ranvier.auto.members import Member, ensemble_of
from ranvier.auto.problem import Problem, some_of
from ranvier.data.splits import Fold
from ranvier.engines.interface import Array
from ranvier.features import EmbeddedInputs, Table
from ranvier.features.embedded import FARTHEST_UNCLIPPED, Trend, unclip
from ranvier.features.schema import read_strictly
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.model import Ensemble
from ranvier.model.intervals import Intervals
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import NumericalEmbedding

ROWS_FOR_A_SLOPE = 200
MOMENTS = np.sqrt(np.linspace(0.05, 1, 10))
"""As shares of the past rows."""
STRENGTHS = np.linspace(0, 1, 5)
"""The factors on the trend in time among which the backtest chooses."""
EXTREME_SHARE, FEWEST_EXTREMES = 0.1, 15
MOST_COLUMNS, LEAST_IMPORTANCE = 4, 0.05
DOUBT = 0.1
"""The size of error to expect of a column's trend, as a share of its rise."""


class Slope(NamedTuple):
    """Beyond one end of a column. Distances are in the units of `unclip`."""

    place: int
    """In X."""
    side: int
    """0 below the range, and 1 above."""
    logits: Array
    """Their change with the distance."""
    growth: Array
    """The same, of the size of the error."""


class Range(NamedTuple):
    """Of a column in the training rows, in its own units."""

    low: float
    high: float
    reach: float


def ranges_of(problem: Problem, table: Table) -> list[Range]:
    """For each of the curved inputs."""
    if not isinstance(inputs := problem.inputs, EmbeddedInputs):
        return []
    ranges = []
    for each in inputs.curved if problem.regresses or problem.times is not None else ():
        values = read_strictly(inputs.schema.quantities[each.source], table)
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        ranges.append(Range(low, high, each.high - high))
    return ranges


def clocks_of(problem: Problem) -> list[int]:
    """The places in X of the numbers that rise with the time, the one with most values first."""
    if problem.times is None or not isinstance(problem.inputs, EmbeddedInputs):
        return []
    rows = some_of(np.arange(problem.n_rows), 20_000)
    X = problem.X[
        rows[np.argsort(problem.times[rows], kind="stable")], : len(problem.inputs.curved)
    ]
    falls, rises = (np.sum(each, axis=0) for each in (X[1:] < X[:-1], X[1:] > X[:-1]))
    return sorted(np.flatnonzero(falls < 0.02 * rises).tolist(), key=lambda place: -rises[place])


def slope_in_time(problem: Problem, ensemble: Ensemble, past: Array, clocks: list[int]) -> Array:
    """Over the past, its later half above all. It is a median, so one jump makes no trend."""
    if not clocks or not problem.regresses:
        return np.zeros(problem.target.outputs)
    past = past[np.argsort(problem.X[past, clocks[0]], kind="stable")]
    moments = problem.X[past[((len(past) - 1) * MOMENTS).astype(int)]][:, clocks]
    X, levels = problem.X[some_of(past[len(past) // 2 :], ROWS_FOR_A_SLOPE)], []
    for moment in moments:
        X[:, clocks] = moment
        levels.append(ensemble.logits(X).mean(axis=0))
    times = unclip(moments[:, 0].astype(np.float64))
    later, earlier = np.nonzero(times[:, np.newaxis] > times)
    slopes = (np.take(levels, later, 0) - np.take(levels, earlier, 0)) / (
        times[later] - times[earlier]
    )[:, None]
    return np.asarray(np.median(slopes, axis=0) if len(slopes) else 0 * levels[0])


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts for stretches near the end, each by members that knew only the rows before it."""

    level: OutOfFold
    """With the time held at the last that the members knew."""
    trend: OutOfFold
    """What their slopes add."""
    distances: Array

    @classmethod
    def of(
        cls, problem: Problem, members: Mapping[Trial, Member], periods: Mapping[int, Fold]
    ) -> Backtest:
        """`periods` has the past and the future for each fold that the members trained on."""
        clocks, distances, levels, trends = clocks_of(problem), np.zeros(problem.n_rows), {}, {}
        for trial, member in members.items():
            (past, future), ensemble = periods[trial.fold], ensemble_of([member])
            X, last = problem.X[future], problem.X[:, clocks][past].max(axis=0)
            if clocks:
                distances[future] = (unclip(X[:, clocks[0]]) - unclip(last[0])).clip(0)
                X[:, clocks] = np.minimum(X[:, clocks], last)
            rise = distances[future, np.newaxis] * slope_in_time(problem, ensemble, past, clocks)
            levels[trial] = replace(member, rows=future, z=ensemble.logits(X))
            trends[trial] = replace(member, rows=future, z=rise)
        level = OutOfFold.of(levels)
        return cls(level, OutOfFold.of(trends), distances[level.rows])

    def forecasts(self, strength: float) -> OutOfFold:
        logits = {c: z + strength * self.trend.logits[c] for c, z in self.level.logits.items()}
        return OutOfFold(self.level.rows, logits)

    def best_strength(self, problem: Problem, weights: Mapping[int, float]) -> float:
        """A few stretches are little evidence, so it leans towards the whole trend."""
        rows = self.level.rows
        losses = np.array(
            [problem.loss(self.forecasts(s).blended(weights), rows) for s in STRENGTHS]
        )
        return float(STRENGTHS[np.argmin(losses * (1 + 0.2 * (1 - STRENGTHS)))])


def slopes_past_ranges(
    problem: Problem, ensemble: Ensemble, importances: Sequence[float], clocks: list[int]
) -> list[Slope]:
    """At the main columns' ends, where the extreme rows follow the slope within, or level off."""
    inputs = problem.table_inputs
    shares = dict(zip(inputs.schema.names, importances, strict=True))
    own = [shares[name] for name in inputs.origins[: len(inputs.curved)]]
    coded = {each.source for each in inputs.levels}
    places = [
        place
        for place in np.argsort(own)[::-1][:MOST_COLUMNS].tolist()
        if own[place] >= LEAST_IMPORTANCE
        and place not in clocks
        and inputs.curved[place].source not in coded
    ]
    found = (_slope_past(problem, ensemble, place, side) for place in places for side in (0, 1))
    return [slope for slope in found if slope]


def _slope_past(problem: Problem, ensemble: Ensemble, place: int, side: int) -> Slope | None:
    sign = 1 if side else -1
    values = sign * problem.X[: problem.n_rows, place]
    middle, edge = np.quantile(values, (0.5, 1 - EXTREME_SHARE), method="lower")
    rows = some_of(np.flatnonzero(values > edge), ROWS_FOR_A_SLOPE)
    if (
        len(rows) < FEWEST_EXTREMES
        or middle == edge
        or unclip(values.max()) > FARTHEST_UNCLIPPED / 2
    ):
        return None
    X = problem.X[rows]
    real, distances = ensemble.logits(X), (unclip(values[rows]) - unclip(edge))[:, np.newaxis]
    X[:, place] = sign * middle
    at_middle = ensemble.logits(X)
    X[:, place] = sign * edge
    at_edge = ensemble.logits(X)
    inner = (at_edge - at_middle).mean(axis=0) / (unclip(edge) - unclip(middle))
    level, line, best = (
        problem.loss(z, rows) for z in (at_edge, at_edge + inner * distances, real)
    )
    in_outputs = np.exp(real).mean(axis=0) if problem.link == "exp" else 1.0
    if line > 0.8 * level or line - best > 0.2 * (level - best):
        levels_off = level < 1.5 * best and level < 0.8 * line
        return (
            Slope(place, side, 0 * inner, DOUBT * abs(inner) * in_outputs) if levels_off else None
        )
    outer = np.sum((real - at_edge) * distances, axis=0) / np.sum(distances**2)
    return Slope(place, side, outer, DOUBT * abs(outer) * in_outputs)


def with_slopes(
    problem: Problem,
    ensemble: Ensemble,
    intervals: Intervals | None,
    ranges: Sequence[Range],
    slopes: Sequence[Slope],
    clocks: list[int],
) -> tuple[EmbeddedInputs, Ensemble, Intervals | None]:
    """The parts of a model that holds the clocks at their last values, and continues the slopes."""
    slopes = [each for each in slopes if 0 < ranges[each.place].reach < np.inf]
    inputs = problem.table_inputs
    curved, places = list(inputs.curved), sorted({slope.place for slope in slopes})
    for place, side in [*((p, s) for p in clocks for s in (0, 1)), *(each[:2] for each in slopes)]:
        own, (low, high, _) = curved[place], ranges[place]
        curved[place] = replace(own, high=high) if side else replace(own, low=low)
    trends = tuple(Trend(curved[place].source, *ranges[place]) for place in places)
    width, outputs = inputs.width, problem.target.outputs
    inputs, growth = (
        replace(inputs, curved=tuple(curved), trends=trends),
        np.zeros((2 * len(places), outputs)),
    )
    if not slopes or not intervals:
        return inputs, ensemble, intervals
    block = NumericalEmbedding(len(growth), 0, 1, ACTIVATIONS["identity"])
    member = Parameters(Network((Layer(len(growth), outputs),), (block,)), np.float32)
    member.arrays["line", 0][:] = 1
    for place, side, logits, rate in slopes:
        i, reach = (
            side * len(places) + places.index(place),
            ranges[place].reach / curved[place].scale,
        )
        member.weights[0][i], growth[i] = logits * reach, rate * reach
    ensemble = _reading_first(ensemble, width)
    columns = (*ensemble.columns, tuple(range(width, inputs.width)))
    ensemble = Ensemble((*ensemble.members, member), (*ensemble.weights, 1.0), columns)
    spread = intervals.spread and _reading_first(intervals.spread, width)
    return inputs, ensemble, replace(intervals, growth=growth, spread=spread)


def _reading_first(ensemble: Ensemble, width: int) -> Ensemble:
    """The same ensemble, for rows that have gained inputs beyond these."""
    return replace(ensemble, columns=tuple(own or tuple(range(width)) for own in ensemble.columns))
