"""From an estimator's `checkpoint` argument to the keeper of its file."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import fields
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

import ranvier
from ranvier.auto.problem import Problem
from ranvier.data.stream import Stream, digest_of
from ranvier.estimators.holdout import Dataset
from ranvier.estimators.weights import current_parameters
from ranvier.formulas import Activation, Loss
from ranvier.serialization.records import encode_setting
from ranvier.storage import checkpoints
from ranvier.storage.checkpoints import CheckpointFile, Facts
from ranvier.training.keeper import Keeper

if TYPE_CHECKING:
    from ranvier.estimators.auto import Auto
    from ranvier.estimators.base import MLP

_FREE_TO_CHANGE = {
    *("callbacks", "checkpoint", "checkpoint_interval", "client"),
    *("max_memory", "n_jobs", "verbose", "warm_start"),
}
"""They decide no weight, or do so only through other facts."""
_ROWS = ("the values in X", "the targets in y", "the rows' weights")


def check_early(model: MLP | Auto) -> Facts | None:
    """The facts of the arguments, taken before a fit draws on `random_state`."""
    if model.checkpoint is None:
        return None
    arguments = {
        field.name: _words(getattr(model, field.name), field.name)
        for field in fields(model)
        if field.name not in _FREE_TO_CHANGE
    }
    kind = next(each for each in type(model).__mro__ if each.__name__ in ranvier.__all__)
    facts = Facts({"ranvier": ranvier.__version__, "the estimator": kind.__name__} | arguments, {})
    checkpoints.check_early(model.checkpoint, facts)
    return facts


def for_network(
    model: MLP,
    arguments: Facts,
    data: Dataset | Stream,
    validation: Dataset | None,
    is_warm: bool,
) -> Keeper:
    def arrays_of(rows: Dataset | None) -> tuple[Any, ...]:
        return (rows.examples.X, rows.examples.targets, rows.examples.weights) if rows else ()

    own = arrays_of(data) if isinstance(data, Dataset) else ()
    arrays: dict[str, tuple[Any, ...]] = dict(zip(_ROWS, zip(own), strict=False))
    arrays["the rows for validation"] = arrays_of(validation)
    arrays["the weights to start from"] = (current_parameters(model).flat,) if is_warm else ()
    if isinstance(data, Stream):
        return open_keeper(model, arguments, (len(data), model.n_features_in_), arrays, data)
    return open_keeper(model, arguments, data.examples.X.shape, arrays, None)


def for_ensemble(model: Auto, arguments: Facts | None, problem: Problem) -> Keeper | None:
    if arguments is None:
        return None
    own, rows = (problem.X, problem.truth, problem.weights), problem.n_rows
    arrays: dict[str, tuple[Any, ...]] = {
        name: (array if array is None else array[:rows],)
        for name, array in zip(_ROWS, own, strict=True)
    }
    arrays["the rows for validation"] = tuple(a if a is None else a[rows:] for a in own)
    arrays["the groups or the times"] = problem.groups, problem.times
    stream = problem.streamed.stream if problem.streamed else None
    return open_keeper(model, arguments, (problem.size, problem.X.shape[1]), arrays, stream)


def open_keeper(
    model: MLP | Auto,
    arguments: Facts,
    sizes: tuple[int, int],
    arrays: Mapping[str, tuple[Any, ...]],
    stream: Stream | None = None,
) -> Keeper:
    """`sizes` are the rows and the columns. `arrays` are by a plural name for a message."""
    assert model.checkpoint is not None
    reading = f"in blocks of {stream.cache.block_bytes:,} bytes" if stream else "in memory"
    values = arguments.values | {
        "the number of rows": f"{sizes[0]:,}",
        "the number of inputs": f"{sizes[1]:,}",
        "reading, which max_memory decides,": reading,
    }
    digests = {name: digest_of(*each) for name, each in arrays.items()}
    if stream:
        digests["the rows, their targets or their weights"] = stream.cache.digest
    file = CheckpointFile(model.checkpoint, Facts(values, digests))
    return Keeper(file.open(), file.write, model.checkpoint_interval)


def _words(value: Any, name: str) -> str:
    """Equal for arguments that mean the same, in any process."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        pairs = sorted(f"{_words(key, name)}: {_words(each, name)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, tuple | list | range | np.ndarray):
        return f"({', '.join(_words(each, name) for each in value)})"
    if isinstance(value, Activation | Loss | np.random.RandomState):
        return f"the {type(value).__name__} {_short_hash(encode_setting(value, name))}"
    if isinstance(value, FunctionType):  # Two lambdas in a search have one name.
        code, cells = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        values = [*code.co_consts, *(value.__defaults__ or ()), *cells]
        plain = [each for each in values if isinstance(each, int | float | str)]
        digest = _short_hash([code.co_code.hex(), code.co_names, plain])
        return f"the function {value.__name__} {digest}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return re.sub(r" at 0x\w+", "", repr(value))


def _short_hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:12]
