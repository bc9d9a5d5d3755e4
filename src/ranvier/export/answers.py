"""The nodes that turn raw scores into answers, and the graph's outputs."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ranvier.auto.targets import AmountTarget, ClassTarget
from ranvier.engines.interface import Array
from ranvier.export.graph import Value, side_by_side
from ranvier.features.targets import Amount, Classes
from ranvier.formulas import Loss
from ranvier.formulas.activations import logistic
from ranvier.formulas.decisions import competing, gives_probabilities, logistic_shares, threshold_of
from ranvier.formulas.outputs import Output, softmax
from ranvier.formulas.vocabulary import Element
from ranvier.storage.model_file import SavedModel
from ranvier.storage.tasks import ClassificationRecord


def of_network(model: SavedModel, z: Value) -> None:
    task, target = model.task, model.preprocessing and model.preprocessing.target
    output = model.output_function
    if isinstance(task, ClassificationRecord):
        classes = np.array(target.labels) if isinstance(target, Classes) else task.class_array()
        z.graph.metadata["classes"] = json.dumps(classes.tolist())
        units = model.run.state.parameters.network.outputs
        if task.multilabel or units == 1:
            _yes_or_no(output.value(z), model.loss, classes, task.multilabel)
        else:
            _one_of_many(z, output, model.loss, classes)
        return
    values: Element = output.value(z)
    if isinstance(target, Amount):
        values = target.decode(values)
    shape = [task.columns] * (task.columns > 1) + [len(task.quantiles)] * bool(task.quantiles)
    z.graph.output("prediction", values, shape)


def _yes_or_no(values: Value, loss: Loss, classes: Array, multilabel: bool) -> None:
    """Each unit answers for itself: for a label, or for the second of two classes."""
    graph, shape = values.graph, [len(classes)] * multilabel
    threshold = threshold_of(loss)
    answers = np.array([0, 1]) if multilabel else classes[[0, -1]]
    graph.output("label", _labels(values > threshold, answers), shape)
    if not gives_probabilities(loss):
        graph.output("scores", values - threshold, shape)
        return
    if not multilabel:
        values = (
            side_by_side([1 - values, values], values.dtype) if len(classes) > 1 else 0 * values + 1
        )
    graph.output("probabilities", values, [len(classes)])


def _one_of_many(z: Value, output: Output, loss: Loss, classes: Array) -> None:
    values = competing(output).value(z)
    z.graph.output("label", _labels(_greatest(values), classes), [])
    if gives_probabilities(loss):
        z.graph.output("probabilities", values, [len(classes)])
    elif len(classes) > 2:
        z.graph.output("scores", values, [len(classes)])
    else:
        z.graph.output("scores", values[:, [1]] - values[:, [0]], [])


def of_ensemble(target: ClassTarget | AmountTarget, z: Value) -> None:
    graph, shape = z.graph, [len(target.names)] * (len(target.names) > 1)
    if isinstance(target, AmountTarget):
        columns: Any = [each.decode(z[:, [i]]) for i, each in enumerate(target.amounts)]
        graph.output("prediction", side_by_side(columns, np.float64), shape)
    elif target.multilabel:
        graph.output("label", (z > 0).astype(np.int64), shape)
        graph.output("probabilities", logistic(z), shape)
    else:
        _columns_of_classes(z, list(target.classes), shape)


def _columns_of_classes(z: Value, classes: list[Array], shape: list[int]) -> None:
    listed = [each.tolist() for each in classes]
    z.graph.metadata["classes"] = json.dumps(listed if shape else listed[0])
    if len({each.dtype.kind in "UO" for each in classes}) > 1:
        classes = [each.astype(str) for each in classes]  # A tensor has one type.
    labels = np.concatenate(classes)
    places = np.split(np.arange(len(labels)), np.cumsum([len(each) for each in classes])[:-1])
    shares = [logistic_shares(z[:, own]) for own in places] if shape else [softmax(z)]
    chosen = [_greatest(each) + own[0] for each, own in zip(shares, places, strict=True)]
    z.graph.output("label", _labels(side_by_side(chosen, np.int64), labels), shape)
    z.graph.output("probabilities", side_by_side(shares, np.float64), [len(labels)])


def _greatest(values: Value) -> Value:
    return values.graph.node("ArgMax", [values], np.int64, axis=1)


def _labels(indices: Value, classes: Array) -> Value:
    kinds: dict[str, Any] = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}
    dtype = np.uint64 if classes.dtype == np.uint64 else kinds.get(classes.dtype.kind, object)
    return indices.look_up(classes, dtype)
