"""How a Python function becomes a kernel, and how a kernel gets its arguments.

    def scale(v, twice, /, step: Step, rows: Value, *, out: Matrix, factor: Value): ...

    bound = bind(scale, vectors, True, out=array, factor=0.5)

Arguments before the `/` are fixed when the kernel is compiled, and each combination is compiled
once. Those after the `*` are written to a record, which the kernel reads as it runs: so sizes,
addresses and hyperparameters never cause compiling. Those between come from the calling kernel.
"""

from __future__ import annotations

import functools
import inspect
import struct
from array import array
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ranvier.engines.codegen import elementary  # noqa: F401 (gives values their exp and log)
from ranvier.engines.codegen.function import Vectors, current, emitting
from ranvier.engines.codegen.memory import Fields, Matrix, Pointer
from ranvier.engines.codegen.values import Value, spread
from ranvier.engines.cpu.runtime import jit


class BoundKernel:
    """A kernel with its record: the kernel's address, then its arguments, as 64-bit words."""

    def __init__(self, words: list[int], arguments: object) -> None:
        self._record = array("q", words)
        self._owners = [arguments]
        self.address = self._record.buffer_info()[0]
        self.entry = words[0]

    def keep(self, owner: object) -> None:
        """Keep alive something that the arguments reach only by a bare address."""
        self._owners.append(owner)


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


@functools.cache
def element_of(dtype: np.dtype[Any]) -> str:
    """LLVM's type for a NumPy type. float16 is carried as its bits."""
    return {"f": "float", "d": "double"}.get(dtype.char) or f"i{8 * dtype.itemsize}"


def bind(
    kernel: Callable[..., None], vectors: Vectors, /, *fixed: Any, **arguments: Any
) -> BoundKernel:
    words = [0]
    layout = tuple([(name, _write(argument, words)) for name, argument in arguments.items()])
    words[0] = jit.compiled(_emit, kernel, vectors, fixed, layout)
    return BoundKernel(words, arguments)


def _write(argument: Any, words: list[int]) -> Hashable:
    """Add an argument to a record, and give what `_read` needs to know of it."""
    kind = type(argument)
    if kind is int:  # The commonest first: binding is much of a tiny network's fit.
        words.append(argument)
        return (int,)
    if isinstance(argument, np.ndarray):
        words.append(argument.ctypes.data)
        if argument.ndim != 2:
            return Pointer, element_of(argument.dtype)
        (down, across), size = argument.strides, argument.itemsize
        words += down // size, across // size
        return Matrix, element_of(argument.dtype)
    if kind is BoundKernel:
        words.append(argument.address)
        return (Callee,)
    if isinstance(argument, tuple):
        return (kind, *[_write(item, words) for item in argument])
    if isinstance(argument, float):
        words += struct.unpack("q", struct.pack("d", argument))
        return (float,)
    return (None,) if argument is None else _write(int(argument), words)


def _read(layout: Any, places: Iterator[Pointer]) -> Any:
    kind, *details = layout
    if kind is None:
        return None
    if kind in (int, float):
        return next(places).to("i64" if kind is int else "double")[0]
    if kind is Callee:
        return Callee(next(places).follow(0, "i64"))
    if kind in (Pointer, Matrix):
        data = next(places).follow(0, details[0])
        return data if kind is Pointer else Matrix(data, next(places)[0], next(places)[0])
    items = [_read(detail, places) for detail in details]
    return tuple(items) if kind is tuple else kind(*items)


def _emit(
    name: str, kernel: Callable[..., None], vectors: Vectors, fixed: Any, layout: Any
) -> jit.Source:
    parameters, passed = ["ptr %record"], list[Any]()
    for parameter in inspect.signature(kernel, eval_str=True).parameters.values():
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            annotation = parameter.annotation
            register = f"%{parameter.name}"
            parameters.append(f"{'i64' if annotation is Value else 'ptr'} {register}")
            if annotation is Value:
                passed.append(Value(register, "i64"))
            elif annotation is Pointer:
                passed.append(Pointer(register, vectors.real))
            else:
                passed.append(Fields(annotation, Pointer(register, "i8")))
    with emitting(vectors) as function:
        places = (Pointer("%record", "i64") + word for word in range(1, 1000))
        kernel(vectors, *fixed, *passed, **{key: _read(kind, places) for key, kind in layout})
    width = 8 * vectors.target.vector_bytes
    attributes = f'nounwind "min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
    head = f"define void @{name}({', '.join(parameters)}) {attributes}"
    return jit.Source(vectors.target, function.text(head))
