"""Formulas, random generators and settings as JSON records, checked when they are read.

A formula is a list of steps over the vocabulary, and never code.
"""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ranvier.formulas.activations import Activation
from ranvier.formulas.expression import GIVES_CONDITION, TAKES_CONDITIONS, Expression, Step, arity
from ranvier.formulas.losses import Loss
from ranvier.formulas.outputs import Output
from ranvier.formulas.vocabulary import OPERATIONS
from ranvier.messages import quote
from ranvier.serialization.typed_json import from_json, to_json

MAX_STEPS = 10_000
MAX_DEPTH = 300
"""Engines follow a chain of steps by recursion."""

_KEY_WORDS = 624

Steps: TypeAlias = tuple[tuple[Any, ...], ...]
Formula = TypeVar("Formula", Activation, Loss)


@dataclass(frozen=True)
class ActivationRecord:
    name: str
    value: Steps
    slope: Steps

    @classmethod
    def of(cls, activation: Activation) -> ActivationRecord:
        return cls(activation.name, activation.value.steps, activation.slope.steps)

    def restore(self) -> Activation:
        value, slope = checked_expression(self.value, 1), checked_expression(self.slope, 2)
        if value.reduces or slope.reduces:
            raise ValueError(f"the activation {quote(self.name)} mixes the elements of a row")
        return _untraced(Activation, name=self.name, value=value, slope=slope)


@dataclass(frozen=True)
class OutputRecord:
    name: str
    value: Steps
    backward: Steps

    @classmethod
    def of(cls, output: Output) -> OutputRecord:
        return cls(output.name, output.value.steps, output.backward.steps)

    def restore(self) -> Output:
        value, backward = checked_expression(self.value, 1), checked_expression(self.backward, 2)
        return Output(self.name, value, backward)


@dataclass(frozen=True)
class LossRecord:
    name: str
    value: Steps
    slope: Steps
    output: OutputRecord
    settings: dict[str, float | tuple[float, ...]]

    @classmethod
    def of(cls, loss: Loss) -> LossRecord:
        output = OutputRecord.of(loss.output)
        return cls(loss.name, loss.value.steps, loss.slope.steps, output, dict(loss.settings))

    def restore(self) -> Loss:
        return _untraced(
            Loss,
            name=self.name,
            value=checked_expression(self.value, 2 + len(self.settings)),
            slope=checked_expression(self.slope, 2 + len(self.settings)),
            output=self.output.restore(),
            settings=tuple(self.settings.items()),
        )


def _untraced(kind: type[Formula], **fields: object) -> Formula:
    """Tracing the steps again could reorder them, and the copy would not equal the original."""
    formula = object.__new__(kind)
    vars(formula).update(fields)
    return formula


def checked_expression(steps: Steps, n_arguments: int) -> Expression:
    """Accepts only what tracing a function of so many arguments could have recorded."""
    if not 0 < len(steps) <= MAX_STEPS:
        raise ValueError(f"a formula has from 1 to {MAX_STEPS:,} steps, not {len(steps):,}")
    checked: list[Step] = []
    depths: list[int] = []
    for step in steps:
        match step:
            case ("constant", number):
                checked.append(("constant", from_json(float, number, "a formula's constant")))
                depths.append(0)
            case ("argument", position) if _is_index(position, n_arguments):
                checked.append(("argument", position))
                depths.append(1)
            case (str(operation), *operands) if _fits(operation, operands, checked):
                checked.append((operation, *operands))
                depths.append(1 + max(depths[operand] for operand in operands))
            case _:
                raise ValueError(f"a formula has the impossible step {quote(list(step))}")
    if checked[-1][0] in GIVES_CONDITION or max(depths) > MAX_DEPTH:
        raise ValueError(f"a formula must give a number, and be at most {MAX_DEPTH} steps deep")
    return Expression(tuple(checked))


def _is_index(value: object, count: int) -> bool:
    return type(value) is int and 0 <= value < count


def _fits(operation: str, operands: list[Any], earlier: list[Step]) -> bool:
    if operation not in OPERATIONS or len(operands) != arity(operation):
        return False
    if not all(_is_index(operand, len(earlier)) for operand in operands):
        return False
    sources = [earlier[operand][0] for operand in operands]
    if set(sources) == {"constant"} and operation != "not_equal":
        return False  # Python would have worked it out before it was recorded.
    conditions = TAKES_CONDITIONS.get(operation, 0)
    return all((source in GIVES_CONDITION) == (i < conditions) for i, source in enumerate(sources))


@dataclass(frozen=True)
class GeneratorRecord:
    """The state of a Mersenne Twister."""

    key: str
    """Its 624 words, big-endian, in hexadecimal."""
    position: int
    spare_normal: float | None

    @classmethod
    def of(cls, random: np.random.RandomState) -> GeneratorRecord:
        state: Any = random.get_state(legacy=False)
        if state["bit_generator"] != "MT19937":
            warnings.warn(
                "A model file holds only NumPy's usual RandomState, so the loaded model will "
                f"shuffle in another order than this one's {state['bit_generator']} would.",
                stacklevel=2,
            )
            return cls.of(np.random.RandomState(copy.deepcopy(random).randint(2**31 - 1)))
        key = state["state"]["key"].astype(">u4").tobytes().hex()
        return cls(key, state["state"]["pos"], state["gauss"] if state["has_gauss"] else None)

    def restore(self) -> np.random.RandomState:
        key = np.frombuffer(bytes.fromhex(self.key), ">u4").astype(np.uint32)
        # NumPy would read outside the key at such a position.
        if len(key) != _KEY_WORDS or not key.any() or not 0 <= self.position <= _KEY_WORDS:
            raise ValueError("a random generator has an impossible state")
        random, spare = np.random.RandomState(0), self.spare_normal
        random.set_state(("MT19937", key, self.position, int(spare is not None), spare or 0.0))
        return random


_RECORDS: dict[str, tuple[type, Any]] = {
    "activation": (Activation, ActivationRecord),
    "loss": (Loss, LossRecord),
    "generator": (np.random.RandomState, GeneratorRecord),
}


def encode_setting(value: Any, name: str) -> Any:
    """An argument as JSON. A type that JSON lacks is written {"its kind": value}."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {"dict": [encode_setting(list(pair), name) for pair in value.items()]}
    if isinstance(value, list):
        return [encode_setting(each, name) for each in value]
    if isinstance(value, tuple | range) or getattr(value, "ndim", 0) == 1:
        return {"tuple": encode_setting(list(value), name)}
    for tag, (kind, record) in _RECORDS.items():
        if isinstance(value, kind):
            return {tag: to_json(record.of(value))}
    raise TypeError(f"{name} holds a {type(value).__name__}, which a model file cannot store")


def decode_setting(data: Any, name: str) -> Any:
    if isinstance(data, list):
        return [decode_setting(each, name) for each in data]
    if not isinstance(data, dict):
        return data
    match list(data.items()):
        case [("float", number)]:
            return from_json(float, number, name)
        case [("tuple", list(items))]:
            return tuple(decode_setting(items, name))
        case [("dict", list(pairs))] if all(map(_is_pair, pairs)):
            return dict(decode_setting(pairs, name))
        case [(tag, record)] if tag in _RECORDS:
            return from_json(_RECORDS[tag][1], record, name).restore()
    raise ValueError(f"the setting {quote(name)} cannot be {quote(data)}")


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and not isinstance(pair[0], list | dict)
