"""The outer layer of model files and checkpoints: safetensors, a JSON document and a checksum."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

CHECKPOINT = "checkpoint"
"""What a checkpoint's document has under "model", where a model file's names its kind."""

_DOCUMENT, _CHECKSUM = "ranvier", "sha256"
_BLANK = bytes(range(32))
_SIGNATURE = b'{"__metadata__":{"ranvier":'
SIGNATURE_END = 8 + len(_SIGNATURE)


def is_ours(content: bytes) -> bool:
    """Whether a file starts as a container does."""
    return content[8:SIGNATURE_END] == _SIGNATURE


def pack(document: Any, arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """The file's last 32 bytes, which are the tensor "sha256", are the hash of all the others."""
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = safetensors.numpy.save(
        tensors | {_CHECKSUM: np.frombuffer(_BLANK, np.uint8)},
        {_DOCUMENT: json.dumps(document, allow_nan=False, separators=(",", ":"))},
    )
    # safetensors lays tensors out from the widest type to the narrowest, and then by name.
    if not is_ours(content) or not content.endswith(_BLANK):
        raise RuntimeError("this version of safetensors lays files out in an unexpected order")
    body = memoryview(content)[: -len(_BLANK)]
    return b"".join([body, hashlib.sha256(body).digest()])


def unpack(content: bytes) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Nothing is parsed until the checksum has been found right."""
    if hashlib.sha256(memoryview(content)[: -len(_BLANK)]).digest() != content[-len(_BLANK) :]:
        raise ValueError("its checksum is wrong, so it is truncated or damaged")
    try:
        arrays = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        document = json.loads(header["__metadata__"][_DOCUMENT])
        del arrays[_CHECKSUM]
    except (safetensors.SafetensorError, KeyError, RecursionError) as error:
        raise ValueError(f"its header is unsound ({error})") from error
    return document, arrays
