import os

import joblib
import pytest
import scipy.linalg  # noqa: F401  It loads the BLAS that L-BFGS uses.
from threadpoolctl import threadpool_info, threadpool_limits

from ranvier import resources


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(resources, "_cores", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("n_jobs", "threads"), [(None, 8), (-1, 8), (-2, 7), (-99, 1), (3, 3), (99, 8)]
)
def test_n_jobs(n_jobs, threads):
    assert resources.allowed_threads(n_jobs) == threads


@pytest.mark.parametrize(("limit", "threads"), [("2", 2), ("3,1", 3), ("64", 8), ("", 8), ("0", 8)])
def test_the_openmp_limit(monkeypatch, limit, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert resources.allowed_threads(None) == threads


@pytest.mark.parametrize(("workers", "threads"), [(1, 8), (2, 1)])
def test_joblibs_worker_threads_take_one_core_each(workers, threads):
    task = joblib.delayed(resources.allowed_threads)(None)
    assert joblib.Parallel(workers, backend="threading")([task]) == [threads]


def test_blas_gets_its_threads_back_when_the_last_user_leaves():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        with resources.serial_blas:
            with resources.serial_blas:
                pass
            assert threads() <= {1}
        assert threads() == before
