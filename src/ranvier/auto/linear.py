"""The linear member: a network with no hidden layer, an L2 penalty and feature selection.

The engine gives its gradients and L-BFGS its steps, along the inputs' principal axes. There the
problem is well conditioned, however alike the columns are. The folds together choose the penalty
and the number of inputs, and the member that is kept then learns from all the rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from ranvier.auto.importances import permutation_importances
from ranvier.auto.members import Member
from ranvier.auto.problem import Problem, some_of
from ranvier.auto.selection import kinds_of, relevance
from ranvier.data.splits import Fold
from ranvier.engines import choose_engine
from ranvier.engines.interface import Array, Examples, State, StepConfig
from ranvier.features.embedded import BOUND, unclip
from ranvier.formulas import Activation
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.outputs import OUTPUTS
from ranvier.model.ensemble import take_columns
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import Block, CategoricalEmbedding, NumericalEmbedding

UNCLIP = Activation(unclip, lambda z, a: (1 + a * a / BOUND**2) ** 1.5, "unclip")

MOST_ROWS, MOST_VALUES = 10_000, 5_000_000
MOST_AXES, MOST_WORK = 300, 10**8
"""Finding the axes may take this many multiplications, or more for up to `MOST_AXES` of them."""
ENOUGH_TO_TUNE = 1_000
"""Held-out rows. With that many, the other folds take the same penalty."""
PENALTIES = 4.0 ** np.arange(1, -13, -1)
"""For each row, on standardised inputs."""
PATIENCE, TOLERANCE = 2, 2e-3
ROWS_FOR_AN_INPUT = 20
"""With fewer, it is worth trying to do without most inputs."""


def fit_linear(
    problem: Problem, folds: Sequence[Fold], is_late: Callable[[], bool]
) -> tuple[list[Member], Member] | None:
    """A member for each fold, and one for all the rows. None if it `is_late` before that."""
    enough = np.cumsum([len(fold.validation) for fold in folds]).searchsorted(ENOUGH_TO_TUNE) + 1
    distinct = list({id(fold): fold for fold in folds}.values())
    features = [_Features.of(problem, fold.training) for fold in distinct[:enough]]
    counts = [most := max(len(each.columns) for each in features)]
    while counts[-1] > 2 and len(features[0].rows) < ROWS_FOR_AN_INPUT * most:
        counts.append(counts[-1] // 3 + 1)
    paths = {}
    for count in counts:
        if is_late():
            return None
        paths[count] = _path([_Solver(problem, each, count) for each in features], distinct)
    count = min(paths, key=lambda count: min(paths[count]))
    penalty, members = PENALTIES[np.argmin(paths[count])], {}
    features += [_Features.of(problem, fold.training) for fold in distinct[enough:]]
    for fold, own in zip(distinct, features, strict=True):
        if is_late():
            return None
        members[id(fold)] = _Solver(problem, own, count).member(
            penalty, fold.validation, own is features[0]
        )
    whole = first = members[id(folds[0])]
    if not problem.only_fold:
        solver = _Solver(problem, _Features.of(problem, np.arange(problem.n_rows)), count)
        learnt = solver.member(penalty, first.rows[:1], False)
        whole = replace(first, parameters=learnt.parameters, columns=learnt.columns)
    return [members[id(fold)] for fold in folds], whole


def _path(solvers: Sequence[_Solver], folds: Sequence[Fold]) -> list[float]:
    """The held-out loss for each of the penalties, until it rises or they no longer matter."""
    held_out = [some_of(fold.validation, 5 * ENOUGH_TO_TUNE) for fold in folds[: len(solvers)]]
    inputs = [solver.on_axes(rows) for solver, rows in zip(solvers, held_out, strict=True)]
    judge, losses, stalls = solvers[0].problem.judge(np.concatenate(held_out)), [math.inf], 0
    for penalty in PENALTIES:
        z = [x @ solver.solve(penalty) for solver, x in zip(solvers, inputs, strict=True)]
        loss = float(np.nan_to_num(judge(np.concatenate(z))[0], nan=math.inf))
        stalls = 0 if loss < min(losses) * (1 + TOLERANCE) else stalls + 1
        losses.append(loss)
        if stalls == PATIENCE or penalty < solvers[0].variances[0] / 100:
            break
    return losses[1:]


@dataclass(frozen=True, eq=False)
class _Features:
    """Numbers, unclipped, and the indicators of categories, the most relevant first."""

    rows: Array
    columns: Array
    """For each feature, its place in X."""
    codes: Array
    """The one that it indicates, or -1 for a number."""
    n_curved: int

    @classmethod
    def of(cls, problem: Problem, rows: Array) -> _Features:
        inputs = problem.table_inputs
        rows, kinds = some_of(rows, MOST_ROWS), kinds_of(inputs)
        pairs = [(place, -1) for place in (*kinds.curved, *kinds.plain)]
        for place in kinds.categories:  # The commonest have the lowest codes.
            pairs += [(place, code) for code in range(min(inputs.code_counts[place], MOST_AXES))]
        columns, codes = np.array(pairs).T
        every = cls(rows, columns, codes, len(inputs.curved))
        some = some_of(rows, MOST_VALUES // len(pairs) + 100)
        scores = relevance(every.values(problem.X[some]), problem.target_matrix(some))
        n = len(rows)
        most = max(MOST_AXES, MOST_WORK // n**2, math.isqrt(MOST_WORK // n))
        return every.take(
            np.argsort(-scores, kind="stable")[: min(most, max(np.count_nonzero(scores), 1))]
        )

    def take(self, chosen: Array | slice) -> _Features:
        return replace(self, columns=self.columns[chosen], codes=self.codes[chosen])

    def values(self, X: Array) -> Array:
        values = X[:, self.columns].astype(np.float64)
        curved, coded = self.columns < self.n_curved, self.codes >= 0
        values[:, curved] = unclip(values[:, curved])
        values[:, coded] = values[:, coded] == self.codes[coded]
        return values


class _Solver:
    """Each solution starts from the last."""

    def __init__(self, problem: Problem, features: _Features, count: int) -> None:
        self.problem, self.features, rows = problem, features.take(slice(count)), features.rows
        values, weights = self.features.values(problem.X[rows]), problem.weights_of(rows)
        shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
        self.means = shares @ values
        values -= self.means
        # Standardising a rare indicator would let it off its penalty.
        is_flag = ((values == values.min(0)) | (values == values.max(0))).all(axis=0)
        scales = np.where(is_flag, np.ptp(values, axis=0) / 2, np.sqrt(shares @ values**2))
        scales = np.where(scales > 1e-9, scales, np.inf)
        scaled = values / scales * np.sqrt(shares)[:, np.newaxis]
        is_wide = scaled.shape[1] > len(rows)
        variances, axes = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
        variances = variances.clip(1e-30)
        kept = variances >= min(1e-10, variances[-1])
        variances, axes = variances[kept], axes[:, kept]
        axes = scaled.T @ axes / np.sqrt(variances) if is_wide else axes
        self.variances, self.whitening = variances, axes / np.sqrt(variances) / scales[:, None]

        X = (values @ self.whitening).astype(np.float32, order="C")
        mean_weight = 1.0 if weights is None else float(weights.mean())
        self._examples = Examples(X, problem.targets[rows], weights, mean_weight)
        network = Network((Layer(X.shape[1], problem.target.outputs),))
        self._point, self._gradient = (Parameters(network, np.float32) for _ in range(2))
        self._solution = np.zeros((X.shape[1] + 1, problem.target.outputs))
        self._solution[-1] = problem.prior(rows)
        self._trainer = choose_engine().trainer(
            State(self._point), StepConfig(problem.training_loss())
        )
        self.loss = math.nan

    def on_axes(self, rows: Array) -> Array:
        """With a column of ones, for the bias."""
        X = (self.features.values(self.problem.X[rows]) - self.means) @ self.whitening
        return np.pad(X, ((0, 0), (0, 1)), constant_values=1)

    @cached_property
    def _curvature(self) -> float:
        """About that of the loss, by a logit."""
        if self.problem.regresses:
            return 1.0
        return float(self.problem.target_matrix(self.features.rows).var(axis=0).mean()) + 1e-3

    def solve(self, penalty: float) -> Array:
        """The weights on the axes, and then the bias."""
        order, decay = (
            np.arange(len(self.features.rows)),
            np.append(penalty * self._curvature / self.variances, 0),
        )
        decay, units = decay[:, None], 1 / np.sqrt(self._curvature + decay[:, None])

        def evaluate(point: Array) -> tuple[float, Array]:
            w = point.reshape(self._solution.shape) * units
            self._point.flat[:] = w.ravel()
            self._trainer.load()
            self.loss = self._trainer.gradient(self._examples, order, self._gradient).loss / len(
                order
            )
            slope = (self._gradient.flat.reshape(w.shape) + decay * w) * units
            return self.loss + float(np.sum(decay * w * w)) / 2, slope.ravel()

        options = {"maxfun": 30, "ftol": 1e-6, "gtol": 1e-5}
        with np.errstate(all="ignore"):
            start = (self._solution / units).ravel()
            found = minimize(evaluate, start, method="L-BFGS-B", jac=True, options=options).x
        if np.isfinite(found).all():
            self._solution = found.reshape(self._solution.shape) * units
        return self._solution

    def member(self, penalty: float, held_out: Array, measures_importance: bool) -> Member:
        problem, features = self.problem, self.features
        inputs = problem.table_inputs
        solution, outputs = self.solve(penalty), problem.target.outputs
        coefficients, columns = self.whitening @ solution[:-1], np.unique(features.columns)
        counts = np.take(inputs.code_counts, columns)
        n_curved, n_numbers = int(np.sum(columns < features.n_curved)), int(np.sum(counts == 0))
        blocks: list[Block] = [NumericalEmbedding(n_curved, 1, 1, UNCLIP)] if n_curved else []
        if n_numbers > n_curved:
            blocks.append(NumericalEmbedding(n_numbers - n_curved, 0, 1, ACTIVATIONS["identity"]))
        if counts.any():  # A category's vector is its term of each logit.
            blocks.append(
                lookups := CategoricalEmbedding(tuple(counts[n_numbers:].tolist()), outputs)
            )
        layer = Layer(sum(block.outputs for block in blocks), outputs)
        parameters = Parameters(Network((layer,), tuple(blocks)), np.float32)
        for (name, i), table in parameters.arrays.items():
            if name in ("gain", "mix") or (name == "line" and (i or not n_curved)):
                table[:] = 1
        places, coded = columns.searchsorted(features.columns), features.codes >= 0
        parameters.weights[0][places[~coded]] = coefficients[~coded]
        parameters.biases[0][:] = solution[-1] - self.means @ coefficients
        if counts.any():
            starts = np.take(lookups.starts, places[coded] - n_numbers)
            parameters.arrays["vectors", len(blocks) - 1][starts + features.codes[coded]] = (
                coefficients[coded]
            )
            parameters.weights[0][n_numbers:] = np.tile(np.eye(outputs), (lookups.inputs, 1))

        predict, importances = choose_engine().predictor(parameters, OUTPUTS["identity"]), None
        z, random = predict(take_columns(problem.X[held_out], columns)), np.random.default_rng(0)
        if measures_importance:
            rows_seen = 100 * len(features.rows)
            importances = permutation_importances(
                problem, predict, columns, held_out, rows_seen, random, lambda: False
            )
        losses = (problem.loss_scale * self.loss,), (problem.loss(z, held_out),)
        own = None if len(columns) == inputs.width else columns
        return Member(parameters, own, held_out, z, *losses, True, importances)
