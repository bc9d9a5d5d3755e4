"""The variables that libraries read as they load. Set them before importing NumPy."""

import os

# These describe some other processor to OpenBLAS, and would slow the peers down.
OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

# See `peers.jax_fit.ONE_KERNEL`.
XLA_FLAGS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"

ISA_LIMITS = {
    "avx2": {
        "RANVIER_ISA": "avx2",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "XLA_FLAGS": f"{XLA_FLAGS} --xla_cpu_max_isa=AVX2",
    }
}


def set_environment(isa: str | None, on_gpu: bool) -> None:
    for name in OVERRIDES:
        os.environ.pop(name, None)
    os.environ.update(JAX_PLATFORMS="cuda" if on_gpu else "cpu", XLA_FLAGS=XLA_FLAGS)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Or JAX takes most of the GPU.
    if isa:
        os.environ.update(ISA_LIMITS[isa])
