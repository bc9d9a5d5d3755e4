"""Typed values whose operators emit LLVM instructions.

A `Value` is a scalar or a vector. Python numbers take the type of the value beside them, and
scalars spread over vectors, so a formula runs on values just as it does on NumPy arrays.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ranvier.engines.codegen.function import current
from ranvier.formulas.vocabulary import Element, Symbolic

FLOATS = {"float": "f32", "double": "f64"}

# The instruction for floats, then for integers. "contract" lets a multiply and an add fuse; there
# is no other fast-math flag, so NaN and infinity keep their meaning.
_ARITHMETIC = {
    "add": ("fadd contract", "add"),
    "subtract": ("fsub contract", "sub"),
    "multiply": ("fmul contract", "mul"),
    "divide": ("fdiv", "udiv"),
    "bitwise_and": ("", "and"),
    "bitwise_or": ("", "or"),
    "bitwise_xor": ("", "xor"),
    "left_shift": ("", "shl"),
    "right_shift": ("", "lshr"),
}
_COMPARISONS = {
    "less": ("fcmp olt", "icmp slt"),
    "less_equal": ("fcmp ole", "icmp sle"),
    "equal": ("fcmp oeq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne"),
}

ELEMENTARY: dict[str, Callable[[Value], Value]] = {}
"""exp, log and their kin, which `elementary` builds from the instructions here."""


class Value(Symbolic):
    __slots__ = ("element", "lanes", "name")

    def __init__(self, name: str, element: str, lanes: int = 1) -> None:
        self.name, self.element, self.lanes = name, element, lanes

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def apply(self, operation: str, *operands: Element) -> Value:
        if operation == "where":
            return _select(*operands)
        if operation in ELEMENTARY:
            return ELEMENTARY[operation](self)
        if operation == "negative":
            return self._like(f"fneg {self}") if self.element in FLOATS else 0 - self
        if operation in ("absolute", "sqrt"):
            return intrinsic("sqrt" if operation == "sqrt" else "fabs", self)
        a, b = unify(*operands)
        if operation in ("maximum", "minimum"):
            # One instruction on x86, and a NaN in the first operand comes through.
            return _select(a < b if operation == "maximum" else b < a, b, a)
        instruction = (_ARITHMETIC.get(operation) or _COMPARISONS[operation])[
            a.element not in FLOATS
        ]
        name = current().compute(f"{instruction} {a}, {b.name}")
        return Value(name, a.element if operation in _ARITHMETIC else "i1", a.lanes)

    def __floordiv__(self, other: Element) -> Value:
        """For integers that are not negative."""
        return self.apply("divide", self, other)

    def __mod__(self, other: Element) -> Value:
        remainder: Value = self - self // other * other
        return remainder

    def __xor__(self, other: Element) -> Value:
        return self.apply("bitwise_xor", self, other)

    __rxor__ = __xor__

    def __lshift__(self, other: Element) -> Value:
        return self.apply("left_shift", self, other)

    def __rshift__(self, other: Element) -> Value:
        return self.apply("right_shift", self, other)

    def _like(self, instruction: str) -> Value:
        return Value(current().compute(instruction), self.element, self.lanes)

    def to(self, element: str, signed: bool = True) -> Value:
        """The same number as another type."""
        if element == self.element:
            return self
        widens = bits(element) > bits(self.element)
        if self.element in FLOATS:
            cast = ("fpext" if widens else "fptrunc") if element in FLOATS else "fptosi"
        elif element in FLOATS:
            cast = "sitofp" if signed else "uitofp"
        else:
            cast = ("sext" if signed else "zext") if widens else "trunc"
        name = current().compute(f"{cast} {self} to {type_of(element, self.lanes)}")
        return Value(name, element, self.lanes)

    def view(self, element: str) -> Value:
        """The same bits as another type."""
        lanes = self.lanes * bits(self.element) // bits(element)
        return Value(
            current().compute(f"bitcast {self} to {type_of(element, lanes)}"), element, lanes
        )

    def sum(self, lanes: int = 1) -> Value:
        """The sum of the lanes, by halves, until `lanes` are left."""
        return self.fold(operator.add, lanes)

    def fold(self, combine: Callable[[Value, Value], Value], lanes: int = 1) -> Value:
        if self.lanes == lanes:
            return self
        half = self.lanes // 2
        halves = shuffle(self, self, range(half)), shuffle(self, self, range(half, 2 * half))
        return combine(*halves).fold(combine, lanes)


Number: TypeAlias = Value | int | float


def type_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def bits(element: str) -> int:
    return {"bfloat": 16, "float": 32, "double": 64}.get(element) or int(element[1:])


def _literal(number: Any, element: str) -> str:
    if element not in FLOATS:
        half = 1 << bits(element) - 1
        return str((int(number) + half) % (2 * half) - half)
    if element == "float":  # LLVM spells a float as the double that equals it.
        number = number * float("inf") if abs(number) > 3.4028235e38 else number
        (number,) = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex()


def spread(number: Number, element: str, lanes: int = 1) -> Value:
    """A number in every lane."""
    if not isinstance(number, Value):
        literal = _literal(number, element)
        return Value(literal if lanes == 1 else f"splat ({element} {literal})", element, lanes)
    if number.element != element or number.lanes not in (1, lanes):
        raise TypeError(f"{number.type} does not fit {type_of(element, lanes)}")
    if number.lanes == lanes:
        return number
    vector = type_of(element, lanes)
    first = current().compute(f"insertelement {vector} poison, {number}, i64 0")
    every = f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
    return Value(current().compute(every), element, lanes)


def unify(*numbers: Number, lanes: int = 1) -> list[Value]:
    """The numbers as values of one type. With no value among them, that is the real type."""
    values = [number for number in numbers if isinstance(number, Value)]
    element = values[0].element if values else current().vectors.real
    lanes = max([lanes, *(value.lanes for value in values)])
    return [spread(number, element, lanes) for number in numbers]


def _select(condition: Number, if_true: Number, if_false: Number) -> Value:
    condition = condition if isinstance(condition, Value) else spread(condition, "i1")
    a, b = unify(if_true, if_false, lanes=condition.lanes)
    return a._like(f"select {condition}, {a}, {b}")


def lane_numbers(lanes: int) -> Value:
    """The 32-bit integers 0, 1, 2 and so on."""
    return integers(range(lanes))


def lanes_within(lanes: int, count: Value) -> Value:
    """Whether each lane is among the first `count`."""
    within: Value = lane_numbers(lanes) < count.to("i32")
    return within


def integers(numbers: Sequence[int]) -> Value:
    return Value(f"<{', '.join(f'i32 {number}' for number in numbers)}>", "i32", len(numbers))


def shuffle(a: Value, b: Value, picks: Sequence[int]) -> Value:
    """The chosen lanes of a, then b, counted through both."""
    if len(picks) == 1:
        return Value(current().compute(f"extractelement {a}, i64 {picks[0]}"), a.element)
    name = current().compute(f"shufflevector {a}, {b}, {integers(picks)}")
    return Value(name, a.element, len(picks))


def sums_of(vectors: Sequence[Value]) -> Value:
    """A vector with the sum of each one's lanes. Their count is a power of two."""
    count, lanes, span = len(vectors), vectors[0].lanes, 1
    while span < count:  # Lanes whose number has this bit go on with the second of each pair.
        straight = [lane + lanes * bool(lane & span) for lane in range(lanes)]
        crossed = [pick ^ span for pick in straight]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(a, b, straight) + shuffle(a, b, crossed) for a, b in pairs]
        span *= 2
    return vectors[0].sum(count)


def concatenate(vectors: Sequence[Value]) -> Value:
    """Their count is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    first, second = (
        concatenate(vectors[: len(vectors) // 2]),
        concatenate(vectors[len(vectors) // 2 :]),
    )
    return shuffle(first, second, range(2 * first.lanes))


def join(scalars: Sequence[Value]) -> Value:
    """A vector of these lanes."""
    vector, name = type_of(scalars[0].element, len(scalars)), "poison"
    for lane, scalar in enumerate(scalars):
        name = current().compute(f"insertelement {vector} {name}, {scalar}, i64 {lane}")
    return Value(name, scalars[0].element, len(scalars))


def split(vector: Value) -> list[Value]:
    return [shuffle(vector, vector, [lane]) for lane in range(vector.lanes)]


def call(function: str, result: str, *operands: Value) -> str:
    """Call a function that is defined elsewhere, and give the name of its result."""
    current().declarations.add(
        f"declare {result} @{function}({', '.join(operand.type for operand in operands)})"
    )
    instruction = f"call {result} @{function}({', '.join(map(str, operands))})"
    if result != "void":
        return current().compute(instruction)
    current().do(instruction)
    return ""


def intrinsic(name: str, first: Value, *others: Value) -> Value:
    """One of LLVM's portable functions whose result has the type of its first operand."""
    suffix = ("" if first.lanes == 1 else f"v{first.lanes}") + FLOATS.get(
        first.element, first.element
    )
    return Value(
        call(f"llvm.{name}.{suffix}", first.type, first, *others), first.element, first.lanes
    )
