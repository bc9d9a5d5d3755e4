"""Numbers as people write them: 1,234.5 or 1.234,5, (12) or 12- for a loss, $3, 3kg or 1:30:00."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from ranvier.features.table import TEXT, Cells
from ranvier.features.text import MISSING_QUANTITY, FloatText, Parsed, holds, read_quantities

DecimalMark: TypeAlias = Literal[".", ","]

DAY = 86_400
EXACT_BELOW = 2**53
"""From here on, a float cannot tell whole numbers apart."""

CLOCK, STOPWATCH = "h:mm:ss", "[h:]mm:ss"
"""The units of seconds that are written these ways. They differ on 59:00."""

_SECONDS_IN = {CLOCK: 1, STOPWATCH: 1} | {
    name: seconds
    for seconds, names in {
        1: "s sec secs seconds",
        60: "min mins minutes",
        3600: "h hr hrs hours",
        DAY: "d day days",
    }.items()
    for name in names.split()
}
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?(?:,? |$))?(?:(?P<sign>[-+])?(?P<first>\d+):"
    r"(?:(?P<middle>[0-5]\d):)?(?P<last>[0-5]\d(?:\.\d+)?) ?(?P<half>[ap]m)?)?",
    re.IGNORECASE,
)


def hour_of_day(hour: float, half: str | None) -> float:
    """`half` is AM or PM, or None on a 24-hour clock."""
    return hour % 12 + 12 * (half.lower() == "pm") if half else hour


def parse_clock(text: str, unit: str = CLOCK) -> float | None:
    """Two parts are hours and minutes, as in a spreadsheet, unless a stopwatch wrote them."""
    if not text or (match := _CLOCK.fullmatch(text)) is None:
        return None
    parts = match.groupdict("0")
    first, last = hour_of_day(float(parts["first"]), match["half"]), float(parts["last"])
    if match["middle"]:
        seconds = 3600 * first + 60 * float(match["middle"]) + last
    else:
        seconds = (60 * first + last) * (1 if unit == STOPWATCH or "." in parts["last"] else 60)
    return DAY * float(parts["days"]) + (-seconds if match["sign"] == "-" else seconds)


def clock_shown(cells: Cells) -> str:
    """A stopwatch writes the hour only from the first on: 59:00, and then 1:01:00."""
    matches = [
        m for text in set(cells.tolist()) if (m := _CLOCK.fullmatch(text.strip())) and m["first"]
    ]
    short = [int(match["first"]) for match in matches if not match["middle"]]
    hours = [int(match["first"]) for match in matches if match["middle"]]
    if any("." in match["last"] and not match["middle"] for match in matches):
        return STOPWATCH
    if not short or not hours or any(match["half"] for match in matches):
        return CLOCK
    return (
        STOPWATCH
        if max(hours) < max(short) < 60 and (max(short) > 24 or min(hours) == 1)
        else CLOCK
    )


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    indian = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}|" * (decimal == ".")
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+|{indian}\d+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)


_GAPS = " '\N{RIGHT SINGLE QUOTATION MARK}"
_MINUS = "\N{MINUS SIGN}\N{EN DASH}"
_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", "," + _GAPS), ",": str.maketrans(",", ".", "." + _GAPS)}
_NEGATIVE = re.compile(rf"\((.+)\)|(.+)-|[{_MINUS}](.+)")
_CODE = re.compile(r"\n[^\S\n]*0\d+[^\S\n]*\n")
_LONG = re.compile(r"\n[^\S\n]*-?\d{16,}[^\S\n]*\n")

_CURRENCY = re.compile(
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₱₦฿]|Rs\.?|kr\.?|zł|"
    + "AED AUD BRL CAD CHF CNY CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KRW MXN MYR NGN NOK NZD PHP "
    "PLN RMB RUB SAR SEK SGD THB TRY TWD USD ZAR".replace(" ", "|")
)
_MEASURES = (
    "mg g kg lb lbs oz mm cm m km in ft mi m2 m3 sqft ml mL cl l cc ms y yr yrs mph kph km/h m/s "
    "W kW kWh V mAh Hz MHz GHz hp bhp rpm bpm kcal KB kB MB GB TB px"
)
_ATTACHED = {*_MEASURES.split(), *_SECONDS_IN}
"""Other letters that touch a whole number make a code of it, as in seat 12B."""
_AFFIXED = re.compile(
    rf"[-+({_MINUS}]?(?:(?P<before>{_CURRENCY.pattern}) *[-({_MINUS}]?)?"
    rf"(?P<digits>[\d.,{_GAPS}]*[\d.])\)?(?P<gap> ?)"
    rf"(?P<after>{_CURRENCY.pattern}|%|°\w?|[^\W\d][\w/]{{0,7}})?[-)]?"
)


def parse_number(text: str, decimal: DecimalMark = ".", unit: str = "") -> float | None:
    if unit in _SECONDS_IN and (seconds := parse_clock(text, unit)) is not None:
        return seconds / _SECONDS_IN[unit]
    if unit and unit in text:
        before, _, after = text.partition(unit)
        text = before.strip() + after.strip()
        if text == "-" and _CURRENCY.fullmatch(unit):  # Accounting formats show zero this way.
            return 0.0
    if negative := _NEGATIVE.fullmatch(text := text.strip()):
        text = "-" + "".join(negative.groups("")).strip()
    if not _NUMBER[decimal].fullmatch(text):
        return None
    return float(text.translate(_TO_PYTHON[decimal]))


def read_numbers(cells: Cells, decimal: DecimalMark = ".", unit: str = "") -> Parsed:
    none_invalid = np.zeros(len(cells), bool)
    if cells.dtype.kind in "iuf":
        return Parsed(cells.astype(np.float64), none_invalid)
    if cells.dtype.kind == "m":
        return Parsed(cells / np.timedelta64(_SECONDS_IN.get(unit, 1), "s"), none_invalid)
    # Most columns are plain, and `float` reads those many times faster. But it takes 1_2 for 12.
    if cells.dtype == TEXT and not holds(cells, "_" if decimal == "." else "_."):
        with contextlib.suppress(ValueError):
            texts = ["nan" if text in MISSING_QUANTITY else text for text in cells.tolist()]
            if decimal == ",":
                texts = [text.replace(",", ".") for text in texts]
            return Parsed(np.fromiter(map(float, texts), np.float64, len(texts)), none_invalid)
    if decimal == "," and FloatText in set(map(type, cells.tolist())):
        cells = np.array([c.replace(".", ",") if type(c) is FloatText else c for c in cells], TEXT)
    return read_quantities(cells, partial(parse_number, decimal=decimal, unit=unit))


def common_unit(sample: list[str]) -> str:
    """The currency or unit that most of these values carry, or nothing."""
    if 2 * sum(":" in text and parse_clock(text) is not None for text in sample) > len(sample):
        return CLOCK
    matches = list(filter(None, map(_AFFIXED.fullmatch, sample)))
    units = Counter((match["before"] or "", match["after"] or "") for match in matches)
    del units["", ""]
    if not units or all(affixes := max(units, key=units.__getitem__)):
        return ""
    unit = "".join(affixes)
    zeros = sum(text.replace(unit, "").strip() == "-" for text in sample)
    if 2 * (units[affixes] + zeros) <= len(sample):
        return ""
    if unit[0].isalpha() and not _CURRENCY.fullmatch(unit):
        touching = [m["digits"] for m in matches if m["after"] == unit and not m["gap"]]
        is_measure = unit in _ATTACHED or not all(map(str.isdecimal, touching))
        if 2 * len(touching) > units[affixes] and (len(units) > 1 or not is_measure):
            return ""
    return unit


def has_leading_zeros(cells: Cells) -> bool:
    """Whether a column holds whole numbers written like 00501, which are codes."""
    return bool(_CODE.search("\n".join(["", *cells.tolist(), ""])))


def has_long_integers(cells: Cells) -> bool:
    """Whether a text column holds whole numbers with more digits than a float is sure to keep."""
    return bool(_LONG.search("\n".join(["", *cells.tolist(), ""])))


def are_plain(cells: Cells) -> bool:
    """Whether each cell of a text column is missing, or a number that loses nothing as a float."""
    if holds(cells, ",") or read_numbers(cells[:100]).invalid.any():
        return False
    if read_numbers(cells).invalid.any():
        return False
    return not (has_leading_zeros(cells) or has_long_integers(cells))
