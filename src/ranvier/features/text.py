"""What a cell's text means, as far as all kinds of column agree: padding and missing markers."""

from __future__ import annotations

import itertools
import math
import unicodedata
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranvier.features.table import TEXT, Cells, Table

NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"

_SPREADSHEET_ERRORS = {"#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"}
    | _SPREADSHEET_ERRORS
)
"""What marks a missing value in any column."""

MISSING_QUANTITY = MISSING | {"-", "--", "\N{EM DASH}", "."}
"""What marks one among numbers or dates, in any letter case."""

_MISSING_FOLDED = {marker.casefold() for marker in MISSING_QUANTITY}
_TOTALS = ("total", "totals", "grand total", "sum")


class Parsed(NamedTuple):
    """A column read as quantities."""

    values: NDArray[np.float64]
    """NaN where a cell is missing or invalid."""
    invalid: NDArray[np.bool_]
    """The cells that hold something else."""


class FloatText(str):
    """A float in a column of text. Its point marks decimals, whatever the other cells' does."""

    __slots__ = ()


def tidy(text: str) -> str:
    """Without padding, and with each space and accented letter spelled one way."""
    return unicodedata.normalize("NFC", text).replace(NO_BREAK_SPACE, " ").strip().strip("\0")


def text_of(cell: object) -> str:
    """A cell of any type, as a CSV file would have it."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell)) if cell.is_integer() else FloatText(cell)
    return "" if cell is None else str(cell)


def category_of(cell: object, markers: Collection[str] = MISSING) -> str:
    """The category for which a cell stands. All missing values share the empty one."""
    text = tidy(text_of(cell))
    if text.lower() in ("true", "false"):
        return text.lower()
    return "" if text in markers else text


def factorise(cells: Cells) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct cells, and for each row the index of its own among them."""
    if cells.dtype != TEXT:
        distinct, indices = np.unique(cells, return_inverse=True)
        if cells.dtype.kind in "mM":  # Finer units would come as bare counts.
            distinct = distinct.astype(f"{cells.dtype.kind}8[us]")
        return distinct.tolist(), indices
    texts = cells.tolist()  # Hashing text is several times faster than sorting it.
    places = dict(zip(dict.fromkeys(texts), itertools.count(), strict=False))
    return list(places), np.fromiter(map(places.__getitem__, texts), np.intp, len(texts))


def read_quantities(cells: Cells, parse: Callable[[str], float | None]) -> Parsed:
    """Parse each distinct cell once. `parse` gives None for text that it cannot read."""
    distinct, indices = factorise(cells)
    texts = (unicodedata.normalize("NFKC", tidy(str(cell))) for cell in distinct)
    parsed = [math.nan if text.casefold() in _MISSING_FOLDED else parse(text) for text in texts]
    invalid = np.array([value is None for value in parsed], bool)
    return Parsed(np.array(parsed, np.float64)[indices], invalid[indices])


def ends_in_totals(table: Table) -> bool:
    """Whether the last row starts with a word like "Total", as no other row does."""
    cells = next((c for c in table.columns.values() if text_of(c[-1:].tolist()[0])), None)
    if cells is None or str(cells[-1]).casefold().rstrip(":") not in _TOTALS:
        return False
    return not np.any(cells[:-1] == cells[-1])


def holds(cells: Cells, characters: str) -> bool:
    """Whether any cell of a text column has one of these characters."""
    return any(map("".join(cells.tolist()).__contains__, characters))


def sample_of(cells: Cells, size: int = 200) -> list[str]:
    """Some of a text column's values, from all along it, on which to try spellings cheaply."""
    filled = cells[cells != ""]
    texts = filled[:: max(1, len(filled) // size)].tolist()
    tidied = (unicodedata.normalize("NFKC", tidy(text)) for text in texts)
    return [text for text in tidied if text.casefold() not in _MISSING_FOLDED]
