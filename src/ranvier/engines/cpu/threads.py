"""Helper threads. They spend their time in kernels, without the interpreter's lock."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

MAX_THREADS = 256


class Helpers:
    """One team for the whole process, so that fits in many threads do not multiply it."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._callers_core = -1

    def ask(self, task: Callable[[int], None], count: int) -> None:
        """Call `task` with 1 to `count`, some time soon. The caller must manage without them."""
        with suppress(RuntimeError):  # The system may have no thread to give.
            while len(self._threads) < count:
                thread = threading.Thread(target=self._serve, name="ranvier", daemon=True)
                thread.start()
                self._threads.append(thread)
                self._callers_core = -1
        if sys.platform == "linux":
            self._steer_away(_system().sched_getcpu())
        for number in range(1, min(count, len(self._threads)) + 1):
            self._tasks.put(functools.partial(task, number))

    def _steer_away(self, core: int) -> None:
        """Linux tends to wake a thread on its waker's core, and a run is over before it moves."""
        if core != self._callers_core:
            self._callers_core = core
            with suppress(OSError):
                allowed = os.sched_getaffinity(0)
                for thread in self._threads:
                    os.sched_setaffinity(thread.native_id or 0, allowed - {core} or allowed)

    def _serve(self) -> None:
        while True:
            self._tasks.get()()


helpers = functools.cache(Helpers)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=helpers.cache_clear)  # A child has none of the threads.


@functools.cache
def _system() -> ctypes.CDLL:
    if sys.platform == "win32":
        return ctypes.WinDLL("kernel32")
    return ctypes.PyDLL(None)


def give_way() -> int:
    """The address of the system's function that offers this core to another thread."""
    function = getattr(_system(), "SwitchToThread" if sys.platform == "win32" else "sched_yield")
    return ctypes.c_size_t.from_buffer(function).value
