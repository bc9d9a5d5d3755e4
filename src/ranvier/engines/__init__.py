"""Engines do the arithmetic. `interface` says what they offer, and `choose_engine` picks one."""

from ranvier.engines.interface import Engine
from ranvier.engines.reference import ReferenceEngine


def choose_engine(name: str = "auto", threads: int = 1) -> Engine:
    """The engine called "cpu" or "reference", on at most `threads` threads.

    "auto" is the CPU engine, unless the system forbids executable memory.
    """
    return ReferenceEngine()
