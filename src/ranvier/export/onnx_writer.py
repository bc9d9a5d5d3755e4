"""A traced graph as an ONNX file."""

from __future__ import annotations

import hashlib
import json
import math
import string
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from ranvier.export.spellings import Spellings
from ranvier.export.tensor import ROWS, Tensor, in_order, lift
from ranvier.export.tracing import Graph
from ranvier.features.ngrams import TextEmbedding
from ranvier.features.schema import UNKNOWN
from ranvier.formulas.vocabulary import Element, exp, log, sin, tanh, where

OPSETS = {"": 20, "ai.onnx.ml": 2}
IR_VERSION = 9
"""The oldest that has those operators, so that as many runtimes as possible open the file."""

LARGEST_FILE = 2**31 - 2**24
"""Protocol buffers end at 2 GiB. The rest is left for the nodes."""

_OPERATORS = {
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
    "floor": "Floor",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "sin": "Sin",
    "cos": "Cos",
    "arctan": "Atan",
    "erf": "Erf",
    "matmul": "MatMul",
}
"""The operations that are one ONNX operator, with no attributes."""

NATIVE = {"relu": "Relu", "elu": "Elu", "selu": "Selu", "gelu": "Gelu"}
"""A lone row's time goes on the number of nodes, so these activations are not spelt out."""

UNSEEN_WORDS = (
    "In text, this ONNX file passes over words that training did not see, which ranvier and the C "
    "export read by their n-grams. Its predictions for such text differ."
)

_END = "\x1f"
"""Fills the places after the last word of a category."""


def onnx_file(graph: Graph) -> bytes:
    return _Writer(graph).model.SerializeToString()  # type: ignore[no-any-return]


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self._taken = {"", *(each.detail for each in graph.inputs)}
        self._names = {each: each.detail or self._free("_") for each in graph.inputs}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self._bytes = 0
        inputs = [_declaration(self._names[each], each) for each in graph.inputs]
        outputs = [_declaration(self._free(name), each) for name, each in graph.outputs.items()]
        for output, tensor in zip(outputs, graph.outputs.values(), strict=True):
            self._node("Identity", self._write(tensor))
            self._nodes[-1].output[0] = output.name
        notes = [*graph.notes, *[UNSEEN_WORDS] * ("text" in graph.inputs.values())]
        domains = {node.domain for node in self._nodes}
        constants = list(self._constants.values())
        self.model = helper.make_model(
            helper.make_graph(self._nodes, "ranvier", inputs, outputs, constants),
            opset_imports=[helper.make_opsetid(*op) for op in OPSETS.items() if op[0] in domains],
            ir_version=IR_VERSION,
            doc_string="\n".join(notes),
            producer_name="ranvier",
            producer_version=version("ranvier"),
        )
        helper.set_model_props(self.model, {k: json.dumps(v) for k, v in graph.metadata.items()})

    def _free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _constant(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        array = np.asarray(values, dtype)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = (array.dtype, array.shape, hashlib.sha256(content).digest())
        if key not in self._constants:
            self._bytes += len(content)
            if self._bytes > LARGEST_FILE:
                raise ValueError("the model is too large for an ONNX file, which holds 2 GiB")
            name = self._free(f"constant_{len(self._constants)}")
            self._constants[key] = numpy_helper.from_array(array, name)
        return self._constants[key].name

    def _node(self, kind: str, *inputs: str, spare: int = 0, **attributes: Any) -> str:
        """Add an operator, which may have `spare` outputs after the one that is returned."""
        outputs = [self._free(f"{kind}_{len(self._taken)}") for _ in range(1 + spare)]
        # ONNX Runtime before 1.22 refuses some graphs whose nodes have no names.
        self._nodes.append(helper.make_node(kind, inputs, outputs, outputs[0], **attributes))
        return outputs[0]

    def _write(self, result: Tensor) -> str:
        for tensor in in_order([result], self._names):
            self._names[tensor] = self._translate(tensor)
        return self._names[result]

    def _translate(self, tensor: Tensor) -> str:
        node, constant, detail = self._node, self._constant, tensor.detail
        inputs = [self._names[each] for each in tensor.operands]
        keeps_axes = all(each.ndim == tensor.ndim for each in tensor.operands)
        match tensor.operation:
            case name if name in _COMPOSED and (
                tensor.dtype != np.float32 or name not in _OPERATORS
            ):
                return self._write(_COMPOSED[name](*tensor.operands))
            case "add" | "subtract" as name if any(map(_is_tiny, tensor.operands)):
                # ONNX Runtime drops an Add or a Sub of what would be zero in float32, but no Sum.
                return node(
                    "Sum", inputs[0], inputs[1] if name == "add" else node("Neg", inputs[1])
                )
            case "not_equal":
                return node("Not", node("Equal", *inputs))
            case "constant":
                return constant(detail, tensor.dtype)
            case "cast":
                return node("Cast", *inputs, to=helper.np_dtype_to_tensor_dtype(tensor.dtype))
            case "reshape":
                return node("Reshape", *inputs, constant(tensor.shape))
            case "transpose":
                return node("Transpose", *inputs, perm=detail)
            case "concatenate":
                return node("Concat", *inputs, axis=detail)
            case "take":
                return node("Gather", *inputs, axis=detail)
            case "row_sum" | "row_max" as name:
                kind = "ReduceSum" if name == "row_sum" else "ReduceMax"
                return node(kind, *inputs, constant([detail]), keepdims=keeps_axes)
            case "row_argmax":
                return node("ArgMax", *inputs, axis=detail, keepdims=keeps_axes)
            case "text":
                return self._text(inputs[0], detail)
            case "codes":
                return self._codes(node("Concat", *inputs, axis=1), detail)
        return node((_OPERATORS | NATIVE)[tensor.operation], *inputs)

    def _codes(self, cells: str, columns: list[Spellings]) -> str:
        """All the columns share the nodes, so each key starts with its column's number."""
        node, constant = self._node, self._constant
        by_text, *by_words = (
            {f"{i} {text}": code for i, table in enumerate(tables) for text, code in table.items()}
            for tables in zip(*columns, strict=True)
        )
        cells = node(
            "StringConcat", constant([f"{i} " for i in range(len(columns))], object), cells
        )
        exact = self._look_up(cells, by_text, -1)
        # Tidying takes forty nodes, and a cell seldom needs it.
        is_untidy = node("Less", node("ReduceMin", exact, keepdims=0), constant(0))
        tidied = self._branch(lambda: self._or_else(exact, self._tidied_codes(cells, *by_words)))
        as_they_are = self._branch(lambda: node("Identity", exact))
        return node("If", is_untidy, then_branch=tidied, else_branch=as_they_are)

    def _branch(self, write: Callable[[], str]) -> onnx.GraphProto:
        output = helper.make_tensor_value_info("", onnx.TensorProto.INT64, None)
        outer, self._nodes = self._nodes, []
        output.name = write()
        nodes, self._nodes = self._nodes, outer
        return helper.make_graph(nodes, output.name, [], [output])

    def _tidied_codes(
        self, cells: str, by_respaced: dict[str, int], by_folded: dict[str, int]
    ) -> str:
        node, constant = self._node, self._constant
        # A power of two, with room for at least one `_END`, so that longer texts match nothing.
        most = 1 << max(len(key.split(" ")) for key in [*by_respaced, *by_folded, " "]).bit_length()

        def filled(table: dict[str, int]) -> dict[str, int]:
            return {
                " ".join([*key.rstrip(" ").split(" "), *[_END] * most][:most]) + " ": code
                for key, code in table.items()
            }

        texts = node("Reshape", cells, constant([-1]))
        texts = self._rejoined(texts, 2 * most, "\xa0" * 2 * most, delimiter="\xa0")
        texts = self._rejoined(texts, most, f" {_END}" * most)
        folded = self._look_up(self._lower(texts), filled(by_folded), UNKNOWN)
        codes = self._or_else(self._look_up(texts, filled(by_respaced), -1), folded)
        return node("Reshape", codes, node("Shape", cells))

    def _or_else(self, codes: str, others: str) -> str:
        return self._node("Where", self._node("Less", codes, self._constant(0)), others, codes)

    def _text(self, cells: str, embedding: TextEmbedding) -> str:
        """ONNX cannot cut a word into n-grams, so it looks up the sums of the known words."""
        node, constant = self._node, self._constant
        # All the words go in one list, in which "END" follows each row's, and an empty first row's.
        cells = node(
            "Concat", constant([""], object), node("Reshape", cells, constant([-1])), axis=0
        )
        words = node("StringConcat", self._lower(cells), constant(" END", object))
        for mark in f"{string.whitespace}\xa0{string.punctuation}":
            words = node("StringSplit", words, spare=1, delimiter=mark)
            words = node(
                "Compress",
                words,
                node("Reshape", node("Not", self._equal(words, "")), constant([-1])),
            )
        known = [*embedding.words, ""]
        places = self._look_up(words, {word: i for i, word in enumerate(known)}, len(known) - 1)
        vectors = node("Gather", constant(embedding.sums(known), np.float32), places)
        totals = node("CumSum", node("Cast", vectors, to=onnx.TensorProto.DOUBLE), constant(0))
        totals = node("Compress", totals, self._equal(words, "END"), axis=0)
        after, before = (
            node("Slice", totals, constant([a]), constant([b])) for a, b in ((1, 2**62), (0, -1))
        )
        return node("Cast", node("Sub", after, before), to=onnx.TensorProto.FLOAT)

    def _equal(self, texts: str, text: str) -> str:
        return self._node("Equal", texts, self._constant(text, object))

    def _lower(self, texts: str) -> str:
        """Of ASCII letters: no locale but "C" is on every machine."""
        return self._node("StringNormalizer", texts, case_change_action="LOWER", locale="C")

    def _look_up(self, texts: str, table: dict[str, int], default: int) -> str:
        table = table or {"": default}  # An attribute cannot be empty.
        entries = {"keys_strings": list(table), "values_int64s": list(table.values())}
        return self._node(
            "LabelEncoder", texts, spare=0, domain="ai.onnx.ml", default_int64=default, **entries
        )

    def _rejoined(self, texts: str, count: int, filling: str, **split: Any) -> str:
        """ONNX cannot replace text, so this splits it and joins `count` pieces with spaces."""
        node, constant = self._node, self._constant
        texts = node("StringConcat", texts, constant(filling, object))
        pieces = node("StringSplit", texts, spare=1, **split)
        pieces = node("Slice", pieces, constant([0]), constant([count]), constant([1]))
        pieces = node(
            "StringConcat", node("Reshape", pieces, constant([-1])), constant(" ", object)
        )
        for _ in range(count.bit_length() - 1):
            pairs = node("Reshape", pieces, constant([-1, 2]))
            pieces = node(
                "StringConcat", *(node("Gather", pairs, constant(i), axis=1) for i in (0, 1))
            )
        return pieces


def _declaration(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    shape: Iterable[str | int] = ("rows" if n == ROWS else n for n in tensor.shape)
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(name, element, list(shape))


def _is_tiny(tensor: Tensor) -> bool:
    return tensor.operation == "constant" and 0 < abs(tensor.detail).max() < 1e-30


def _log1p(x: Tensor) -> Element:
    # The second term puts back what rounding took from 1 + x.
    return log(one_more := 1 + x) + where(abs(x) < 1, (x - (one_more - 1)) / one_more, 0)


def _in_float32(operation: str) -> Callable[[Tensor], Tensor]:
    """Both functions are bounded, so they lose under 1e-6."""
    return lambda x: lift(x.apply(operation, x.astype(np.float32)), x.dtype)


_COMPOSED: dict[str, Callable[..., Element]] = {
    "expm1": lambda x: tanh(0.5 * x) * (exp(x) + 1),
    "log1p": _log1p,
    "cos": lambda x: sin(x + math.pi / 2),
    "arctan": _in_float32("arctan"),
    "erf": _in_float32("erf"),
}
"""What ONNX has no operator for, or ONNX Runtime has no float64 kernel for."""
