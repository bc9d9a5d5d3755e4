"""Writing to the terminal, so that a user's names and labels are always just text."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable
from typing import Any, TextIO

INTERRUPTED, PIPE_CLOSED = 130, 141
"""The exit statuses by which shells know of a Ctrl-C, and of a reader that has had enough."""


def printable(text: str) -> str:
    """With escape sequences, line breaks and the like spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str, stream: TextIO | None = None) -> None:
    """Write one line, by default to standard error."""
    stream = stream or sys.stderr
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)
    stream.flush()


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        say(line, sys.stdout)


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(_without_nan(result), indent=2), flush=True)


def _without_nan(value: Any) -> Any:
    """JSON has no word for it, or for infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def note(remark: str) -> None:
    say(f"note: {remark}")
