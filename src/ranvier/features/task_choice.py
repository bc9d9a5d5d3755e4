"""Whether a target of numbers holds classes or amounts, as its owner would expect."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Task: TypeAlias = Literal["classification", "regression"]

MOST_NUMBERS_AS_CLASSES = 20
"""More whole numbers than this are amounts, unless the column's name says otherwise."""

_CLASS_WORDS = (
    "category class cluster code digit genre group id kind label segment species status type"
)
_AMOUNT_WORDS = (
    "age amount count cnt days hours months n num number points price qty quality quantity rank "
    "rating score stars total weeks years"
)


class Choice(NamedTuple):
    task: Task
    reason: str
    """Empty where there is no doubt."""


def choose_task(name: str, numbers: NDArray[np.float64]) -> Choice:
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) <= 2:
        return Choice("classification", "")
    if np.any(values % 1):
        return Choice("regression", "")
    if len(values) > len(numbers) / 3:
        return Choice("regression", "its whole numbers seldom repeat")
    # The last word counts most: a class_count is a count, and an age_group a group.
    for word in reversed(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)):
        forms = {word.lower(), word.lower().removesuffix("s")}
        if forms.intersection(_CLASS_WORDS.split()):
            return Choice("classification", "its name suggests that its whole numbers are codes")
        if forms.intersection(_AMOUNT_WORDS.split()):
            return Choice("regression", "its name suggests that its whole numbers are amounts")
    if len(values) > MOST_NUMBERS_AS_CLASSES:
        return Choice("regression", f"it holds {len(values):,} different whole numbers")
    if _has_one_peak(values, counts):
        return Choice(
            "regression", "its whole numbers thin out from a peak, as ratings and counts do"
        )
    return Choice("classification", "it holds a few whole numbers that show no order")


def _has_one_peak(values: NDArray[np.float64], counts: NDArray[np.intp]) -> bool:
    """The codes of classes are common or rare in no particular order."""
    if len(values) < 5 or values[-1] - values[0] > 2 * len(values):
        return False
    # On this scale, chance moves any count by about 1.
    heights, peak = 2 * np.sqrt(counts), int(counts.argmax())
    slopes = (heights[peak:], heights[peak::-1])
    falls = all(np.all(slope - np.minimum.accumulate(slope) < 3) for slope in slopes)
    return bool(falls and counts[peak] >= 4 * min(counts[0], counts[-1]) and np.ptp(heights) > 6)
