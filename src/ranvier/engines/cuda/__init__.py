"""The GPU engine: one kernel, emitted for the network at hand, takes step after step.

From the bottom up: `kernels` write LLVM with `engines.codegen`; `passes` and `updates` list a
step's operations; `schedule` assigns them to blocks of threads; `programs` make a kernel of them,
`compiler` turns that into PTX, and `trainer` and `predictor` run it through `driver`.
"""

from ranvier.engines.cuda.engine import CudaEngine

__all__ = ["CudaEngine"]
