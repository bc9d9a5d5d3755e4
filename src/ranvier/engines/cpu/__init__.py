"""The CPU engine: kernels emitted at run time for the processor at hand.

From the bottom up: `kernels` write LLVM with `engines.codegen`, and `jit` compiles it; `passes`
and `updates` lay kernels out as a `program`; `trainer` and `predictor` run it.
"""

from ranvier.engines.cpu.engine import CpuEngine

__all__ = ["CpuEngine"]
