"""Arrays beside unreadable pages, where a kernel that strays crashes."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

from ranvier.network.parameters import CACHE_LINE


def guarded(count, dtype, spare=0, at_start=False):
    """Zeros with unreadable pages on both sides, right beside one end: a stray access crashes."""
    size, page = count * np.dtype(dtype).itemsize + spare, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page if at_start else page + inner - size
    return memory[start : start + size - spare].view(dtype)


def with_guard_pages(case, at_start, monkeypatch):
    """Guard the case's arrays, and all that the engine allocates from now on."""
    if sys.platform == "win32":
        pytest.skip("needs mprotect")

    def allocate(count, dtype):
        return guarded(count, dtype, CACHE_LINE, at_start)

    def moved(array):
        copy = guarded(array.size, array.dtype, 0, at_start).reshape(array.shape)
        copy[...] = array
        return copy

    for name, module in list(sys.modules.items()):
        if name.startswith("ranvier.") and hasattr(module, "aligned_zeros"):
            monkeypatch.setattr(module, "aligned_zeros", allocate)
    case = case.with_examples(X=moved(case.examples.X), targets=moved(case.examples.targets))
    case.order = moved(case.order)
    return case
