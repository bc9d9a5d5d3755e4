"""Dates and times in their common forms, read as seconds since 1970 in UTC."""

from __future__ import annotations

import contextlib
import re
import zoneinfo
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, partial
from typing import Any, Literal, TypeAlias

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from ranvier.features.numbers import DAY, hour_of_day, read_numbers
from ranvier.features.table import TEXT, Cells
from ranvier.features.text import Parsed, read_quantities

DateOrder: TypeAlias = Literal["day_first", "month_first", "year_first"]

_EPOCH = datetime(1970, 1, 1)
_ISO = re.compile(r"\d{4}-(?:\d\d-|W)\d\d")
_PLAIN = re.compile(r"|[1-9]\d{3}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?")
_OFFSET = r"(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?"
_OFFSETS = {"Z": "+0", "UTC": "+0", "GMT": "+0", "CET": "+1", "CEST": "+2", "EDT": "-4"}
_OFFSETS |= {
    "EST": "-5",
    "CDT": "-5",
    "CST": "-6",
    "MDT": "-6",
    "MST": "-7",
    "PDT": "-7",
    "PST": "-8",
}
_TIME = re.compile(
    r"(?:,? (?:at )?|[T:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    rf"(?: ?(?P<half>[ap]m))?(?: ?(?P<zone>{_OFFSET}|{'|'.join(_OFFSETS)}))?(?= |$)",
    re.IGNORECASE,
)
_THREE_NUMBERS = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d?)")
_YEAR, _PART = r"(?P<year>1[89]\d\d|20\d\d)", r"(?:(?P<month>\d\d?)|Q(?P<quarter>[1-4]))"
_PERIODS = [re.compile(rf"{_YEAR}(?:[-/]| ?(?=Q)){_PART}"), re.compile(rf"{_PART}[-/ ]{_YEAR}")]
_WORD = re.compile(r"[a-z]+", re.IGNORECASE)
_MAY_BE_CODE = re.compile(r"\d{4}[-/]\d\d?|\d\d?[-.]\d\d?[-.]\d\d?")
"""Seasons, weeks, versions and sort codes look like this too."""


class _English(parser.parserinfo):  # type: ignore[misc]
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """By POSIX's rule. That of dateutil changes with today's date."""
        return year if year >= 100 or century_specified else year + (2000 if year < 69 else 1900)


_ENGLISH = _English()
_PARSER = parser.parser(_ENGLISH)


def parse_moment(text: str, order: DateOrder | None = None) -> datetime | None:
    """With the zone that the text gives, if any. Without an `order`, 01/02/2024 is not read."""
    if _ISO.match(text) and text[-1] not in "mM":
        with contextlib.suppress(ValueError):  # An hour of one digit, say, is read below.
            return datetime.fromisoformat(text)
    if (time := _TIME.search(text)) is None:
        return _parse_day(text, order)
    if (day := _parse_day(text[: time.start()] + text[time.end() :], order)) is None:
        return None
    hour, minute = int(hour_of_day(int(time["hour"]), time["half"])), int(time["minute"])
    seconds = timedelta(seconds=float((time["second"] or "0").replace(",", ".")))
    try:
        name = (time["zone"] or "").upper()
        zone = zone_named(_OFFSETS.get(name, name)) if name else None
        return day.replace(hour=hour, minute=minute, tzinfo=zone) + seconds
    except (ValueError, OverflowError):
        return None


@lru_cache(1 << 15)
def _parse_day(text: str, order: DateOrder | None) -> datetime | None:
    """Numbers alone are not left to dateutil, which swaps day and month from cell to cell."""
    with contextlib.suppress(ValueError, OverflowError):
        if numbers := _THREE_NUMBERS.fullmatch(text):
            first, mark, middle, last = numbers.groups()
            if len(first) == 4 or (order == "year_first" and len(last) < 4):
                year, month, day = first, middle, last
            elif mark == "." or order == "day_first":
                day, month, year = first, middle, last
            elif order == "month_first":
                month, day, year = first, middle, last
            else:
                return None
            if len(year) > 1:
                return datetime(
                    _ENGLISH.convertyear(int(year), len(year) > 2), int(month), int(day)
                )
        elif period := _PERIODS[0].fullmatch(text) or _PERIODS[1].fullmatch(text):
            start = period["month"] or 3 * int(period["quarter"]) - 2
            return datetime(int(period["year"]), int(start), 1)
        elif len(text) < 40 and ":" not in text and any(map(_ENGLISH.month, _WORD.findall(text))):
            found = _PARSER.parse(text, datetime.min, ignoretz=True)
            return found if found.year >= 1000 else None  # Or else the text has no year.
    return None


@lru_cache(1 << 8)
def zone_named(name: str) -> tzinfo:
    """From a name such as Europe/Oslo or an offset such as +02:00. Raises ValueError."""
    if offset := re.fullmatch(_OFFSET, name):
        size = timedelta(hours=int(offset["hours"]), minutes=int(offset["minutes"] or 0))
        return timezone(size if offset["sign"] == "+" else -size)
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError(f"the time zone {name!r} is not known") from None


def parse_date(text: str, order: DateOrder | None = None, zone: str | None = None) -> float | None:
    """A time that names no zone is in `zone`, or else in UTC."""
    if (moment := parse_moment(text, order)) is None:
        return None
    return moment.replace(tzinfo=moment.tzinfo or (zone_named(zone) if zone else UTC)).timestamp()


def read_dates(cells: Cells, order: DateOrder | None = None, zone: str | None = None) -> Parsed:
    if cells.dtype.kind == "M":
        seconds = (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return Parsed(_in_utc(seconds, zone), np.zeros(len(cells), bool))
    if cells.dtype.kind in "iuf":
        return read_numbers_as_dates(cells, zone)
    if cells.dtype == TEXT and all(map(_PLAIN.fullmatch, cells.tolist())):
        with contextlib.suppress(ValueError):  # NumPy reads these many times faster.
            return read_dates(cells.astype("datetime64[s]"), zone=zone)
    return read_quantities(cells, partial(parse_date, order=order, zone=zone))


def _in_utc(clock: NDArray[np.float64], zone: str | None) -> NDArray[np.float64]:
    """From the seconds that a clock in this zone shows. Clocks change on a quarter of an hour."""
    if zone is None:
        return clock
    quarters, places = np.unique(np.nan_to_num(clock).clip(-6e10, 2e11) // 900, return_inverse=True)
    offsets = [zone_named(zone).utcoffset(_EPOCH + timedelta(minutes=15 * q)) for q in quarters]
    return np.asarray(
        clock - np.array([each.total_seconds() if each else 0 for each in offsets])[places]
    )


def read_numbers_as_dates(cells: Cells, zone: str | None = None) -> Parsed:
    numbers, invalid = read_numbers(cells)
    with np.errstate(invalid="ignore", over="ignore"):
        seconds = seconds_of_numbers(numbers)
    if zone:  # Unix time is the same in every zone.
        seconds = np.where(np.isnan(_unix_time(numbers)), _in_utc(seconds, zone), seconds)
    return Parsed(seconds, invalid | (np.isnan(seconds) & ~np.isnan(numbers)))


def seconds_of_numbers(x: Any) -> Any:
    """A number's size says how it writes a date: as a spreadsheet's count of days, as 202201,
    20220127 or 20220127093000, or as Unix time. NaN for any other. The exports trace this."""
    has_time = (x >= 1.8e13) & (x < 2.2e13)
    digits = np.where(has_time, np.floor(x / 1e6), np.where(x < 1e6, 100 * x + 1, x))
    time = np.where(has_time, x % 1e6, 0.0)
    year, month, day = np.floor(digits / 1e4), np.floor(digits / 100) % 100, digits % 100
    before = _days_before(year, month)
    is_date = (year >= 1800) & ((year < 2200) | (year == 9999)) & (month >= 1) & (month <= 12)
    is_date = is_date & (day >= 1) & (before + day <= _days_before(year, month + 1)) & (x % 1 == 0)
    clock = 3600 * np.floor(time / 1e4) + 60 * (np.floor(time / 100) % 100) + time % 100
    serial = np.floor((x - 25_569) * DAY * 1000 + 0.5) / 1000
    others = np.where((x >= 3000) & (x < 100_000), serial, _unix_time(x))
    return np.where(is_date, (before + day - 1) * DAY + clock, others)


def _days_before(year: Any, month: Any) -> Any:
    """From 1970 to the first of a month. Years run from March, so that leap days end them."""
    years, months = np.where(month < 3, year - 1, year), (month + 9) % 12
    leap_days = np.floor(years / 4) - np.floor(years / 100) + np.floor(years / 400)
    return 365 * years + leap_days + np.floor((153 * months + 2) / 5) - 719_468


def _unix_time(x: Any) -> Any:
    """In seconds, or thousandths, millionths or billionths of one, from 1973 to 2128."""
    seconds = x * np.nan
    for ticks in (1.0, 1e3, 1e6, 1e9):
        seconds = np.where((x >= 1e8 * ticks) & (x < 5e9 * ticks), x / ticks, seconds)
    return seconds


def are_dates(sample: list[str]) -> bool:
    """Whether most of these values are dates, in one order or another."""
    dates, others = list[str](), list[str]()
    for text in sample:
        orders: tuple[DateOrder, ...] = ("day_first", "month_first", "year_first")
        (dates if any(parse_moment(text, order) for order in orders) else others).append(text)
    if all(map(_MAY_BE_CODE.fullmatch, dates)):
        are_seasons = all(
            text[:4].isdecimal() and text[5:] == f"{int(text[2:4]) + 1:02}" for text in dates
        )
        if are_seasons or any(map(_MAY_BE_CODE.fullmatch, others)):
            return False
    return len(dates) > len(others)


def has_years_first(sample: list[str]) -> bool:
    """In 22-01-27, the day is at the end that takes nearly all values up to 31."""
    matches = [m for text in sample if (m := _THREE_NUMBERS.match(text)) and len(m[1]) < 4]
    firsts, middles, lasts = ({int(match[part]) for match in matches} for part in (1, 3, 4))
    if not matches or max(middles) > 12 or not 0 < min(lasts) <= max(lasts) <= 31:
        return False
    return min(firsts) > 31 or (len(firsts) < 25 <= len(lasts) and max(lasts) >= 30)


def zone_shown(sample: list[str], order: DateOrder | None) -> str | None:
    """A zone that has each of the offsets written in these times, or else the commonest offset."""
    moments = [each for text in sample if (each := parse_moment(text, order)) and each.tzinfo]
    offsets = Counter(f"{each:%z}"[:5] for each in moments)
    if 2 * len(moments) <= len(sample) or offsets.keys() == {"+0000"}:
        return None
    for name in sorted(zoneinfo.available_timezones()) if len(offsets) > 1 else ():
        zone = zoneinfo.ZoneInfo(name)
        if "/" in name and all(m.astimezone(zone).utcoffset() == m.utcoffset() for m in moments):
            return name
    return offsets.most_common(1)[0][0]
