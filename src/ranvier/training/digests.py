"""Fingerprints, by which a checkpoint knows its data."""

from __future__ import annotations

from typing import Any

import numpy as np

from ranvier.engines.interface import Rows

_BYTES_AT_ONCE = 1 << 22


def new_hash() -> Any:
    """XXH3, since SHA-256 would take as long as an epoch of a small network."""
    import xxhash  # Most fits do without.

    return xxhash.xxh3_128()


def digest_of(*arrays: Rows | None) -> str:
    """Of the shapes, types and values, whatever their layout in memory. Nothing is copied whole."""
    digest = new_hash()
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
