"""Runs the GPU engine's kernels on the processor, so that their logic is tested without a GPU.

Each GPU thread is a fibre with a stack of its own, which runs until it has to meet others. A block
runs on until its team must meet, so a missing barrier gives a wrong result. Memory starts as NaN,
and ends at an unreadable page.
"""

import contextlib
import ctypes
import mmap
import threading

import llvmlite.binding as llvm
import numpy as np

from ranvier.engines.cuda.driver import Memory
from ranvier.engines.cuda.kernels.machine import LANES, THREADS
from ranvier.engines.interface import DeviceMemoryError

STACK, SHARED = 1 << 14, 1 << 16

SWITCH = r"""
module asm ".text"
module asm "switch_stacks: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15"
module asm "mov %rsp, (%rdi); mov %rsi, %rsp"
module asm "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret"
declare hidden void @switch_stacks(ptr, ptr)
"""

# `@now` is the running fibre's number, and `@fibres` has each one's stack pointer. Fibres pass the
# processor round their warp or their block, so when it comes back, all the others have caught up.
PRIMITIVES = f"""
@now = global i32 0
@fibres = global ptr null
@memory = global ptr null
@arguments = global ptr null
@host = global ptr null
@is_early = global i1 false
@count = global i32 0
@mail = global [{LANES} x [8 x double]] zeroinitializer, align 64

define internal void @go(i32 %to) {{
  %from = load i32, ptr @now
  %table = load ptr, ptr @fibres
  %own = getelementptr ptr, ptr %table, i32 %from
  %their = getelementptr ptr, ptr %table, i32 %to
  %stack = load ptr, ptr %their
  store i32 %to, ptr @now
  call void @switch_stacks(ptr %own, ptr %stack)
  ret void
}}
define internal void @round(i32 %mask) noinline {{
  %now = load i32, ptr @now
  %next = add i32 %now, 1
  %changed = xor i32 %next, %now
  %within = and i32 %changed, %mask
  %to = xor i32 %now, %within
  call void @go(i32 %to)
  ret void
}}
define internal i32 @gpu.thread() {{
  %now = load i32, ptr @now
  %thread = and i32 %now, {THREADS - 1}
  ret i32 %thread
}}
define internal i32 @gpu.block() {{
  %now = load i32, ptr @now
  %block = udiv i32 %now, {THREADS}
  ret i32 %block
}}
define internal ptr @gpu.shared() {{
  %block = call i32 @gpu.block()
  %memory = load ptr, ptr @memory
  %own = getelementptr [{SHARED} x i8], ptr %memory, i32 %block
  ret ptr %own
}}
define internal void @gpu.wait_for_block() {{
  call void @round(i32 {THREADS - 1})
  ret void
}}
define internal void @gpu.load_now() {{
  ret void
}}
define internal void @gpu.arrive(ptr %counter) {{
  atomicrmw add ptr %counter, i64 1 monotonic
  store i1 true, ptr @is_early
  ret void
}}
define internal void @gpu.keep_waiting() {{
  %now = load i32, ptr @now
  %count = load i32, ptr @count
  %next = add i32 %now, {THREADS}
  %to = urem i32 %next, %count
  %alone = icmp eq i32 %to, %now
  br i1 %alone, label %done, label %leave
leave:
  call void @go(i32 %to)
  br label %done
done:
  ret void
}}
define internal i64 @gpu.arrivals(ptr %counter) {{
  %arrivals = load volatile i64, ptr %counter
  %is_early = load i1, ptr @is_early  ; Even the last to arrive gives way, to keep the order.
  store i1 false, ptr @is_early
  %seen = select i1 %is_early, i64 0, i64 %arrivals
  ret i64 %seen
}}
define internal float @gpu.pair(float %first, float %second) {{
  %a = bitcast float %first to i32
  %b = bitcast float %second to i32
  %a.rounded = add i32 %a, 32768
  %b.rounded = add i32 %b, 32768
  %low = lshr i32 %a.rounded, 16
  %high = and i32 %b.rounded, -65536
  %both = or i32 %low, %high
  %pair = bitcast i32 %both to float
  ret float %pair
}}
define internal ptr @mailbox(i32 %lane) {{
  %own = and i32 %lane, {LANES - 1}
  %box = getelementptr [8 x double], ptr @mail, i32 %own
  ret ptr %box
}}
define internal i32 @gpu.exchange(i32 %word, i32 %distance) noinline {{
  %lane = call i32 @gpu.thread()
  %own = call ptr @mailbox(i32 %lane)
  store i32 %word, ptr %own
  call void @round(i32 {LANES - 1})
  %other = xor i32 %lane, %distance
  %box = call ptr @mailbox(i32 %other)
  %theirs = load i32, ptr %box
  call void @round(i32 {LANES - 1})
  ret i32 %theirs
}}
define void @fibre() {{
  call void @call_kernel()
  %now = load i32, ptr @now
  %next = add i32 %now, 1
  %count = load i32, ptr @count
  %more = icmp ult i32 %next, %count
  br i1 %more, label %pass, label %last
pass:
  call void @go(i32 %next)
  unreachable
last:
  %host = load ptr, ptr @host
  call void @switch_stacks(ptr @host, ptr %host)
  unreachable
}}
define void @launch(ptr %fibres, i32 %count, ptr %memory, ptr %arguments) {{
  store ptr %fibres, ptr @fibres
  store i32 %count, ptr @count
  store ptr %memory, ptr @memory
  store ptr %arguments, ptr @arguments
  store i32 0, ptr @now
  %first = load ptr, ptr %fibres
  call void @switch_stacks(ptr @host, ptr %first)
  ret void
}}
"""


def _add(element):
    return f"""define internal void @gpu.add.{element}(ptr %p, {element} %x) {{
      atomicrmw fadd ptr %p, {element} %x monotonic
      ret void
    }}"""


def _multiply(kind, a_type, b_type, sums, terms):
    """A warp's product, with the lanes' shares as the PTX manual gives them: lane 4 g + t has rows
    g and g + 8 of a, column g of b, the terms t and t + 4, and columns 2 t and 2 t + 1 of the sums.
    """
    element = kind.removeprefix("b")
    c_type, lines = f"<{sums} x {element}>", []

    def read(name, lane, place, half):
        lines.append(f"%{name}.box = call ptr @mailbox(i32 {lane})")
        lines.append(f"%{name}.at = getelementptr {element}, ptr %{name}.box, i32 {place}")
        if element == "double":
            lines.append(f"%{name} = load double, ptr %{name}.at")
        else:  # Of a float, tensor cores ignore the last 13 bits.
            keep = (
                "and i32 {}, -8192"
                if kind == "float"
                else ("shl i32 {}, 16", "and i32 {}, -65536")[half]
            )
            lines.append(f"%{name}.all = load i32, ptr %{name}.at")
            lines.append(f"%{name}.kept = {keep.format(f'%{name}.all')}")
            lines.append(f"%{name} = bitcast i32 %{name}.kept to float")

    result = "%c"
    for place in range(sums):
        lines.append(f"%s{place}.0 = extractelement {c_type} %c, i32 {place}")
        for term in range(terms):
            n, (half, k) = f"{place}.{term}", divmod(term, 8)
            lines.append(f"%la{n} = add i32 %row, {k % 4}")
            lines.append(f"%lb{n} = add i32 %column, {4 * (place % 2) + k % 4}")
            read(f"a{n}", f"%la{n}", place // 2 + 2 * (k // 4), half)
            read(f"b{n}", f"%lb{n}", 4 + k // 4, half)
            lines.append(f"%p{n} = fmul {element} %a{n}, %b{n}")
            lines.append(f"%s{place}.{term + 1} = fadd {element} %s{n}, %p{n}")
        total = f"{element} %s{place}.{terms}"
        lines.append(f"%r{place} = insertelement {c_type} {result}, {total}, i32 {place}")
        result = f"%r{place}"
    body = "\n".join(lines)
    return f"""
    define internal {c_type} @gpu.multiply.{kind}({a_type} %a, {b_type} %b, {c_type} %c)
        noinline {{
      %lane = call i32 @gpu.thread()
      %own = call ptr @mailbox(i32 %lane)
      %second = getelementptr {element}, ptr %own, i32 4
      store {a_type} %a, ptr %own
      store {b_type} %b, ptr %second
      call void @round(i32 {LANES - 1})
      %row = and i32 %lane, 28
      %t = and i32 %lane, 3
      %column = mul i32 %t, 8
      {body}
      call void @round(i32 {LANES - 1})
      ret {c_type} {result}
    }}"""


def _call_kernel(parameters):
    lines = [
        f"%at{i} = getelementptr ptr, ptr %all, i32 {i}\n%p{i} = load ptr, ptr %at{i}\n"
        f"%a{i} = load {kind}, ptr %p{i}"
        for i, kind in enumerate(parameters.values())
    ]
    given = ", ".join(f"{kind} %a{i}" for i, kind in enumerate(parameters.values()))
    lines = ["%all = load ptr, ptr @arguments", *lines, f"call void @kernel({given})", "ret void"]
    return "define internal void @call_kernel() {\n" + "\n".join(lines) + "\n}"


class SimulatedGpu:
    """Stands in for `driver.Gpu`, and for its queues."""

    name = "a simulated GPU"
    _lock = threading.Lock()

    def __init__(self, multiprocessors=3, memory=1 << 30):
        self.hardware_queues = 2
        self.multiprocessors, self.memory, self.gpu = multiprocessors, memory, self
        self.launches = self.kernels = self.uploaded = 0

    def active(self):
        return contextlib.nullcontext()

    def pinned(self, size):
        return np.empty(size, np.uint8)

    def queue(self, concurrent):
        return self

    def load(self, source, shared_bytes):
        assert shared_bytes <= SHARED
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
        parts = [SWITCH, PRIMITIVES, _add("float"), _add("double"), _call_kernel(source.parameters)]
        parts.append(_multiply("float", "<4 x float>", "<2 x float>", sums=4, terms=8))
        parts.append(_multiply("bfloat", "<4 x float>", "<2 x float>", sums=4, terms=16))
        parts.append(_multiply("double", "double", "double", sums=2, terms=4))
        module = llvm.parse_assembly("\n".join([*parts, source.text.replace("ptx_kernel", "")]))
        machine = llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        linker = llvm.create_mcjit_compiler(module, machine)
        linker.finalize_object()
        self.kernels += 1
        return linker

    def allocate(self, size, purpose):
        if size > self.memory:
            raise DeviceMemoryError(f"{purpose} would take {size >> 20:,} MiB on {self.name}")
        size = -(-size // 32) * 32
        room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
        pages[:] = 255
        end = pages.ctypes.data + room
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), mmap.PAGESIZE, 0)
        memory = Memory(end - size)
        memory.pages = pages
        return memory

    def clear(self, address, size):
        ctypes.memset(address, 0, size)

    def upload(self, address, array):
        assert array.flags.c_contiguous
        ctypes.memmove(address, array.ctypes.data, array.nbytes)
        self.uploaded += array.nbytes

    def download(self, array, address):
        assert array.flags.c_contiguous
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def launch(self, linker, blocks, shared_bytes, arguments, cooperative):
        assert blocks <= self.multiprocessors
        # A new fibre's stack holds six saved registers, and then the address to return to.
        stacks = np.empty((blocks * THREADS, STACK // 8), np.uint64)
        stacks[:, -2] = linker.get_function_address("fibre")
        fibres = stacks.ctypes.data + STACK * np.arange(1, len(stacks) + 1, dtype=np.uint64) - 64
        shared = self.allocate(blocks * SHARED, "shared memory")
        pointer = ctypes.c_void_p
        launch = ctypes.CFUNCTYPE(None, pointer, ctypes.c_int, pointer, pointer)
        with self._lock:
            self.launches += 1
            run = launch(linker.get_function_address("launch"))
            run(fibres.ctypes.data, len(fibres), shared.address, arguments)

    def wait(self):
        pass
