"""Engines do the arithmetic. `interface` says what they offer, and `choose_engine` picks one."""

import functools
import warnings

from ranvier.engines.interface import DeviceError, Engine
from ranvier.engines.reference import ReferenceEngine

WORTH_A_GPU = 10**9
"""Rows times parameters. A smaller prediction is over before a GPU has woken."""


def choose_engine(name: str = "auto", threads: int = 1, ways: int = 1) -> Engine:
    """The engine called "cpu", "reference", "cuda" or "cuda:N", on at most `threads` threads.

    "auto" is the CPU engine, unless the system forbids executable memory. The engine takes its
    share of the threads, or of the GPU, for one of `ways` networks that train side by side.
    """
    if is_gpu(name):
        from ranvier.engines.cuda import CudaEngine

        return CudaEngine.on(name, ways, max(threads // ways, 1))
    if name == "reference":
        return ReferenceEngine()
    from ranvier.engines.cpu import CpuEngine  # Loading LLVM takes a while.

    try:
        return CpuEngine(max(threads // ways, 1))
    except OSError as error:
        if name == "cpu":
            raise
        _warn_once(str(error))
        return ReferenceEngine()


def is_gpu(name: str) -> bool:
    return name.startswith("cuda")


def networks_at_once(name: str, threads: int) -> int:
    if not is_gpu(name):
        return threads
    from ranvier.engines.cuda import CudaEngine

    return CudaEngine.on(name).partition.gpu.hardware_queues


def name_for_predicting(name: str, work: int) -> str:
    """A model from a GPU predicts on the processor if the work is little, or the GPU absent."""
    if is_gpu(name) and (work < WORTH_A_GPU or not _is_present(name)):
        return "auto"
    return name


@functools.cache
def _is_present(name: str) -> bool:
    try:
        choose_engine(name)
    except DeviceError:
        return False
    return True


@functools.cache
def _warn_once(cause: str) -> None:
    message = f"ranvier cannot run compiled code here, and uses its slow NumPy engine: {cause}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
