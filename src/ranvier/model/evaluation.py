"""Scoring a model on labelled rows, and reading those from a file in the model's own terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ranvier.data.dataset import ALL_WEIGHTS_ZERO, Dataset, numbered_targets
from ranvier.data.loading import (
    DataFile,
    column_names,
    read_targets,
    read_weights,
    without_totals,
    without_zero_weights,
)
from ranvier.data.matching import FileMatcher, Roles, image_inputs, match_images
from ranvier.data.scan import Sampling, scan_table
from ranvier.data.target_columns import TargetReader
from ranvier.engines.interface import Array
from ranvier.features import ColumnError, Hints, Table, as_table
from ranvier.features.drift import DriftCheck
from ranvier.features.encoders import Encoder
from ranvier.features.file_format import plain_number_columns
from ranvier.features.inputs import mean_and_scale
from ranvier.messages import Argument, Message, Note, counted, ignore, quote_some
from ranvier.model.metrics import METRICS, Metric, Scores, score
from ranvier.model.model import HeldOut, HeldOutSample, Model, Split
from ranvier.model.targets import ClassificationTarget, Target
from ranvier.resources import Budget
from ranvier.storage.idx import LabelledImages
from ranvier.storage.images import read_test_images

SAMPLE_ROWS, SAMPLE_VALUES = 50_000, 500_000
"""The report's curves and thresholds for a rare class need many rows."""
PARTS, JACKKNIFE_VALUES = 20, 50_000


def evaluate(
    model: Model, data: Dataset, threads: int = 1, check: DriftCheck | None = None
) -> Scores:
    """What the terminal, its JSON and the report all show. A `check` gets to count the rows."""
    y_true = model.target.y_true(data.y, allow_unseen=True)
    X = (check or model.inputs).transform(data.X)
    prediction = model.prediction(X, model.outputs_of(X, threads), threads=threads)
    return score(model.target, y_true, prediction, data.weights)


def judge_held_out(
    target: Target,
    split: Split,
    metric: str,
    data: Dataset,
    rows: Array,
    outputs: Array,
    random: np.random.Generator,
    known: Array | None = None,
    clusters: Array | None = None,
) -> tuple[HeldOut, HeldOutSample]:
    """From the `outputs` for the held-out `rows`. The baselines learn from the `known` ones.

    Held-out rows with one number in `clusters`, such as a group's, are not independent.
    """

    def labelled(rows: Array) -> tuple[Array, Array | None]:
        return target.y_true(data.y[rows]), None if data.weights is None else data.weights[rows]

    y_true, weights = labelled(rows)
    guide = None if known is None else labelled(known)
    _, scores, baseline = score(target, y_true, target.prediction(outputs), weights, guide)
    scores = {name: scores[name] for name in baseline}

    count = min(SAMPLE_ROWS, SAMPLE_VALUES // target.outputs + 1)
    some = np.sort(random.permutation(len(rows))[:count])
    clusters = np.arange(len(rows)) if clusters is None else clusters
    error = _standard_error(target, METRICS[metric], y_true, outputs, weights, clusters)
    y_true, outputs, probabilities = y_true[some], outputs[some], None
    if isinstance(target, ClassificationTarget):
        truth, probabilities = target.labels(y_true), target.probabilities(outputs)
    else:
        truth = y_true[:, 0] if y_true.shape[1] == 1 else y_true
    positions, predicted = data.positions[rows[some]], target.decode(outputs)
    return (
        HeldOut(split, len(rows), metric, scores, baseline, standard_error=error),
        HeldOutSample(positions, truth, predicted, probabilities, outputs),
    )


def _standard_error(
    target: Target,
    metric: Metric,
    y_true: Array,
    outputs: Array,
    weights: Array | None,
    clusters: Array,
) -> float | None:
    """By the jackknife: the score without each part in turn. Many rows are judged by a share."""
    distinct, clusters = np.unique(clusters, return_inverse=True)
    used = min(len(distinct), max(len(distinct) * JACKKNIFE_VALUES // outputs.size, PARTS))
    places, count = np.random.default_rng(0).permutation(len(distinct))[clusters], min(used, PARTS)
    if count < 2:
        return None
    rows = np.flatnonzero(places < used)
    whole, scores = target.prediction(outputs[rows]), []
    for part in range(count):
        kept = places[rows] % count != part
        prediction = replace(
            whole, values=whole.values[kept], scores=[s[kept] for s in whole.scores]
        )
        own = rows[kept]
        scores.append(metric(y_true[own], prediction, None if weights is None else weights[own]))
    if not np.isfinite(scores).all() or min(scores) == max(scores):
        return 0.0 if np.isfinite(scores).all() else None
    return mean_and_scale(np.array(scores))[1] * math.sqrt((count - 1) * used / len(distinct))


def read_labelled(
    inputs: Encoder,
    target: Target,
    file: DataFile,
    y: Any = None,
    sample_weight: Any = None,
    budget: Budget | None = None,
    note: Note = ignore,
) -> Dataset:
    """`y` names the columns of true values, if they are not called as in training.

    A table that is beyond the `budget` gives a sample.
    """
    if file.holds_images:
        if sample_weight is not None:
            problem = f"{file} holds images, and no column for "
            raise ValueError(Message(problem, Argument("sample_weight")))
        pixels = image_inputs(inputs, file)
        images = read_test_images(file.paths[0], pixels.shape, pixels.alignment)
        return label_images(inputs, target, images, file, note)
    given, weights = column_names(y, "y"), column_names(sample_weight, "sample_weight")

    def numbers(start: Table) -> Collection[str]:
        roles = _roles(target, start, given, weights)
        return FileMatcher.of(inputs, start, file.hints, roles).format.plain_numbers

    table = scan_labelled(file, numbers, budget, note)
    return label_table(inputs, target, table, file.hints, note, given, *weights)


def read_test(
    training: Dataset,
    file: DataFile | None,
    sample_weight: str | None,
    budget: Budget | None,
    note: Note,
) -> Callable[[Model], Dataset] | None:
    """Test rows for a model yet to be trained: the file's, or those that came with the images.

    They are read at once, so that most faults show before the training. They are weighted if they
    have the column `sample_weight`.
    """
    if not isinstance(training.X, Table):
        images = (
            read_test_images(file.paths[0], training.X.shape[1:]) if file else training.test_images
        )
        if images is None:
            return None

        def labelled(model: Model) -> Dataset:
            if file and image_inputs(model.inputs, file).alignment:  # It reads files at full size.
                return read_labelled(model.inputs, model.target, file, note=note)
            return label_images(model.inputs, model.target, images, file or "the test set", note)

        return labelled
    if file is None:
        return None
    if file.holds_images:
        raise ValueError(f"{file} holds images, but the data is a table")

    def numbers(start: Table) -> Collection[str]:
        as_text = [
            *map(start.find, training.target_names),
            *filter(start.has, training.hints.categorical),
        ]
        return plain_number_columns(start, replace(file.hints, categorical=as_text))

    try:
        table = scan_labelled(file, numbers, budget, note)
        names = list(map(table.find, training.target_names))
    except ColumnError as error:
        raise ValueError(Message(f"in {file}, ", error)) from None
    weight = sample_weight if sample_weight and table.has(sample_weight) else None
    return lambda model: label_table(
        model.inputs, model.target, table, file.hints, note, names, weight
    )


def scan_labelled(file: DataFile, numbers: Any, budget: Budget | None, note: Note) -> Table:
    """`numbers` is as for `scan_table`."""
    sampling = Sampling(budget.table_bytes, budget.sample_bytes) if budget else None
    scan = scan_table(file.paths, file.options(note), numbers, sampling)
    if scan.added is not None:
        note(
            f"{file} does not fit in memory: {len(scan.table):,} of its {scan.rows:,} rows are used"
        )
    return scan.table


def label_table(
    inputs: Encoder,
    target: Target,
    table: Table,
    hints: Hints,
    note: Note,
    y: Sequence[str] = (),
    sample_weight: str | None = None,
) -> Dataset:
    table = without_zero_weights(without_totals(table, note), sample_weight)
    if sample_weight and not len(table):
        raise ValueError(ALL_WEIGHTS_ZERO)
    roles = _roles(target, table, y, [sample_weight] if sample_weight else [])
    matcher = FileMatcher.of(inputs, table, hints, roles, note)
    data = _labelled(target, table, roles.y, hints, note, table)
    return replace(data, X=matcher.read(data.X), weights=read_weights(data.X, sample_weight))


def label_images(
    inputs: Encoder, target: Target, images: LabelledImages, source: object, note: Note
) -> Dataset:
    if len(target.names) > 1:
        raise ValueError(f"{source} has one label for each image, but the model gives several")
    X, labels = match_images(inputs, images.images, source), as_table({"label": images.labels})
    return _labelled(target, labels, ["label"], Hints(), note, X)


def _labelled(
    target: Target, table: Table, names: Sequence[str], hints: Hints, note: Note, X: Any
) -> Dataset:
    if isinstance(target, ClassificationTarget):
        pairs = zip(names, target.classes, strict=True)
        readers = [TargetReader.of_model(table, *pair, hints, note) for pair in pairs]
    else:
        units = zip(names, target.units or [""] * len(names), strict=True)
        readers = [TargetReader.of_unit(table, *pair, hints) for pair in units]
    y, present = read_targets(readers, table, note)
    if not present.any():
        raise ValueError(f"no row has a value for {quote_some(names)}")
    return Dataset(X, y, target.names, row_numbers=table.row_numbers, named=True).keep(present)


def _roles(target: Target, table: Table, given: Sequence[str], weights: Sequence[str]) -> Roles:
    if given and not len(given) == len({*given}) == len(target.names):
        raise ValueError(f"the model has {counted(len(target.names), 'target')}: name each once")
    choices = [given] if given else [target.names, numbered_targets(len(target.names))]
    names = next((each for each in choices if all(map(table.has, each))), choices[0])
    try:
        found = list(map(table.find, names))
    except ColumnError as error:
        advice = Message(" (", Argument("y"), " names the column of true values)")
        raise ValueError(Message(error, advice)) from None
    # A column that is called as one of the model's targets is that one, wherever it is listed.
    own = table.select({name: name for name in found}).match(target.names)
    others = (name for name in found if name not in own.values())
    found = [own.get(name) or next(others) for name in target.names]
    return Roles(target.names, found, list(map(table.find, weights)))
