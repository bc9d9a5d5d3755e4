"""The stages between the gathered rows and the first layer: augmentation, and the embedding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ranvier.engines.cpu.kernels import batches, embedding, epilogues
from ranvier.engines.cpu.runtime.workspace import filled, matrix
from ranvier.engines.cpu.step.gemm import Gemm
from ranvier.engines.cpu.step.passes import Passes
from ranvier.engines.interface import Array
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.augmentation import Augmentation
from ranvier.network.embedding import Block, CategoricalEmbedding, tables_of
from ranvier.network.layers import Key

_IDENTITY = ACTIVATIONS["identity"]


def augment(passes: Passes, augmentation: Augmentation, seed: int) -> None:
    listing, (n_fields, n_places) = passes.listing, augmentation.fields.shape
    fields = matrix(listing.v, n_fields, n_places)
    fields[:] = augmentation.fields
    mixtures, places = passes.per_row(n_fields), passes.per_row(n_places)
    listing.add(batches.draw_mixtures, seed=np.int64(seed), fields=n_fields, out=mixtures)
    epilogue = listing.bind(
        epilogues.activate,
        _IDENTITY,
        1,
        bias=filled(listing.v, n_places, augmentation.places),
        out=places,
        width=n_places,
        slopes=None,
        drop=None,
    )
    passes.add_layer(Gemm(listing, fields, epilogue).of(mixtures))
    images, passes.inputs[0] = passes.inputs[0], passes.per_row(n_places // 2)
    shape = {"height": augmentation.height, "width": augmentation.width}
    listing.add(batches.resample, images=images, places=places, out=passes.inputs[0], **shape)


class Embedding:
    """Adds the forward pass when it is made."""

    def __init__(self, passes: Passes, blocks: Sequence[Block]) -> None:
        self.passes, self.blocks = passes, blocks
        self.x, width, listing = passes.inputs[0], passes.layers[0].inputs, passes.listing
        passes.inputs[0] = passes.per_row(width + listing.v.lanes)[:, :width]  # With room to spill.
        passes.zeros_likely[0] = False
        for i, block, out, shared in self._each_block(passes.inputs[0]):
            if isinstance(block, CategoricalEmbedding):
                vectors = passes.arrays["vectors", i]
                listing.add(embedding.embed_categorical, vectors=vectors, out=out, **shared)
            else:
                listing.add(
                    embedding.embed_numerical, block.activation, block.size, out=out, **shared
                )

    def backward(self) -> None:
        self.deltas = self.passes.per_row(self.passes.layers[0].inputs)
        self.passes.backpropagate(0, _IDENTITY.slope, self.deltas, self.deltas)

    def sum_gradient(self, sums: Mapping[Key, Array]) -> None:
        listing = self.passes.listing
        for i, block, deltas, shared in self._each_block(self.deltas):
            if isinstance(block, CategoricalEmbedding):
                listing.add(
                    embedding.categorical_gradient, sums=sums["vectors", i], deltas=deltas, **shared
                )
            else:
                shared["sums"] = embedding.NumericalTables(**tables_of(block, i, sums))
                listing.add(
                    embedding.numerical_gradient,
                    block.activation,
                    block.size,
                    deltas=deltas,
                    **shared,
                )

    def _each_block(self, wide: Array) -> Iterator[tuple[int, Block, Array, dict[str, Any]]]:
        """With its columns of a matrix as wide as the outputs, and what both its kernels take."""
        x = self.x
        for i, block in enumerate(self.blocks):
            shared: dict[str, Any] = {"x": x, "columns": block.inputs}
            if isinstance(block, CategoricalEmbedding):
                shared.update(starts=np.array(block.starts, np.int64), size=block.size)
            else:
                tables = embedding.NumericalTables(**tables_of(block, i, self.passes.arrays))
                shared.update(tables=tables, units=block.units)
            yield i, block, wide, shared
            x, wide = x[:, block.inputs :], wide[:, block.outputs :]
