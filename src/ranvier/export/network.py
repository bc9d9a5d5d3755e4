"""An ensemble's forward pass on tensors, with members of one shape stacked into batched GEMMs."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranvier.engines.interface import Array
from ranvier.export.tensor import ROWS, Tensor
from ranvier.formulas.activations import ACTIVATIONS, Activation
from ranvier.formulas.outputs import Output
from ranvier.formulas.vocabulary import Element, look_up, row_sum
from ranvier.model import Ensemble
from ranvier.network.embedding import CategoricalEmbedding, NumericalEmbedding, tables_of

FARTHEST_KNOT = 4.0


@dataclass(frozen=True, eq=False)
class TracedEnsemble(Ensemble):
    """Takes an ensemble's place in a `Model`, whose own methods can then be given tensors."""

    stacked: bool = True
    """Stacking makes for fewer operations, each of which needs more memory."""
    native: Container[str] = ()
    """The activations that the format has as one operation each."""

    def logits(self, X: Element, *engine: Any, **options: Any) -> Element:
        return self._in_own_precision(X).astype(np.float64)

    def lone_outputs(self, X: Element, output: Output, *engine: Any, **options: Any) -> Element:
        return output.value(self._in_own_precision(X))

    def _in_own_precision(self, X: Element) -> Element:
        groups: dict[object, list[int]] = {}
        for i, member in enumerate(self.members):
            kind = (member.network, self.columns[i]) if self.stacked else i
            groups.setdefault(kind, []).append(i)
        X = X.astype(self.members[0].dtype)
        # An engine refuses a row that is not finite. An export cannot, so it answers NaN.
        z = row_sum(X - X)
        for group in groups.values():
            z += self._logits_of(group, self.inputs_of(group[0], X))
        return z

    def _logits_of(self, group: list[int], X: Element) -> Element:
        """The weighted sum for members of one shape. Meanwhile, a first axis runs over them."""
        members = [self.members[i] for i in group]
        network, last = members[0].network, len(members[0].network.layers) - 1
        arrays = {key: np.stack([each.arrays[key] for each in members]) for key in network.shapes}
        for kind in ("weights", "bias"):
            arrays[kind, last].T[...] *= np.take(self.weights, group)
        parts, start = [], 0
        for i, block in enumerate(network.embedding):
            columns, tables = X[:, start : start + block.inputs], tables_of(block, i, arrays)
            if isinstance(block, CategoricalEmbedding):
                embedded = _vectors(block, tables["vectors"], columns)
            else:
                embedded = self._curves(block, tables, columns)
            parts.append(embedded.reshape(len(members), ROWS, block.outputs))
            start += block.inputs
        x = np.concatenate(parts, axis=2) if parts else X[None]
        if alone := len(members) == 1:  # Runtimes have their quickest kernels for plain matrices.
            x = x.reshape(*x.shape[1:])
        for i, layer in enumerate(network.layers):
            weights, bias = arrays["weights", i], arrays["bias", i]
            z = x @ weights[0] + bias[0] if alone else x @ weights + bias[:, None]
            x = self._activate(layer.activation, z)
        return x if alone else x.sum(0)

    def _curves(self, block: NumericalEmbedding, tables: dict[str, Array], x: Element) -> Element:
        """By member, row, curve and column. Columns lead meanwhile, so each mix is a GEMM."""
        x = x.T[..., None]
        line, gain, offset = (
            tables[name].swapaxes(1, 2)[:, :, None] for name in ("line", "gain", "offset")
        )
        curves = x * line
        if block.units:
            # A steep unit's two terms nearly cancel. Measured from its knot, x loses no digits.
            knot = (-offset / np.where(gain, gain, np.inf)).clip(-FARTHEST_KNOT, FARTHEST_KNOT)
            rest = (offset + gain.astype(np.float64) * knot).astype(gain.dtype)
            mix = tables["mix"].reshape(-1, block.units, block.size, block.columns)
            units = self._activate(block.activation, (x - knot) * gain + rest)
            curves += units @ mix.transpose(0, 3, 1, 2)
        return curves.transpose(0, 2, 3, 1)

    def _activate(self, activation: Activation, z: Element) -> Element:
        name = activation.name
        if name in self.native and activation == ACTIVATIONS[name] and z.dtype == np.float32:
            return Tensor(name, [z], z.dtype, z.shape)
        return activation.value(z)


def _vectors(block: CategoricalEmbedding, vectors: Array, codes: Element) -> Element:
    """By member, row, column and element."""
    members, codes_in_all, size = vectors.shape
    starts = np.arange(members)[:, None, None] * codes_in_all + block.starts[:-1]
    return look_up(vectors.reshape(-1, size), codes.astype(int) + starts)
