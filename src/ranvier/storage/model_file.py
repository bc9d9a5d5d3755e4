"""The model file, as docs/model-file.md describes it.

The fields of `Document` and `EnsembleDocument`, and of the records within them, are the format.
Files must open in every later release, so none is ever renamed or removed, and a new one has a
default.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ranvier.features import ImageInputs, TableInputs
from ranvier.features.targets import Amount, Classes
from ranvier.formulas import Loss
from ranvier.formulas.outputs import OUTPUTS, Output
from ranvier.messages import quote
from ranvier.serialization import container
from ranvier.serialization.container import CHECKPOINT
from ranvier.serialization.records import LossRecord, decode_setting, encode_setting
from ranvier.serialization.typed_json import from_json, to_json
from ranvier.storage.ensembles import EnsembleDocument, SavedEnsemble, describe_ensemble
from ranvier.storage.files import write_atomically
from ranvier.storage.networks import (
    LayerRecord,
    Tensors,
    restore_network,
    take_parameters,
    tensors_of,
)
from ranvier.storage.runs import RunRecord, training_tensors
from ranvier.storage.tasks import ClassificationRecord, RegressionRecord
from ranvier.training.state import TrainingState

FORMAT_VERSION = 1


class ModelFileError(ValueError):
    """A file is not a model that this release can use."""

    def __init__(self, path: str | os.PathLike[str], cause: object) -> None:
        super().__init__(path, str(cause))

    def __str__(self) -> str:
        return "cannot load {}: {}".format(*self.args)


@dataclass(frozen=True)
class Preprocessing:
    """What stands between raw rows and the network, and between its outputs and the answers."""

    inputs: TableInputs | ImageInputs
    target: Classes | Amount


@dataclass(frozen=True)
class Document:
    format_version: int
    model: Literal["mlp"]
    task: ClassificationRecord | RegressionRecord
    precision: Literal["float32", "float64"]
    layers: tuple[LayerRecord, ...]
    loss: LossRecord
    output: str
    feature_names: tuple[str, ...] | None
    preprocessing: Preprocessing | None
    settings: dict[str, Any]
    training: RunRecord


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A model as plain data, whose parts agree with each other."""

    run: TrainingState
    """With the network and its weights, in `run.state.parameters`."""
    task: ClassificationRecord | RegressionRecord
    loss: Loss
    output: str
    """The name of the loss's output function, or of a built-in one that replaces it."""
    settings: dict[str, Any]
    feature_names: tuple[str, ...] | None = None
    preprocessing: Preprocessing | None = None

    def __post_init__(self) -> None:
        network, task = self.run.state.parameters.network, self.task
        if not task.fits(network.outputs):
            raise ValueError(f"the task does not fit the network's {network.outputs} outputs")
        if isinstance(task, ClassificationRecord):
            task.class_array()
        if any(np.shape(value) not in ((), (network.outputs,)) for _, value in self.loss.settings):
            raise ValueError("a setting of the loss is neither one number nor one for each output")
        if self.output not in (self.loss.output.name, *OUTPUTS):
            raise ValueError(f"the output function {quote(self.output)} is unknown")
        if self.feature_names is not None and len(self.feature_names) != network.inputs:
            raise ValueError(f"the feature names do not fit the network's {network.inputs} inputs")
        if self.preprocessing:
            if self.preprocessing.inputs.width != network.inputs:
                raise ValueError(f"the columns do not fit the network's {network.inputs} inputs")
            if task != _task_for(self.preprocessing.target):
                raise ValueError("the target does not fit the network's task")

    @property
    def output_function(self) -> Output:
        """What `output` names. The loss's own may be a user's, which is in no registry."""
        return self.loss.output if self.output == self.loss.output.name else OUTPUTS[self.output]


def _task_for(target: Classes | Amount) -> ClassificationRecord | RegressionRecord:
    if isinstance(target, Amount):
        return RegressionRecord(1, ())
    return ClassificationRecord(tuple(range(len(target.labels))), "int64", False, False)


def write_model(model: SavedModel | SavedEnsemble, path: str | os.PathLike[str]) -> None:
    document, tensors = (
        _describe(model)
        if isinstance(model, SavedModel)
        else describe_ensemble(model, FORMAT_VERSION)
    )
    content = container.pack(to_json(document), tensors)
    # A file that would not open must not replace one that does.
    _restore(*container.unpack(content))
    write_atomically(path, content)


def _describe(model: SavedModel) -> tuple[Document, Tensors]:
    parameters = model.run.state.parameters
    document = Document(
        format_version=FORMAT_VERSION,
        model="mlp",
        task=model.task,
        precision="float32" if parameters.dtype == np.float32 else "float64",
        layers=tuple(map(LayerRecord.of, parameters.network.layers)),
        loss=LossRecord.of(model.loss),
        output=model.output,
        feature_names=model.feature_names,
        preprocessing=model.preprocessing,
        settings={name: encode_setting(value, name) for name, value in model.settings.items()},
        training=RunRecord.of(model.run),
    )
    return document, tensors_of(parameters, "layers") | training_tensors(model.run)


def read_model(path: str | os.PathLike[str]) -> SavedModel | SavedEnsemble:
    with Path(path).open("rb") as file:
        start = file.read(container.SIGNATURE_END)
        if not container.is_ours(start):
            raise ModelFileError(path, "it is not a ranvier model, or its start is damaged")
        content = start + file.read()
    try:
        return _restore(*container.unpack(content))
    except (ValueError, OverflowError, RecursionError) as error:
        raise ModelFileError(path, error) from error


def _restore(data: Any, tensors: Tensors) -> SavedModel | SavedEnsemble:
    if isinstance(data, dict) and data.get("model") == CHECKPOINT:
        raise ValueError("it is a checkpoint: run its fit to the end, and save the model")
    version = data.get("format_version") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("it states no format version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it is in format version {version}, which is newer than this release's "
            f"{FORMAT_VERSION}: upgrade ranvier"
        )
    saved: SavedModel | SavedEnsemble
    if data.get("model") == "auto":
        saved = from_json(EnsembleDocument, data).restore(tensors)
    else:
        saved = _restore_one(from_json(Document, data), tensors)
    if tensors:
        raise ValueError(f"the tensor {quote(min(tensors))} belongs to no part of the model")
    return saved


def _restore_one(document: Document, tensors: Tensors) -> SavedModel:
    network = restore_network(document.layers)
    parameters = take_parameters(tensors, "layers", network, document.precision)
    run = document.training.restore(parameters, tensors)
    return SavedModel(
        run,
        document.task,
        document.loss.restore(),
        document.output,
        {name: decode_setting(value, name) for name, value in document.settings.items()},
        document.feature_names,
        document.preprocessing,
    )
