"""How many rows to take at a time, and among how many threads to share them."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ranvier.engines.cpu.codegen.function import Vectors
from ranvier.engines.cpu.program import Program
from ranvier.engines.cpu.threads import MAX_THREADS
from ranvier.engines.cpu.workspace import round_up
from ranvier.network import Layer

T = lambda k, d: type(d)(os.environ.get(k, d))
# Work is counted in vector multiply-adds, of which a core does some five thousand a microsecond.
WORK_FOR_A_THREAD = T("WT", 60_000)
WORK_IN_A_RUN = 150_000_000
"""Python regains control after about this much, to notice Ctrl-C."""
UPDATE_WORK, ROW_WORK, CHUNK_WORK = 16, 200, 2000
MOST_ROWS = T("MOST_ROWS", 512)


def row_work(v: Vectors, layers: Sequence[Layer], entries: int = 0) -> int:
    """For one pass over one row, which has `entries` numbers if it is sparse."""
    depths = [entries or layers[0].inputs, *(layer.inputs for layer in layers[1:])]
    return ROW_WORK + sum(
        (depth + 8) * -(-layer.outputs // v.lanes)
        for depth, layer in zip(depths, layers, strict=True)
    )


def new_program(
    v: Vectors,
    layers: Sequence[Layer],
    batch_size: int,
    threads: int,
    *,
    entries: int,
    learning: bool,
) -> tuple[Program, int]:
    """An empty program, and how many of its chunks make a run. Neither the chunks nor the runs
    depend on `threads`, since they set the order in which losses add up."""
    per_row = row_work(v, layers, entries) * (3 if learning else 1)
    most_rows = max(16, min(MOST_ROWS, 3 * WORK_IN_A_RUN // per_row))
    rows = min(batch_size, round_up(-(-batch_size // -(-batch_size // most_rows)), 8))
    work = CHUNK_WORK + rows * per_row + (UPDATE_WORK * row_work(v, layers) if learning else 0)
    parts = max(1, min(threads, MAX_THREADS, work // WORK_FOR_A_THREAD))
    by_columns = parts > 1 and rows < T("BYC", 16) * parts
    return Program(v, rows, parts, by_columns), max(1, WORK_IN_A_RUN // work)
