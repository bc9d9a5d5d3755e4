"""Dataclasses to JSON and back, with every value checked against its field's annotation."""

from __future__ import annotations

import dataclasses
import math
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ranvier.messages import quote

_NOT_FINITE = ("inf", "-inf", "nan")
"""JSON has no such numbers, so they are written as text."""

_field_types = cache(get_type_hints)


def to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: to_json(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value.item() if hasattr(value, "item") else value


def from_json(kind: Any, data: Any, place: str = "model") -> Any:
    """`data` as a `kind`, or else a ValueError that names the `place` of the first misfit."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any or (origin is Literal and data in parts):
        return data
    if origin in (Union, UnionType):
        return _one_of(parts, data, place)
    if origin is tuple and isinstance(data, list):
        return tuple(from_json(parts[0], each, f"{place}[{i}]") for i, each in enumerate(data))
    if origin is dict and isinstance(data, dict):
        return {key: from_json(parts[1], each, f"{place}.{key}") for key, each in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, dict):
        return _record(kind, data, place)
    if kind is float and (data in _NOT_FINITE or (type(data) is int and abs(data) < 2**64)):
        return float(data)
    if type(data) is kind:
        return data
    raise ValueError(f"{place} cannot be {quote(data)}")


def _record(kind: type, data: dict[str, Any], place: str) -> Any:
    types = _field_types(kind)
    if unknown := data.keys() - types.keys():
        raise ValueError(f"{place} has an unknown field {quote(min(unknown))}")
    # A field that a later release adds has a default, so that earlier files still open.
    required = {f.name for f in dataclasses.fields(kind) if f.default is dataclasses.MISSING}
    if absent := required - data.keys():
        raise ValueError(f"{place} lacks the field {quote(min(absent))}")
    return kind(**{name: from_json(types[name], data[name], f"{place}.{name}") for name in data})


def _one_of(choices: tuple[Any, ...], data: Any, place: str) -> Any:
    """Records are told apart by their field `kind`, and other values by their type."""
    if type(data) in choices:
        return data
    for choice in choices:
        if dataclasses.is_dataclass(choice):
            if isinstance(data, dict) and data.get("kind") == getattr(choice, "kind", None):
                return from_json(choice, data, place)
        elif choice is not type(None) and (get_origin(choice) is tuple) == isinstance(data, list):
            return from_json(choice, data, place)
    raise ValueError(f"{place} cannot be {quote(data)}")
