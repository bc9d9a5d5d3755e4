"""Times of day and durations, such as 9:30 PM or 37:10:05, read as seconds."""

from __future__ import annotations

import re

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
