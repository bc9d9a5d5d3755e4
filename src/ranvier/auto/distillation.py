"""Distillation: one small network learns a model's logits, for rows and for perturbed copies.

It needs no labels. To score the student, labels are drawn from the teacher's own predictions for
rows that the student has not seen: what it loses to the teacher there is added to the teacher's
held-out score. Its probabilities and intervals are calibrated on the same rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array, issparse, vstack

from ranvier.auto.configurations import MOST_INPUTS, MemberConfig
from ranvier.auto.members import Member, train_member
from ranvier.auto.networks import network_of, start_of
from ranvier.auto.perturbation import perturbed
from ranvier.auto.problem import Problem, some_of
from ranvier.data.splits import Fold, Splitter
from ranvier.engines import choose_engine
from ranvier.engines.interface import Array, Rows, State
from ranvier.features import EmbeddedInputs
from ranvier.features.encoders import MatrixInputs
from ranvier.formulas import Loss, exp
from ranvier.formulas.activations import logistic, softplus
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.outputs import log_softmax, softmax
from ranvier.model import ClassificationTarget, Ensemble, Model, RegressionTarget
from ranvier.model.ensemble import AVERAGED_ROWS
from ranvier.model.intervals import Intervals
from ranvier.model.metrics import METRICS, score
from ranvier.model.model import LearningCurve
from ranvier.resources import serial_blas
from ranvier.training.annealing import Deadline
from ranvier.training.state import TrainingState

STUDENT = MemberConfig(
    dropout=0.0,
    epochs=16,
    batch_size=256,
    learning_rate=0.03,
    beta_2=0.99,
    weight_decay=0.003,
    mix_lr_scale=0.3,
    gain_lr_scale=1,
    rank_start=0.5,
    level_lr_scale=1,
    most_inputs=MOST_INPUTS,
)
MOST_PARAMETERS, PARAMETERS_FOR_A_ROW = 30_000, 40
FEWEST_ROWS, SOME_ROWS = 20, 5_000
MOST_EXCESS = 0.3
COPIES, FEWEST_COPIES, MOST_COPIES, MOST_VALUES = 15, 60_000, 400_000, 1 << 26
"""Copies for each row, and their limits in number and in size."""
HELD_OUT, MOST_HELD_OUT, DRAWN_VALUES = 0.08, 2_000, 100_000
NOTE = (
    "distilled into one network: its held-out scores are the original's, less what it loses to the "
    "original on rows that it did not learn from"
)

_DIVERGENCES = {
    "softmax": Loss(
        lambda z, y: softmax(y) * (log_softmax(y) - log_softmax(z)),
        lambda z, y: softmax(z) - softmax(y),
    ),
    "logistic": Loss(
        lambda z, y: softplus(z) - softplus(y) - logistic(y) * (z - y),
        lambda z, y: logistic(z) - logistic(y),
    ),
    "exp": Loss(lambda z, y: exp(z) - exp(y) * (1 + z - y), lambda z, y: exp(z) - exp(y)),
}
"""For each output function, the Kullback-Leibler divergence of logits z from the teacher's y."""


@dataclass(frozen=True, eq=False)
class _Imitation(Problem):
    """Its targets are the teacher's logits."""

    def prior(self, rows: Array) -> Array:
        return np.asarray(self.targets[rows].mean(axis=0))

    def judge(self, rows: Array, logit_scales: Sequence[float] = ()) -> Callable[[Array], Array]:
        y, loss = self.targets[rows], self.target.loss
        return lambda z: loss.value(z, y).sum(axis=-1).mean(axis=-1)[np.newaxis]

    @property
    def loss_scale(self) -> float:
        return 1.0


def distill(
    teacher: Model,
    rows: Any,
    hidden: Sequence[int] | None = None,
    threads: int = 1,
    time_limit: float | None = None,
) -> Model:
    """A model of one network, from raw rows. By default, its size suits their number."""
    began, seconds, random = perf_counter(), time_limit or math.inf, np.random.default_rng(0)
    X = teacher.inputs.transform(rows)
    if (count := X.shape[0]) < FEWEST_ROWS:
        raise ValueError(f"distilling needs at least {FEWEST_ROWS} rows; got {count}.")
    X = csr_array(X) if issparse(X) else X
    width = X.shape[1] if isinstance(X, np.ndarray) else X.nnz // count + 1
    size = int(np.clip(COPIES * count, FEWEST_COPIES, MOST_COPIES))
    size = min(size, MOST_VALUES // (width + teacher.target.outputs) + 1000)
    order = random.permutation(count)[:size]
    held, kept = np.split(order, [int(np.clip(HELD_OUT * len(order), 10, MOST_HELD_OUT))])
    X_held, X = X[held].astype(np.float32), X[kept].astype(np.float32)

    repeats = max(size // (10 * len(kept)), 1)  # The real rows make up a tenth, or more.
    with serial_blas:  # More threads would change the last bits.
        copies = perturbed(teacher.inputs, X, size, random)
        blocks = [X_held, *[X] * repeats, next(copies)]
        stay = _beyond_imitation(teacher, X, blocks[-1])
        beside = _some_members(teacher.ensemble, stay) if stay else None

        def logits_of(block: Rows) -> Array:
            return teacher.ensemble.logits(block, threads) - (beside.logits(block) if beside else 0)

        logits = [logits_of(X_held), *[logits_of(X)] * repeats, logits_of(blocks[-1])]
        for block in takewhile(lambda _: perf_counter() < began + 0.3 * seconds, copies):
            blocks.append(block)
            logits.append(logits_of(block))
    is_whole = all(i >= len(teacher.curves) for i in stay)
    blocks = [vstack(blocks, "csr") if issparse(X) else np.vstack(blocks)]
    problem = _problem(teacher, blocks.pop(), logits, is_whole)
    fold = Fold(np.arange(len(held), problem.size), np.arange(len(held)))
    deadline = Deadline(began + 0.9 * seconds, began + 0.95 * seconds)
    member = _train(problem, _config(problem, count, hidden), fold, random, threads, deadline)

    if is_whole:
        _calibrate(member, teacher, problem)
    columns = None if member.columns is None else tuple(member.columns.tolist())
    if problem.inputs.width < teacher.inputs.width:
        columns = columns or tuple(range(problem.inputs.width))
    ensemble = Ensemble(
        (member.parameters, *(beside.members if beside else ())),
        (1.0, *(beside.weights if beside else ())),
        (columns, *(beside.columns if beside else ())),
    )
    curve = LearningCurve(0, 0, member.losses, member.validation_losses, member.best_epoch + 1)
    curves = curve, *(each for i, each in enumerate(teacher.curves) if i in stay)
    state = TrainingState(State(member.parameters), np.random.RandomState(0))
    student = replace(
        teacher,
        ensemble=ensemble,
        state=teacher.state and state,
        curves=() if teacher.state else curves,
        sample=None,
        averages=(),
        notes=(*teacher.notes, *[NOTE] * bool(teacher.held_out)),
    ).with_averages(X[some_of(np.arange(len(kept)), AVERAGED_ROWS)])
    return _judged(student, teacher, X_held, random) if teacher.held_out else student


def _some_members(ensemble: Ensemble, places: Sequence[int]) -> Ensemble:
    parts: Any = ensemble.members, ensemble.weights, ensemble.columns
    return Ensemble(*(tuple(each[i] for i in places) for each in parts))


def _beyond_imitation(teacher: Model, X: Rows, copies: Rows) -> list[int]:
    """The linear members that stay beside the student. One may continue trends, which the rows do
    not show. One may balance nearly equal columns, as of a spectrum, which copies upset."""
    if not isinstance(teacher.inputs, EmbeddedInputs):
        return []

    def variance(ensemble: Ensemble, rows: Rows) -> float:
        return float(ensemble.logits(rows[:SOME_ROWS]).var(axis=0).sum())

    def is_upset(place: int) -> bool:
        member = _some_members(teacher.ensemble, [place])
        excess = variance(member, copies) - variance(member, X)
        return excess > MOST_EXCESS * variance(teacher.ensemble, X)

    return [
        i
        for i, member in enumerate(teacher.ensemble.members)
        if i >= len(teacher.curves) or (len(member.weights) == 1 and is_upset(i))
    ]


def _problem(teacher: Model, X: Rows, logits: list[Array], is_whole: bool) -> _Imitation:
    """A part of the teacher's logits gives no probabilities, and is learnt by squared error."""
    inputs: Any = teacher.inputs
    if isinstance(inputs, EmbeddedInputs) and inputs.trends:
        inputs = replace(inputs, trends=())
        X = np.ascontiguousarray(X[:, : inputs.width])
    z = np.concatenate(logits, dtype=np.float32)
    loss = _DIVERGENCES.get(teacher.target.loss.output.name) if is_whole else None
    target = RegressionTarget(tuple(map(str, range(z.shape[1]))), loss or LOSSES["squared_error"])
    target = target if loss else target.standardised(z)
    return _Imitation(inputs, target, X, z, "rmse", Splitter(z[:, 0], False))


def _config(problem: Problem, rows: int, hidden: Sequence[int] | None) -> MemberConfig:
    """Unless layers are given, the widest that stay within the number of parameters allowed."""
    curved = problem.inputs.n_curved if isinstance(problem.inputs, EmbeddedInputs) else 0
    config = replace(
        STUDENT,
        curve_units=int(np.clip(min(384 // (curved + 1), rows // 16) // 4 * 4, 4, 24)),
        curve_size=4 if curved <= 24 else 1,
    )
    if hidden is not None:
        return replace(config, widths=tuple(hidden), depth=len(hidden))
    most = min(MOST_PARAMETERS, PARAMETERS_FOR_A_ROW * rows)
    columns = np.arange(min(problem.inputs.width, MOST_INPUTS))
    # With one or two outputs, wider layers took 0.5% off the error, at twice the time.
    wider = [(96, 96, 96), (64, 96, 96)] * (problem.target.outputs > 2)
    for widths in *wider, (64, 64, 64), (32, 64, 64), (32, 32, 32):
        config = replace(config, widths=widths)
        layers = network_of(config, problem, columns).layers
        if sum((layer.inputs + 1) * layer.outputs for layer in layers) <= most:
            break
    return config


def _train(
    problem: Problem,
    config: MemberConfig,
    fold: Fold,
    random: np.random.Generator,
    threads: int,
    deadline: Deadline,
) -> Member:
    """A plain matrix and the targets are standardised meanwhile, which ends up in the weights."""
    X, target = problem.X, problem.target
    if is_plain := isinstance(problem.inputs, MatrixInputs) and isinstance(X, np.ndarray):
        means, scales = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
        scales[scales == 0] = 1
        X -= means
        X /= scales
    start = start_of(config, problem, fold.training, random)
    member = train_member(problem, fold, start, random, choose_engine("auto", threads), deadline)
    weights, biases = member.parameters.weights, member.parameters.biases
    if is_plain:
        weights[0][:] /= scales[:, np.newaxis]
        biases[0][:] -= means @ weights[0]
    if isinstance(target, RegressionTarget) and target.scales:
        weights[-1][:] *= target.scales
        biases[-1][:] = biases[-1] * target.scales + target.means
    return member


def _calibrate(member: Member, teacher: Model, problem: Problem) -> None:
    """A student may be surer than it has a right to be, on rows that it has not seen."""
    target = teacher.target
    if not (isinstance(target, ClassificationTarget) and target.gives_probabilities):
        return
    judge = problem.judge(member.rows)

    def cost(scale: float) -> float:
        return float(judge(scale * member.z)[0]) + (scale - 1) ** 2 / len(member.rows)

    inverse_temperature = minimize_scalar(cost, bounds=(0.3, 2), options={"xatol": 0.005}).x
    member.parameters.weights[-1][:] *= inverse_temperature
    member.parameters.biases[-1][:] *= inverse_temperature


def _judged(student: Model, teacher: Model, X: Rows, random: np.random.Generator) -> Model:
    """With intervals and held-out scores of its own."""
    assert teacher.held_out
    target, held_out = teacher.target, teacher.held_out
    rows = np.arange(max(DRAWN_VALUES // target.outputs, X.shape[0])) % X.shape[0]
    theirs, ours = (model.outputs_of(X)[rows] for model in (teacher, student))
    if isinstance(target, ClassificationTarget):
        y_true = _drawn_classes(target, theirs, random)
    elif old := teacher.intervals:
        factors = random.choice(old.factors, len(rows))
        drawn = theirs + factors * old.width(theirs[: X.shape[0]], X)[rows]
        y_true = target.unscale(drawn)
        student = replace(student, intervals=_intervals(old, X, rows, theirs, ours, drawn))
    else:
        values = target.prediction(theirs).values
        y_true = values + random.normal(0, held_out.scores["rmse"], values.shape)
    before, after = (
        score(target, y_true, target.prediction(each)).scores for each in (theirs, ours)
    )
    scores = {}
    for name, value in held_out.scores.items():
        change = np.nan_to_num(after.get(name, 0) - before.get(name, 0))
        scores[name] = value + float(
            min(change, 0) if METRICS[name].higher_is_better else max(change, 0)
        )
    return replace(student, held_out=replace(held_out, scores=scores))


def _drawn_classes(
    target: ClassificationTarget, outputs: Array, random: np.random.Generator
) -> Array:
    if not target.gives_probabilities:
        return np.asarray(target.choose(outputs), int)
    totals = (each.cumsum(axis=1)[:, :-1] for each in target.scores(outputs))
    return np.transpose([np.sum(each < random.random((len(each), 1)), axis=1) for each in totals])


def _intervals(
    old: Intervals, X: Rows, rows: Array, theirs: Array, ours: Array, drawn: Array
) -> Intervals:
    """Widened by the student's own errors, and calibrated on the `drawn` targets."""
    spread = old.spread and replace(_some_members(old.spread, [0]), weights=(1.0,))
    errors = np.hypot(old.errors, abs(ours - theirs).mean(axis=0))
    new = replace(old, errors=errors, spread=spread)
    ratios = (drawn - ours) / new.width(ours[: X.shape[0]], X)[rows]
    levels = np.arange(1, len(old.factors) + 1) / (len(old.factors) + 1)
    return replace(new, factors=np.quantile(ratios, levels, axis=0, method="inverted_cdf"))
