"""From an emitting function to PTX, the portable assembly that the GPU's driver compiles."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from ranvier.engines.codegen import elementary  # noqa: F401 (gives values their exp and log)
from ranvier.engines.codegen.function import Vectors, emitting
from ranvier.engines.codegen.target import Target
from ranvier.engines.cuda import ptx
from ranvier.engines.cuda.kernels.machine import THREADS

OLDEST_CAPABILITY = (8, 0)
"""The first with tensor cores for float32 and float64. Later GPUs run the same PTX."""
TARGET = Target("cuda", 16, 128, ptx.TRIPLE, ptx.PROCESSOR)

_FOUR = "{float, float, float, float}"
_TWO = "{double, double}"


def _unpack(name: str, element: str, lanes: int) -> str:
    """Text that makes %name0, %name1 and so on of a vector."""
    return "\n".join(
        f"%{name}{i} = extractelement <{lanes} x {element}> %{name}, i32 {i}" for i in range(lanes)
    )


def _return(fields: str, element: str, lanes: int) -> str:
    """Text that returns the fields of %d as a vector."""
    vector, before = f"<{lanes} x {element}>", ["poison", *(f"%v{i}" for i in range(lanes))]
    lines = [
        f"%d{i} = extractvalue {fields} %d, {i}\n"
        f"%v{i} = insertelement {vector} {before[i]}, {element} %d{i}, i32 {i}"
        for i in range(lanes)
    ]
    return "\n".join([*lines, f"ret {vector} {before[-1]}"])


def _multiply(kind: str, instruction: str) -> str:
    return f"""
declare {_FOUR} @llvm.nvvm.mma.{instruction}(
  i32, i32, i32, i32, i32, i32, float, float, float, float)
define internal <4 x float> @gpu.multiply.{kind}(<4 x float> %x, <2 x float> %y, <4 x float> %c)
    alwaysinline convergent {{
  %a = bitcast <4 x float> %x to <4 x i32>
  %b = bitcast <2 x float> %y to <2 x i32>
  {_unpack("a", "i32", 4)} {_unpack("b", "i32", 2)} {_unpack("c", "float", 4)}
  %d = call {_FOUR} @llvm.nvvm.mma.{instruction}(i32 %a0, i32 %a1, i32 %a2, i32 %a3,
    i32 %b0, i32 %b1, float %c0, float %c1, float %c2, float %c3) convergent
  {_return(_FOUR, "float", 4)}
}}"""


PRIMITIVES = f"""
@shared = external addrspace(3) global [0 x i8], align 32
define internal ptr @gpu.shared() alwaysinline {{
  ret ptr addrspacecast (ptr addrspace(3) @shared to ptr)
}}
define internal i32 @gpu.thread() alwaysinline {{
  %i = call i32 asm sideeffect "mov.u32 $0, %tid.x;", "=r"() memory(inaccessiblemem: read)
  %known = and i32 %i, {THREADS - 1}
  ret i32 %known
}}
define internal i32 @gpu.block() alwaysinline {{
  %i = call i32 asm sideeffect "mov.u32 $0, %ctaid.x;", "=r"() memory(inaccessiblemem: read)
  ret i32 %i
}}
define internal void @gpu.wait_for_block() alwaysinline convergent {{
  call void asm sideeffect "bar.sync 0;", "~{{memory}}"() convergent
  ret void
}}
define internal void @gpu.load_now() alwaysinline {{
  call void asm sideeffect "", "~{{memory}}"()
  ret void
}}
define internal void @gpu.arrive(ptr %p) alwaysinline {{
  call void asm sideeffect "red.release.gpu.global.add.u64 [$0], 1;", "l,~{{memory}}"(ptr %p)
  ret void
}}
define internal i64 @gpu.arrivals(ptr %p) alwaysinline {{
  %n = call i64 asm sideeffect "ld.acquire.gpu.global.u64 $0, [$1];", "=l,l,~{{memory}}"(ptr %p)
  ret i64 %n
}}
define internal void @gpu.keep_waiting() alwaysinline {{
  ret void
}}
define internal void @gpu.add.float(ptr %p, float %x) alwaysinline {{
  call void asm sideeffect "red.global.add.f32 [$0], $1;", "l,f"(ptr %p, float %x)
  ret void
}}
define internal void @gpu.add.double(ptr %p, double %x) alwaysinline {{
  call void asm sideeffect "red.global.add.f64 [$0], $1;", "l,d"(ptr %p, double %x)
  ret void
}}
declare i32 @llvm.nvvm.shfl.sync.bfly.i32(i32, i32, i32, i32)
define internal i32 @gpu.exchange(i32 %word, i32 %distance) alwaysinline convergent {{
  %theirs = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %word, i32 %distance, i32 31)
  ret i32 %theirs
}}
define internal float @gpu.pair(float %first, float %second) alwaysinline {{
  %p = call i32 asm "cvt.rn.bf16x2.f32 $0, $2, $1;", "=r,f,f"(float %first, float %second)
    memory(none) nounwind willreturn
  %word = bitcast i32 %p to float
  ret float %word
}}
{_multiply("float", "m16n8k8.row.col.tf32")}
{_multiply("bfloat", "m16n8k16.row.col.bf16")}
declare {_TWO} @llvm.nvvm.mma.m8n8k4.row.col.f64(double, double, double, double)
define internal <2 x double> @gpu.multiply.double(double %a, double %b, <2 x double> %c)
    alwaysinline convergent {{
  {_unpack("c", "double", 2)}
  %d = call {_TWO} @llvm.nvvm.mma.m8n8k4.row.col.f64(
    double %a, double %b, double %c0, double %c1) convergent
  {_return(_TWO, "double", 2)}
}}
"""
"""All that is particular to the GPU. The tests' simulator has its own version of each."""


class Source(NamedTuple):
    text: str
    """A function called "kernel", which calls the primitives."""
    parameters: dict[str, str]
    """The type of each, by name."""


def emit(body: Callable[[], None], itemsize: int) -> Source:
    with emitting(Vectors(TARGET, itemsize)) as function:
        body()
    function.declarations -= {each for each in function.declarations if "@gpu." in each}
    parameters = ", ".join(f"{kind} %{name}" for name, kind in function.parameters.items())
    head = f"define ptx_kernel void @kernel({parameters}) convergent nounwind"
    return Source(function.text(head), function.parameters)


def to_ptx(source: Source) -> str:
    text = ptx.translate(PRIMITIVES + source.text)
    return re.sub(r"(\.entry kernel\([^)]*\))", rf"\1 .maxntid {THREADS} .minnctapersm 1", text)
