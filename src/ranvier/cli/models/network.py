"""A single network, saved by `MLPClassifier`, `MLPRegressor` or `ranvier train`."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from ranvier.cli.models.interface import Answer, Model, numbered
from ranvier.engines import choose_engine
from ranvier.engines.interface import Array, Predictor
from ranvier.features import ImageInputs, Schema, TableInputs
from ranvier.features.inputs import encode_complete
from ranvier.features.schema import NumberColumn
from ranvier.features.targets import Amount, Classes, Label
from ranvier.formulas.decisions import competing, gives_probabilities, threshold_of
from ranvier.storage.model_file import SavedModel
from ranvier.storage.tasks import ClassificationRecord, RegressionRecord


def network_model(saved: SavedModel) -> Model:
    parameters, task = saved.run.state.parameters, saved.task
    inputs = saved.preprocessing.inputs if saved.preprocessing else None
    target = saved.preprocessing.target if saved.preprocessing else None
    names = saved.feature_names or [f"x{place}" for place in range(parameters.network.inputs)]
    schema = Schema(tuple(map(NumberColumn, names)))
    if inputs:
        schema = inputs.schema if isinstance(inputs, TableInputs) else Schema(())

    @cache
    def predictor() -> Predictor:
        output = saved.output_function
        if isinstance(task, ClassificationRecord) and not task.multilabel:
            output = competing(output) if parameters.network.outputs > 1 else output
        return choose_engine().predictor(parameters, output)

    def answer(rows: Any, coverage: float | None) -> Answer:
        X = inputs.transform(rows) if inputs else encode_complete(schema, rows).numbers
        outputs = predictor()(X)
        if isinstance(task, ClassificationRecord):
            return _classes(saved, task, outputs)
        return _amounts(task, target.decode(outputs) if isinstance(target, Amount) else outputs)

    labels: tuple[tuple[Label, ...], ...] = ()
    if isinstance(task, ClassificationRecord):
        own = target.labels if isinstance(target, Classes) else task.classes
        labels = ((0, 1),) * len(own) if task.multilabel else (own,)
    count = task.columns if isinstance(task, RegressionRecord) else len(labels)
    return Model(
        answer,
        columns=schema.columns,
        picture_shape=inputs.shape if isinstance(inputs, ImageInputs) else None,
        targets=(target.name,) if target else numbered(count),
        labels=labels,
        multilabel=isinstance(task, ClassificationRecord) and task.multilabel,
        facts=_facts(saved),
    )


def _classes(saved: SavedModel, task: ClassificationRecord, outputs: Array) -> Answer:
    if len(task.classes) == 1 and not task.multilabel:
        predicted, probabilities = [np.zeros(len(outputs), int)], [np.ones_like(outputs)]
    elif task.multilabel or outputs.shape[1] == 1:
        predicted = list((threshold_of(saved.loss) < outputs.T).astype(int))
        probabilities = list(np.stack([1 - outputs.T, outputs.T], axis=2))
    else:
        predicted, probabilities = [outputs.argmax(axis=1)], [outputs]
    return Answer(predicted, probabilities * gives_probabilities(saved.loss))


def _amounts(task: RegressionRecord, outputs: Array) -> Answer:
    if not task.quantiles:
        return Answer(list(outputs.T))
    by_level = list(map(list, outputs.reshape(-1, task.columns, len(task.quantiles)).T))
    names = [f"quantile_{level:g}" for level in task.quantiles]
    middle = int(np.argmin(abs(np.array(task.quantiles) - 0.5)))
    return Answer(by_level[middle], (), tuple(zip(names, by_level, strict=True)))


def _facts(saved: SavedModel) -> dict[str, Any]:
    parameters = saved.run.state.parameters
    layers = parameters.network.layers
    return {
        "networks": 1,
        "parameters": sum(each.size for each in parameters.arrays.values()),
        "layers": [parameters.network.inputs, *(layer.outputs for layer in layers)],
        "activations": [layer.activation.name for layer in layers[:-1]],
        "precision": parameters.dtype.name,
        "loss": saved.loss.name,
        "solver": saved.settings.get("solver"),
        "epochs": len(saved.run.history.loss),
    }
