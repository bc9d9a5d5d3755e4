"""Pointers, matrices and structures in emitted code. Nothing here checks a bound."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

from ranvier.engines.codegen.function import current
from ranvier.engines.codegen.values import Number, Value, bits, call, join, split, spread, type_of


class Pointer:
    """The address of an element. Adding to it and indexing it count in elements."""

    __slots__ = ("element", "name")

    def __init__(self, name: str, element: str) -> None:
        self.name, self.element = name, element

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset: Number) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        index = offset if isinstance(offset, Value) else spread(offset, "i64")
        place = f"getelementptr {self.element}, {self}, {index}"
        return Pointer(current().compute(place), self.element)

    def __getitem__(self, offset: Number) -> Value:
        return self.load(offset, 1)

    def __setitem__(self, offset: Number, number: Number) -> None:
        value = number if isinstance(number, Value) else spread(number, self.element)
        if value.element != self.element:
            raise TypeError(f"cannot store {value.type} through a pointer to {self.element}")
        current().do(f"store {value}, {self + offset}, {self._aligned(value.lanes)}")

    def load(self, offset: Number, lanes: int) -> Value:
        load = f"load {type_of(self.element, lanes)}, {self + offset}, {self._aligned(lanes)}"
        return Value(current().compute(load), self.element, lanes)

    def _aligned(self, lanes: int) -> str:
        """A processor reads from any address. A GPU needs a multiple of the size that it reads."""
        return f"align {lanes * bits(self.element) // 8 if current().vectors.target.is_gpu else 1}"

    def vector(self, offset: Number) -> Value:
        """A whole register's worth of elements."""
        return self.load(offset, current().vectors.lanes)

    def gather(self, offsets: Value) -> Value:
        """The element at each lane's offset."""
        return join([self[offset.to("i64")] for offset in split(offsets)])

    def every(self, stride: Value, count: int) -> list[Pointer]:
        """This address, and others after it at equal strides."""
        return [self, *(self + stride).held().every(stride, count - 1)] if count > 1 else [self]

    def held(self) -> Pointer:
        """The same address, kept whole in a register. LLVM would work it out anew at each use."""
        return Pointer(current().compute(f'call ptr asm "", "=r,0"({self})'), self.element)

    def to(self, element: str) -> Pointer:
        return Pointer(self.name, element)

    def follow(self, offset: Number, element: str) -> Pointer:
        """The address that is stored at an offset."""
        return Pointer(current().compute(f"load ptr, {self + offset}"), element)

    def choose(self, condition: Value, other: Pointer) -> Pointer:
        """This address if the condition holds, else the other."""
        return Pointer(current().compute(f"select {condition}, {self}, {other}"), self.element)

    def prefetch(self, to_write: bool = False) -> None:
        """Ask for this address's cache line. Any address is safe."""
        use, nearness, as_data = (spread(flag, "i32") for flag in (to_write, 2, 1))
        call("llvm.prefetch.p0", "void", Value(self.name, "ptr"), use, nearness, as_data)

    def load_acquire(self) -> Value:
        return Value(current().compute(f"load atomic i64, {self} acquire, align 8"), "i64")

    def store_release(self, value: Value) -> None:
        current().do(f"store atomic {value}, {self} release, align 8")

    def exchange_if(self, expected: Value, new: Value) -> Value:
        """Atomically replace the expected value, and tell whether it was there."""
        pair = current().compute(f"cmpxchg {self}, {expected}, {new} monotonic monotonic, align 8")
        return Value(current().compute(f"extractvalue {{i64, i1}} {pair}, 1"), "i1")


class Matrix(NamedTuple):
    data: Pointer
    row_stride: Value
    column_stride: Value

    def row(self, row: Number) -> Pointer:
        offset: Value = row * self.row_stride
        return self.data + offset


class Fields:
    """A `ctypes.Structure` of 8-byte fields as emitted code sees it: attributes load and store."""

    def __init__(self, layout: type[ctypes.Structure], address: Pointer | None = None) -> None:
        """Without an address, the structure is a new one on the stack."""
        if address is None:
            address = Pointer(current().reserve(f"[{ctypes.sizeof(layout) // 8} x i64]"), "i8")
        vars(self).update(layout=layout, address=address.to("i8"))

    def _find(self, name: str) -> tuple[Pointer, Any]:
        kind = {field[0]: field[1] for field in self.layout._fields_}[name]
        place = self.address + getattr(self.layout, name).offset
        return place.to("double" if kind is ctypes.c_double else "i64"), kind

    def __getattr__(self, name: str) -> Any:
        place, kind = self._find(name)
        if issubclass(kind, ctypes.Structure):
            return Fields(kind, place)
        if issubclass(kind, ctypes._Pointer):
            return Fields(kind._type_, place.follow(0, "i8"))
        return place.follow(0, "i8") if kind is ctypes.c_void_p else place[0]

    def __setattr__(self, name: str, value: Any) -> None:
        place, _ = self._find(name)
        if isinstance(value, Pointer):
            current().do(f"store {value}, {place}")
        else:
            place[0] = value
