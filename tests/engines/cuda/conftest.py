"""Tests here run on a real GPU if there is one. Those that are quick enough run simulated too."""

import platform
import sys

import pytest

from ranvier import engines
from ranvier.engines.cuda import CudaEngine, driver
from ranvier.engines.cuda.launching import Partition
from ranvier.engines.interface import DeviceError
from tests.engines.cuda.simulator import SimulatedGpu


@pytest.fixture(scope="session")
def real_gpu():
    try:
        return driver.open_gpu(0)
    except DeviceError as error:
        pytest.skip(f"needs a GPU: {error}")


@pytest.fixture(scope="session")
def simulated_gpu():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the simulator switches stacks in x86-64 code, on Linux")
    return SimulatedGpu()


@pytest.fixture(params=["simulated_gpu", "real_gpu"])
def gpu(request, monkeypatch):
    """It is what device="cuda" finds, too."""
    found = request.getfixturevalue(request.param)
    monkeypatch.setattr(driver, "open_gpu", lambda number: found)
    engines._is_present.cache_clear()
    yield found
    engines._is_present.cache_clear()


@pytest.fixture
def engine(gpu):
    return CudaEngine(Partition(gpu))


@pytest.fixture
def real_engine(real_gpu):
    return CudaEngine(Partition(real_gpu))
