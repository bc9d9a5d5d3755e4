"""A traced graph as C99, for one row at a time: a loop for each operation, or chain of them."""

from __future__ import annotations

import math
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ranvier.export.tensor import ELEMENTWISE, Tensor, in_order
from ranvier.export.tracing import Graph
from ranvier.features.ngrams import TextEmbedding

BANNER = "/* Written by ranvier"

Index: TypeAlias = Sequence[str]
"""A C expression for each axis."""

_TYPES = {
    "float32": "float",
    "float64": "double",
    "int64": "int64_t",
    "uint64": "uint64_t",
    "bool": "int",
    "object": "text",
}
_OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "absolute": "{0} < 0 ? -{0} : {0}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "where": "{} ? {} : {}",
    "maximum": "{0} < {1}{nan} ? {1} : {0}",
    "minimum": "{0} > {1}{nan} ? {1} : {0}",
}
"""Any other word is the function of that name in math.h, or the one in `_FUNCTIONS`."""
_FUNCTIONS = {"arctan": "atan", "absolute": "fabs"}

_MEANINGS = {
    "number": "a number, or NAN if missing",
    "date": "seconds since 1970 in UTC, or NAN if missing",
    "category": "a category, or NULL if missing",
    "text": "text, or NULL if missing",
    "image": "the pixels as they are, unscaled, by row, column and channel",
    "matrix": "the features",
}
_STRINGS = (
    "Strings are UTF-8, normalised to NFC. Spaces around a category, and runs of them within it, "
    "do not matter. Only ASCII letters are case-folded."
)
_CODE_OF = r"""typedef struct { text key; int32_t code; } entry;

/* The spelling is looked up as it is, then with single spaces, and then in lower case too. */
static int32_t code_of(text cell, char *key, size_t size, const entry *table, size_t count)
{
    for (int form = 0; form < 3; form++) {
        size_t length = 1, low = 0, high = count;
        int gap = 0;
        for (text at = cell ? cell : ""; *at && length + 2 < size; at++) {
            const int no_break = at[0] == '\302' && at[1] == '\240';
            if (form && (no_break || *at == ' ' || (*at >= '\t' && *at <= '\r'))) {
                at += no_break;
                gap = length > 1;
                continue;
            }
            if (gap) key[length++] = ' ';
            key[length++] = form == 2 && *at >= 'A' && *at <= 'Z' ? (char)(*at + 32) : *at;
            gap = 0;
        }
        key[0] = (char)('0' + form);
        key[length] = 0; /* One that was cut short is longer than any in the table. */
        while (low < high) {
            const size_t middle = (low + high) / 2;
            const int order = strcmp(key, table[middle].key);
            if (!order) return table[middle].code;
            if (order < 0) high = middle; else low = middle + 1;
        }
    }
    return 0;
}
"""
_SUM_NGRAMS = r"""/* Sums the vectors of the words' 3-grams and 4-grams. */
static void sum_ngrams(
    text cell, const uint32_t *keys, const float *vectors, size_t count, size_t size, float *sums)
{
    const unsigned char *at = (const unsigned char *)(cell ? cell : "");
    uint32_t window = 0x20202020;
    memset(sums, 0, size * sizeof *sums);
    do {
        uint32_t byte = *at >= 'A' && *at <= 'Z' ? *at + 32u : *at;
        if (byte == 0302 && at[1] == 0240) at++, byte = ' ';
        if (byte < 128 && (byte < 'a' || byte > 'z') && (byte < '0' || byte > '9')) byte = ' ';
        window = window << 8 | byte;
        if ((window >> 8 & 255) == ' ') continue;
        for (int n = (window >> 16 & 255) == ' ' ? 3 : 4; n >= 3; n--) {
            const uint32_t key = n == 3 ? window & 0xFFFFFF : window;
            size_t low = 0, high = count;
            while (high - low > 1) {
                const size_t middle = (low + high) / 2;
                if (keys[middle] <= key) low = middle; else high = middle;
            }
            if (keys[low] != key) continue;
            for (size_t i = 0; i < size; i++) sums[i] += vectors[low * size + i];
        }
    } while (*at++);
}
"""
GEMM_COLUMNS = 32
"""So many of a product's sums stay in registers: eight vectors of SSE or NEON."""


class CFiles(NamedTuple):
    header: str
    source: str
    """It repeats the header, and so stands alone."""


def c_files(graph: Graph, name: str) -> CFiles:
    """Each public name starts with `name`, as far as an identifier can hold it."""
    prefix = re.sub(r"^(?![A-Za-z])", "model_", _identifier(name)).rstrip("_")
    fields = dict(zip(graph.inputs, _field_names(graph), strict=True))
    body = _Function(graph, fields)
    signature = f"void {prefix}_predict(const {prefix}_input *input, {prefix}_output *output)"
    labels = list(_flattened(graph.metadata.get("classes", [])))
    classes = f"const char *const {prefix}_classes[{len(labels)}]"
    notes = [
        f"{prefix}_predict reads one row. It allocates nothing and keeps no state, so any number "
        f"of threads may call it. Its arrays take {body.stack_bytes:,} bytes of stack. Compile "
        "without -ffast-math, and link with -lm.",
        *[_STRINGS] * bool(body.helpers),
        *graph.notes,
    ]
    header = [
        f"{BANNER} {version('ranvier')}.",
        *(f"\n{textwrap.indent(textwrap.fill(note, 94), '   ')}" for note in notes),
        f"*/\n#ifndef RANVIER_{prefix}_H\n#define RANVIER_{prefix}_H\n\n#include <stdint.h>\n",
        '#ifdef __cplusplus\nextern "C" {\n#endif\n\ntypedef struct {',
        *(
            f"    {_field(each, fields[each], [each.row_size])}; "
            f"/* {_comment(each.detail)}: {_MEANINGS[kind]} */"
            for each, kind in graph.inputs.items()
        ),
        f"}} {prefix}_input;\n\ntypedef struct {{",
        *(f"    {_field(each, field, each.shape[1:])};" for field, each in graph.outputs.items()),
        f"}} {prefix}_output;\n",
        *[f"extern {classes}; /* In the order of the outputs. */\n"] * bool(labels),
        f"{signature};\n\n#ifdef __cplusplus\n}}\n#endif\n#endif\n",
    ]
    source = [
        *header,
        "#include <math.h>\n#include <stddef.h>\n#include <string.h>\n",
        "typedef const char *text;\n",
        *body.helpers,
        *[f"{classes} = {_initialiser(map(_string, labels))};"] * bool(labels),
        *body.tables,
        f"\n{signature}\n{{",
        *body.lines,
        "}\n",
    ]
    return CFiles("\n".join(header), "\n".join(source))


class _Function:
    """The statements that compute a graph's outputs, and the tables that they read."""

    def __init__(self, graph: Graph, fields: dict[Tensor, str]) -> None:
        self.tables: list[str] = []
        self.helpers: dict[str, None] = {}
        self.lines: list[str] = []
        self._depth = 1
        self._places = {each: f"input->{name}" for each, name in fields.items()}
        self._arrays: dict[str, tuple[np.dtype[Any], int]] = {}

        tensors = in_order(graph.outputs.values())
        self._loops = _fused_loops(tensors, graph.outputs.values())
        reads = {last: self._arrays_read(loop) for last, loop in self._loops.items()}
        readers = Counter(each for read in reads.values() for each in read)
        readers.update(map(_stored, graph.outputs.values()))
        free: list[str] = []
        for last, read in reads.items():
            self._places[last] = self._array_for(last, free)
            self._compute(last)
            readers.subtract(read)
            free += [self._places[each] for each in read if not readers[each]]
        for name, tensor in graph.outputs.items():
            with self._over(tensor.shape) as index:
                place = "".join(f"[{i}]" for i in index[1:]) if tensor.row_size > 1 else ""
                self._write(f"output->{name}{place} = {self._at(tensor, index)};")
        arrays = self._arrays.items()
        self.lines[:0] = [f"    {_TYPES[kind.name]} {name}[{n}];" for name, (kind, n) in arrays]
        self.stack_bytes = sum(max(kind.itemsize, 4) * n for kind, n in self._arrays.values())

    def _arrays_read(self, loop: list[Tensor]) -> list[Tensor]:
        operands = dict.fromkeys(_stored(each) for tensor in loop for each in tensor.operands)
        return [each for each in operands if each in self._loops]

    def _array_for(self, tensor: Tensor, free: list[str]) -> str:
        """An array that nothing will read again is used anew, and grows if it must."""
        suitable = [name for name in free if self._arrays[name][0] == tensor.dtype]
        name, size = f"a{len(self._arrays)}", 1
        if suitable:
            name = min(suitable, key=lambda each: abs(self._arrays[each][1] - tensor.row_size))
            size = self._arrays[name][1]
            free.remove(name)
        self._arrays[name] = tensor.dtype, max(size, tensor.row_size)
        return name

    def _write(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    @contextmanager
    def _block(self, start: str = "") -> Iterator[None]:
        self._write(f"{start}{{")
        self._depth += 1
        yield
        self._depth -= 1
        self._write("}")

    @contextmanager
    def _over(self, shape: Sequence[int]) -> Iterator[list[str]]:
        """Loops over every index. The rows' axis, like any of length 1, needs none."""
        index = []
        with ExitStack() as loops:
            for length in shape:
                index.append(i := "0" if abs(length) == 1 else f"i{self._depth}")
                if i != "0":
                    loops.enter_context(self._block(f"for (long {i} = 0; {i} < {length}; {i}++) "))
            yield index

    def _table(self, kind: str, entries: Iterable[str]) -> str:
        name = f"table{len(self.tables)}"
        self.tables.append(f"static const {kind} {name}[] = {_initialiser(entries)};")
        return name

    def _at(self, tensor: Tensor, index: Index) -> str:
        """One element, with NumPy's broadcasting."""
        stored = _stored(tensor)
        if stored.operation == "constant" and stored.row_size == 1:
            literal = _literal(stored.detail.flat[0])
            return f"({literal})" if literal.startswith("-") else literal
        if stored not in self._places:
            entries = map(_literal, stored.detail.flat)
            self._places[stored] = self._table(_TYPES[stored.dtype.name], entries)
        if stored.operation == "input" and stored.row_size == 1:
            return self._places[stored]
        terms, stride = [], 1
        for i, length in zip(reversed(index), map(abs, reversed(tensor.shape)), strict=False):
            if length != 1 and i != "0":
                terms.append(i if stride == 1 else f"{_term(i)} * {stride}")
            stride *= length
        return f"{self._places[stored]}[{' + '.join(reversed(terms)) or 0}]"

    def _compute(self, tensor: Tensor) -> None:
        operands, detail = tensor.operands, tensor.detail
        match tensor.operation:
            case "matmul":
                self._gemm(tensor, *operands)
            case "row_sum" | "row_max" | "row_argmax":
                self._reduction(tensor, *operands)
            case "text":
                self._text(tensor, detail)
            case "codes":
                self._codes(tensor)
            case "concatenate":
                start = 0
                for part in operands:
                    with self._over(part.shape) as index:
                        moved = [
                            *index[:detail],
                            f"{start} + {index[detail]}",
                            *index[detail + 1 :],
                        ]
                        self._write(f"{self._at(tensor, moved)} = {self._at(part, index)};")
                    start += part.shape[detail]
            case _:
                with self._over(tensor.shape) as index:
                    self._write(f"{self._at(tensor, index)} = {self._element(tensor, index)};")

    def _element(self, tensor: Tensor, index: Index) -> str:
        source, axis = tensor.operands[0], tensor.detail
        if tensor.operation == "transpose":
            return self._at(source, [index[i] for i in np.argsort(axis)])
        if tensor.operation == "take":
            end = axis + tensor.operands[1].ndim
            chosen = self._at(tensor.operands[1], index[axis:end])
            if source.shape[axis] == 1:
                self._write(f"(void){chosen};")
            return self._at(source, [*index[:axis], chosen, *index[end:]])
        values: dict[Tensor, str] = {}
        for step in self._loops[tensor]:
            # Reading both sides of a choice beforehand lets a compiler vectorise it.
            for operand in step.operands:
                if operand not in values:
                    values[operand] = self._variable(operand, self._at(operand, index))
            result = _expression(step, [values[each] for each in step.operands])
            values[step] = result if step is tensor else self._variable(step, result)
        return values[tensor]

    def _variable(self, tensor: Tensor, value: str) -> str:
        if tensor.operation == "constant" and tensor.row_size == 1:
            return value
        name = f"v{len(self.lines)}"
        self._write(f"const {_TYPES[tensor.dtype.name]} {name} = {value};")
        return name

    def _reduction(self, tensor: Tensor, source: Tensor) -> None:
        with self._over(tensor.shape) as index:
            result, axis = self._at(tensor, index), tensor.detail

            def along(i: str) -> str:
                after = index[axis + (tensor.ndim == source.ndim) :]
                return self._at(source, [*index[:axis], i, *after])

            self._write(f"{result} = {along('0') if tensor.operation == 'row_max' else 0};")
            with self._over([source.shape[axis]]) as (i,):
                if tensor.operation == "row_sum":
                    self._write(f"{result} += {along(i)};")
                elif i != "0" and tensor.operation == "row_max":
                    self._write(f"if ({along(i)} > {result}) {result} = {along(i)};")
                elif i != "0":
                    self._write(f"if ({along(i)} > {along(result)}) {result} = {i};")

    def _gemm(self, tensor: Tensor, x: Tensor, matrix: Tensor) -> None:
        whole, rest = divmod(tensor.shape[-1], GEMM_COLUMNS)
        with self._over(tensor.shape[:-1]) as index:
            if whole:
                with self._over([whole]) as (block,):
                    self._sums(tensor, x, matrix, index, f"{block} * {GEMM_COLUMNS}", GEMM_COLUMNS)
            if rest:
                self._sums(tensor, x, matrix, index, str(whole * GEMM_COLUMNS), rest)

    def _sums(
        self, tensor: Tensor, x: Tensor, matrix: Tensor, row: Index, start: str, n: int
    ) -> None:
        """Loops of four are what compilers vectorise at -O2, and then keep in registers."""
        with self._block():
            self._write(f"{_TYPES[tensor.dtype.name]} sums[{n}] = {{0}};")
            with self._over(x.shape[-1:]) as (k,):
                for first in range(0, n, 4):
                    with self._over([min(4, n - first)]) as (j,):
                        weight = self._at(matrix, [*row[:-1], k, f"{start} + {first} + {j}"])
                        self._write(f"sums[{first} + {j}] += {self._at(x, [*row, k])} * {weight};")
            with self._over([n]) as (j,):
                self._write(f"{self._at(tensor, [*row, f'{start} + {j}'])} = sums[{j}];")

    def _text(self, tensor: Tensor, embedding: TextEmbedding) -> None:
        self.helpers[_SUM_NGRAMS] = None
        keys = self._table("uint32_t", map(_literal, embedding.ngrams))
        vectors = self._table("float", map(_literal, embedding.vectors.flat))
        cell, sizes = self._at(tensor.operands[0], ()), f"{len(embedding.ngrams)}, {embedding.size}"
        self._write(f"sum_ngrams({cell}, {keys}, {vectors}, {sizes}, {self._places[tensor]});")

    def _codes(self, tensor: Tensor) -> None:
        self.helpers[_CODE_OF] = None
        for place, (cell, tables) in enumerate(zip(tensor.operands, tensor.detail, strict=True)):
            # The first byte of a key says which of the three tables it is of.
            keys = {
                f"{form}{text}".encode(errors="surrogatepass"): code
                for form, table in enumerate(tables)
                for text, code in table.items()
                if "\0" not in text
            } or {b"": 0}
            table = self._table(
                "entry", (f"{{{_string(key)}, {keys[key]}}}" for key in sorted(keys))
            )
            with self._block():
                self._write(f"char key[{max(map(len, keys)) + 3}];")
                code = f"code_of({self._at(cell, ())}, key, sizeof key, {table}, {len(keys)})"
                self._write(f"{self._at(tensor, ['0', str(place)])} = {code};")


def _stored(tensor: Tensor) -> Tensor:
    """The tensor whose array this one shares: with one row, few changes of shape move anything."""
    while tensor.operation in ("reshape", "transpose"):
        source = tensor.operands[0]
        moved = [axis for axis in tensor.detail or () if source.shape[axis] > 1]
        if moved != sorted(moved):
            break
        tensor = source
    return tensor


def _fused_loops(tensors: list[Tensor], outputs: Iterable[Tensor]) -> dict[Tensor, list[Tensor]]:
    """For each tensor that needs an array, the operations of its loop, of which it is the last."""
    homes: dict[Tensor, set[Tensor | None]] = {each: set() for each in tensors}
    for output in outputs:
        homes[output].add(None)
    loops: dict[Tensor, list[Tensor]] = {}
    for tensor in reversed(tensors):
        elementwise = tensor.operation in ELEMENTWISE
        home, *others = homes[tensor]
        if not elementwise or others or home is None or home.shape != tensor.shape:
            home = tensor
        if tensor.operands and _stored(tensor) is tensor:
            loops.setdefault(home, []).insert(0, tensor)
        for operand in tensor.operands:
            homes[operand].add(home if elementwise else None)
    return dict(reversed(loops.items()))


def _expression(tensor: Tensor, operands: list[str]) -> str:
    operation, last = tensor.operation, tensor.operands[-1]
    if operation == "cast":
        return (
            f"{operands[0]} != 0"
            if tensor.dtype == bool
            else f"({_TYPES[tensor.dtype.name]}){operands[0]}"
        )
    if operation in _OPERATORS and not (operation in _FUNCTIONS and last.dtype.kind == "f"):
        may_be_nan = last.dtype.kind == "f" and last.operation != "constant"
        return _OPERATORS[operation].format(
            *operands, nan=f" || isnan({operands[-1]})" * may_be_nan
        )
    return (
        f"{_FUNCTIONS.get(operation, operation)}{'f' * (last.dtype == np.float32)}({operands[0]})"
    )


def _term(expression: str) -> str:
    return f"({expression})" if " " in expression else expression


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return _string(value)
    if not isinstance(value, np.floating):
        number = int(value)
        return "INT64_MIN" if number == -(2**63) else f"{number}{'u' * (number >= 2**63)}"
    if not math.isfinite(value):
        return str(value).replace("inf", "INFINITY").replace("nan", "NAN")
    # NumPy prints the fewest digits that give the same number back.
    return str(value) + "f" * (value.dtype == np.float32)


def _initialiser(entries: Iterable[str]) -> str:
    listed = list(entries)
    lines = (", ".join(listed[start : start + 6]) for start in range(0, len(listed), 6))
    return "{\n    " + ",\n    ".join(lines) + "\n}"


def _string(text: object) -> str:
    """A literal in plain ASCII. Escaping ? rules out trigraphs, and * the end of a comment."""
    data = text if isinstance(text, bytes) else str(text).encode(errors="surrogatepass")
    return (
        '"' + re.sub(rb'[^ -~]|["\\?*]', lambda byte: b"\\%03o" % ord(byte[0]), data).decode() + '"'
    )


def _comment(text: str) -> str:
    """As `_string`, but with the letters of any alphabet left to be read."""
    return '"' + "".join(c if c.isalpha() else _string(c)[1:-1] for c in text) + '"'


def _identifier(text: str) -> str:
    unaccented = "".join(
        c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
    )
    return re.sub(r"[^A-Za-z0-9]+", "_", unaccented)[:48]


def _field_names(graph: Graph) -> Iterator[str]:
    """A prefix keeps each column's name clear of C's keywords and of any header's macros."""
    taken: set[str] = set()
    for place, (tensor, kind) in enumerate(graph.inputs.items(), 1):
        name = "X" if kind in ("image", "matrix") else f"x_{_identifier(tensor.detail).strip('_')}"
        while name in taken or name == "x_":
            name = f"{name.rstrip('_')}_{place}"
        taken.add(name)
        yield name


def _field(tensor: Tensor, name: str, shape: Sequence[int]) -> str:
    kind = "const char *" if tensor.dtype == object else f"{_TYPES[tensor.dtype.name]} "
    return kind + name + "".join(f"[{n}]" for n in shape if tensor.row_size > 1)


def _flattened(labels: list[Any]) -> Iterator[Any]:
    for each in labels:
        yield from each if isinstance(each, list) else [each]
