"""`Tensor`: a stand-in for a batch of rows, which records the NumPy calls that are made on it.

The record is a graph of few operations, and each export format translates only those:

| Operation | Operands | `detail` |
|---|---|---|
| The formulas' words, `floor`, `cast` | Tensors that broadcast | |
| `input`, `constant` | | The name; the array |
| `reshape`, `transpose` | One | For `transpose`, the order of the axes |
| `concatenate` | Any number | The axis |
| `take` | Values and indices | The axis |
| `matmul` | Rows and a matrix, or a stack of each | |
| `row_sum`, `row_max`, `row_argmax` | One | The axis, which goes or shrinks to 1 |
| An activation that the format has of its own | One | |
| `text` | An input of strings | Its `TextEmbedding`, whose `sums` it gives |
| `codes` | An input of strings for each column | The columns' `Spellings` |
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from ranvier.formulas.expression import GIVES_CONDITION, TAKES_CONDITIONS
from ranvier.formulas.vocabulary import (
    OPERATIONS,
    REDUCTIONS,
    Element,
    Symbolic,
    apply,
    look_up,
    where,
)

ROWS = -1
"""In a shape, the length of the axis that runs over the rows."""

ELEMENTWISE = {*OPERATIONS, "floor", "cast"} - {*REDUCTIONS}
_KEEP_INTEGERS = {"add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum"}


class Tensor(Symbolic):
    __slots__ = ("detail", "dtype", "operands", "operation", "shape")
    __hash__ = object.__hash__

    def __init__(
        self,
        operation: str,
        operands: Sequence[Tensor],
        dtype: DTypeLike,
        shape: Sequence[int],
        detail: Any = None,
    ) -> None:
        self.operation, self.operands, self.detail = operation, tuple(operands), detail
        self.dtype, self.shape = _exported_type(dtype), tuple(shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def row_size(self) -> int:
        return abs(math.prod(self.shape))

    def apply(self, operation: str, *operands: Element) -> Element:
        if operation == "look_up":
            return lift(operands[0]).take(operands[1], 0)
        if operation in REDUCTIONS:
            return self._reduce(operation, -1, keepdims=True)
        operands = tuple(_plain(each) for each in operands)
        if operation == "multiply" and type(operands[1]) is float and operands[1] == 1:
            return operands[0]
        n_conditions = TAKES_CONDITIONS.get(operation, 0)
        numbers = operands[n_conditions:]
        dtype = np.result_type(bool, *(getattr(each, "dtype", each) for each in numbers))
        if dtype.kind == "f" and not any(hasattr(each, "dtype") for each in numbers):
            dtype = self._compared_type()  # A choice between constants keeps the precision.
        if operation not in GIVES_CONDITION and dtype.kind != "f":
            dtype = np.dtype(int if operation in {*_KEEP_INTEGERS, "where"} else float)
        tensors = [
            lift(each, bool if place < n_conditions else dtype)
            for place, each in enumerate(operands)
        ]
        shape = _broadcast([each.shape for each in tensors])
        return Tensor(operation, tensors, bool if operation in GIVES_CONDITION else dtype, shape)

    def _compared_type(self) -> np.dtype[Any]:
        if self.dtype == bool and self.operation in GIVES_CONDITION:
            return self.operands[0]._compared_type()
        return np.result_type(self.dtype, 1.0)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Tensor:
        same = self.dtype == _exported_type(dtype)
        return self if same else Tensor("cast", [self], dtype, self.shape)

    def reshape(self, *shape: Any) -> Tensor:
        """The rows' axis is given as -1."""
        shape = tuple(shape[0]) if np.ndim(shape[0]) else shape
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"cannot reshape {self.shape} into {shape}")
        source = self.operands[0] if self.operation == "reshape" else self
        return source if shape == source.shape else Tensor("reshape", [source], self.dtype, shape)

    def transpose(self, *axes: int) -> Tensor:
        source = self
        if self.operation == "transpose":
            source, axes = self.operands[0], tuple(self.detail[axis] for axis in axes)
        if list(axes) == sorted(axes):
            return source
        return Tensor("transpose", [source], self.dtype, [source.shape[i] for i in axes], axes)

    @property
    def T(self) -> Tensor:
        return self.transpose(*reversed(range(self.ndim)))

    def take(self, indices: Element, axis: int) -> Element:
        axis = normalize_axis_index(axis, self.ndim)
        if not isinstance(indices, Tensor):
            indices = np.arange(self.shape[axis])[np.asarray(indices, int)]
            if np.array_equal(indices, np.arange(self.shape[axis])):
                return self
            if self.operation == "transpose" and indices.ndim == 1:
                return self.operands[0].take(indices, self.detail[axis]).transpose(*self.detail)
        indices = lift(indices, int)
        shape = (*self.shape[:axis], *indices.shape, *self.shape[axis + 1 :])
        return Tensor("take", [self, indices], self.dtype, shape, axis)

    def __getitem__(self, index: Any) -> Element:
        """Each entry is a slice, None, an ellipsis, a number or a list of numbers."""
        entries = list(index) if isinstance(index, tuple) else [index]
        result, axis = self, 0
        for entry in entries:
            if entry is ...:
                axis += self.ndim - sum(each is not None for each in entries) + 1
            elif entry is None:
                result = result.reshape(*result.shape[:axis], 1, *result.shape[axis:])
                axis += 1
            elif isinstance(entry, slice) and entry == slice(None):
                axis += 1
            else:
                chosen = np.arange(result.shape[axis])[entry]
                result, axis = result.take(chosen, axis), axis + chosen.ndim
        return result

    def _reduce(self, operation: str, axis: int, keepdims: bool = False) -> Tensor:
        axis = normalize_axis_index(axis, self.ndim)
        x, shape = self.astype(int) if self.dtype == bool else self, list(self.shape)
        shape[axis : axis + 1] = [1] * keepdims
        return Tensor(operation, [x], int if operation == "row_argmax" else x.dtype, shape, axis)

    def sum(self, axis: int, keepdims: bool = False) -> Tensor:
        return self._reduce("row_sum", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Tensor:
        return self._reduce("row_max", axis, keepdims)

    def argmax(self, axis: int, keepdims: bool = False) -> Tensor:
        return self._reduce("row_argmax", axis, keepdims)

    def clip(self, low: Element, high: Element) -> Element:
        raised = self if low is None else apply("maximum", self, low)
        return raised if high is None else apply("minimum", raised, high)

    def __matmul__(self, matrix: Any) -> Element:
        if matrix.ndim == 1:
            return (self @ matrix[:, None])[..., 0]
        dtype = np.result_type(self.dtype, matrix.dtype)
        operands = [self.astype(dtype), lift(matrix, dtype)]
        return Tensor("matmul", operands, dtype, (*self.shape[:-1], matrix.shape[-1]))

    def __mod__(self, modulus: Element) -> Element:
        return self - np.floor(self / modulus) * modulus

    def __invert__(self) -> Element:
        return self.apply("equal", self, False)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Element:
        if function.__name__ in _FUNCTIONS:
            return _FUNCTIONS[function.__name__](*operands, **options)
        return super().__array_function__(function, types, operands, options)

    def _numpy_call(self, name: str, operands: tuple[Element, ...]) -> Element:
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](*operands)
        if name not in ELEMENTWISE:
            raise TypeError(f"numpy.{name} cannot be exported")
        return self.apply(name, *operands)


def lift(value: Element, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of this type, from a tensor or a constant."""
    if isinstance(value, Tensor):
        return value if dtype is None else value.astype(dtype)
    with np.errstate(over="ignore"):
        array = np.asarray(value, dtype)
    array = array.astype(_exported_type(array.dtype), copy=False)
    return Tensor("constant", (), array.dtype, array.shape, array)


def in_order(outputs: Iterable[Tensor], known: Container[Tensor] = frozenset()) -> list[Tensor]:
    """All that the outputs need and that is not yet known, each after its operands."""
    done: dict[Tensor, None] = {}
    pending = [each for each in outputs if each not in known][::-1]
    while pending:  # Without recursion, since a long chain of members would exhaust it.
        if lacking := [x for x in pending[-1].operands if x not in done and x not in known]:
            pending += lacking[::-1]
        else:
            done[pending.pop()] = None
    return list(done)


def _exported_type(dtype: DTypeLike) -> np.dtype[Any]:
    dtype = np.dtype(dtype)
    if dtype.kind in "iu" and dtype != np.uint64:
        return np.dtype(np.int64)
    return np.dtype(object) if dtype.kind == "U" else dtype


def _plain(operand: Element) -> Element:
    """A lone number becomes Python's, and so takes the type of what it meets."""
    if isinstance(operand, Tensor):
        return operand
    return np.asarray(operand) if np.ndim(operand) else np.asarray(operand).item()


def _broadcast(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    many = 999_983  # Stands for ROWS, which NumPy refuses as a length.
    shape = np.broadcast_shapes(*([many if n == ROWS else n for n in each] for each in shapes))
    return tuple(ROWS if n == many else n for n in shape)


def _concatenate(parts: Sequence[Element], axis: int, dtype: DTypeLike | None = None) -> Tensor:
    dtype = dtype or np.result_type(*(part.dtype for part in parts))
    tensors = [part.astype(dtype) for part in parts if part.shape[axis]] or [parts[0]]
    shape = list(tensors[0].shape)
    shape[axis] = sum(each.shape[axis] for each in tensors)
    joined = Tensor("concatenate", tensors, dtype, shape, axis % len(shape))
    return joined if len(tensors) > 1 else tensors[0]


def _stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    before = (slice(None),) * (axis % (parts[0].ndim + 1))
    return _concatenate([part[(*before, None)] for part in parts], axis)


def _searchsorted(keys: ArrayLike, x: Tensor) -> Element:
    """The keys are laid out as a square, of which one column and then one row are compared."""
    count = np.size(keys)
    side = math.isqrt(count or 1) + 1
    square = np.append(keys, [np.inf] * (side * side - count)).reshape(side, side)
    row = (square[:-1, -1] < x[..., None]).sum(-1)
    return row * side + (look_up(square, row) < x[..., None]).sum(-1)


def _interp(x: Tensor, knots: Any, values: Any) -> Element:
    gaps = np.diff(knots, append=np.inf)
    slopes = np.diff(values, append=0) / np.where(gaps > 0, gaps, np.inf)
    # Of equal knots NumPy takes the last, so the search is for the first knot that lies beyond x.
    piece = _searchsorted(np.nextafter(knots[1:], -np.inf), x)
    beyond = x.clip(knots[0], knots[-1]) - look_up(knots, piece)
    return look_up(values, piece) + look_up(slopes, piece) * beyond


def _sort(x: Tensor, axis: int = -1) -> Element:
    """By counting each element's rank, which suits short rows."""
    if axis % x.ndim != x.ndim - 1:
        raise TypeError("only a sort along the last axis can be exported")
    one, others, n = x[..., None], x[..., None, :], x.shape[-1]
    ranks = ((others < one) | ((others == one) & np.tri(n, k=-1, dtype=bool))).sum(-1)
    chosen = (ranks[..., None, :] == np.arange(n)[:, None]) | (others != others)
    return where(chosen, others, 0).sum(-1)


_FUNCTIONS: dict[str, Callable[..., Element]] = {
    "argmax": Tensor.argmax,
    "clip": Tensor.clip,
    "concatenate": _concatenate,
    "hstack": partial(_concatenate, axis=1),
    "interp": _interp,
    "isnan": lambda x: x != x,
    "max": Tensor.max,
    "searchsorted": _searchsorted,
    "sign": lambda x: where(x > 0, 1.0, where(x < 0, -1.0, x)),
    "sort": _sort,
    "square": lambda x: x * x,
    "stack": _stack,
    "sum": Tensor.sum,
    "take": Tensor.take,
}
"""NumPy's functions that are not among the formulas' words."""
