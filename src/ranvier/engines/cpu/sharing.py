"""How many rows to take at a time, and how to share them among threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.kernels.job import SHARING_UNIT
from ranvier.engines.cpu.listing import Listing
from ranvier.engines.cpu.pacing import Pacer
from ranvier.engines.cpu.program import Program
from ranvier.engines.cpu.threads import MAX_THREADS
from ranvier.engines.sizes import pieces, round_up
from ranvier.network import Layer

# Work is counted in vector multiply-adds, of which a core does some five thousand a microsecond.
WORK_FOR_A_THREAD = 40_000
WORK_IN_A_TRIAL = 3_000_000
WORK_IN_A_RUN = 450_000_000
"""Python regains control after about this much, to notice Ctrl-C."""
UPDATE_WORK, ROW_WORK, CHUNK_WORK = 16, 200, 2000

FEWEST_ROWS = 16
"""For a part. With fewer, reading all the weights would outweigh the arithmetic."""
MOST_ROWS, MOST_NUMBERS = 1024, 1 << 18
"""For a chunk, whose activations should stay in cache."""


def row_work(v: Vectors, layers: Sequence[Layer], entries: int = 0) -> int:
    """For one pass over one row, which has `entries` numbers if it is sparse."""
    depths = [entries or layers[0].inputs, *(layer.inputs for layer in layers[1:])]
    widths = [pieces(layer.outputs, v.lanes) for layer in layers]
    return ROW_WORK + sum((depth + 8) * width for depth, width in zip(depths, widths, strict=True))


def _numbers_in_row(layers: Sequence[Layer]) -> int:
    return layers[0].inputs + sum(layer.outputs for layer in layers)


def _suits_columns(v: Vectors, layers: Sequence[Layer], rows: int, parts: int) -> bool:
    """Whether layers are large enough to be worth a meeting of the threads after each."""
    return rows < SHARING_UNIT * parts or row_work(v, layers) > WORK_FOR_A_THREAD // 2 * len(layers)


class Work(NamedTuple):
    chunk_rows: int
    in_chunk: int

    @property
    def most_threads(self) -> int:
        return min(max(self.in_chunk // WORK_FOR_A_THREAD, 1), MAX_THREADS)

    def program(self, listings: list[Listing], threads: int, sliced: bool = False) -> Program:
        threads = min(threads, len(listings) * listings[0].parts)
        in_run, in_trial = WORK_IN_A_RUN // self.in_chunk, WORK_IN_A_TRIAL // self.in_chunk
        return Program(listings, self.chunk_rows, sliced, Pacer(threads, max(1, in_run), in_trial))


def work_of(
    v: Vectors, layers: Sequence[Layer], batch_size: int, entries: int, learning: bool
) -> Work:
    """Chunks set the order of sums, so the number of threads has no say in them."""
    per_row = row_work(v, layers, entries) * (3 if learning else 1)
    most_rows = max(MOST_ROWS // 4, min(MOST_ROWS, WORK_IN_A_RUN // per_row))
    if not learning:  # No gradient gains from long sums, so wide rows go fewer at a time.
        most_rows = min(most_rows, max(MOST_ROWS // 4, MOST_NUMBERS // _numbers_in_row(layers)))
    rows = min(batch_size, round_up(pieces(batch_size, pieces(batch_size, most_rows)), 8))
    update = UPDATE_WORK * row_work(v, layers) if learning else 0
    return Work(rows, CHUNK_WORK + rows * per_row + update)


def new_program(
    v: Vectors,
    layers: Sequence[Layer],
    batch_size: int,
    threads: int,
    *,
    entries: int = 0,
    learning: bool = False,
) -> Program:
    """An empty program, with one listing for all its threads."""
    work = work_of(v, layers, batch_size, entries, learning)
    rows, parts = work.chunk_rows, min(threads, work.most_threads)
    by_columns = parts > 1 and rows < FEWEST_ROWS * parts and _suits_columns(v, layers, rows, parts)
    return work.program([Listing(v, rows, parts, by_columns)], parts)
