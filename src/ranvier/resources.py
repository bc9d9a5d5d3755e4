"""The threads and the memory that this process may use, and the budget for rows in memory."""

from __future__ import annotations

import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

LEAST_MEMORY = 1 << 16
LARGEST_BLOCK, BLOCKS_IN_A_SAMPLE = 1 << 24, 4
"""Larger blocks train no faster. So on any usual machine they have one size, and give one model."""

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", re.IGNORECASE)
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _cgroup_limits(*names: str) -> Iterator[list[int]]:
    """The numbers in the named files, for each cgroup around this process that sets a limit.

    A container sees its limits at the root, while Slurm and systemd set theirs further down.
    """
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for each in (group, *group.parents):
            files = [_CGROUP_ROOT / controllers / each / name for name in names]
            if all(os.access(file, os.R_OK) for file in files):
                words = " ".join(map(Path.read_text, files)).split()
                if words and all(map(str.isdecimal, words)):  # No limit is "max" or -1.
                    yield list(map(int, words))


@cache  # Reading the quotas takes longer than a small prediction.
def _cores() -> int:
    import joblib  # These imports are slow, and a small prediction needs none of them.

    quotas = [*_cgroup_limits("cpu.max"), *_cgroup_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return int(min([joblib.cpu_count(), *(math.ceil(time / period) for time, period in quotas)]))


@cache
def _openmp_runtimes() -> Any:
    """`threadpool_limits` leaves its limit in these. Importing scikit-learn loads one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp").lib_controllers


def allowed_threads(n_jobs: int | None) -> int:
    """At most `n_jobs`, where None and -1 mean all that are allowed, and -2 all but one."""
    import joblib

    # The highest, since PyTorch lowers its own runtime's limit unasked.
    allowed = min(_cores(), max([each.num_threads for each in _openmp_runtimes()] or [_cores()]))
    if sys.platform == "linux":
        allowed = min(allowed, len(os.sched_getaffinity(0)))
    # joblib's worker processes get their share of the cores in this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit):
        allowed = min(allowed, int(limit))
    elif joblib.parallel.get_active_backend()[0].nesting_level:
        allowed = 1  # Its worker threads are told no share, and their siblings need the cores.
    return threads_within(allowed, n_jobs)


def threads_within(allowed: int, n_jobs: int | None) -> int:
    if n_jobs is None:
        return allowed
    return int(min(n_jobs, allowed) if n_jobs > 0 else max(allowed + 1 + n_jobs, 1))


class _SerialBlas:
    """Holds BLAS to one thread. The setting is the whole process's, so the first thread to enter
    changes it, and the last to leave puts it back."""

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


serial_blas = _SerialBlas()


@cache
def total_memory() -> int:
    """In bytes: the machine's, or the limit of a container or batch job if that is less."""
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = [limit for name in names for (limit,) in _cgroup_limits(name)]
    import psutil

    return int(min([psutil.virtual_memory().total, *limits]))


def bytes_in(size: object) -> int | None:
    """From a number of bytes, or words like "500MB" and "2 GiB". None if it is neither."""
    if isinstance(size, int | float | np.integer):
        return int(size) if 0 <= size < 2**63 else None
    if not (match := _SIZE.fullmatch(size.strip()) if isinstance(size, str) else None):
        return None
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


@dataclass(frozen=True)
class Budget:
    """How the bytes that rows may take are divided."""

    total: int

    @classmethod
    def of(cls, max_memory: int | float | str | None) -> Budget:
        """The default is half of `total_memory`."""
        return cls(bytes_in(max_memory) or total_memory() // 2)

    @property
    def table_bytes(self) -> int:
        """The most for a table that is held whole, since encoding it makes several copies."""
        return self.total // 4

    @property
    def block_bytes(self) -> int:
        return min(LARGEST_BLOCK, self.total // 16)

    @property
    def sample_bytes(self) -> int:
        return BLOCKS_IN_A_SAMPLE * self.block_bytes
