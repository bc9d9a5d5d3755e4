"""The CPU engine: kernels emitted at run time for the processor at hand.

From the bottom up: `kernels` write LLVM with `engines.codegen`, and `jit` compiles it; `passes`,
`gradients` and `updates` add kernels to a `listing`; `arrangement` chooses the listings of a
`program`, and the `layouts` of their state; `trainer` and `predictor` run it.
"""

from ranvier.engines.cpu.engine import CpuEngine

__all__ = ["CpuEngine"]
