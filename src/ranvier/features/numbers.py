"""Numbers as people write them: 1,234.5 or 1.234,5, (12) or 12- for a loss, $3 or 3 kg."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from ranvier.features.table import TEXT, Cells
from ranvier.features.text import MISSING_QUANTITY, Parsed, holds, read_quantities

DecimalMark: TypeAlias = Literal[".", ","]

CLOCK = "h:mm:ss"
"""The unit of a column of numbers that are written this way."""

_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? )?(?P<sign>[-+])?"
    r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?",
    re.IGNORECASE,
)


def hour_of_day(hour: float, half: str | None) -> float:
    """`half` is AM or PM, or None on a 24-hour clock."""
    return hour % 12 + 12 * (half.lower() == "pm") if half else hour


def parse_clock(text: str) -> float | None:
    """Two parts are hours and minutes, as in a spreadsheet."""
    if (match := _CLOCK.fullmatch(text)) is None:
        return None
    parts = match.groupdict("0")
    hours = hour_of_day(float(parts["hours"]), match["half"])
    seconds = 3600 * hours + 60 * float(parts["minutes"]) + float(parts["seconds"])
    return 86_400 * float(parts["days"]) + (-seconds if match["sign"] == "-" else seconds)


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|\d+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-|\N{MINUS SIGN}(.+)")
_CODE = re.compile(r"\n[^\S\n]*0\d+[^\S\n]*\n")
_WITH_UNIT = re.compile(
    r"[-+(]?(?:([$€£¥₹]) ?-?[\d.,' ]+\)?|[\d.,' ]+?(?: ?([$€£¥₹%]|°\w?)| ([^\W\d][\w/]{0,7})))"
)


def parse_number(text: str, decimal: DecimalMark = ".", unit: str = "") -> float | None:
    if unit == CLOCK and (seconds := parse_clock(text)) is not None:
        return seconds
    if unit:
        text = text.replace(f"{unit} ", "", 1) if f"{unit} " in text else text.replace(unit, "", 1)
    if negative := _NEGATIVE.fullmatch(text := text.strip()):
        text = "-" + "".join(negative.groups(""))
    if not _NUMBER[decimal].fullmatch(text):
        return None
    return float(text.translate(_TO_PYTHON[decimal]))


def read_numbers(cells: Cells, decimal: DecimalMark = ".", unit: str = "") -> Parsed:
    none_invalid = np.zeros(len(cells), bool)
    if cells.dtype.kind in "iuf":
        return Parsed(cells.astype(np.float64), none_invalid)
    # Most columns are plain, and `float` reads those many times faster. But it takes 1_2 for 12.
    if cells.dtype == TEXT and not holds(cells, "_" if decimal == "." else "_."):
        with contextlib.suppress(ValueError):
            texts = ["nan" if text in MISSING_QUANTITY else text for text in cells.tolist()]
            if decimal == ",":
                texts = [text.replace(",", ".") for text in texts]
            return Parsed(np.fromiter(map(float, texts), np.float64, len(texts)), none_invalid)
    return read_quantities(cells, partial(parse_number, decimal=decimal, unit=unit))


def common_unit(sample: list[str]) -> str:
    """The currency sign or unit that most of these values carry, or nothing."""
    if 2 * sum(parse_clock(text) is not None for text in sample) > len(sample):
        return CLOCK
    matches = filter(None, map(_WITH_UNIT.fullmatch, sample))
    units = Counter("".join(match.groups("")) for match in matches)
    return next((unit for unit, count in units.items() if 2 * count > len(sample)), "")


def has_leading_zeros(cells: Cells) -> bool:
    """Whether a column holds whole numbers written like 00501, which are codes and not amounts."""
    return bool(_CODE.search("\n".join(["", *cells.tolist(), ""])))


def are_plain(cells: Cells) -> bool:
    """Whether each cell of a text column is missing, or a number with no comma or leading zero."""
    if holds(cells, ",") or read_numbers(cells[:100]).invalid.any():
        return False
    return not (read_numbers(cells).invalid.any() or has_leading_zeros(cells))
