"""The rows of an Auto estimator from files and large memory maps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from ranvier.auto.folds import make_folds
from ranvier.auto.model import AutoModel, matrix_of
from ranvier.auto.problem import Problem, Streamed
from ranvier.auto.targets import ClassTarget
from ranvier.data.stream import DiskCache
from ranvier.engines.interface import Array, Examples
from ranvier.estimators import auto_data
from ranvier.estimators.auto_data import Call
from ranvier.estimators.auto_rows import read_rows
from ranvier.estimators.inputs import is_mapped, is_path
from ranvier.estimators.labels import weight_of_each_class
from ranvier.estimators.mapped import sample_mapped
from ranvier.estimators.parts import Part, Sampled
from ranvier.estimators.rules import is_sequence
from ranvier.estimators.streaming import stream_of
from ranvier.estimators.table_files import Roles, blocks_to_predict, read_files
from ranvier.features import EmbeddedInputs, Hints, Table
from ranvier.resources import Budget

if TYPE_CHECKING:
    from ranvier.estimators.auto import Auto

PARTS_AT_RANDOM, PARTS_IN_ORDER = 3, 20
"""One part of the sample is held out. With groups or times, so is that part of all the rows."""


def open_rows(
    model: Auto, call: Call, note: Callable[[str], object]
) -> tuple[Call, Sampled | None]:
    """A call whose rows are in memory. If they are only a sample, also the way to all of them."""
    budget, found = Budget.of(model.max_memory), call.X
    others = {"sample_weight": call.sample_weight, "groups": call.groups, "times": call.times}
    if is_path(call.X_val):
        y_val = call.y if call.y_val is None and is_path(call.X) else call.y_val
        given = _read(
            model, call, call.X_val, y_val, {"sample_weight": call.sample_weight_val}, note
        )
        if isinstance(given, Sampled):
            note(f"X_val has {given.rows:,} rows, of which {len(given.sample.X):,} are used")
            given = given.sample
        call = replace(call, X_val=given.X, y_val=given.y, sample_weight_val=given.sample_weight)
    if is_path(call.X):
        found = _read(model, call, call.X, call.y, others, note)
    elif not isinstance(found, Sampled):
        if not is_mapped(call.X) or call.X.ndim < 2:
            return call, None
        # Pictures are trained on as they lie. A table is encoded.
        if call.X.nbytes <= (budget.total if call.X.ndim > 2 else budget.table_bytes):
            return call, None
        found = sample_mapped(call.X, call.y, others, is_classifier(model), budget.sample_bytes)
    whole, part = (found, found.sample) if isinstance(found, Sampled) else (None, found)
    if whole and whole is not call.X:
        note(
            f"the {whole.rows:,} rows are streamed from disk, and a sample of "
            f"{len(part.row_numbers):,} shows what their columns mean"
        )
    fields = {name: getattr(part, name) for name in ("X", "y", *others)}
    return replace(call, **fields), whole


def _read(
    model: Auto, call: Call, X: Any, y: Any, others: dict[str, Any], note: Callable[[str], object]
) -> Part | Sampled:
    budget, hints, chosen = (
        Budget.of(model.max_memory),
        call.hints or Hints(),
        model.categorical_features,
    )
    picks: Any = chosen if is_sequence(chosen) else [chosen]
    names = [*hints.categorical, *(pick for pick in picks if isinstance(pick, str))]
    roles, hints = Roles.of(y, others), replace(hints, categorical=names)
    return read_files(
        X, roles, is_classifier(model), hints, budget.table_bytes, budget.sample_bytes, note
    )


def stream_rows(
    model: Auto,
    problem: Problem,
    positions: Array,
    whole: Sampled,
    hints: Hints | None,
    cache: DiskCache,
) -> Problem:
    """`problem` was posed on the sample's rows at `positions`. Some of those are held out."""
    parts = PARTS_AT_RANDOM if problem.split == "rows" else PARTS_IN_ORDER
    (fold,) = make_folds(problem, parts, 1, np.random.default_rng(0))
    if problem.split != "given":
        whole = whole.without(positions[fold.held_out], hints or Hints())
    inputs, target = problem.inputs, problem.target

    def encode(part: Part) -> Examples:
        rows = read_rows(model, part.X, inputs)
        y = auto_data.given_rows(model, rows, part.y, None, "").y
        return Examples(matrix_of(inputs, rows), target.encode(model._truth(target, y)))

    def weigh_classes(totals: Array) -> Array:
        assert isinstance(target, ClassTarget)
        return weight_of_each_class(class_weight, target.classes[0], np.arange(len(totals)), totals)

    class_weight: Any = getattr(model, "class_weight", None)
    weigh = None if class_weight is None else weigh_classes
    stream = stream_of(model, whole, cache, encode, target.outputs, weigh)
    return replace(problem, streamed=Streamed(stream, fold.training, fold.held_out))


def rows_in_files(model: AutoModel, X: Any) -> Iterator[Table]:
    """Blocks to predict from."""
    inputs = model.inputs
    if not isinstance(inputs, EmbeddedInputs):
        raise TypeError("A model of pictures takes an array: `ranvier predict` reads their files.")
    for table in blocks_to_predict(X, lambda start: inputs.schema.columns):
        unused = dict.fromkeys(inputs.schema.names, np.full(len(table), np.nan))
        yield replace(table, columns=unused | dict(table.columns))
