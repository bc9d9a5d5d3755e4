"""Dates and times in their common spellings, read as seconds since 1970."""

from __future__ import annotations

import contextlib
import re
from datetime import UTC, datetime
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from ranvier.features.numbers import hour_of_day
from ranvier.features.table import TEXT, Cells
from ranvier.features.text import Parsed, read_quantities

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
DateOrder: TypeAlias = Literal["day_first", "month_first"]

_TIME = (
    r"(?:,?[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?)?"
)
_YEAR, _MONTH = r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_PLAIN_TO_ALL = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    rf"{_DAY}[- ]{_MONTH}[-, ] ?{_YEAR}",
    rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})",
]
_SPELLINGS = {
    order: [re.compile(date + _TIME, re.IGNORECASE) for date in (own, *_PLAIN_TO_ALL)]
    for order, own in (
        ("day_first", rf"(?P<day>\d\d?)(?:/|-(?=\d+-\d{{4}}))(?P<month>\d\d?)[/-]{_YEAR}"),
        ("month_first", rf"(?P<month>\d\d?)(?:/|-(?=\d+-\d{{4}}))(?P<day>\d\d?)[/-]{_YEAR}"),
    )
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_PLAIN = re.compile(r"|[1-9]\d{3}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?")


def parse_date(text: str, order: DateOrder | None = None) -> float | None:
    """Without an `order`, 01/02/2024 is not read. A time without a zone is taken as UTC."""
    spellings = _SPELLINGS[order] if order else _SPELLINGS["day_first"][1:]
    try:
        if _ISO.match(text) and text[-1] not in "mM":
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        pass  # An hour of one digit, say, which the patterns below allow.
    match = next(filter(None, (spelling.fullmatch(text) for spelling in spellings)), None)
    if match is None:
        return None
    parts = match.groupdict("0")
    year, hour = int(parts["year"]), int(hour_of_day(int(parts["hour"]), match["half"]))
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900  # POSIX's rule.
    try:
        month = _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
        moment = datetime(year, month, int(parts["day"]), hour, int(parts["minute"]), tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp() + float(parts["second"])


def read_dates(cells: Cells, order: DateOrder | None = None) -> Parsed:
    if cells.dtype.kind == "M":
        seconds = (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return Parsed(seconds, np.zeros(len(cells), bool))
    if cells.dtype == TEXT and all(map(_PLAIN.fullmatch, cells.tolist())):
        with contextlib.suppress(ValueError):  # NumPy reads these many times faster.
            return read_dates(cells.astype("datetime64[s]"))
    return read_quantities(cells, partial(parse_date, order=order))
