"""A network's forward pass, as nodes."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from ranvier.engines.interface import Array
from ranvier.engines.reference.backpropagation import forward
from ranvier.export.graph import Value, side_by_side
from ranvier.network import Parameters
from ranvier.network.embedding import Curves, Lookups, tables_of


def raw_scores(parameters: Parameters, inputs: Value) -> Value:
    """By the reference engine's own pass."""
    x: Any = _embedded(parameters, inputs.astype(parameters.dtype))
    return cast(Value, forward(parameters, x)[-1].z)


def _embedded(parameters: Parameters, inputs: Value) -> Value:
    parts, start = [], 0
    for i, block in enumerate(parameters.network.embedding):
        x, tables = (
            inputs[:, start + np.arange(block.inputs)],
            tables_of(block, i, parameters.arrays),
        )
        if isinstance(block, Lookups):
            rows = x.astype(np.int64) + block.starts[:-1]
            parts.append(rows.look_up(tables["vectors"], x.dtype).rows_of(block.outputs))
        else:
            parts.append(_curves(block, tables, x).rows_of(block.outputs))
        start += block.inputs
    return side_by_side(parts, inputs.dtype) if parts else inputs


def _curves(block: Curves, tables: dict[str, Array], x: Value) -> Value:
    """By row, curve and column. Columns lead meanwhile, so that each one's mix is a product."""
    x = x.rows_of(block.columns, 1).then("Transpose", perm=[1, 0, 2])
    line, gain, offset = (tables[name].T[:, np.newaxis] for name in ("line", "gain", "offset"))
    curves: Value = x * line
    if block.units:
        mix = tables["mix"].reshape(block.units, block.size, block.columns).transpose(2, 0, 1)
        # A steep unit's two terms nearly cancel. This rounds once, as a fused multiply-add does.
        z = (x.astype(np.float64) * gain + offset).astype(x.dtype)
        curves += block.activation.value(z) @ mix
    return curves.then("Transpose", perm=[1, 2, 0])
