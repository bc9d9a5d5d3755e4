"""Making sure, before any work, that each output can be written and will replace no input."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ranvier.storage.files import STANDARD_INPUT, check_writable
from ranvier.storage.images import is_part_of


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """`outputs` are by the option that names each."""
    sources, seen = list(filter(None, inputs)), dict[str, str]()
    for option, path in outputs.items():
        if path is None:
            continue
        for source in sources if path.exists() else ():
            if (
                _is_behind(sys.stdin, path)
                if source == STANDARD_INPUT
                else is_part_of(path, source)
            ):
                raise ValueError(f"{option} {path} would overwrite an input: choose another name")
        if (other := seen.setdefault(os.path.realpath(path), option)) != option:
            raise ValueError(f"{other} and {option} name the same file")
        check_writable(path)
    for source in sources:
        if _is_behind(sys.stdout, source):
            raise ValueError(f"standard output goes to {source}, which is an input")


def _is_behind(stream: object, path: Path) -> bool:
    """Whether the shell has redirected the stream to or from this file."""
    with suppress(OSError, AttributeError):
        status = os.fstat(stream.fileno())  # type: ignore[attr-defined]
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, path.stat())
    return False
