"""Kernels for other systems must call no helper: an unresolved symbol would crash there."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from ranvier.engines.codegen.target import generic_target
from ranvier.engines.codegen.values import ELEMENTARY
from ranvier.engines.cpu import CpuEngine
from ranvier.engines.cpu.runtime import jit
from ranvier.engines.cpu.runtime.program import Program
from ranvier.formulas import Activation
from ranvier.formulas.vocabulary import apply
from tests.engines.cases import AWKWARD, make_case

SYSTEMS = [
    ("avx512", "x86_64-unknown-linux-gnu", "float32"),
    ("avx512", "x86_64-pc-windows-msvc", "float64"),
    ("sse", "x86_64-pc-windows-msvc", "float32"),
    ("neon", "aarch64-unknown-linux-gnu", "float32"),
    ("neon", "arm64-apple-darwin", "float64"),
]
REGISTER_OR_MODIFIER = re.compile(
    r"[xyz]mm\d+|r\d+[dwb]|[su]xt[bhwx]|abs_g\d(_nc)?|lo12|got_lo12|(GOT)?PAGE(OFF)?|FPCR|p(ld|st)l2keep"
)


def assembly(source):
    return jit._machine(source.target).emit_assembly(jit.prepare(source))


def outside_symbols(text):
    labels = set(re.findall(r"^\.?([\w@]+):", text, re.MULTILINE))
    operands = " ".join(
        re.findall(
            r"^\t(?:lock\s+|rep\s+)?[a-z]\S*\t(.*?)(?:\s+(?:# |// |; ).*)?$", text, re.MULTILINE
        )
    )
    words = set(re.findall(r"(?<![\w@])[A-Za-z_]\w{3,}(?:@[0-9a-f]+\b)?", operands)) - labels
    return {word for word in words if not REGISTER_OR_MODIFIER.fullmatch(word)}


@pytest.mark.filterwarnings("ignore::ranvier.engines.interface.PrecisionWarning")
@pytest.mark.parametrize(("name", "triple", "dtype"), SYSTEMS)
def test_no_kernel_needs_a_library(name, triple, dtype, monkeypatch):
    target, sources = generic_target(name, triple), {}
    if bfloat16 := (name, dtype) == ("avx512", "float32"):
        target = replace(target, features=target.features + ",+avx512bf16,+sse4a")

    def record(emit, *specification):
        if specification not in sources:
            sources[specification] = emit("kernel", *specification)
        return 1

    monkeypatch.setattr(jit, "compiled", record)
    monkeypatch.setattr(Program, "run", lambda *arguments: None)
    every_word = Activation(lambda z: sum(apply(word, z) for word in ELEMENTARY), lambda z, a: z)
    cases = [make_case(**shape, dtype=dtype, bfloat16=bfloat16) for shape in AWKWARD.values()]
    plain = make_case(activation=every_word, dtype=dtype)
    for X in (np.zeros((23, 5), "f2"), np.zeros((23, 5), "u8"), sparse.csr_array((23, 5))):
        cases.append(plain.with_examples(X=X))
    for case in cases:
        with np.errstate(all="ignore"):
            case.outcome(CpuEngine(2, target))

    assert len(sources) > 30
    assert any("dpbf16ps" in source.text for source in sources.values()) == bfloat16
    texts = list(map(assembly, sources.values()))
    # LLVM's own linker supplies Windows' stack probe, which every frame of a page or more needs.
    assert set().union(*map(outside_symbols, texts)) <= (
        {"__chkstk"} if "windows" in triple else set()
    )
    if "windows" in triple:
        unprobed = re.findall(r"subq\t\$(\d+), %rsp", "".join(texts))
        assert max(map(int, unprobed)) < 4096
    remainder = "define double @f(double %a, double %b) { %c = frem double %a, %b ret double %c }"
    assert "fmod" in "".join(outside_symbols(assembly(jit.Source(target, remainder))))
