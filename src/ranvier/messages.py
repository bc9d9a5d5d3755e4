"""Errors and notes, in which an argument's name is data that each interface spells its own way."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

Note: TypeAlias = Callable[[str], object]
"""Is told of each decision or doubt that the user might not expect."""

_SHORT = reprlib.Repr()
_SHORT.maxstring = 60
_OWNERS = {
    **dict.fromkeys(("categorical", "decimal", "date_order"), "Hints({})"),
    **dict.fromkeys(
        ("header", "sheet", "delimiter", "encoding", "image_size", "drop"), "DataFile(path, {})"
    ),
}
"""The arguments that belong to no estimator."""


class InvalidArgumentError(ValueError, TypeError):
    """An argument has the wrong type or value, or does not go with another."""


class Argument(NamedTuple):
    """A mention of an argument by its name in Python, and perhaps of a value for it."""

    name: str
    value: object = ...
    text: str = ""
    """How Python words it, if not in the usual way."""

    def __str__(self) -> str:
        if self.text:
            return self.text
        if self.value is ... and self.name not in _OWNERS:
            return self.name
        value = "..." if self.value is ... else repr(self.value)
        return _OWNERS.get(self.name, "{}").format(f"{self.name}={value}")


class PythonOnly(str):
    """A part of a `Message` that other interfaces leave out, such as "None, or"."""


class Message(str):
    """Text for an error or a note. As a string it is in Python's terms.

    Its parts are text, arguments, other messages, and errors, which stand for their messages.
    """

    parts: tuple[object, ...]

    def __new__(cls, *parts: object) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message


def spelled(part: object, spell: Callable[[Argument], str]) -> str:
    """A message or an error, with each argument as `spell` writes it."""
    if isinstance(part, BaseException) and part.args and isinstance(part.args[0], Message):
        part = part.args[0]
    if isinstance(part, Message):
        return "".join(spelled(each, spell) for each in part.parts)
    if isinstance(part, PythonOnly):
        return ""
    return spell(part) if isinstance(part, Argument) else str(part)


def ignore(news: object) -> None:
    """For a `Note`, or any other report that nobody listens to."""


def quote(value: object) -> str:
    """A user's name or cell, for a message: short, on one line, with control characters escaped."""
    return _SHORT.repr(value.item() if isinstance(value, np.generic) else value)


def quote_some(values: Sequence[object], most: int = 12) -> str:
    return ", ".join([*map(quote, values[:most]), *["..."] * (len(values) > most)])


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shortened(value: object, most: int = 40) -> str:
    """On one line, with control characters spelled out. Names often differ only in their ends."""
    text = str(value)
    if len(text) > most:
        head = 2 * most // 3 - 1
        text = text[:head] + "\N{HORIZONTAL ELLIPSIS}" + text[head + 1 - most :]
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def number(value: float, digits: int = 4) -> str:
    """With so many digits, or all those before the point."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e10 else f"{value:,.{digits}g}"


def cell_text(value: object) -> str:
    """A number, a date or some text from a user's table, to be shown."""
    if isinstance(value, float | np.floating) and value == value:
        return number(float(value), digits=6)
    if value is None or value != value or value == "":
        return "missing"
    return shortened(str(value).removesuffix(" 00:00:00"), 24)


def listed(words: Sequence[object], most: int, between: str = ", ") -> str:
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return between.join(map(str, words[:most])) + rest
