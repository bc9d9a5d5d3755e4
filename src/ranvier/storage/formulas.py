"""Formulas in the model file: steps over the vocabulary, checked before any engine reads them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from ranvier.formulas.activations import Activation
from ranvier.formulas.expression import GIVES_CONDITION, TAKES_CONDITIONS, Expression, Step, arity
from ranvier.formulas.losses import Loss
from ranvier.formulas.outputs import Output
from ranvier.formulas.vocabulary import OPERATIONS
from ranvier.messages import quote
from ranvier.storage.typed_json import from_json

MAX_STEPS = 10_000
MAX_DEPTH = 300
"""Engines follow a chain of steps by recursion."""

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
