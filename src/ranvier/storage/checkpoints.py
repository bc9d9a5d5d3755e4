"""The checkpoint file: snapshots of training, beside the facts of the fit that they belong to.

It has the model file's container, and so holds no code.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.serialization import container
from ranvier.serialization.records import decode_setting, encode_setting
from ranvier.serialization.typed_json import from_json, to_json
from ranvier.storage.files import check_writable, remove_drafts, write_atomically
from ranvier.training.snapshots import Snapshot

KIND = "checkpoint"
_MOST_DIFFERENCES = 6


class CheckpointError(ValueError):
    """A file is not a checkpoint from which this fit can carry on. It is left as it is."""


@dataclass(frozen=True)
class Facts:
    """All that decides a fit's result, under names that a user knows."""

    values: dict[str, str]
    digests: dict[str, str]
    """Of what is too long to show."""

    def differences(self, now: Facts) -> list[str]:
        """Only in what both state: if they name different arguments, their estimators differ."""
        changed = [
            f"{name} was {self.values[name]} and is now {value}"
            for name, value in now.values.items()
            if self.values.get(name, value) != value
        ]
        others = [name for name, value in now.digests.items() if self.digests.get(name) != value]
        return changed + [f"{name} differ" for name in others]


@dataclass(frozen=True)
class _Document:
    model: str
    facts: Facts
    snapshots: dict[str, dict[str, Any]]


def is_folder(path: str | os.PathLike[str]) -> bool:
    return os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep))


def check_early(path: str | os.PathLike[str], settings: Facts) -> None:
    """Raise, before the data is read, whatever does not depend on it."""
    if is_folder(path):
        os.makedirs(path, exist_ok=True)
        check_writable(Path(path, KIND))
    else:
        CheckpointFile(path, settings).read()


class CheckpointFile:
    def __init__(self, path: str | os.PathLike[str], facts: Facts) -> None:
        """In a folder, each fit has a file of its own, named by its facts."""
        self.path, self.facts = Path(path).absolute(), facts
        if is_folder(path):
            name = hashlib.sha256(json.dumps(to_json(facts)).encode()).hexdigest()[:16]
            self.path /= f"{name}.{KIND}"
        self._seen: tuple[int, ...] | None = None

    def open(self) -> dict[str, Snapshot]:
        """What was last saved. It also clears away what a kill during a save left."""
        snapshots = self.read()
        remove_drafts(self.path)
        return snapshots

    def read(self) -> dict[str, Snapshot]:
        check_writable(self.path)
        self._seen = self._identity()
        if not self.path.exists() or not self.path.stat().st_size:
            return {}
        try:
            document, tensors = self._unpack()
            if differences := document.facts.differences(self.facts):
                more = ["and more"] * (len(differences) > _MOST_DIFFERENCES)
                raise CheckpointError(
                    f"The checkpoint {self.path} is from another fit: "
                    f"{'; '.join(differences[:_MOST_DIFFERENCES] + more)}. Delete it to start "
                    "afresh, or name another file, or a folder in which each fit keeps its own."
                )
            snapshots = {
                part: {name: decode_setting(value, name) for name, value in values.items()}
                for part, values in document.snapshots.items()
            }
            for key, tensor in tensors.items():
                part, name = key.split("/")
                snapshots[part][name] = tensor
        except CheckpointError:
            raise
        except (ValueError, KeyError) as error:
            raise CheckpointError(
                f"The checkpoint {self.path} cannot be read: {error}. Delete it to start afresh."
            ) from error
        return snapshots

    def _unpack(self) -> tuple[_Document, dict[str, Any]]:
        with self.path.open("rb") as file:
            start = file.read(container.SIGNATURE_END)
            data, tensors = (
                container.unpack(start + file.read()) if container.is_ours(start) else (None, {})
            )
        if not isinstance(data, dict) or data.get("model") != KIND:
            raise CheckpointError(
                f"{self.path} is not a checkpoint, and would be overwritten: name another file."
            )
        return from_json(_Document, data, KIND), tensors

    def write(self, snapshots: Mapping[str, Snapshot]) -> None:
        if self._identity() != self._seen:
            self.read()  # Another fit has saved here meanwhile, and its work must not be lost.
        values: dict[str, dict[str, Any]] = {part: {} for part in snapshots}
        tensors = {}
        for part, snapshot in snapshots.items():
            for name, value in snapshot.items():
                if isinstance(value, np.ndarray):
                    tensors[f"{part}/{name}"] = value
                else:
                    values[part][name] = encode_setting(value, name)
        document = {"model": KIND, "facts": to_json(self.facts), "snapshots": values}
        write_atomically(self.path, container.pack(document, tensors))
        self._seen = self._identity()

    def _identity(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
