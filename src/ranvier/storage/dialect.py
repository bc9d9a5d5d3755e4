"""Splitting a piece of delimited text into cells, with DuckDB."""

from __future__ import annotations

import re
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray

from ranvier.features.table import Cells
from ranvier.features.text import MISSING_QUANTITY
from ranvier.storage.database import file_literal, literal, run
from ranvier.storage.layout import ROWS_SEARCHED_FOR_HEADER
from ranvier.storage.source import check_width

# Titles have fewer cells than the table, so short rows are padded. No line is a comment, since a
# row may start with #N/A; and an apostrophe is not a quote.
_RULES = """null_padding = true, parallel = false, hive_partitioning = false, comment = '',
    quote = '"'"""
_LAST_LINE = "end of the piece"
"""Added to each piece: after a quote that is left open, DuckDB may drop the rest without a word."""

_BUFFER = 1 << 23
_MISREAD = ("_", "+-", "(")
"""DuckDB takes 1_2, +-1 and nan(1) for numbers."""


class Piece(NamedTuple):
    columns: list[Cells]
    blank: NDArray[np.bool_]


@dataclass(frozen=True)
class Dialect:
    database: duckdb.DuckDBPyConnection
    scratch: Path
    delimiter: str
    escape: str
    width: int

    @classmethod
    def sniff(
        cls, database: duckdb.DuckDBPyConnection, scratch: Path, text: str, origin: str
    ) -> Dialect:
        lines = text.split("\n", ROWS_SEARCHED_FOR_HEADER)[:-1]
        usual_line = sorted(lines or [text], key=len)[len(lines) // 2]
        # Sniffing a vast number of columns would take minutes.
        check_width(max(map(re.sub(r'"[^"]*"', "", usual_line).count, ",;\t|")) + 1, origin)
        other = _delimiter_between_decimal_commas(lines)
        with _as_file(text, scratch) as file:
            found = run(
                database,
                f"SELECT Delimiter, Escape, len(Columns) FROM sniff_csv({file}, {_RULES}, "
                "all_varchar = true, ignore_errors = true"
                + (f", delim = {literal(other)})" if other else ")"),
            )
        delimiter, escape, width = (column[0] for column in found)
        check_width(width, origin)
        # One more column, since later rows may end in a delimiter.
        return cls(database, scratch, delimiter, escape if len(escape) == 1 else '"', width + 1)

    def split(self, text: str, numbers: Collection[int] = ()) -> Piece | None:
        """None if the text ends within quotes.

        The columns at the places in `numbers` come as floats, unless they have an odd cell.
        """
        if self.width == 2:  # In a lone column an empty line is a cell, but DuckDB would skip it.
            text = re.sub(r"(?m)^\n", " \n", text)
        texts = [place for place in range(self.width) if place not in numbers]
        cells = ", ".join(f"c{place}" for place in range(self.width))
        is_blank = f"CASE WHEN trim(c0) <> '' THEN false ELSE trim(concat({cells})) = '' END"
        marks = [f"c0 IS NOT DISTINCT FROM '{_LAST_LINE}'", is_blank]
        casts = _as_numbers(numbers, text)
        with _as_file(text, self.scratch) as file:
            try:
                is_last, blank, *found = self._select(marks + casts + _as_text(texts), file)
            except duckdb.Error as error:
                if "unterminated quote" in str(error):
                    return None
                raise
            if not len(is_last) or not is_last[-1]:
                return None
            columns = {p: c[:-1] for p, c in zip([*numbers, *texts], found, strict=True)}
            if odd := [place for place in numbers if np.ma.is_masked(columns[place])]:
                for place, written in zip(odd, self._select(_as_text(odd), file), strict=True):
                    columns[place] = _with_missing(columns[place], written[:-1])
        return Piece([np.asarray(columns[place]) for place in range(self.width)], blank[:-1])

    def _select(self, expressions: list[str], file: str) -> list[Cells]:
        named = ", ".join(f"{each} AS r{place}" for place, each in enumerate(expressions))
        columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(self.width))
        return run(
            self.database,
            # The optimiser gains nothing here, and takes seconds over a thousand columns.
            "PRAGMA disable_optimizer;"
            f"SELECT {named} FROM read_csv({file}, {_RULES}, auto_detect = false, header = false, "
            f"delim = {literal(self.delimiter)}, escape = {literal(self.escape)}, "
            f"columns = {{{columns}}}, buffer_size = {_BUFFER})",
        )


def _as_numbers(places: Collection[int], text: str) -> list[str]:
    """NaN for an empty cell, and NULL for any other that is no plain number, such as 007."""
    # Each test takes time, and so is made only if this text could fail it.
    tests = [f"contains({{0}}, '{part}')" for part in _MISREAD if part[0] in text]
    tests.append(("ltrim({0})" if " " in text else "{0}") + " BETWEEN '00' AND '0:'")
    cast = "TRY_CAST(coalesce({0}, 'nan') AS DOUBLE)"
    expression = f"CASE WHEN {' OR '.join(tests)} THEN NULL ELSE {cast} END"
    return [expression.format(f"c{place}") for place in places]


def _with_missing(numbers: Any, written: Cells) -> Cells:
    """The numbers, if each cell that DuckDB could not read marks a missing one; or the text."""
    is_sound = MISSING_QUANTITY.issuperset(written[numbers.mask])
    return np.asarray(numbers.filled(np.nan)) if is_sound else written


def _as_text(places: list[int]) -> list[str]:
    return [f"coalesce(trim(c{place}), '')" for place in places]


@contextmanager
def _as_file(text: str, scratch: Path) -> Iterator[str]:
    path = scratch / f"{secrets.token_hex(8)}.csv"
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines([text, "" if text.endswith("\n") else "\n", _LAST_LINE, "\n"])
        yield file_literal(path)
    except OSError as error:  # A failed write names no file.
        remedy = "Pieces of CSV pass through this folder, or through the one that TMPDIR names"
        raise OSError(error.errno, f"{error.strerror}. {remedy}", str(scratch.parent)) from error
    finally:
        path.unlink(missing_ok=True)


def _delimiter_between_decimal_commas(lines: list[str]) -> str | None:
    """Below a title, DuckDB takes rows like 1,5;2,5 for three cells, since that gives it more."""
    lines = [line for line in lines if "," in line]
    numeric = [line for line in lines if not re.search(r"(?<!\d),|,(?!\d)", line)]
    return next((d for d in ";\t" if 2 * sum(d in line for line in numeric) > len(lines)), None)
