"""Helper threads. They spend their time in kernels, without the interpreter's lock."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 256


@functools.cache
def helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "ranvier")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=helpers.cache_clear)  # A child has none of the threads.


@functools.cache
def give_way() -> int:
    """The address of the system's function that offers this core to another thread."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.c_size_t.from_buffer(function).value
