"""Turns LLVM text into machine code in this process, once for each kernel."""

from __future__ import annotations

import functools
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from ranvier.engines.codegen.target import Target


class Source(NamedTuple):
    target: Target
    text: str
    has_constant_sizes: bool = False


_addresses: dict[Hashable, int] = {}
_seconds: list[float] = []
_lock = threading.RLock()

# A child that was forked in mid-compile would inherit LLVM's locks, held for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def compiled(emit: Callable[..., Source], *specification: Hashable) -> int:
    """The address of the function that `emit(name, *specification)` writes."""
    address = _addresses.get(specification)
    if address is None:
        with _lock:
            if specification not in _addresses:
                started, name = time.perf_counter(), f"kernel{time.perf_counter_ns()}"
                source = emit(name, *specification)
                code = _machine(source.target).emit_object(prepare(source))
                linker = _linker(source.target)
                linker.add_object_file(llvm.ObjectFileRef.from_data(code))
                linker.finalize_object()
                _addresses[specification] = linker.get_function_address(name)
                _seconds.append(time.perf_counter() - started)
            address = _addresses[specification]
    return address


def prepare(source: Source) -> Any:
    """An LLVM module that is ready for its target's code generator."""
    machine = _machine(source.target)
    module = llvm.parse_assembly(f'target triple = "{source.target.triple}"\n{_fused(source.text)}')
    module.data_layout = str(machine.target_data)
    # Kernels are emitted in their final shape. All that they need is variables put in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    if source.has_constant_sizes:  # Unrolling loops too made some steps a sixth slower.
        passes.add_sccp_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _fused(text: str) -> str:
    """Fuse each product that has one use into the sum that uses it, and let LLVM fuse no other.

    LLVM's own choice depends on the code around them, and would change results with the shape.
    """
    mentions = Counter(re.findall(r"%v\d+", text))
    products = {m["name"]: m for m in _arithmetic("mul").finditer(text) if mentions[m["name"]] == 2}

    def fuse(total: re.Match[str]) -> str:
        name, kind, terms = total["name"], total["type"], [total["a"], total["b"]]
        place = 0 if terms[0] in products else 1
        if not (product := products.get(terms[place])):
            return total[0]
        operands, before = [product["a"], product["b"], terms[1 - place]], ""
        if total["operation"] == "sub":
            negated = 0 if place else 2
            before = f"{name}.negated = fneg {kind} {operands[negated]}\n"
            operands[negated] = f"{name}.negated"
        listed = ", ".join(f"{kind} {each}" for each in operands)
        return f"{before}{name} = call {kind} @llvm.fmuladd({listed})"

    return _arithmetic("add|sub").sub(fuse, text).replace(" contract ", " ")


def _arithmetic(operations: str) -> re.Pattern[str]:
    operands = r"(?P<type><.*?>|\w+) (?P<a>.*), (?P<b>.*)"
    return re.compile(rf"^(?P<name>%v\d+) = f(?P<operation>{operations}) contract {operands}", re.M)


def _new_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )


_machine = functools.cache(_new_machine)


@functools.cache
def _linker(target: Target) -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))


@functools.cache
def check_allowed() -> None:
    """Raise OSError where the system forbids executable memory."""
    llvm.check_jit_execution()


def compiled_count() -> int:
    return len(_seconds)


def compile_seconds() -> float:
    """The time that this process has spent on emitting and compiling."""
    return sum(_seconds)
