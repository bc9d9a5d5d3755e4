"""Arrays and frames as chunks of whole rows on the workers, with the targets that go with each."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import is_dask_collection
from dask.delayed import delayed
from distributed import Future
from scipy import sparse
from sklearn.utils import _safe_indexing

from ranvier.dask.pool import WorkerPool
from ranvier.data.dataset import keeping_cells
from ranvier.data.loading import as_file


class Chunk(NamedTuple):
    first: int
    """The position of its first row among all."""
    rows: int
    X: Future
    others: tuple[Any, ...]
    """For each other column of data: a future of these rows of it, or a scalar, or None."""


def is_frame(values: Any) -> bool:
    return isinstance(values, dd.DataFrame | dd.Series)


def is_lazy(values: Any) -> bool:
    return isinstance(values, da.Array) or is_frame(values)


def row_blocks(values: Any, name: str) -> list[Any]:
    """Delayed blocks of whole rows. What is in memory makes one block."""
    if is_frame(values):
        return list(values.to_delayed())
    if isinstance(values, da.Array) and values.ndim:
        whole = {axis: -1 for axis in range(1, values.ndim) if values.numblocks[axis] > 1}
        return list((values.rechunk(whole) if whole else values).to_delayed().ravel())
    is_array = isinstance(values, list | tuple) or hasattr(values, "__array__")
    names_files = name == "X" and as_file(values)
    if names_files or is_dask_collection(values) or not (is_array or sparse.issparse(values)):
        advice = ": open files with dask.dataframe" if names_files else ""
        raise TypeError(
            f"{name} must be an array or a frame, Dask's or in memory, and not a "
            f"{type(values).__name__}{advice}."
        )
    values = values.tocsr() if sparse.issparse(values) else keeping_cells(values)
    return [delayed(values, traverse=False)]


def align(pool: WorkerPool, X: Any, **others: Any) -> list[Chunk]:
    """The chunks of X that have rows. The other data may be in chunks of any sizes."""
    given = {"X": X} | {name: each for name, each in others.items() if _has_rows(each)}
    blocks = {name: pool.compute(row_blocks(each, name)) for name, each in given.items()}
    counting = {name: pool.map(None, _count, each) for name, each in blocks.items()}
    edges = {name: [0, *accumulate(pool.gather(each))] for name, each in counting.items()}
    for name, each in edges.items():
        if each[-1] != edges["X"][-1]:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"{[edges['X'][-1], each[-1]]} (the rows, and {name})."
            )
    if not edges["X"][-1]:
        raise ValueError("X has no rows.")
    for name in given.keys() - {"X"}:
        is_paired = is_frame(X) and is_frame(given[name]) and edges[name] == edges["X"]
        if is_paired and not all(
            pool.gather(pool.map(None, _same_index, blocks["X"], blocks[name]))
        ):
            _refuse_order("X", name)

    def cut(name: str, first: int, stop: int, worker: str | None) -> Any:
        if name not in given:
            return others[name]
        at = edges[name]
        spanned = range(bisect_right(at, first) - 1, bisect_right(at, stop - 1))
        spans = [(blocks[name][i], max(first - at[i], 0), stop - at[i]) for i in spanned]
        return pool.submit(worker, _join, spans)

    places = zip(pairwise(edges["X"]), blocks["X"], pool.holders(blocks["X"]), strict=True)
    return [
        Chunk(first, stop - first, block, tuple(cut(name, first, stop, worker) for name in others))
        for (first, stop), block, worker in places
        if stop > first
    ]


def in_memory(pool: WorkerPool, given: dict[str, Any]) -> dict[str, Any]:
    """The same, with Dask's arrays and frames computed."""
    lazy = {name: pool.client.compute(each) for name, each in given.items() if is_lazy(each)}
    computed = given | dict(zip(lazy, pool.gather(lazy.values()), strict=True))
    for name in (name for name in lazy if is_frame(given[name])):
        rows = "X_val" if name.endswith("_val") else "X"
        if is_frame(given.get(rows)) and not _same_index(computed[rows], computed[name]):
            _refuse_order(rows, name)
    return computed


def _has_rows(values: Any) -> bool:
    return values is not None and not isinstance(values, int | float | np.number)


def _count(block: Any) -> int:
    return int(block.shape[0])


def _join(spans: Sequence[tuple[Any, int, int]]) -> Any:
    cuts = [_safe_indexing(block, slice(*span)) for block, *span in spans if _count(block)]
    if isinstance(cuts[0], pd.DataFrame | pd.Series):  # Targets are matched by their names.
        return pd.concat(cuts)
    return np.concatenate([cut.toarray() if sparse.issparse(cut) else cut for cut in cuts])


def _same_index(one: Any, other: Any) -> bool:
    return len(one) != len(other) or bool(one.index.equals(other.index))


def _refuse_order(rows: str, name: str) -> None:
    """Dask makes each frame apart, and promises no order of the rows after a shuffle."""
    raise ValueError(
        f"{rows} and {name} have different indexes, so their rows may not be in the same order. "
        f"Take both from one persisted frame, or pass {name}.values to pair them by position."
    )
