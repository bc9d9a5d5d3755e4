"""The CPU engine: kernels emitted at run time for the processor at hand.

Its layers, from the bottom up: `runtime`, `kernels`, `step`, then `parallel` and `fast_paths`. The
`trainer` and the `predictor` put them together.
"""

from ranvier.engines.cpu.engine import CpuEngine

__all__ = ["CpuEngine"]
