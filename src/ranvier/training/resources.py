"""How many threads and how much memory this process may use."""

from __future__ import annotations

import math
import os
import sys
import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import joblib
from threadpoolctl import ThreadpoolController

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

# It reads the container's quota from files, which takes longer than a small prediction.
_cores = cache(joblib.cpu_count)


def allowed_threads(n_jobs: int | None) -> int:
    """At most `n_jobs`, where None and -1 mean all that are allowed, and -2 all but one."""
    allowed: int = _cores()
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


_thread_pools = cache(ThreadpoolController)
serial_blas = _SerialBlas()


@cache
def total_memory() -> float:
    """In bytes: the machine's, or the container's if that is less."""
    if sys.platform == "win32":
        return math.inf  # Windows promises no memory it lacks, so allocating fails at once.
    limits = [path.read_text().strip() for path in map(Path, _CGROUP_LIMITS) if path.exists()]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(limit) for limit in limits if limit.isdecimal())])
