"""Checkpoints: the fingerprint of a fit, its file, when to save, and snapshots of training.

The file has the model file's container, and so holds no code.
"""

from __future__ import annotations

import copy
import hashlib
import json
import os
import re
import signal
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from time import perf_counter
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from ranvier.data.stream import Stream, digest_of
from ranvier.engines.interface import Array, Examples, Rows, State
from ranvier.formulas import Activation, Loss
from ranvier.messages import Argument, Message
from ranvier.serialization import container
from ranvier.serialization.container import CHECKPOINT
from ranvier.serialization.records import decode_setting, encode_setting
from ranvier.serialization.typed_json import from_json, to_json
from ranvier.storage.files import check_writable, remove_drafts, write_atomically
from ranvier.training.state import Snapshot, TrainingState

SHORTEST_INTERVAL, INTERVAL_IN_SAVES = 30.0, 100
"""The default interval is this many seconds, or as many times as long as the last save took."""
MOST_DIFFERENCES = 6
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]

FREE_TO_CHANGE = {
    *("callbacks", "checkpoint", "checkpoint_interval", "client"),
    *("max_memory", "n_jobs", "verbose", "warm_start"),
}
"""Arguments left out of the fingerprint, since they do not themselves change the weights."""

_READING = Message("reading, which ", Argument("max_memory"), " decides,")
_NOT_ARGUMENTS = {"ranvier": "ranvier", str(_READING): _READING}

NamedArrays: TypeAlias = dict[str, Sequence[Rows | None]]
"""Arrays to hash, under plural names that a message can use: "the targets in y"."""


class CheckpointError(ValueError):
    """A file is not a checkpoint from which this fit can resume. It is left as it is."""


class CheckpointWarning(UserWarning):
    """A checkpoint could not be saved. The last one stands, and training goes on."""


@dataclass(frozen=True)
class Fingerprint:
    """All that decides a fit's result, under names that a user knows."""

    values: dict[str, str]
    digests: dict[str, str]
    """Hashes of what is too long to show."""

    @classmethod
    def of(cls, estimator: str, arguments: Mapping[str, object]) -> Fingerprint:
        """The arguments' part. Take it before the fit draws on `random_state`."""
        from importlib.metadata import version  # Slow to import.

        described = {
            name: _describe(value, name)
            for name, value in arguments.items()
            if name not in FREE_TO_CHANGE
        }
        return cls({"ranvier": version("ranvier"), "the estimator": estimator} | described, {})

    def differences(self, now: Fingerprint) -> list[str]:
        """Values count only if both have them, since two estimators' arguments differ in name."""
        changed = [
            Message(_label(name), f" was {self.values[name]} and is now {value}")
            for name, value in now.values.items()
            if self.values.get(name, value) != value
        ]
        others = [name for name, value in now.digests.items() if self.digests.get(name) != value]
        return [*changed, *(f"{name} differ" for name in others)]


def is_folder(path: str | os.PathLike[str]) -> bool:
    return os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep))


def check_early(path: str | os.PathLike[str], fingerprint: Fingerprint | None = None) -> None:
    """Raise, before the data is read, whatever does not depend on it."""
    if is_folder(path):
        os.makedirs(path, exist_ok=True)
        check_writable(Path(path, CHECKPOINT))
    else:
        CheckpointFile(path, fingerprint or Fingerprint({}, {})).read()


def named_arrays(training: Examples | None, validation: Examples | None) -> NamedArrays:
    """The arrays that most fits depend on."""
    arrays: NamedArrays = {}
    if training:
        arrays["the values in X"], arrays["the targets in y"] = [training.X], [training.targets]
        arrays["the rows' weights"] = [training.weights]
    arrays["the rows for validation"] = (
        [validation.X, validation.targets, validation.weights] if validation else []
    )
    return arrays


def open_checkpoint(
    path: str | os.PathLike[str],
    interval: float | None,
    fingerprint: Fingerprint,
    shape: tuple[int, int],
    arrays: NamedArrays,
    stream: Stream | None = None,
) -> Checkpointer:
    """Add the data to the arguments' fingerprint, and read what the same fit has saved so far.

    `shape` is the number of rows and of inputs.
    """
    reading = f"in blocks of {stream.cache.block_bytes:,} bytes" if stream else "in memory"
    values = fingerprint.values | {
        "the number of rows": f"{shape[0]:,}",
        "the number of inputs": f"{shape[1]:,}",
        str(_READING): reading,
    }
    digests = {name: digest_of(*each) for name, each in arrays.items()}
    if stream:
        digests["the rows, their targets or their weights"] = stream.cache.digest
    return Checkpointer(CheckpointFile(path, Fingerprint(values, digests)), interval)


class Checkpointer:
    """Holds what an earlier attempt `saved`, and saves at intervals and before a signal acts.

    Within `with`, SIGTERM, SIGHUP and Ctrl-C make a save due, and wait for it.
    """

    def __init__(self, file: CheckpointFile, interval: float | None = None) -> None:
        self.saved, self._file, self._interval = file.open(), file, interval
        fit = self.saved.pop("fit", None)
        self.resumes = fit is not None
        self._seed: int | None = fit["seed"] if fit else None
        self.seconds_before: float = fit["seconds"] if fit else 0.0
        self.is_finished: bool = fit["finished"] if fit else False
        self._handlers: dict[int, Any] = {}
        self._signals: list[int] = []

    def __enter__(self) -> Checkpointer:
        self._began = perf_counter()
        self._due = self._began + (SHORTEST_INTERVAL if self._interval is None else self._interval)
        self._catch_signals()
        return self

    def __exit__(self, *error: object) -> None:
        self._release_signals()

    def seed_for(self, random_state: object) -> int | None:
        """For a fit that was given no `random_state`, a seed that is the same in every attempt."""
        if random_state is not None:
            return None
        if self._seed is None:  # From the generator that such a fit would otherwise use.
            self._seed = int(np.random.randint(2**31 - 1))  # noqa: NPY002
        return self._seed

    @property
    def resume_note(self) -> str:
        path = self._file.given_path
        if self.is_finished:
            return f"the checkpoint {path} holds this fit, already finished"
        return f"resuming from {path}, after {self.seconds_before:,.0f} s of training"

    def is_due(self) -> bool:
        return bool(self._signals) or perf_counter() >= self._due

    def save(self, take: Callable[[], dict[str, Snapshot]], finished: bool = False) -> None:
        """Write what `take` gives. Then any signal that was kept waiting has its effect."""
        began = perf_counter()
        seconds = self.seconds_before + began - self._began
        try:
            self._file.write(
                {"fit": {"seed": self._seed, "seconds": seconds, "finished": finished}} | take()
            )
        except OSError as error:
            message = f"The checkpoint {error.filename} stays as it was: {error.strerror}."
            warnings.warn(message, CheckpointWarning, stacklevel=2)
        now = perf_counter()
        usual = max(SHORTEST_INTERVAL, INTERVAL_IN_SAVES * (now - began))
        self._due = now + (usual if self._interval is None else self._interval)
        if self._signals:
            self._release_signals()
            self._catch_signals()  # The program's own handler has chosen to go on.

    def _catch_signals(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return  # Python lets no other thread have them.
        for number in STOP_SIGNALS:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._handlers[number] = signal.signal(number, self._hold)

    def _hold(self, number: int, frame: object) -> None:
        is_second_ctrl_c = number == signal.SIGINT and number in self._signals
        if number not in self._signals:
            self._signals.append(number)
        if is_second_ctrl_c:
            self._release_signals()

    def _release_signals(self) -> None:
        handlers, self._handlers = self._handlers, {}
        for number, handler in handlers.items():
            signal.signal(number, handler)
        waiting, self._signals = self._signals, []
        for number in waiting:
            if not callable(handlers[number]):
                raise SystemExit(128 + number)  # As shells report it, but after cleaning up.
            handlers[number](number, None)


@dataclass(frozen=True)
class _CheckpointRecord:
    model: str
    facts: Fingerprint
    snapshots: dict[str, dict[str, Any]]


class CheckpointFile:
    def __init__(self, path: str | os.PathLike[str], fingerprint: Fingerprint) -> None:
        """In a folder, each fit has a file of its own, named by its fingerprint."""
        self.given_path, self.path, self.fingerprint = path, Path(path).absolute(), fingerprint
        if is_folder(path):
            self.path /= f"{_hash(to_json(fingerprint))[:16]}.{CHECKPOINT}"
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
            if differences := document.facts.differences(self.fingerprint):
                raise CheckpointError(_from_another_fit(self.path, differences))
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

    def _unpack(self) -> tuple[_CheckpointRecord, dict[str, Any]]:
        with self.path.open("rb") as file:
            start = file.read(container.SIGNATURE_END)
            data, tensors = (
                container.unpack(start + file.read()) if container.is_ours(start) else (None, {})
            )
        if not isinstance(data, dict) or data.get("model") != CHECKPOINT:
            raise CheckpointError(
                f"{self.path} is not a checkpoint, and would be overwritten: name another file."
            )
        return from_json(_CheckpointRecord, data, CHECKPOINT), tensors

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
        document = {"model": CHECKPOINT, "facts": to_json(self.fingerprint), "snapshots": values}
        write_atomically(self.path, container.pack(document, tensors))
        self._seen = self._identity()

    def _identity(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size


_SCALARS = [
    each.name
    for each in fields(TrainingState)
    if each.name not in ("state", "random", "split_random", "history")
]


def snapshot_training(training: TrainingState) -> Snapshot:
    return {
        **snapshot_state(training.state, "state"),
        **{name: getattr(training, name) for name in _SCALARS},
        **{f"history.{name}": column.copy() for name, column in vars(training.history).items()},
        "random": copy.deepcopy(training.random),
    }


def restore_training(snapshot: Snapshot, training: TrainingState) -> None:
    """Copy a snapshot into the arrays, the lists and the generator that `training` already has."""
    restore_state(snapshot, training.state, "state")
    vars(training).update({name: snapshot[name] for name in _SCALARS})
    for name, column in vars(training.history).items():
        column[:] = snapshot[f"history.{name}"]
    training.random.set_state(snapshot["random"].get_state())


def snapshot_state(state: State, prefix: str) -> Snapshot:
    arrays = {name: array.copy() for name, array in _arrays(state, prefix).items()}
    return {**arrays, f"{prefix}.steps": state.steps}


def restore_state(snapshot: Snapshot, state: State, prefix: str) -> None:
    for name, array in _arrays(state, prefix).items():
        array[:] = snapshot[name]
    state.steps = snapshot[f"{prefix}.steps"]


def _arrays(state: State, prefix: str) -> dict[str, Array]:
    return {f"{prefix}.{i}": each.flat for i, each in enumerate((state.parameters, *state.moments))}


def _label(name: str) -> object:
    return _NOT_ARGUMENTS.get(name, Argument(name) if name.isidentifier() else name)


def _from_another_fit(path: Path, differences: list[str]) -> Message:
    first, *rest = differences[:MOST_DIFFERENCES]
    return Message(
        f"The checkpoint {path} is from another fit: ",
        first,
        *(Message("; ", each) for each in rest),
        "; and more" * (len(differences) > MOST_DIFFERENCES),
        ". Delete it to start afresh, or name another file, or a folder in which each fit keeps "
        "its own.",
    )


def _describe(value: Any, name: str) -> str:
    """Text that is equal, in any process, for arguments that mean the same."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        pairs = sorted(
            f"{_describe(key, name)}: {_describe(each, name)}" for key, each in value.items()
        )
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, tuple | list | range | np.ndarray):
        return f"({', '.join(_describe(each, name) for each in value)})"
    if isinstance(value, Activation | Loss | np.random.RandomState):
        return f"the {type(value).__name__} {_hash(encode_setting(value, name))[:12]}"
    if isinstance(value, FunctionType):  # Two lambdas in a search have one name.
        code, cells = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        values = [*code.co_consts, *(value.__defaults__ or ()), *cells]
        plain = [each for each in values if isinstance(each, int | float | str)]
        digest = _hash([code.co_code.hex(), code.co_names, plain])[:12]
        return f"the function {value.__name__} {digest}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return re.sub(r" at 0x\w+", "", repr(value))


def _hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()
