"""Writing to the terminal, so that a user's names and labels are always just text."""

from __future__ import annotations

import sys
from typing import TextIO

INTERRUPTED = 130
"""The exit status by which shells know of a Ctrl-C."""


def printable(text: str) -> str:
    """With escape sequences, line breaks and the like spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str, stream: TextIO | None = None) -> None:
    """Write one line, by default to standard error."""
    stream = stream or sys.stderr
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)
    stream.flush()


def note(remark: str) -> None:
    say(f"note: {remark}")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
