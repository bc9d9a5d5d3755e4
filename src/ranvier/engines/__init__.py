"""Engines do the arithmetic. `interface` says what they offer, and `choose_engine` picks one."""

import functools
import warnings

from ranvier.engines.interface import Engine
from ranvier.engines.reference import ReferenceEngine


def choose_engine(name: str = "auto", threads: int = 1) -> Engine:
    """The engine called "cpu" or "reference", on at most `threads` threads.

    "auto" is the CPU engine, unless the system forbids executable memory.
    """
    if name == "reference":
        return ReferenceEngine()
    from ranvier.engines.cpu import CpuEngine  # Loading LLVM takes a while.

    try:
        return CpuEngine(threads)
    except OSError as error:
        if name == "cpu":
            raise
        _warn_once(str(error))
        return ReferenceEngine()


@functools.cache
def _warn_once(cause: str) -> None:
    message = f"ranvier cannot run compiled code here, and uses its slow NumPy engine: {cause}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
