"""The processor that kernels are emitted for."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Target:
    name: str
    vector_bytes: int
    registers: int
    triple: str
    cpu: str
    features: str = ""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_fast_bfloat16(self) -> bool:
        """Intel's `vdpbf16ps` is reported to be slower than its float32. Only AMD has SSE4a."""
        return self.vector_bytes == 64 and {"+avx512bf16", "+sse4a"} <= {*self.features.split(",")}

    @property
    def is_gpu(self) -> bool:
        return self.triple.startswith("nvptx")


# Widest first: vector bytes, registers, and the features that the processor must have.
INSTRUCTION_SETS = {
    "avx512": (64, 32, ("avx512f", "avx512vl", "avx512dq", "avx512bw", "fma", "bmi", "popcnt")),
    "avx2": (32, 16, ("avx2", "fma", "bmi", "popcnt")),
    "sse": (16, 16, ("sse2",)),
    "neon": (16, 32, ("neon",)),
}


def generic_target(name: str, triple: str) -> Target:
    """An instruction set with nothing beyond its own features."""
    vector_bytes, registers, features = INSTRUCTION_SETS[name]
    cpu = "generic" if name == "neon" else "x86-64"
    return Target(name, vector_bytes, registers, triple, cpu, ",".join(f"+{f}" for f in features))


@functools.cache
def host_targets() -> dict[str, Target]:
    """The instruction sets that this processor runs, best first."""
    triple = llvm.get_process_triple()
    if triple.startswith(("aarch64", "arm64")):
        return {"neon": generic_target("neon", triple)}  # Every 64-bit Arm processor has it.
    if not triple.startswith("x86_64"):
        return {}
    present = llvm.get_host_cpu_features()
    targets = {
        name: generic_target(name, triple)
        for name, (_, _, features) in INSTRUCTION_SETS.items()
        if all(present.get(feature) for feature in features)
    }
    best = next(iter(targets.values()))
    cpu, features = llvm.get_host_cpu_name(), present.flatten()
    targets[best.name] = Target(best.name, best.vector_bytes, best.registers, triple, cpu, features)
    return targets


def host_target() -> Target:
    """The best instruction set here, or the one that `RANVIER_ISA` names."""
    targets = host_targets()
    if not targets:
        raise OSError(f"there are no kernels for {llvm.get_process_triple()}")
    name = os.environ.get("RANVIER_ISA") or next(iter(targets))
    if name not in targets:
        raise ValueError(f"RANVIER_ISA is {name!r}, but this processor runs {', '.join(targets)}")
    return targets[name]
