"""How many rows to take at a time, and how to share them among threads."""

from __future__ import annotations

from collections.abc import Sequence

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.kernels.job import SHARING_UNIT
from ranvier.engines.cpu.pacing import Pacer
from ranvier.engines.cpu.program import Program, Split
from ranvier.engines.cpu.threads import MAX_THREADS
from ranvier.engines.sizes import round_up
from ranvier.network import Layer

# Work is counted in vector multiply-adds, of which a core does some five thousand a microsecond.
WORK_FOR_A_THREAD = 40_000
WORK_IN_A_TRIAL = 3_000_000
WORK_IN_A_RUN = 150_000_000
"""Python regains control after about this much, to notice Ctrl-C."""
UPDATE_WORK, ROW_WORK, CHUNK_WORK = 16, 200, 2000

FEWEST_ROWS = 16
"""For a part. With fewer, reading all the weights would outweigh the arithmetic."""
MOST_ROWS, MOST_NUMBERS = 1024, 1 << 18
"""For a chunk, whose activations should stay in cache."""
MOST_SLICES = 8


def row_work(v: Vectors, layers: Sequence[Layer], entries: int = 0) -> int:
    """For one pass over one row, which has `entries` numbers if it is sparse."""
    depths = [entries or layers[0].inputs, *(layer.inputs for layer in layers[1:])]
    widths = [-(-layer.outputs // v.lanes) for layer in layers]
    return ROW_WORK + sum((depth + 8) * width for depth, width in zip(depths, widths, strict=True))


def _numbers_in_row(layers: Sequence[Layer]) -> int:
    return layers[0].inputs + sum(layer.outputs for layer in layers)


def _slices(layers: Sequence[Layer], rows: int, most: int) -> int:
    """How many private gradients are less to pass between cores than the activations would be."""
    weights = sum(layer.inputs * layer.outputs for layer in layers)
    activations = rows * _numbers_in_row(layers)
    slices = min(most, rows // FEWEST_ROWS, activations // (2 * weights), MOST_SLICES)
    return 1 << max(slices, 1).bit_length() - 1


def _suits_columns(v: Vectors, layers: Sequence[Layer], rows: int, parts: int) -> bool:
    """Whether layers are large enough to be worth a meeting of the threads after each."""
    return rows < SHARING_UNIT * parts or row_work(v, layers) > WORK_FOR_A_THREAD // 2 * len(layers)


def new_program(
    v: Vectors,
    layers: Sequence[Layer],
    batch_size: int,
    threads: int,
    *,
    entries: int = 0,
    learning: bool = False,
    slices: bool = True,
) -> Program:
    """An empty program. Its chunks and slices set the order of sums, so `threads` has no say in
    them."""
    per_row = row_work(v, layers, entries) * (3 if learning else 1)
    most_rows = max(FEWEST_ROWS, min(MOST_ROWS, 3 * WORK_IN_A_RUN // per_row))
    if not learning:  # No gradient gains from long sums, so wide rows go fewer at a time.
        most_rows = min(most_rows, max(MOST_ROWS // 4, MOST_NUMBERS // _numbers_in_row(layers)))
    chunks_in_batch = -(-batch_size // most_rows)
    rows = min(batch_size, round_up(-(-batch_size // chunks_in_batch), 8))
    work = CHUNK_WORK + rows * per_row + (UPDATE_WORK * row_work(v, layers) if learning else 0)
    most_parts = max(1, work // WORK_FOR_A_THREAD)
    parts = threads = min(threads, most_parts, MAX_THREADS)
    split = Split.ROWS
    if learning and slices and not entries and (count := _slices(layers, rows, most_parts)) > 1:
        split, parts, threads = Split.SLICES, count, min(threads, count)
    elif parts > 1 and rows < FEWEST_ROWS * parts and _suits_columns(v, layers, rows, parts):
        split = Split.COLUMNS
    pacer = Pacer(threads, max(1, WORK_IN_A_RUN // work), WORK_IN_A_TRIAL // work)
    return Program(v, rows, parts, split, pacer)
