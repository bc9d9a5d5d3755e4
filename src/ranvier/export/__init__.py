"""ONNX export: one more reader of the formulas, which writes nodes where an engine computes."""

from __future__ import annotations

import os

import numpy as np

from ranvier.auto.model import AutoModel
from ranvier.export import answers, inputs
from ranvier.export.graph import Graph
from ranvier.export.network import raw_scores
from ranvier.formulas.vocabulary import row_sum
from ranvier.storage.ensembles import SavedEnsemble
from ranvier.storage.files import write_atomically
from ranvier.storage.model_file import SavedModel


def export_onnx(saved: SavedModel | SavedEnsemble, path: str | os.PathLike[str]) -> None:
    """Write the model as docs/export.md describes. If that fails, the path keeps what it held."""
    graph = _of_network(saved) if isinstance(saved, SavedModel) else _of_ensemble(saved.model)
    write_atomically(path, graph.finish().SerializeToString())


def _of_network(model: SavedModel) -> Graph:
    parameters = model.run.state.parameters
    if model.preprocessing:
        x = inputs.preprocessed(model.preprocessing.inputs)
    else:
        x = inputs.unprocessed(model.feature_names, parameters.network.inputs, parameters.dtype)
    x = x.astype(parameters.dtype)
    # A graph cannot refuse a row that is not finite, but this makes sure that it gives NaN.
    answers.of_network(model, raw_scores(parameters, x) + row_sum(x - x))
    return x.graph


def _of_ensemble(model: AutoModel) -> Graph:
    x, ensemble = inputs.preprocessed(model.inputs), model.ensemble
    z = row_sum(x - x).astype(np.float64)
    for member, weight in zip(ensemble.members, ensemble.weights, strict=True):
        z += raw_scores(member, x).astype(np.float64) * weight
    answers.of_ensemble(model.target, z)
    return x.graph
