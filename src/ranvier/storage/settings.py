"""An estimator's arguments in the model file. What JSON lacks is written {"its kind": value}."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ranvier.formulas import Activation, Loss
from ranvier.messages import quote
from ranvier.storage.formulas import ActivationRecord, LossRecord
from ranvier.storage.runs import GeneratorRecord
from ranvier.storage.typed_json import from_json, to_json

_RECORDS: dict[str, tuple[type, Any]] = {
    "activation": (Activation, ActivationRecord),
    "loss": (Loss, LossRecord),
    "generator": (np.random.RandomState, GeneratorRecord),
}


def encode_setting(value: Any, name: str) -> Any:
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
