"""The few instructions that differ between processors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ranvier.engines.codegen.function import current
from ranvier.engines.codegen.memory import Pointer
from ranvier.engines.codegen.values import Value, call, spread


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Count numbers near 1e-38 as zero: Adam's moments decay there, where arithmetic is slow."""
    if current().vectors.target.is_x86:
        word = Pointer(current().reserve("i32"), "i32")
        call("llvm.x86.sse.stmxcsr", "void", Value(word.name, "ptr"))
        before, flush = word[0], 1 << 15 | 1 << 6  # Results, and operands.

        def write(flags: Value) -> None:
            word[0] = flags
            call("llvm.x86.sse.ldmxcsr", "void", Value(word.name, "ptr"))

    else:
        before, flush = Value(call("llvm.aarch64.get.fpcr", "i64"), "i64"), 1 << 24

        def write(flags: Value) -> None:
            call("llvm.aarch64.set.fpcr", "void", flags)

    write(before | flush)
    yield
    write(before)


def pause() -> None:
    """Tell the processor that this thread is only waiting."""
    if current().vectors.target.is_x86:
        call("llvm.x86.sse2.pause", "void")
    else:
        call("llvm.aarch64.hint", "void", spread(1, "i32"))
