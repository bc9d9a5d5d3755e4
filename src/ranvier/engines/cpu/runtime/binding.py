"""How a Python function becomes a kernel, and how a kernel gets its arguments.

    def scale(v, twice, /, step: Step, rows: Value, *, out: Matrix, factor: Value): ...

    bound = bind(scale, vectors, True, out=array, factor=0.5)

Arguments before the `/` are fixed when the kernel is compiled, and each combination is compiled
once. Those after the `*` are written to a record, which the kernel reads as it runs: so sizes,
addresses and hyperparameters never cause compiling. Those between come from the calling kernel.

A bound kernel can also be compiled for its exact shape. Its Python integers and strides then become
constants, and the kernels that it calls are inlined. NumPy integers, such as seeds, stay variables.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import struct
from array import array
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from ranvier.engines.codegen import elementary  # noqa: F401 (gives values their exp and log)
from ranvier.engines.codegen.control import when
from ranvier.engines.codegen.function import Vectors, current, emitting
from ranvier.engines.codegen.memory import Fields, Matrix, Pointer
from ranvier.engines.codegen.values import Value, spread
from ranvier.engines.cpu.runtime import jit

Shape: TypeAlias = tuple[Any, ...]
"""A `Variant`, then its sizes and the shapes of the kernels that it calls."""


@dataclass(frozen=True, eq=False)
class Variant:
    """What a kernel is compiled for. Equal ones are one object, so that shapes hash quickly."""

    kernel: Callable[..., None]
    vectors: Vectors
    fixed: tuple[Any, ...]
    layout: tuple[tuple[str, Any], ...]

    def emit(self, passed: list[Any], record: Pointer, sizes: Iterator[Any] | None) -> None:
        function = current()
        outer, function.vectors = function.vectors, self.vectors
        self.kernel(self.vectors, *self.fixed, *passed, **_read_record(self.layout, record, sizes))
        function.vectors = outer


_variant = functools.cache(Variant)


class BoundKernel:
    """A kernel with its record: the kernel's address, then its arguments, as 64-bit words."""

    def __init__(self, words: list[int], shape: Shape, arguments: object) -> None:
        self._record, self._arguments = array("q", words), arguments
        self.address = self._record.buffer_info()[0]
        self.entry, self.shape = words[0], shape


class Callee:
    """A `BoundKernel` as emitted code sees it."""

    def __init__(self, record: Pointer) -> None:
        self.record = record

    def __call__(self, *arguments: Any) -> None:
        texts = [str(self.record)]
        for argument in arguments:
            argument = argument.address if isinstance(argument, Fields) else argument
            texts.append(str(spread(argument, "i64") if isinstance(argument, int) else argument))
        current().do(f"call void {self.record.follow(0, 'i8').name}({', '.join(texts)})")

    def choose(self, condition: Value, other: Self) -> Callable[..., None]:
        """This kernel if the condition holds, else the other."""
        return Callee(self.record.choose(condition, other.record))


class Inlined(Callee):
    """A call that emits the kernel's own code, with its sizes as constants."""

    def __init__(self, record: Pointer, shape: Shape) -> None:
        self.record, self.shape = record, shape

    def __call__(self, *arguments: Any) -> None:
        variant, *sizes = self.shape
        passed = [
            spread(argument, "i64") if kind is Value else argument
            for kind, argument in zip(_passed(variant.kernel).values(), arguments, strict=False)
        ]
        variant.emit(passed, self.record, iter(sizes))

    def choose(self, condition: Value, other: Self) -> Callable[..., None]:
        if self.shape == other.shape:
            return Inlined(self.record.choose(condition, other.record), self.shape)

        def call(*arguments: Any) -> None:
            for callee, is_chosen in ((self, condition), (other, condition ^ 1)):
                with when(is_chosen):
                    callee(*arguments)

        return call


@functools.cache
def element_of(dtype: np.dtype[Any]) -> str:
    """LLVM's type for a NumPy type. float16 is carried as its bits."""
    return {"f": "float", "d": "double"}.get(dtype.char) or f"i{8 * dtype.itemsize}"


def bind(
    kernel: Callable[..., None], vectors: Vectors, /, *fixed: Any, **arguments: Any
) -> BoundKernel:
    words, shape = describe(kernel, vectors, *fixed, **arguments)
    words[0] = jit.compiled(_emit, shape[0])
    return BoundKernel(words, shape, arguments)


def describe(
    kernel: Callable[..., None], vectors: Vectors, /, *fixed: Any, **arguments: Any
) -> tuple[list[int], Shape]:
    """The record, as yet with no kernel's address, and the shape."""
    words, sizes = [0], list[Hashable]()
    layout = tuple([(name, _write(each, words, sizes)) for name, each in arguments.items()])
    return words, (_variant(kernel, vectors, fixed, layout), *sizes)


def compile_for_shape(shape: Shape) -> int:
    return jit.compiled(_emit, *shape)


def _write(argument: Any, words: list[int], sizes: list[Hashable]) -> Hashable:
    """Add an argument to a record, and give what `_read_record` needs to know of it."""
    kind = type(argument)
    if kind is int:  # The commonest first: binding is much of a tiny network's fit.
        words.append(argument)
        sizes.append(argument)
        return (int,)
    if isinstance(argument, np.ndarray):
        words.append(argument.ctypes.data)
        if argument.ndim != 2:
            return Pointer, element_of(argument.dtype)
        (down, across), size = argument.strides, argument.itemsize
        words += down // size, across // size
        sizes += words[-2:]
        return Matrix, element_of(argument.dtype)
    if kind is BoundKernel:
        words.append(argument.address)
        sizes.append(argument.shape)
        return (Callee,)
    if isinstance(argument, tuple):
        return (kind, *[_write(item, words, sizes) for item in argument])
    if isinstance(argument, float):
        words += struct.unpack("q", struct.pack("d", argument))
        return (float,)
    if kind is np.int64:
        words.append(argument)
        return (np.int64,)
    return (None,) if argument is None else _write(int(argument), words, sizes)


def _read_record(layout: Any, record: Pointer, sizes: Iterator[Any] | None) -> dict[str, Any]:
    """With `sizes`, they are constants, and the kernels that this one calls are inlined."""
    places = (record + word for word in itertools.count(1))

    def read(kind: Any, *details: Any) -> Any:
        if kind is None:
            return None
        if kind in (int, np.int64, float):
            place = next(places).to("double" if kind is float else "i64")
            return spread(next(sizes), "i64") if sizes and kind is int else place[0]
        if kind is Callee:
            called = next(places).follow(0, "i64")
            return Inlined(called, next(sizes)) if sizes else Callee(called)
        if kind in (Pointer, Matrix):
            data = next(places).follow(0, details[0])
            return data if kind is Pointer else Matrix(data, read(int), read(int))
        items = [read(*detail) for detail in details]
        return tuple(items) if kind is tuple else kind(*items)

    return {name: read(*kind) for name, kind in layout}


@functools.cache
def _passed(kernel: Callable[..., None]) -> dict[str, Any]:
    """The type of each argument that comes from the calling kernel."""
    parameters = inspect.signature(kernel, eval_str=True).parameters.values()
    return {p.name: p.annotation for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD}


def _emit(name: str, variant: Variant, *sizes: Hashable) -> jit.Source:
    vectors = variant.vectors
    parameters, passed = ["ptr %record"], list[Any]()
    for parameter, kind in _passed(variant.kernel).items():
        register = f"%{parameter}"
        parameters.append(f"{'i64' if kind is Value else 'ptr'} {register}")
        if kind is Value:
            passed.append(Value(register, "i64"))
        elif kind is Pointer:
            passed.append(Pointer(register, vectors.real))
        else:
            passed.append(Fields(kind, Pointer(register, "i8")))
    with emitting(vectors) as function:
        variant.emit(passed, Pointer("%record", "i64"), iter(sizes) if sizes else None)
    width = 8 * vectors.target.vector_bytes
    attributes = f'nounwind "min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
    head = f"define void @{name}({', '.join(parameters)}) {attributes}"
    return jit.Source(vectors.target, function.text(head), has_constant_sizes=bool(sizes))
