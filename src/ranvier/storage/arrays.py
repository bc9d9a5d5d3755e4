"""NumPy's .npz and .npy files, which hold either a table's columns or images."""

from __future__ import annotations

import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ranvier.features.containers import as_table
from ranvier.features.table import check_distinct
from ranvier.messages import quote
from ranvier.storage.source import Block, Source, check_width

Arrays = dict[str, NDArray[Any]]

_DAMAGE = (
    ValueError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)
_PART = re.compile(r"(train|test)_(.+)|(.+)_(train|test)", re.IGNORECASE)


def read_arrays(path: Path) -> Arrays:
    """By name. The one array of a .npy file is called x."""
    with path.open("rb") as file, _explaining(path):
        loaded = np.load(file, allow_pickle=False)
        arrays = {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    return {name: a for name, a in arrays.items() if isinstance(a, np.ndarray) and a.ndim}


def array_shapes(path: Path) -> list[tuple[int, ...]]:
    """From the headers alone."""

    def shape_in(file: IO[bytes]) -> tuple[int, ...]:
        is_first = npy.read_magic(file) == (1, 0)
        return (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)[0]

    with path.open("rb") as file, _explaining(path):
        if path.suffix.lower() == ".npy":
            return [shape_in(file)]
        with zipfile.ZipFile(file) as archive:
            return [shape_in(archive.open(n)) for n in archive.namelist() if n.endswith(".npy")]


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = "it is damaged, or holds pickled objects, which are not safe to load"
        raise ValueError(f"cannot read {path} as NumPy's arrays: {cause}") from error


def split_parts(arrays: Arrays) -> tuple[Arrays, Arrays]:
    """To train on and to test on: x_train and x_test are each called x. Either may be empty."""
    matches = [_PART.fullmatch(name) for name in arrays]
    if not all(matches):
        return arrays, {}
    parts: dict[str, Arrays] = {"train": {}, "test": {}}
    for match in filter(None, matches):
        parts[(match[1] or match[4]).lower()][match[2] or match[3]] = arrays[match[0]]
    return parts["train"], parts["test"]


def listed(arrays: Arrays) -> str:
    shapes = [f"{quote(name)} {each.shape}" for name, each in arrays.items()]
    return ", ".join(shapes[:8]) or "none"


def _table_of(arrays: Arrays, path: Path) -> Source:
    """A 1-D array is a column, and a 2-D array called X is the columns x0, x1 and so on."""
    lengths = {name: len(each) for name, each in arrays.items()}
    if len(set(lengths.values())) != 1 or any(each.ndim > 2 for each in arrays.values()):
        raise ValueError(
            f"{path} is no table, which needs 1-D or 2-D arrays of one length: it has "
            f"{listed(arrays)}"
        )
    check_width(sum(each.shape[1] if each.ndim > 1 else 1 for each in arrays.values()), path)
    columns: list[tuple[str, NDArray[Any]]] = []
    for name, array in arrays.items():
        if array.dtype.names:
            columns += [(field, array[field]) for field in array.dtype.names]
        elif array.ndim == 1 or (array.shape[1] == 1 and name.lower() != "x"):
            columns.append((name, array.ravel()))
        else:
            columns += [(f"{name.lower()}{place}", each) for place, each in enumerate(array.T)]
    check_distinct([name for name, _ in columns])
    return Source(Block.filled(as_table(dict(columns))))


@contextmanager
def open_arrays(path: Path) -> Iterator[Source]:
    yield _table_of(read_arrays(path), path)
