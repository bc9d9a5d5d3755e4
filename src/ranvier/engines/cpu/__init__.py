"""The CPU engine: kernels emitted at run time for the processor at hand.

From the bottom up: `codegen` writes LLVM and `jit` compiles it; `kernels` are written with
`codegen`; `passes` and `updates` lay kernels out as a `program`; `trainer` and `predictor` run it.
"""

from ranvier.engines.cpu.engine import CpuEngine

__all__ = ["CpuEngine"]
