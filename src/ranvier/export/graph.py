"""An ONNX graph under construction, and the `Value` through which formulas add nodes to it."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from ranvier.formulas.expression import GIVES_CONDITION, TAKES_CONDITIONS
from ranvier.formulas.vocabulary import Element, Symbolic, exp, log, sin, tanh, where

OPSETS = {"": 20, "ai.onnx.ml": 2}
IR_VERSION = 9
"""The oldest that has those operators, so that as many runtimes as possible open the file."""

LARGEST_FILE = 2**31 - 2**24
"""Protocol buffers end at 2 GiB. The rest is left for the nodes."""

_NODES = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "absolute": "Abs",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "where": "Where",
    "maximum": "Max",
    "minimum": "Min",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "sin": "Sin",
    "matmul": "MatMul",
}
"""The operations that are one ONNX operator. `_COMPOSED` has the others."""


class Graph:
    def __init__(self, reserved_names: Sequence[str] = ()) -> None:
        """No inner value takes one of the names that are reserved for inputs."""
        self._names = {"", *reserved_names}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._bytes = 0
        self.metadata: dict[str, str] = {}

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> Value:
        value = Value(self, name or self.free_name("_"), dtype)
        self._names.add(value.name)
        self._inputs.append(_declaration(value, row_shape))
        return value

    def output(self, name: str, value: Value, row_shape: Sequence[int]) -> None:
        """`value` has a row for each of the inputs', and takes the shape (rows, *row_shape)."""
        shape = self.constant([-1, *row_shape], np.int64)
        result = Value(self, self.free_name(name), value.dtype)
        self._nodes.append(helper.make_node("Reshape", [value.name, shape.name], [result.name]))
        self._outputs.append(_declaration(result, row_shape))

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> Value:
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = (array.dtype, array.shape, hashlib.sha256(content).digest())
        if key not in self._constants:
            self._bytes += len(content)
            if self._bytes > LARGEST_FILE:
                raise ValueError("the model is too large for an ONNX file, which holds 2 GiB")
            name = self.free_name(f"constant_{len(self._constants)}")
            self._constants[key] = numpy_helper.from_array(array, name)
        return Value(self, self._constants[key].name, dtype)

    def node(
        self, kind: str, inputs: Sequence[Value], dtype: DTypeLike, spare: int = 0, **fields: Any
    ) -> Value:
        """Add an operator with these attributes. It may have `spare` outputs after its first."""
        outputs = [self.free_name(f"{kind}_{len(self._nodes)}") for _ in range(1 + spare)]
        self._nodes.append(helper.make_node(kind, [x.name for x in inputs], outputs, **fields))
        return Value(self, outputs[0], dtype)

    def free_name(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def finish(self) -> onnx.ModelProto:
        # Runtimes warn of a constant that nothing reads.
        needed, nodes = {output.name for output in self._outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [each for each in self._constants.values() if each.name in needed]
        domains = {node.domain for node in nodes}
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "ranvier", self._inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid(*op) for op in OPSETS.items() if op[0] in domains],
            ir_version=IR_VERSION,
            producer_name="ranvier",
            producer_version=version("ranvier"),
        )
        helper.set_model_props(model, self.metadata)
        return model


def _declaration(value: Value, row_shape: Sequence[int]) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(value.name, element, ["rows", *row_shape])


class Value(Symbolic):
    """A tensor with a row for each example. It stands in for an array, in formulas and in the
    few NumPy calls that preprocessing and the reference engine's forward pass make."""

    __slots__ = ("dtype", "graph", "name")

    def __init__(self, graph: Graph, name: str, dtype: DTypeLike) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def apply(self, operation: str, *operands: Element) -> Element:
        if operation in _COMPOSED:
            return _COMPOSED[operation](*operands)
        if operation == "multiply" and type(operands[1]) is float and operands[1] == 1:
            return operands[0]
        if operation in ("add", "subtract") and any(map(_is_tiny, operands)):
            # ONNX Runtime drops an Add or a Sub of what would be zero in float32, but not a Sum.
            terms = operands[0], operands[1] if operation == "add" else np.negative(operands[1])
            return self.graph.node("Sum", [self.lift(x, self.dtype) for x in terms], self.dtype)
        conditions = TAKES_CONDITIONS.get(operation, 0)
        dtype = next((x.dtype for x in operands[conditions:] if isinstance(x, Value)), None)
        if dtype is None:  # A choice between two constants is of the type that was compared.
            dtype = self.compared if isinstance(self, Condition) else self.dtype
        inputs = [
            self.lift(operand, bool if place < conditions else dtype)
            for place, operand in enumerate(operands)
        ]
        if operation in GIVES_CONDITION:
            return Condition(self.graph.node(_NODES[operation], inputs, bool), dtype)
        return self.graph.node(_NODES[operation], inputs, dtype)

    def lift(self, operand: Element, dtype: DTypeLike) -> Value:
        if isinstance(operand, Value):
            return operand.astype(dtype)
        return self.graph.constant(operand, dtype)

    def then(self, kind: str, *integers: ArrayLike, **attributes: Any) -> Value:
        """Pass through an operator that keeps the type, and whose other inputs are integers."""
        others = [self.graph.constant(each, np.int64) for each in integers]
        return self.graph.node(kind, [self, *others], self.dtype, **attributes)

    def astype(self, dtype: DTypeLike) -> Value:
        if self.dtype == dtype:
            return self
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.graph.node("Cast", [self], dtype, to=to)

    def rows_of(self, *row_shape: int) -> Value:
        return self.then("Reshape", [-1, *row_shape])

    def look_up(self, table: ArrayLike, dtype: DTypeLike) -> Value:
        """`table[self]`."""
        indices = self.astype(np.int64)
        return self.graph.node("Gather", [self.graph.constant(table, dtype), indices], dtype)

    def __getitem__(self, index: tuple[slice, ArrayLike]) -> Element:
        """`self[:, columns]`, for a list of columns. An empty list needs no node."""
        return self.then("Gather", index[1], axis=1) if np.size(index[1]) else np.empty((0, 0))

    def __matmul__(self, weights: Element) -> Element:
        return self.apply("matmul", self, weights)

    def __mod__(self, modulus: Element) -> Element:
        return self - (self / modulus).then("Floor") * modulus

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Element:
        if function is np.hstack:
            return side_by_side(
                [part for part in operands[0] if isinstance(part, Value)],
                options.get("dtype", self.dtype),
            )
        return super().__array_function__(function, types, operands, options)


class Condition(Value):
    __slots__ = ("compared",)

    def __init__(self, value: Value, compared: DTypeLike) -> None:
        super().__init__(value.graph, value.name, bool)
        self.compared = np.dtype(compared)


def side_by_side(parts: Sequence[Value], dtype: DTypeLike) -> Value:
    parts = [part.astype(dtype) for part in parts]
    return parts[0].graph.node("Concat", parts, dtype, axis=1) if len(parts) > 1 else parts[0]


def _is_tiny(operand: Element) -> bool:
    return not isinstance(operand, Value) and 0 < np.max(np.abs(operand)) < 1e-30


def _not_equal(left: Element, right: Element) -> Condition:
    equal = left == right
    return Condition(equal.then("Not"), equal.compared)


def _log1p(x: Value) -> Element:
    # The second term puts back what rounding took from 1 + x.
    return log(one_more := 1 + x) + where(abs(x) < 1, (x - (one_more - 1)) / one_more, 0)


def _in_float32(kind: str) -> Callable[[Value], Value]:
    """ONNX Runtime has no float64 kernel for these. Both are bounded, so they lose under 1e-6."""
    return lambda x: x.astype(np.float32).then(kind).astype(x.dtype)


_COMPOSED: dict[str, Callable[..., Element]] = {
    "not_equal": _not_equal,
    "expm1": lambda x: tanh(0.5 * x) * (exp(x) + 1),
    "log1p": _log1p,
    "cos": lambda x: x.then("Cos") if x.dtype == np.float32 else sin(x + math.pi / 2),
    "arctan": _in_float32("Atan"),
    "erf": _in_float32("Erf"),
    "row_sum": lambda x: x.then("ReduceSum", [-1]),
    "row_max": lambda x: x.then("ReduceMax", [-1]),
}
