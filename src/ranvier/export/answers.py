"""The nodes that turn raw scores into answers, and the graph's outputs."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ranvier.auto.targets import AmountTarget, ClassTarget
from ranvier.engines.interface import Array
from ranvier.export.graph import Value, side_by_side
from ranvier.features.targets import Amount, Classes
from ranvier.formulas.activations import logistic, softplus
from ranvier.formulas.outputs import OUTPUTS, softmax
from ranvier.formulas.vocabulary import Element
from ranvier.storage.model_file import SavedModel
from ranvier.storage.tasks import ClassificationRecord


def of_network(model: SavedModel, z: Value) -> None:
    task, target = model.task, model.preprocessing and model.preprocessing.target
    output = model.loss.output if model.output == model.loss.output.name else OUTPUTS[model.output]
    if isinstance(task, ClassificationRecord):
        classes = np.array(target.labels) if isinstance(target, Classes) else task.class_array()
        _classes(model, task, classes, output, z)
        return
    values: Element = output.value(z)
    if isinstance(target, Amount):
        values = target.decode(values)
    shape = [task.columns] * (task.columns > 1) + [len(task.quantiles)] * bool(task.quantiles)
    z.graph.output("prediction", values, shape)


def _classes(
    model: SavedModel, task: ClassificationRecord, classes: Array, output: Any, z: Value
) -> None:
    outputs = model.run.state.parameters.network.outputs
    yes_or_no = task.multilabel or outputs == 1
    threshold = (
        0.0 if model.loss.output.name == "identity" and model.loss.name != "squared_error" else 0.5
    )
    shares = output.name == "logistic" and not yes_or_no
    values = softmax(-softplus(-z)) if shares else output.value(z)
    graph = z.graph
    graph.metadata["classes"] = json.dumps(classes.tolist())
    if task.multilabel:
        graph.output("label", (values > threshold).astype(np.int64), [outputs])
    else:
        chosen = values > threshold if len(classes) > outputs else _greatest(values)
        graph.output("label", _labels(chosen, classes), [])
    if model.loss.output.name in ("softmax", "logistic"):
        if outputs == 1:
            values = side_by_side([1 - values, values], z.dtype) if len(classes) == 2 else 0 * z + 1
        graph.output("probabilities", values, [len(classes)])
    elif task.multilabel or outputs > 2:
        graph.output("scores", values - threshold * yes_or_no, [outputs])
    else:
        graph.output(
            "scores", values - threshold if yes_or_no else values[:, [1]] - values[:, [0]], []
        )


def of_ensemble(target: ClassTarget | AmountTarget, z: Value) -> None:
    graph, several = z.graph, [len(target.names)] * (len(target.names) > 1)
    if isinstance(target, AmountTarget):
        columns: Any = [each.decode(z[:, [i]]) for i, each in enumerate(target.amounts)]
        graph.output("prediction", side_by_side(columns, np.float64), several)
        return
    if target.multilabel:
        graph.output("label", (z > 0).astype(np.int64), several)
        graph.output("probabilities", logistic(z), several)
        return
    classes = list(target.classes)
    graph.metadata["classes"] = json.dumps(
        [c.tolist() for c in classes] if several else classes[0].tolist()
    )
    if len({each.dtype.kind in "UO" for each in classes}) > 1:
        classes = [each.astype(str) for each in classes]  # A tensor has one type.
    places = np.split(np.arange(target.outputs), np.cumsum([len(each) for each in classes])[:-1])
    shares = [softmax(-softplus(-z[:, own])) for own in places] if several else [softmax(z)]
    indices = [_greatest(each) + own[0] for each, own in zip(shares, places, strict=True)]
    graph.output(
        "label", _labels(side_by_side(indices, np.int64), np.concatenate(classes)), several
    )
    graph.output("probabilities", side_by_side(shares, np.float64), [target.outputs])


def _greatest(values: Value) -> Value:
    return values.graph.node("ArgMax", [values], np.int64, axis=1)


def _labels(indices: Value, classes: Array) -> Value:
    kinds: dict[str, Any] = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}
    dtype = np.uint64 if classes.dtype == np.uint64 else kinds.get(classes.dtype.kind, object)
    return indices.look_up(classes, dtype)
