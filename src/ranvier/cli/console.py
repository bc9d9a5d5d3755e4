"""The process's side of a command: its standard streams and its signals.

A user's names and labels are always written as plain text.
"""

from __future__ import annotations

import errno
import json
import math
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from ranvier.cli.options import in_options

PIPE_CLOSED = 141
"""The exit status by which shells know of a reader that has had enough."""


def printable(text: str) -> str:
    """With escape sequences, line breaks and the like spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str, stream: TextIO | None = None) -> None:
    """Write one line, by default to standard error."""
    stream = stream or sys.stderr
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)
    stream.flush()


def note(remark: object) -> None:
    say(f"note: {in_options(remark)}")


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        with standard_output() as stream:
            say(line, stream)


def show_json(result: dict[str, Any]) -> None:
    with standard_output() as stream:
        print(json.dumps(_without_nan(result), indent=2), file=stream)


def _without_nan(value: Any) -> Any:
    """JSON has no word for it, or for infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def standard_output() -> Iterator[TextIO]:
    """For writing to. A reader that has left is a `BrokenPipeError`, though Windows says EINVAL."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        if error.errno == errno.EINVAL:
            raise BrokenPipeError from error
        raise


def _discard(stream: TextIO) -> None:
    """Python flushes the stream once more at exit, and would then fail again."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class LossyStream:
    """For notes and progress, so that work goes on when their reader or terminal has gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            _discard(self._stream)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. Like Ctrl-C, it ends a fit with the model so far."""


class Signals:
    """Within `with`, a signal to stop is raised as an error, so that files are cleaned up."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) not in (signal.SIG_IGN, None):  # As by nohup.
                self._handlers[number] = signal.signal(number, self._raise)

    def __exit__(self, *error: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _raise(self, number: int, frame: object) -> None:
        self.received.append(number)
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        if len(self.received) == 1:  # `timeout` and closing terminals send theirs twice.
            raise Terminated

    @property
    def exit_status(self) -> int:
        return 128 + (self.received or [signal.SIGINT])[0]
