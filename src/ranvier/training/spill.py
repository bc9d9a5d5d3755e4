"""Rows that do not fit in memory, as records of one size in a temporary file."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from ranvier.engines.interface import Array, Examples
from ranvier.training.digests import new_hash


class Spill:
    """`fill` it once, and then `read` from any thread.

    The file has no name and only its owner may read it, so even a kill leaves nothing behind.
    """

    def __init__(self, block_bytes: int, shuffles: bool) -> None:
        """With `shuffles`, each block's worth of rows is written in a random order. That order is
        always the same, so a warm start holds out the rows that the first fit did."""
        self.block_bytes, self.shuffles, self.rows = block_bytes, shuffles, 0
        self._file = tempfile.TemporaryFile(buffering=0, prefix="ranvier-")  # noqa: SIM115
        self._lock, self._random, self._hash = (
            threading.Lock(),
            np.random.default_rng(0),
            new_hash(),
        )

    def __enter__(self) -> Spill:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def __reduce__(self) -> NoReturn:
        raise ValueError(
            "Rows that are streamed from disk cannot be sent to another process: "
            "raise max_memory, or train on one machine."
        )

    @property
    def digest(self) -> str:
        return str(self._hash.hexdigest())

    def fill(self, blocks: Iterable[Examples]) -> None:
        """The blocks may differ in length. Sparse ones must have as many entries in every row."""
        pending, count = None, 0
        for block in blocks:
            fields, done = _fields_of(block), 0
            if pending is None:
                pending = self._first_records(fields, block.X.shape[1])
            while done < len(block.targets):
                taken = min(len(block.targets) - done, len(pending) - count)
                for name, values in fields.items():
                    pending[name][count : count + taken] = values[done : done + taken]
                done, count = done + taken, count + taken
                if count == len(pending):
                    self._write(pending)
                    count = 0
        if pending is not None and count:
            self._write(pending[:count])

    def _first_records(self, fields: dict[str, Array], width: int) -> Array:
        layout = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
        self._record, self._width = np.dtype(layout, align=True), width
        self.block_rows = max(self.block_bytes // self._record.itemsize, 1)
        return np.zeros(self.block_rows, self._record)

    def _write(self, records: Array) -> None:
        rows = records.view(np.uint8).reshape(len(records), -1)
        if self.shuffles:
            rows = rows.take(self._random.permutation(len(rows)), axis=0)
        content = rows.ravel().data
        self._hash.update(content)
        try:
            while content:
                content = content[self._file.write(content) :]
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}, after {self.rows:,} rows of the temporary copy that training "
                f"reads, which takes {self._record.itemsize:,} bytes a row. Free some space, or "
                "name another folder in the environment variable TMPDIR",
                tempfile.gettempdir(),
            ) from error
        self.rows += len(records)

    def read(self, starts: Array, counts: Array) -> Examples:
        """So many rows from each of the starts, end to end, in new arrays."""
        records, size = np.empty(counts.sum(), self._record), self._record.itemsize
        room = records.view(np.uint8).data
        for start, count in zip(
            starts[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True
        ):
            part, room = room[: count * size], room[count * size :]
            with self._lock:
                self._file.seek(start * size)
                while part and (got := self._file.readinto(part)):
                    part = part[got:]
            if part:
                raise OSError("The temporary copy of the rows has been cut short.")
        names = self._record.names or ()
        X = _sparse(records, self._width) if "places" in names else records["X"]
        return Examples(X, records["targets"], records["weights"] if "weights" in names else None)


def _fields_of(block: Examples) -> dict[str, Array]:
    X, rows = block.X, len(block.targets)
    fields = {"X": X, "targets": block.targets}
    if not isinstance(X, np.ndarray):
        places = X.indices.astype(np.int32).reshape(rows, -1)
        fields |= {"X": X.data.reshape(rows, -1), "places": places}
    return fields if block.weights is None else fields | {"weights": block.weights}


def _sparse(records: Array, width: int) -> Any:
    from scipy.sparse import csr_array  # Slow to import, and most tables do without.

    rows, filled = records["X"].shape
    starts = np.arange(rows + 1, dtype=np.int32) * filled
    return csr_array((records["X"].ravel(), records["places"].ravel(), starts), (rows, width))
