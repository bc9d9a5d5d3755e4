import os

import joblib
import psutil
import pytest
import scipy.linalg  # noqa: F401  It loads the BLAS that L-BFGS uses.
import sklearn  # noqa: F401  It loads an OpenMP runtime, as every estimator does.
from threadpoolctl import threadpool_info, threadpool_limits

from ranvier import resources


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(resources, "_cores", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(8, "openmp"):
        yield


@pytest.mark.parametrize(
    ("n_jobs", "threads"), [(None, 8), (-1, 8), (-2, 7), (-99, 1), (3, 3), (99, 8)]
)
def test_n_jobs(eight_cores, n_jobs, threads):
    assert resources.allowed_threads(n_jobs) == threads


@pytest.mark.parametrize(("limit", "threads"), [("2", 2), ("3,1", 3), ("64", 8), ("", 8), ("0", 8)])
def test_omp_num_threads(eight_cores, monkeypatch, limit, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert resources.allowed_threads(None) == threads


@pytest.mark.parametrize(("workers", "threads"), [(1, 8), (2, 1)])
def test_joblibs_worker_threads_take_one_core_each(eight_cores, workers, threads):
    task = joblib.delayed(resources.allowed_threads)(None)
    assert joblib.Parallel(workers, backend="threading")([task]) == [threads]


def test_threadpool_limits(eight_cores):
    with threadpool_limits(3):
        assert resources.allowed_threads(None) == 3
    assert resources.allowed_threads(None) == 8


SYSTEMD = (
    "0::/work.slice/job.scope",
    {
        "work.slice/memory.max": "3000000",
        "work.slice/cpu.max": "max 100000",
        "work.slice/job.scope/memory.max": "max",
        "work.slice/job.scope/cpu.max": "250000 100000",
        "other.slice/memory.max": "1000",
    },
)
SLURM = (
    "5:cpu,cpuacct:/slurm/job_7\n4:memory:/slurm/job_7/step_0\n0::/",
    {
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/slurm/job_7/memory.limit_in_bytes": "3000000",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us": "150000",
        "cpu,cpuacct/slurm/job_7/cpu.cfs_period_us": "50000",
    },
)
DOCKER = "0::/", {"memory.max": "3000000", "cpu.max": "300000 100000"}


@pytest.mark.parametrize(
    ("groups", "files", "memory", "cores"),
    [
        *((*system, 3_000_000, 3) for system in (SYSTEMD, SLURM, DOCKER)),
        (None, {}, psutil.virtual_memory().total, 8),
    ],
    ids=["systemd", "Slurm", "Docker", "not Linux"],
)
def test_cgroup_limits(tmp_path, monkeypatch, groups, files, memory, cores):
    for name, text in ({"own": groups} | files if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    assert resources.total_memory.__wrapped__() == memory
    assert resources._cores.__wrapped__() == cores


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
