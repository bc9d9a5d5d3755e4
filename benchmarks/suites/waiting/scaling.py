"""How a fit grows: with threads, with rows, and in memory."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks import datasets
from benchmarks.duels import beside, duel
from benchmarks.fits import our_fit
from benchmarks.options import Options
from benchmarks.suites import race
from benchmarks.tables import Bytes, Row, at_most
from benchmarks.workload import Workload

NO_SLOWER = 0.97
"""Where ranvier declines a second thread, the ratio is 1 but for the noise in timing."""

BYTES_PER_ROW = 32
"""Room for a label, a class index and two orders of the rows, at eight bytes each."""


def threads(options: Options) -> Iterator[Row]:
    for name in race.FLOORS:
        workload = race.workload(name, options)
        two, one = our_fit(workload, n_jobs=2), our_fit(workload, n_jobs=1)
        target = 1.7 if name in ("deep", "wide") else NO_SLOWER
        yield duel(two, one, options, "n_jobs=1").faster(f"{name}, n_jobs=2", target)


def rows(options: Options) -> Iterator[Row]:
    few = race.workload("table", options)
    X, y = datasets.synthetic(10 * few.rows, few.widths[0], few.widths[-1])
    result = duel(our_fit(replace(few, X=X, y=y)), our_fit(few), options, f"{few.rows:,} rows")
    yield result.costs(f"table, {len(X):,} rows", 11)


def memory(options: Options) -> Iterator[Row]:
    count, random = options.rows(200_000), np.random.default_rng(0)
    X, y = random.integers(2, size=(count, 200), dtype=np.uint8), random.integers(10, size=count)
    for dtype in ("uint8", "float32", "float64"):
        whole = Workload(X.astype(dtype), y, epochs=2)
        half = whole.head(count // 2)
        peak = _peak_bytes(whole)
        growth = Bytes((peak - _peak_bytes(half)) / (whole.rows - half.rows))
        what = f"peak allocated in fit on {count:,} x 200 {dtype}, and its growth a row"
        yield beside(what, peak, "X", Bytes(whole.X.nbytes)) | at_most(BYTES_PER_ROW, growth)


def _peak_bytes(workload: Workload) -> Bytes:
    """Python's objects and NumPy's arrays, which is where the engine's buffers live too."""
    fit = our_fit(workload)
    tracemalloc.start()
    try:
        fit()
        return Bytes(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
