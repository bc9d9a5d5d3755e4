"""A caller's arrays as the kernels read them. All that the kernels rely on is checked here."""

from __future__ import annotations

import weakref
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.checks import check_array, check_rows
from ranvier.engines.cuda.driver import Memory, Queue
from ranvier.engines.cuda.launching import Share
from ranvier.engines.cuda.passes import Form
from ranvier.engines.cuda.uploading import upload
from ranvier.engines.interface import OUT_OF_RANGE, Array, Rows
from ranvier.network import Network


class Uploaded(NamedTuple):
    form: Form
    memory: dict[str, Memory]
    """By the names of the kernel's arguments."""

    @property
    def addresses(self) -> dict[str, int]:
        return {name: each.address for name, each in self.memory.items()}


def upload_rows(
    share: Share,
    queue: Queue,
    X: Rows,
    network: Network,
    dtype: np.dtype[Any],
    targets: Array | None = None,
    weights: Array | None = None,
) -> Uploaded:
    check_rows(X, network)
    is_sparse, has_bytes = not isinstance(X, np.ndarray), X.dtype in (np.uint8, np.bool_)
    kept_as, memory = np.uint8 if has_bytes else dtype, {}
    if is_sparse:
        X = _without_repeats(X)
        memory["X"] = upload(share, queue, X.data, dtype, "the rows")
        memory["indptr"] = upload(share, queue, X.indptr, np.int64, "the rows")
        memory["indices"] = upload(share, queue, X.indices, np.int32, "the rows")
    elif share.ways > 1 and not X.flags.writeable:
        memory["X"] = _in_common(share, queue, X, kept_as)
    else:
        memory["X"] = upload(share, queue, X, kept_as, "the rows")
    one_hot = targets is not None and targets.ndim == 1
    if targets is not None:
        check_array(targets, (X.shape[0], network.outputs)[: 2 - one_hot], "the target array")
        memory["targets"] = upload(share, queue, targets, dtype, "the targets")
    if weights is not None:
        check_array(weights, (X.shape[0],), "the weight array")
        memory["weights"] = upload(share, queue, weights, dtype, "the rows' weights")
    return Uploaded(
        Form(has_bytes and not is_sparse, is_sparse, one_hot, weights is not None), memory
    )


def _without_repeats(X: Rows) -> Rows:
    try:
        X = type(X)((X.data, X.indices, X.indptr), X.shape)
        X.check_format()
    except ValueError as error:
        raise ValueError(OUT_OF_RANGE) from error
    if not X.has_canonical_format:
        X = X.astype(np.float64, copy=True)
        X.sum_duplicates()
    return X


_common: dict[tuple[Any, ...], Memory] = {}
_common_lock = Lock()


def _in_common(share: Share, queue: Queue, X: Array, dtype: Any) -> Memory:
    """An ensemble's members keep one copy of rows that are read-only, for as long as they exist."""
    key = (queue.gpu, id(X), dtype)
    with _common_lock:
        if key not in _common:
            memory = upload(share, queue, X, dtype, "the rows")
            queue.wait()
            _common[key] = memory
            weakref.finalize(X, _common.pop, key)
        return _common[key]
