"""Rows that do not fit in memory: a cache on disk, and epochs over it in shuffled blocks.

The file is cut into equal stripes, and every block takes a slice from each. So however the rows
were sorted, a block holds each kind in proportion.
"""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NoReturn, TypeVar

import numpy as np

from ranvier.engines.interface import Array, Examples, Order, Rows

FEWEST_STRIPES, STRIPES_FOR_A_CLASS = 512, 16
"""A block's slices are then 32 kB at most. More would mix no better, and take longer to find."""
_BYTES_AT_ONCE = 1 << 22

Item = TypeVar("Item")


class DiskCache:
    """Rows as records of one size in a temporary file. `fill` it once, then `read` in any thread.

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
            _new_hash(),
        )

    def __enter__(self) -> DiskCache:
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


@dataclass(frozen=True, eq=False)
class Stream:
    """The training rows in a `DiskCache`."""

    cache: DiskCache
    outputs: int = 1
    mean_weight: float = 1.0
    class_weights: Array | None = None
    n_validation: int = 0
    """So many rows, from the starts of the stripes, are not trained on."""
    columns: Array | None = None
    """If given, only these of X are."""

    def __len__(self) -> int:
        return self.cache.rows - self.n_validation

    def validation_rows(self) -> Examples:
        return self._read(self._stripe_starts(), self._per_stripe(self.n_validation))

    def blocks(
        self, key: Order, batch_size: int, done: int = 0
    ) -> Generator[tuple[Examples, Order], None, None]:
        """An epoch's rows after the first `done`. Only the very last batch may be short."""
        return prefetch(self._blocks(key.tolist(), batch_size, done))

    def _blocks(
        self, key: list[int], batch_size: int, done: int
    ) -> Iterator[tuple[Examples, Order]]:
        size = max(self.cache.block_rows // batch_size, 1) * batch_size
        spans, random = spans_of(len(self), size, batch_size), np.random.default_rng(key)
        held = self._per_stripe(self.n_validation)
        starts, sizes = self._stripe_starts() + held, self._per_stripe(self.cache.rows) - held
        shifts = random.integers(np.maximum(sizes, 1))
        if self.cache.shuffles:
            spans[:-1] = [spans[place] for place in random.permutation(len(spans) - 1)]
        for number, (first, stop) in enumerate(spans):
            if done < stop - first:
                order = np.arange(stop - first, dtype=np.int64)
                if self.cache.shuffles:
                    low, high = (
                        self._per_stripe(self.n_validation + at) - held for at in (first, stop)
                    )
                    slices = _around(starts, sizes, low + shifts, high - low)
                    np.random.default_rng([number, *key]).shuffle(order)
                else:
                    low, high = (
                        np.clip(at - sizes.cumsum() + sizes, 0, sizes) for at in (first, stop)
                    )
                    slices = starts + low, high - low
                yield self._read(*slices), order[done:]
            done = max(done - (stop - first), 0)

    def _per_stripe(self, rows: int) -> Array:
        """How many each stripe gets when so many rows go to the stripes in turn."""
        stripes = max(FEWEST_STRIPES, STRIPES_FOR_A_CLASS * self.outputs)
        # The turns go out of order, so that a round which is not complete favours neither end.
        return (rows + np.random.default_rng(0).permutation(stripes)) // stripes

    def _stripe_starts(self) -> Array:
        sizes = self._per_stripe(self.cache.rows)
        return np.asarray(sizes.cumsum() - sizes)

    def _read(self, starts: Array, counts: Array) -> Examples:
        block = self.cache.read(starts, counts)
        weights = block.weights
        if self.class_weights is not None:
            by_class = self.class_weights[block.targets.ravel()]
            weights = by_class if weights is None else by_class * weights
        X = block.X if self.columns is None else block.X.take(self.columns, axis=1)
        return replace(block, X=X, weights=weights, mean_weight=self.mean_weight)


def _around(starts: Array, sizes: Array, offsets: Array, counts: Array) -> tuple[Array, Array]:
    """Slices of the stripes. One that runs off the end of its stripe goes on at the start."""
    offsets = offsets % np.maximum(sizes, 1)
    before_end = np.minimum(counts, sizes - offsets)
    return np.r_[starts + offsets, starts], np.r_[before_end, counts - before_end]


def spans_of(rows: int, size: int, batch_size: int) -> list[tuple[int, int]]:
    """Spans of `size` rows. Less than a batch left over joins the last, as it would in one call."""
    return list(pairwise([0, *range(size, rows - batch_size + 1, size), rows]))


def prefetch(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items, each made on another thread while the caller works on the one before.

    No item may be None. Closing the generator waits for the one that is being made.
    """
    source = iter(items)
    with ThreadPoolExecutor(1, "ranvier-reader") as reader:
        coming = reader.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, source, None)
            yield item


def _new_hash() -> Any:
    """XXH3, since SHA-256 would take as long as an epoch of a small network."""
    import xxhash  # Most fits do without.

    return xxhash.xxh3_128()


def digest_of(*arrays: Rows | None) -> str:
    """A hash of shapes, types and values, whatever the layout in memory. No array is copied."""
    digest = _new_hash()
    for array in arrays:
        if array is None:
            digest.update(b"None")
        elif isinstance(array, np.ndarray):
            digest.update(f"{array.shape}{array.dtype.str}".encode())
            step = _BYTES_AT_ONCE // (array[:1].nbytes or 1) + 1
            for start in range(0, len(array), step):
                digest.update(np.ascontiguousarray(array[start : start + step]).view(np.uint8).data)
        else:
            digest.update(digest_of(array.data, array.indices, array.indptr).encode())
    return str(digest.hexdigest())
