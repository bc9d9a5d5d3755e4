"""What the benchmarks ran on."""

from __future__ import annotations

import os
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numpy  # noqa: F401  (Loads the BLAS that threadpoolctl reports.)
from joblib import cpu_count
from threadpoolctl import threadpool_info

CORES = cpu_count()
LIBRARIES = ("ranvier", "llvmlite", "numpy", "scipy", "scikit-learn", "torch", "jax", "onnxruntime")
LIBRARIES += ("catboost", "lightgbm", "pytabkit", "distributed")


def fewer_threads() -> list[int]:
    """The thread counts to try besides all the cores: half, a quarter, and so on down to one."""
    return [CORES >> halvings for halvings in range(1, CORES.bit_length())]


def describe() -> dict[str, str]:
    facts = {
        "processor": _processor(),
        "cores": str(CORES),
        "Python": platform.python_version(),
    }
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            facts[library] = metadata.version(library)
    blas = next((pool for pool in threadpool_info() if pool["user_api"] == "blas"), None)
    if blas:
        kernel = blas.get("architecture", "its own choice of")
        facts["NumPy's BLAS"] = f"{blas['internal_api']} {blas['version']}, {kernel} kernel"
    if "torch" in facts:
        import torch

        library = torch.__config__.show().partition("BLAS_INFO=")[2].partition(",")[0]
        facts["PyTorch's BLAS"] = f"{library}, {torch.backends.cpu.get_cpu_capability()}"
    if "RANVIER_ISA" in os.environ:
        facts["RANVIER_ISA"] = os.environ["RANVIER_ISA"]
    return facts


def _processor() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    except OSError:
        lines = []
    info = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    if "model name" not in info:
        return platform.processor() or platform.machine()
    flags = info.get("flags", "").split()
    vectors = [flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_tile") if flag in flags]
    family = f"family {info.get('cpu family')}, model {info.get('model')}"
    return f"{info['model name']} ({', '.join([family, *vectors])})"
