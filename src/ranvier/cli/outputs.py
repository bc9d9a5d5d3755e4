"""Making sure, before any work, that each output can be written and will destroy nothing."""

from __future__ import annotations

import itertools
import os
import re
import stat
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ranvier.serialization.container import is_ours
from ranvier.storage.files import STANDARD_INPUT, check_writable
from ranvier.storage.images import is_part_of
from ranvier.storage.tables import SUFFIXES

_BYTES_TO_RECOGNISE = 1 << 20


class Kind(NamedTuple):
    """What a command writes. It replaces only a file of the same kind."""

    name: str
    suffixes: tuple[str, ...]
    start: bytes
    """A pattern for how such a file begins."""


MODEL = Kind(
    "a model", (".ranvier",), rb'.{8}\{"__metadata__":\{"ranvier":"(?!\{\\"model\\":\\"checkpoint)'
)
CHECKPOINT = Kind("a checkpoint", (), b"")  # The fit reads an existing one, and so judges it.
_ENDING = rb'(_[^,"\r\n]*+|_(?:[^"]|"")*+")'
_FIRST = rb'(prediction|"?prediction%b,"?prediction%b)' % (_ENDING, _ENDING)
_FURTHER = rb',"?(prediction|probability|lower|upper|quantile|reason|contribution)%b?' % _ENDING
PREDICTIONS = Kind("CSV of predictions", (".csv",), rb"([^\n]*,)?%b(%b)*\r?$" % (_FIRST, _FURTHER))
"""Its header has any kept columns, and then only those that `predict` makes."""
REPORT = Kind("a report", (".html", ".htm"), rb"<!DOCTYPE html>.{,400}default-src 'none'; img-src")
EXPORTS = {
    ".onnx": Kind("an ONNX export", (".onnx",), rb"\x08.\x12\x07ranvier"),
    ".c": Kind("a C export", (".c",), rb"/\* Written by ranvier"),
}
_FORMATS = {
    *(each for kind in (MODEL, PREDICTIONS, REPORT, *EXPORTS.values()) for each in kind.suffixes),
    *SUFFIXES,
    ".pdf",
}
"""Suffixes that promise a format. Any other name suits any kind of output."""


def check_outputs(
    outputs: Mapping[str, tuple[Path | None, Kind]], inputs: Iterable[Path | None]
) -> None:
    """`outputs` are by the option that names each."""
    sources, seen = list(filter(None, inputs)), dict[str, str]()
    for option, (path, kind) in outputs.items():
        if path is None:
            continue
        if path.exists() and any(_holds(source, path) for source in sources):
            raise ValueError(f"{option} {path} would overwrite an input: choose another name")
        if (other := seen.setdefault(os.path.realpath(path), option)) != option:
            raise ValueError(f"{other} and {option} name the same file")
        check_writable(path)
        if not may_replace(path, kind):
            raise ValueError(
                f"{option} {path} would overwrite a file that is not {kind.name}: choose another "
                "name, or delete it first"
            )
        if path.suffix.lower() in _FORMATS.difference(kind.suffixes):
            raise ValueError(f"{option} {path} would hold {kind.name}: choose another suffix")
    for source in sources:
        if _is_behind(sys.stdout, source):
            raise ValueError(f"standard output goes to {source}, which is an input")


def may_replace(path: Path, kind: Kind) -> bool:
    if not path.exists():
        return True
    with path.open("rb") as file:
        start = file.read(_BYTES_TO_RECOGNISE)
    if kind is MODEL and path.suffix in kind.suffixes and not is_ours(start):
        return True  # Nothing else has that suffix, so it is a model whose start is damaged.
    return not start or bool(re.match(kind.start, start, re.DOTALL | re.MULTILINE))


def free_name(path: Path, word: str) -> Path:
    """The path if nothing is there, or else one beside it that has `word` before its suffix."""
    if not path.exists() or not path.stat().st_size:
        return path
    endings = itertools.chain([""], map("-{}".format, itertools.count(2)))
    names = (path.with_name(f"{path.stem}.{word}{ending}{path.suffix}") for ending in endings)
    return next(name for name in names if not os.path.lexists(name))


def _holds(source: Path, path: Path) -> bool:
    return _is_behind(sys.stdin, path) if source == STANDARD_INPUT else is_part_of(path, source)


def _is_behind(stream: object, path: Path) -> bool:
    """Whether the shell has redirected the stream to or from this file."""
    with suppress(OSError, AttributeError):
        status = os.fstat(stream.fileno())  # type: ignore[attr-defined]
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, path.stat())
    return False
