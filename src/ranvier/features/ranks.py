"""Each row's group, or its place in time, by which rows are held out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranvier.features.containers import as_table
from ranvier.features.inference import ColumnReader, Hints
from ranvier.features.text import category_of, factorise


def ranks_of(
    values: Any, name: str, rows: int, kept: NDArray[Any], hints: Hints | None
) -> NDArray[np.intp]:
    """For the `kept` of so many rows, a whole number from 0. `name` is "groups" or "times"."""
    if np.shape(values) != (rows,):
        raise ValueError(f"{name} must have the shape {(rows,)}; got {np.shape(values)}.")
    table = as_table({name: values}).take(kept)
    if name == "groups":
        distinct, indices = factorise(table.columns[name])
        keys = np.array([category_of(cell) for cell in distinct])
        missing, ranks = (keys == "")[indices], np.unique(keys, return_inverse=True)[1][indices]
    else:
        spelling = replace(hints or Hints(), categorical=())
        if (found := ColumnReader(table, spelling, lambda remark: None).quantity(name)) is None:
            raise ValueError("times must hold numbers or dates.")
        missing, ranks = np.isnan(found[1]), np.unique(found[1], return_inverse=True)[1]
    if missing.any():
        raise ValueError(f"{name} has no value for data row {table.row_numbers[missing][0]}.")
    if not ranks.any():
        raise ValueError(f"{name} needs at least 2 different values, so that one can be held out.")
    return np.asarray(ranks)
