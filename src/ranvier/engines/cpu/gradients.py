"""The sum over a chunk's rows that gives one array's gradient: its inputs times its deltas."""

from __future__ import annotations

from ranvier.engines.cpu.kernels import finishers, operands, sweeps, tiles
from ranvier.engines.cpu.kernels.operands import Listed
from ranvier.engines.cpu.narrow import NarrowPasses
from ranvier.engines.cpu.passes import Passes, empty_lists, gives_zeros
from ranvier.engines.cpu.products import Product
from ranvier.engines.cpu.routines import Routine
from ranvier.engines.cpu.workspace import matrix
from ranvier.engines.interface import Array
from ranvier.engines.sizes import round_up
from ranvier.network.layers import Key


def sum_gradient(
    passes: Passes, key: Key, finish: Routine, totals: Array | None = None, spacing: int = 0
) -> None:
    """`totals` and `spacing` are as for a `Product`."""
    if isinstance(passes, NarrowPasses):
        return passes.sum_gradient(key, finish)
    listing, (kind, i), array = passes.listing, key, passes.arrays[key]
    x, deltas = passes.inputs[i], passes.whole_deltas[i]

    def times(b: Array) -> Product:
        return Product(
            listing,
            b,
            finish,
            over_chunk=len(array),
            totals=totals,
            part_spacing=spacing,
            destination=array,
            bfloat16=passes.bfloat16,
        )

    if kind == "bias":
        own, width = passes.deltas[i], round_up(array.shape[1], listing.v.lanes)
        sums = (matrix(listing.v, 1, width) if totals is None else totals)[0]
        return listing.add(sweeps.sum_columns, deltas=own, width=width, sums=sums, finish=finish)
    if isinstance(x, Listed):
        by_column = empty_lists(listing, len(array), len(x.indices))
        listing.add(operands.transpose_lists, a=x, out=by_column, width=len(array))
        return listing.append(times(deltas).of(by_column))
    zeros_in_deltas = gives_zeros(passes.layers[i].activation)
    if i in passes.turned:
        return listing.append(times(x).of(deltas.T, zeros_in_deltas))
    product = times(deltas)
    skips = passes.zeros_likely[i] and product.could_skip
    if (
        zeros_in_deltas
        and not skips
        and listing.parts == 1
        and _as_transpose(passes, i, finish, totals)
    ):
        return None
    return listing.append(product.of(x.T, skips))


def _as_transpose(passes: Passes, i: int, finish: Routine, out: Array | None) -> bool:
    """Make the deltas the left operand, if skipping their zeros may pay. The sums are the same."""
    listing, (rows, width) = passes.listing, passes.arrays["weights", i].shape
    sums, leave_sums = matrix(listing.v, width, rows), listing.bind(finishers.leave_sums)
    product = Product(
        listing,
        passes.inputs[i],
        leave_sums,
        over_chunk=width,
        totals=sums,
        bfloat16=passes.bfloat16,
    )
    if product.could_skip:
        listing.append(product.of(passes.whole_deltas[i].T, zeros_likely=True))
        listing.add(
            sweeps.turn_back,
            source=sums,
            sums=matrix(listing.v, rows, width) if out is None else out,
            rows=rows,
            width=round_up(width, listing.v.lanes),
            transpose=listing.bind(tiles.transpose),
            finish=finish,
        )
    return product.could_skip
