"""From LLVM text to PTX. This file also runs as a script, so it imports nothing of ranvier's."""

import os
import re
import subprocess
import sys
import threading

import llvmlite.binding as llvm

TRIPLE, PROCESSOR, FEATURES = "nvptx64-nvidia-cuda", "sm_80", "+ptx71"

_busy = threading.Lock()

# A child that was forked in mid-compile would inherit LLVM's locks, held for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_busy.acquire, after_in_parent=_busy.release, after_in_child=_busy.release
    )


def translate(text: str) -> str:
    """llvmlite serves one thread at a time. An ensemble has ten kernels of about a second each,
    so a thread that would have to wait starts a process instead."""
    if _busy.locked():
        script = [sys.executable, "-P", __file__]
        done = subprocess.run(script, input=text, stdout=subprocess.PIPE, text=True, check=True)
        return done.stdout
    with _busy:
        return _translate(text)


def _translate(text: str) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(PROCESSOR, FEATURES, opt=2)
    module = llvm.parse_assembly(f'target triple = "{TRIPLE}"\n{text}')
    module.data_layout = str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    # Right to two units in the last place, these take a fifth of the instructions.
    ptx = machine.emit_assembly(module).replace("div.rn.f32", "div.full.f32")
    return re.sub(r"\b(sqrt|rcp)\.rn\.f32", r"\1.approx.f32", ptx)


if __name__ == "__main__":
    sys.stdout.write(_translate(sys.stdin.read()))
