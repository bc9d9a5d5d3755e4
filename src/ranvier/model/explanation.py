"""Why a model predicts what it does: each column's contribution to each row's prediction.

This is backpropagation with secants for slopes (DeepLIFT's rescale rule; Shrikumar et al., 2017).
Between an average row and a given one, each unit's activation changes by its secant times the
change in its sum, so the inputs' contributions add up exactly to the change in the logit. Their
mean over several average rows approximates Shapley values (Deep SHAP; Lundberg and Lee, 2017).
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranvier.data.dataset import stack_columns
from ranvier.engines.interface import Array, NonFiniteInputError, Rows
from ranvier.engines.reference.backpropagation import Visit, forward
from ranvier.engines.reference.embedding import embed
from ranvier.features import Table, as_table
from ranvier.features.schema import Column, read_strictly
from ranvier.formulas.outputs import OUTPUTS
from ranvier.messages import Argument, Message
from ranvier.model.ensemble import dense
from ranvier.model.model import Model
from ranvier.model.targets import ClassificationTarget, RegressionTarget, Target
from ranvier.network import Parameters
from ranvier.resources import serial_blas

BLOCK_VALUES, BLOCK_ROWS = 1 << 18, 512
"""Rows go forward in blocks, and back in smaller pieces, since each meets every average row."""
SHORTEST_SECANT = 1e-5
"""Over a shorter step a secant is mostly rounding, and the slope stands in."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each row's `base_values` plus its `values` make its prediction, or its logit.

    The shapes are those of shap's `Explanation`. An index or a slice picks rows.
    """

    values: Array
    """By row and column, or row and pixel. If several outputs are explained, they come last."""
    base_values: Array
    """What is predicted for an average row."""
    data: Array
    """The rows' cells as the model read them, or the images."""
    feature_names: list[str] | None
    output_names: list[str] | str | None
    """Of the outputs on the last axis, or of the only one. None if each row has its own."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Explanation:
        own = {name: getattr(self, name)[rows] for name in ("values", "base_values", "data")}
        return replace(self, **own)

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, the type on which shap's plots insist."""
        import shap

        return shap.Explanation(**vars(self))


def output_names(target: Target) -> list[str]:
    """All that can be explained: classes, labels, or regression targets and their quantiles."""
    if isinstance(target, RegressionTarget):
        levels = [f" (quantile {level:g})" for level in target.quantiles] or [""]
        return [name + level for name in target.names for level in levels]
    if target.multilabel:
        return list(target.names)
    prefixes = [f"{name}: " * (len(target.names) > 1) for name in target.names]
    pairs = zip(prefixes, target.classes, strict=True)
    return [f"{prefix}{label}" for prefix, classes in pairs for label in classes.tolist()]


def main_outputs(target: Target, outputs: Array) -> Array:
    """The one to explain for each row and target: the positive of two classes, the predicted of
    more, or the quantile nearest to the median."""
    firsts = np.tile(np.arange(len(target.names)), (len(outputs), 1))
    if isinstance(target, RegressionTarget):
        levels = np.array(target.quantiles or [0.5])
        return firsts * len(levels) + int(abs(levels - 0.5).argmin())
    if target.multilabel or target.is_binary:
        return firsts if target.multilabel else firsts + (target.positives[0] or 0)
    return np.asarray(np.cumsum([0, *map(len, target.classes[:-1])]) + target.choose(outputs))


def explain(
    model: Model, rows: Any, output: Any = None, background: Any = None, threads: int = 1
) -> Explanation:
    """`output` is an index among `output_names`, or one for each row. By default all are
    explained, but of two classes only the positive. `background` replaces the training rows."""
    X, names = model.inputs.transform(rows), output_names(model.target)
    averages = model.averages
    if background is not None:
        averages = model.with_averages(model.inputs.transform(background), fewest=1).averages
        if not all(np.isfinite(each).all() for each in averages):
            raise NonFiniteInputError("background contains NaN, infinity or too large a value.")
    if not averages:
        problem = (
            "the model has no average row to explain from, as happens if it was converted, saved "
            "by ranvier 0.1, or trained on a cluster or on a few rows at a time: train it again"
        )
        advice = Argument("background", text=", or pass some typical rows as background")
        raise ValueError(Message(problem, advice))
    if output is None and isinstance(target := model.target, ClassificationTarget):
        output = target.positives[0] if target.is_binary else None
    if output is None:
        chosen = np.broadcast_to(np.arange(len(names)), (X.shape[0], len(names)))
    else:
        chosen = checked_outputs(output, X.shape[0], len(names))[:, None]

    widths = [layer.inputs for each in model.ensemble.members for layer in each.network.layers]
    widest = max(*widths, len(averages[0]) * model.target.outputs)
    step = min(BLOCK_VALUES // widest + 1, BLOCK_ROWS)
    shape = model.image_shape or (len(model.columns),)
    values, base = np.empty((len(chosen), np.prod(shape), chosen.shape[1])), np.empty(chosen.shape)

    def fill(block: slice) -> None:
        values[block], base[block] = _explain_block(model, averages, X[block], chosen[block])

    with serial_blas, ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, _slices(len(chosen), step)))

    values = values.reshape(len(values), *shape, chosen.shape[1])
    data = dense(rows).reshape(-1, *shape) if model.image_shape else cells_of(model, rows)
    columns = [column.name for column in model.columns] or None
    if chosen.shape[1] == 1:
        name = None if np.ndim(output) else names[output or 0]
        return Explanation(values[..., 0], base[:, 0], data, columns, name)
    return Explanation(values, base, data, columns, names)


def checked_outputs(output: Any, rows: int, count: int) -> Array:
    """An index below `count` for each row, from one for all rows or one for each."""
    indices = np.asarray(output)
    fits = indices.dtype.kind in "iu" and indices.shape in ((), (rows,))
    if not fits or not ((indices >= 0) & (indices < count)).all():
        raise ValueError(
            f"output must be an index from 0 to {count - 1}, or one for each row; got {output!r}."
        )
    return np.broadcast_to(indices, rows).astype(np.int32)


def _explain_block(
    model: Model, averages: tuple[Array, ...], X: Rows, chosen: Array
) -> tuple[Array, Array]:
    """Contributions by row, column and output; and base values by row and output."""
    members = list(zip(model.ensemble.members, model.ensemble.weights, averages, strict=True))
    logits = model.ensemble.logits(X)
    starts = [forward(member, average) for member, _, average in members]
    start = sum(w * each[-1].z for w, each in zip(model.ensemble.weights, starts, strict=True))
    ends, secants = _link(model.target, logits, np.asarray(start, float))
    values = np.zeros((len(logits), len(model.columns) or X.shape[1], chosen.shape[1]))
    for i, (member, weight, average) in enumerate(members):
        x = embed(member, model.ensemble.inputs_of(i, dense(X)).astype(member.dtype))
        columns, average = _columns_of_inputs(model, i), average.astype(member.dtype)
        passes, widest = forward(member, x), max(max(each.shape) for each in member.weights)
        by_input = np.empty((*x.shape, chosen.shape[1]), member.dtype)
        for rows in _slices(len(x), BLOCK_VALUES // (len(average) * widest) + 1):
            slopes = _secants(member, passes, starts[i], rows)
            factors = [*slopes[::-1], x[rows] - average[:, np.newaxis]]
            for place, outputs in enumerate(chosen[rows].T):
                delta = (_directions(model.target, outputs) * secants[:, rows]).astype(member.dtype)
                for weights, factor in zip(member.weights[::-1], factors, strict=True):
                    delta = np.tensordot(delta, weights, (2, 1))
                    delta *= factor
                by_input[rows, :, place] = delta.sum(axis=0)
        np.add.at(values.swapaxes(0, 1), columns, by_input.swapaxes(0, 1) * (weight / len(average)))
    explained = [(_directions(model.target, outputs) * ends).sum(axis=1) for outputs in chosen.T]
    # The base takes up float32's rounding, so that the sum is the very number that is predicted.
    return values, np.transpose(explained) - values.sum(axis=1)


def _link(target: Target, logits: Array, start: Array) -> tuple[Array, Array]:
    """What is explained, and its secants by average row, row and logit: for regression, the
    prediction in y's units, and for classes the logit itself."""
    if not isinstance(target, RegressionTarget):
        return logits, np.ones((len(start), len(logits), 1))

    def link(z: Array) -> Array:
        return np.asarray(target.unscale(target.activate(z)))

    ends, steps = link(logits), logits - start[:, np.newaxis]
    steps = np.where(abs(steps) < SHORTEST_SECANT, SHORTEST_SECANT, steps)
    return ends, np.array([(ends - link(logits - step)) / step for step in steps])


def _directions(target: Target, outputs: Array) -> Array:
    """For each row, the factor on each logit that makes up the output to explain."""
    if isinstance(target, ClassificationTarget) and target.is_binary:  # Log-odds, or a margin.
        sign = np.where(outputs == 1, 1.0, -1.0)[:, np.newaxis]
        return sign if target.outputs == 1 else np.hstack([-sign, sign])
    directions: Array = (outputs[:, np.newaxis] == np.arange(target.outputs)).astype(float)
    # Softmax ignores what all logits share, so no column gets credit for it.
    is_softmax = isinstance(target, ClassificationTarget) and target.output is OUTPUTS["softmax"]
    return directions - is_softmax / target.outputs


def _secants(
    member: Parameters, ends: list[Visit], starts: list[Visit], rows: slice
) -> list[Array]:
    """Of each hidden layer's activation, by average row, row and unit."""
    secants = []
    for layer, end, start in zip(member.network.layers[:-1], ends, starts, strict=False):
        step, rise = end.z[rows] - start.z[:, np.newaxis], end.a[rows] - start.a[:, np.newaxis]
        with np.errstate(all="ignore"):
            secants.append(np.divide(rise, step, out=rise))
        if len(short := np.flatnonzero(np.abs(step, out=step) < SHORTEST_SECANT)):
            average, _, unit = np.unravel_index(short, step.shape)
            rise.flat[short] = layer.activation.slope(
                start.z[average, unit], start.a[average, unit]
            )
    return secants


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def _columns_of_inputs(model: Model, member: int) -> Array:
    """For each input of the first layer, the index of the column or pixel that it comes from."""
    columns: Array = np.arange(model.inputs.width)
    if origins := getattr(model.inputs, "origins", None):
        place_of = {column.name: place for place, column in enumerate(model.columns)}
        columns = np.array([place_of[name] for name in origins])
    columns = np.asarray(model.ensemble.inputs_of(member, columns[np.newaxis])[0])
    if not (blocks := model.ensemble.members[member].network.embedding):
        return columns
    own = np.split(columns, np.cumsum([block.inputs for block in blocks[:-1]], dtype=int))
    return np.concatenate([each[block.sources] for each, block in zip(own, blocks, strict=True)])


def cells_of(model: Model, rows: Any) -> Array:
    """A matrix of numbers, dates and text, with None in the columns that the model ignores."""
    if hasattr(rows, "toarray") or (isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"):
        return dense(rows)
    table = as_table(rows, [column.name for column in model.columns])
    return stack_columns([_cells(column, table) for column in model.columns])


def _cells(column: Column, table: Table) -> Array:
    if column.kind == "ignored":
        return np.full(len(table), None)
    if column.kind == "number":
        return read_strictly(column, table)
    if column.kind == "date":
        return read_strictly(column, table).astype("datetime64[s]").astype(object)
    return table.columns[table.find(column.name)]
