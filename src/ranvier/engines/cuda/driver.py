"""The CUDA driver: a GPU, its memory, and queues of work for it. Nothing else calls the driver."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ranvier.engines.cuda import compiler
from ranvier.engines.cuda.kernels.machine import THREADS
from ranvier.engines.interface import Array, DeviceError, DeviceMemoryError

QUEUES_VARIABLE, USUAL_QUEUES, MOST_QUEUES = "CUDA_DEVICE_MAX_CONNECTIONS", 8, 32

NEEDED_FEATURES = {
    "MEMORY_POOLS_SUPPORTED": "memory pools",
    "COOPERATIVE_LAUNCH": "cooperative launches",
}

KEPT_BYTES = 1 << 30
"""Freed memory that stays ours, since asking the system again takes longer than a small fit."""


@functools.cache
def _cuda() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        message = 'a GPU needs a package that is not installed: pip install "ranvier[cuda]"'
        raise DeviceError(message) from error
    return driver


def _call(function: str, *arguments: Any) -> Any:
    status, *results = getattr(_cuda(), function)(*arguments)
    if status:
        is_memory = status.name == "CUDA_ERROR_OUT_OF_MEMORY"
        raise (DeviceMemoryError if is_memory else DeviceError)(f"{function} gave {status.name}")
    return results[0] if len(results) == 1 else results


_gpus: dict[int, Gpu] = {}
_opening = threading.Lock()


def open_gpu(number: int) -> Gpu:
    with _opening:
        if number not in _gpus:
            _cuda()
            try:
                hardware_queues = _start_driver()
            except RuntimeError as error:  # The binding's own, if there is no driver.
                raise DeviceError(
                    f"no NVIDIA GPU with a working driver was found ({error})"
                ) from None
            if number >= (count := _call("cuDeviceGetCount")):
                raise DeviceError(
                    f"there is no GPU cuda:{number}: the last here is cuda:{count - 1}"
                )
            _gpus[number] = Gpu(number, hardware_queues)
        return _gpus[number]


def _start_driver() -> int:
    """Gives the number of kernels that can be under way at once. It is set as the driver starts."""
    is_started = not _cuda().cuDeviceGetCount()[0]
    if not is_started:
        os.environ.setdefault(QUEUES_VARIABLE, str(MOST_QUEUES))
    _call("cuInit", 0)
    wanted = os.environ.get(QUEUES_VARIABLE, "")
    return min(max(int(wanted), 1), MOST_QUEUES) if wanted.isdecimal() else USUAL_QUEUES


def _new_stream() -> Any:
    return _call("cuStreamCreate", _cuda().CUstream_flags.CU_STREAM_NON_BLOCKING)


class Gpu:
    def __init__(self, number: int, hardware_queues: int) -> None:
        cuda, device = _cuda(), _call("cuDeviceGet", number)

        def attribute(name: str) -> int:
            key = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_call("cuDeviceGetAttribute", key, device))

        self.name: str = _call("cuDeviceGetName", 100, device).partition(b"\0")[0].decode()
        self.multiprocessors = attribute("MULTIPROCESSOR_COUNT")
        capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        if capability < compiler.OLDEST_CAPABILITY:
            has, needs = (
                "{}.{}".format(*each) for each in (capability, compiler.OLDEST_CAPABILITY)
            )
            raise DeviceError(f"{self.name} has compute capability {has}; ranvier needs {needs}")
        for name, feature in NEEDED_FEATURES.items():
            if not attribute(name):
                raise DeviceError(
                    f"ranvier needs CUDA's {feature}, which {self.name} lacks in its present mode"
                )
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        properties = cuda.CUmemPoolProps()
        properties.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = number
        with self.active():
            self.pool = _call("cuMemPoolCreate", properties)
            threshold = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            _call("cuMemPoolSetAttribute", self.pool, threshold, cuda.cuuint64_t(KEPT_BYTES))
            # The driver assigns streams to its queues in turn, so these have one each.
            self._streams = itertools.cycle([_new_stream() for _ in range(hardware_queues)])
        self.hardware_queues, self._of_thread = hardware_queues, threading.local()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Other libraries in this thread get their own GPU back afterwards."""
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")

    def load(self, source: compiler.Source, shared_bytes: int) -> Any:
        """The driver keeps what it compiles on disk, for later processes."""
        ptx = np.frombuffer(compiler.to_ptx(source).encode() + b"\0", np.uint8)
        limit = _cuda().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with self.active():
            module = _call("cuModuleLoadData", ptx.ctypes.data)
            function = _call("cuModuleGetFunction", module, b"kernel")
            _call("cuFuncSetAttribute", function, limit, shared_bytes)
        return function

    def pinned(self, size: int) -> Array:
        """Bytes of the host's that the GPU can read directly. They are never freed."""
        memory = (ctypes.c_uint8 * size).from_address(_call("cuMemAllocHost", size))
        return np.ctypeslib.as_array(memory)

    def queue(self, concurrent: bool) -> Queue:
        """If `concurrent`, each thread has a hardware queue of its own, and sleeps as it waits."""
        if concurrent:
            if not hasattr(self._of_thread, "stream"):
                self._of_thread.stream = next(self._streams)
            return Queue(self, self._of_thread.stream, sleeps=True)
        queue = Queue(self, stream := _new_stream(), sleeps=False)
        self.when_gone(queue, lambda: _call("cuStreamDestroy", stream))
        return queue

    def when_gone(self, owner: object, release: Callable[[], object]) -> None:
        def release_quietly() -> None:
            with suppress(DeviceError), self.active():  # A forked child has no GPU.
                release()

        weakref.finalize(owner, release_quietly).atexit = False


class Memory:
    """It is freed when the last reference to it goes."""

    def __init__(self, address: int) -> None:
        self.address = address


class Queue:
    """Work runs in order, and beside that of other queues. The GPU must be `active`."""

    def __init__(self, gpu: Gpu, stream: Any, sleeps: bool) -> None:
        self.gpu, self._stream, flags = gpu, stream, _cuda().CUevent_flags
        manner = flags.CU_EVENT_DISABLE_TIMING | (flags.CU_EVENT_BLOCKING_SYNC if sleeps else 0)
        self._event = event = _call("cuEventCreate", manner)
        gpu.when_gone(self, lambda: _call("cuEventDestroy", event))

    def allocate(self, size: int, purpose: str) -> Memory:
        try:
            address = _call("cuMemAllocFromPoolAsync", max(size, 1), self.gpu.pool, self._stream)
        except DeviceMemoryError:
            free, total = _call("cuMemGetInfo")
            raise DeviceMemoryError(
                f"{purpose} would take {size >> 20:,} MiB on {self.gpu.name}, which has "
                f"{free >> 20:,} MiB free of {total >> 20:,}"
            ) from None
        memory = Memory(int(address))
        self.gpu.when_gone(memory, lambda: _call("cuMemFreeAsync", address, self._stream))
        return memory

    def clear(self, address: int, size: int) -> None:
        _call("cuMemsetD8Async", address, 0, size, self._stream)

    def upload(self, address: int, array: Array) -> None:
        """From a contiguous array. Unless it is pinned, it may change as soon as this returns."""
        _call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self._stream)

    def download(self, array: Array, address: int) -> None:
        """To a contiguous array. The driver may return before the copy ends, so this waits."""
        _call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self._stream)
        self.wait()

    def launch(
        self,
        function: Any,
        blocks: int,
        shared_bytes: int,
        arguments: ctypes.Array[Any],
        cooperative: bool,
    ) -> None:
        """If the blocks wait for one another, the driver starts them all together."""
        shape, pointers = (blocks, 1, 1, THREADS, 1, 1, shared_bytes), ctypes.addressof(arguments)
        if cooperative:
            _call("cuLaunchCooperativeKernel", function, *shape, self._stream, pointers)
        else:
            _call("cuLaunchKernel", function, *shape, self._stream, pointers, 0)

    def wait(self) -> None:
        _call("cuEventRecord", self._event, self._stream)
        _call("cuEventSynchronize", self._event)
