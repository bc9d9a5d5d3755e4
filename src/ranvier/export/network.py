"""An ensemble's forward pass on tensors, with members of one shape stacked into batched GEMMs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ranvier.engines.interface import Array
from ranvier.export.tensor import ROWS
from ranvier.formulas.outputs import Output
from ranvier.formulas.vocabulary import Element, look_up, row_sum
from ranvier.model import Ensemble
from ranvier.network import Network, Parameters
from ranvier.network.embedding import Curves, Lookups, tables_of

FARTHEST_KNOT = 4.0


@dataclass(frozen=True, eq=False)
class TracedEnsemble(Ensemble):
    """Takes an ensemble's place in a `Model`, whose own methods can then be given tensors."""

    stacked: bool = True
    """Stacking makes for fewer operations, each of which needs more memory."""

    def logits(self, X: Element, *engine: Any, **options: Any) -> Element:
        groups: dict[Network | int, list[int]] = {}
        for i, member in enumerate(self.members):
            groups.setdefault(member.network if self.stacked else i, []).append(i)
        terms = []
        for group in groups.values():
            z = logits_of([self.members[i] for i in group], X).astype(np.float64)
            weights = np.take(self.weights, group)
            terms.append((z * weights[:, None, None]).sum(0) if z.ndim > 2 else z * weights[0])
        return reduce(add, terms) + _nan_unless_finite(X)

    def lone_outputs(self, X: Element, output: Output, *engine: Any, **options: Any) -> Element:
        X = X.astype(self.members[0].dtype)
        return output.value(logits_of(self.members, X) + _nan_unless_finite(X))


def _nan_unless_finite(X: Element) -> Element:
    """An engine refuses a row that is not finite. An export cannot, so it answers NaN."""
    return row_sum(X - X)


def logits_of(members: Sequence[Parameters], X: Element) -> Element:
    """For networks of one shape. If there are several, a first axis runs over them."""
    network, x = members[0].network, X.astype(members[0].dtype)
    arrays = {key: np.stack([each.arrays[key] for each in members]) for key in network.shapes}
    parts, start = [], 0
    for i, block in enumerate(network.embedding):
        columns, tables = x[:, start : start + block.inputs], tables_of(block, i, arrays)
        if isinstance(block, Lookups):
            embedded = _vectors(block, tables["vectors"], columns)
        else:
            embedded = _curves(block, tables, columns)
        parts.append(embedded.reshape(len(members), ROWS, block.outputs))
        start += block.inputs
    x = np.concatenate(parts, axis=2) if parts else x[None]
    layers = [
        (arrays["weights", i], arrays["bias", i][:, None]) for i in range(len(network.layers))
    ]
    if len(members) == 1:  # Runtimes have their quickest kernels for plain matrices.
        x, layers = x.reshape(*x.shape[1:]), [(weights[0], bias[0, 0]) for weights, bias in layers]
    for layer, (weights, bias) in zip(network.layers, layers, strict=True):
        z = x @ weights + bias
        x = layer.activation.value(z)
    return x


def _vectors(block: Lookups, vectors: Array, codes: Element) -> Element:
    """By member, row, column and element."""
    members, codes_in_all, size = vectors.shape
    starts = np.arange(members)[:, None, None] * codes_in_all + block.starts[:-1]
    return look_up(vectors.reshape(-1, size), codes.astype(int) + starts)


def _curves(block: Curves, tables: dict[str, Array], x: Element) -> Element:
    """By member, row, curve and column. Columns lead meanwhile, so each one's mix is a GEMM."""
    x = x.T[..., None]
    line, gain, offset = (
        tables[name].swapaxes(1, 2)[:, :, None] for name in ("line", "gain", "offset")
    )
    curves = x * line
    if block.units:
        # A steep unit's two terms nearly cancel. Measured from its knot, x loses no digits to that.
        knot = (-offset / np.where(gain, gain, np.inf)).clip(-FARTHEST_KNOT, FARTHEST_KNOT)
        rest = (offset + gain.astype(np.float64) * knot).astype(gain.dtype)
        mix = tables["mix"].reshape(-1, block.units, block.size, block.columns)
        curves += block.activation.value((x - knot) * gain + rest) @ mix.transpose(0, 3, 1, 2)
    return curves.transpose(0, 2, 3, 1)
