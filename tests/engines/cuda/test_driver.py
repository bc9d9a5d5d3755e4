"""Calls to the CUDA driver, against a stand-in that copies as late as NVIDIA's manual allows."""

import ctypes
from unittest.mock import Mock

import numpy as np
import pytest

from ranvier.engines.cuda import driver
from ranvier.engines.interface import DeviceError


class LateDriver:
    def __init__(self, lacking=""):
        self.lacking, self.copies = f"CU_DEVICE_ATTRIBUTE_{lacking}", []

    def __call__(self, function, *arguments):
        match function:
            case "cuDeviceGetName":
                return b"a virtual GPU\0"
            case "cuDeviceGetAttribute":
                return 0 if arguments[0].name == self.lacking else 8
            case "cuMemcpyDtoHAsync":
                self.copies.append(arguments[:3])
            case "cuEventSynchronize":
                while self.copies:
                    ctypes.memmove(*self.copies.pop())
        return Mock()


@pytest.fixture(autouse=True)
def with_bindings_and_no_finalizers(monkeypatch):
    pytest.importorskip("cuda.bindings")
    monkeypatch.setattr(driver.Gpu, "when_gone", Mock())


def test_a_download_is_complete_when_it_returns(monkeypatch):
    monkeypatch.setattr(driver, "_call", LateDriver())
    on_device, on_host = np.arange(5.0), np.zeros(5)
    driver.Gpu(0, 2).queue(False).download(on_host, on_device.ctypes.data)
    np.testing.assert_array_equal(on_host, on_device)


@pytest.mark.parametrize(
    ("lacking", "message"),
    [
        ("MEMORY_POOLS_SUPPORTED", "memory pools, which a virtual GPU lacks"),
        ("COOPERATIVE_LAUNCH", "cooperative launches"),
        ("COMPUTE_CAPABILITY_MAJOR", "compute capability 0.8"),
    ],
)
def test_a_feature_that_the_gpu_lacks_is_named(monkeypatch, lacking, message):
    monkeypatch.setattr(driver, "_call", LateDriver(lacking))
    with pytest.raises(DeviceError, match=message):
        driver.Gpu(0, 2)
