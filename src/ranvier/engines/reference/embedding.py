"""The forward and backward passes of an embedding."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ranvier.engines.interface import OUT_OF_RANGE, Array
from ranvier.network import Parameters
from ranvier.network.embedding import Block, CategoricalEmbedding, NumericalEmbedding, tables_of


def _blocks(parameters: Parameters, x: Array) -> Iterator[tuple[Block, dict[str, Array], Array]]:
    embedding = parameters.network.embedding
    columns = np.split(x, np.cumsum([block.inputs for block in embedding[:-1]], dtype=int), axis=1)
    for i, (block, own) in enumerate(zip(embedding, columns, strict=True)):
        yield block, tables_of(block, i, parameters.arrays), own


def _rows_of(block: CategoricalEmbedding, x: Array) -> Array:
    if not ((x >= 0) & (x < block.counts)).all():
        raise ValueError(OUT_OF_RANGE)
    rows: Array = x.astype(int) + block.starts[:-1]
    return rows


def _units(
    block: NumericalEmbedding, tables: dict[str, Array], x: Array
) -> tuple[Array, Array, Array]:
    """z and a, by row, unit and column; and the mix, by unit, curve and column."""
    z = x[:, np.newaxis] * tables["gain"] + tables["offset"]
    return (
        z,
        block.activation.value(z),
        tables["mix"].reshape(block.units, block.size, block.columns),
    )


def embed(parameters: Parameters, inputs: Array) -> Array:
    if not parameters.network.embedding:
        return inputs
    outputs = []
    for block, tables, x in _blocks(parameters, inputs):
        if isinstance(block, CategoricalEmbedding):
            vectors = tables["vectors"][_rows_of(block, x)]
        else:
            _, a, mix = _units(block, tables, x)
            vectors = x[:, np.newaxis] * tables["line"] + np.einsum("ruc,udc->rdc", a, mix)
        outputs.append(vectors.reshape(len(x), block.outputs))
    return np.hstack(outputs)


def embedding_gradient(
    parameters: Parameters, inputs: Array, upstream: Array, total: Parameters
) -> None:
    """Fill in the tables of `total`, from the gradient by the embedding's outputs."""
    for i, (block, tables, x) in enumerate(_blocks(parameters, inputs)):
        out = tables_of(block, i, total.arrays)
        delta, upstream = upstream[:, : block.outputs], upstream[:, block.outputs :]
        if isinstance(block, CategoricalEmbedding):
            np.add.at(out["vectors"], _rows_of(block, x), delta.reshape(len(x), -1, block.size))
            continue
        z, a, mix = _units(block, tables, x)
        delta = delta.reshape(len(x), block.size, block.columns)
        unit_delta = np.einsum("rdc,udc->ruc", delta, mix) * block.activation.slope(z, a)
        out["line"][:] = np.einsum("rc,rdc->dc", x, delta)
        out["mix"][:] = np.einsum("ruc,rdc->udc", a, delta).reshape(out["mix"].shape)
        out["gain"][:] = np.einsum("rc,ruc->uc", x, unit_delta)
        out["offset"][:] = unit_delta.sum(axis=0)
