"""The model file, as docs/model-file.md describes it.

The fields of `MLPDocument` and `AutoDocument`, and of the records within them, are the format.
Files must open in every later release: a new field has a default, and any other change needs a
step in `_upgrade`.
"""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.messages import quote
from ranvier.model.file.auto import AutoDocument
from ranvier.model.file.mlp import MLPDocument
from ranvier.model.file.records import Tensors, take
from ranvier.model.model import Model
from ranvier.serialization import container
from ranvier.serialization.typed_json import from_json, to_json
from ranvier.storage.files import write_atomically

FORMAT_VERSION = 2


class ModelFileError(ValueError):
    """A file is not a model that this release can use."""

    def __init__(self, path: str | os.PathLike[str], cause: object) -> None:
        super().__init__(path, str(cause))

    def __str__(self) -> str:
        return "cannot load {}: {}".format(*self.args)


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    """If that fails, the path keeps what it held."""
    document, tensors = (MLPDocument if model.state else AutoDocument).of(model, FORMAT_VERSION)
    tensors |= {f"averages.{i}": each for i, each in enumerate(model.averages)}
    content = container.pack(to_json(document), tensors)
    # A file that would not open must not replace one that does.
    _restore(*container.unpack(content))
    write_atomically(path, content)


def read_model(path: str | os.PathLike[str]) -> Model:
    with Path(path).open("rb") as file:
        start = file.read(container.SIGNATURE_END)
        if not container.is_ours(start):
            raise ModelFileError(path, "it is not a ranvier model, or its start is damaged")
        content = start + file.read()
    try:
        return _restore(*container.unpack(content))
    except (ValueError, OverflowError, RecursionError) as error:
        raise ModelFileError(path, error) from error


def _restore(data: Any, tensors: Tensors) -> Model:
    if isinstance(data, dict) and data.get("model") == container.CHECKPOINT:
        raise ValueError("it is a checkpoint: run its fit to the end, and save the model")
    version = data.get("format_version") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("it states no format version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it is in format version {version}, which is newer than this release's "
            f"{FORMAT_VERSION}: upgrade ranvier"
        )
    _upgrade(data, version)
    document = from_json(AutoDocument if data.get("model") == "auto" else MLPDocument, data)
    model: Model = document.restore(tensors)
    if "averages.0" in tensors:
        rows = tensors["averages.0"].shape[:1]
        averages = [
            take(tensors, f"averages.{i}", (*rows, len(member.weights[0])), np.float32)
            for i, member in enumerate(model.ensemble.members)
        ]
        model = replace(model, averages=tuple(averages))
    if tensors:
        raise ValueError(f"the tensor {quote(min(tensors))} belongs to no part of the model")
    return model


def _upgrade(data: dict[str, Any], version: int) -> None:
    if version == 1 and isinstance(preprocessing := data.get("preprocessing"), dict):
        preprocessing["targets"] = [preprocessing.pop("target", None)]
