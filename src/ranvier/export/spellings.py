"""The ways in which a category may be written, as tables. An export has no Unicode database."""

from __future__ import annotations

import string
import unicodedata
from typing import TypeAlias

from ranvier.features.schema import UNKNOWN, CategoryColumn, meaning_of
from ranvier.features.text import MISSING, text_of

Spellings: TypeAlias = tuple[dict[str, int], dict[str, int], dict[str, int]]
"""Codes by the text as it is, `respaced` and `folded`. The first table that has it decides."""

MISSING_MARKERS: Spellings = ({}, dict.fromkeys(sorted(MISSING), 1), {})
"""Gives 1 for a missing value, and 0 for anything else."""

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_ASCII_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)


def respaced(text: str) -> str:
    """With one space between words and none around them. A no-break space is a space."""
    return " ".join(filter(None, text.replace("\N{NO-BREAK SPACE}", " ").split(" ")))


def folded(text: str) -> str:
    return respaced(text).translate(_ASCII_LOWER)


def spellings_of(column: CategoryColumn) -> Spellings:
    """Tables that agree with `column.code_of` on all the spellings that are likely."""
    known = dict.fromkeys([*column.categories, *sorted(MISSING)])
    cased = [case(text) for text in column.categories for case in (str.lower, str.upper, str.title)]
    texts = [*known, *cased, *(t.rstrip(".") + end for t in column.categories for end in ("", "."))]
    texts += [unicodedata.normalize("NFD", text) for text in texts if not text.isascii()]
    texts += ["true", "false"]
    codes = {text: column.code_of(text) for each in texts for text in (each, respaced(each))}
    # A frame holds the code 007 as 7 or 7.0, and true as 1, and a caller makes text of that.
    for number in [0.0, 1.0, *map(meaning_of, column.categories)]:
        if isinstance(number, float):
            codes |= {text: column.code_of(text) for text in (str(number), text_of(number))}

    by_folded = {}
    for text in codes:
        # A spelling that is not itself a category shows what all the others in its case get.
        key = folded(text)
        others = [each for each in (key, key.translate(_ASCII_UPPER)) if each not in known]
        if code := column.code_of((others or [key])[0]):
            by_folded[key] = code
    by_respaced = {
        text: code
        for text, code in codes.items()
        if text == respaced(text) and code != by_folded.get(folded(text), UNKNOWN)
    }
    usual = {"", *column.categories}  # These are found soonest, whatever the other tables hold.
    by_text = {
        text: code
        for text, code in codes.items()
        if text in usual
        or code != by_respaced.get(respaced(text), by_folded.get(folded(text), UNKNOWN))
    }
    return by_text, by_respaced, by_folded
