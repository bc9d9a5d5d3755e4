"""The machine's measured limits, and which of them a fit runs into."""

from __future__ import annotations

import timeit
from contextlib import suppress
from functools import cache

import numpy as np

from benchmarks.timing import least_seconds
from benchmarks.workload import Workload

SIDE = 2048
ENOUGH = 1 / 3

RULE = (
    "The share of peak is the nominal dense FLOPs a second over the best BLAS's on a "
    f"{SIDE} x {SIDE} float32 product; skipping zeros can take it past 100%. Arithmetic time is "
    "the FLOPs at that peak. Memory time is what one NumPy thread takes to rewrite the weights "
    "and moments in place at each step, and to read the rows once an epoch. The greater of the "
    f"two is the bound if it is {ENOUGH:.0%} of our time or more; otherwise overhead is."
)


@cache
def peak_flops() -> float:
    matrix = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    squarings = [lambda: matrix @ matrix]
    with suppress(ImportError):
        from benchmarks.peers import torch_fit

        squarings.append(lambda: torch_fit.square(matrix))
    return 2 * SIDE**3 / min(least_seconds(square, budget=1.5)[0] for square in squarings)


def share_of_peak(workload: Workload, seconds: float) -> float:
    return workload.flops_per_row * workload.rows * workload.epochs / peak_flops() / seconds


def bound(workload: Workload, seconds: float) -> str:
    state = workload.n_weights * (1 + workload.n_moments)
    rewriting = (_rewrite_seconds(state) - _rewrite_seconds(0)) * workload.steps
    reading = least_seconds(workload.X.max, budget=0)[0] * workload.epochs
    shares = {
        "arithmetic": share_of_peak(workload, seconds),
        "memory": (rewriting + reading) / seconds,
        "overhead": ENOUGH,
    }
    return max(shares, key=shares.__getitem__)


def _rewrite_seconds(count: int) -> float:
    numbers = np.ones(count, np.float32)
    return min(timeit.repeat(lambda: np.negative(numbers, out=numbers), number=10)) / 10
