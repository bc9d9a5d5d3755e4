"""The race's seven workloads, from the kinds of input that users really have."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.contest import mean_row
from benchmarks.duels import fit_duel
from benchmarks.options import Options
from benchmarks.suites import race
from benchmarks.tables import Row


def float64(options: Options) -> Iterator[Row]:
    return _seven(lambda X: X.astype(np.float64), options)


def frame(options: Options) -> Iterator[Row]:
    """Named float64 columns, stored column by column, as `read_csv` gives them."""
    import pandas

    return _seven(lambda X: pandas.DataFrame(X.astype(np.float64, "F")).add_prefix("x"), options)


def _seven(convert: Callable, options: Options) -> Iterator[Row]:
    ratios = []
    for name in race.FLOORS:
        workload = race.workload(name, options)
        result = fit_duel(replace(workload, X=convert(workload.X)), options)
        ratios.append(result.speedup)
        yield result.row(name) | {"measured": result.speedup}
    yield mean_row("what", ratios, 3)
