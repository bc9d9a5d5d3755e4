"""Tables in CSV and TSV files. Cells stay text here: `features` decides what they mean."""

from __future__ import annotations

import io
import itertools
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranvier.features.table import TEXT, Table, check_distinct, quote
from ranvier.features.text import tidy
from ranvier.storage.files import open_input

MAX_COLUMNS = 10_000

_ROWS_SEARCHED_FOR_HEADER = 100
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}
# Titles have fewer cells than the table, so short rows are padded. No line is a comment, since a
# row may start with #N/A; and an apostrophe is not a quote.
_FILE = """$path, null_padding = true, parallel = false, comment = '',
    quote = '"'"""
_LAST_LINE = "end of the table"
"""Added to each file: after a quote that never closes, DuckDB may drop the rest without a word."""


class EncodingError(ValueError):
    """A file's bytes are not text in the encoding that was given."""


def read_table(path: str | os.PathLike[str], encoding: str = "utf-8") -> Table:
    """Read a delimited text file, which is gzipped if its name ends in .gz.

    Blank rows, anything above the header, and columns with neither name nor values are left out.
    """
    import duckdb  # Slow to import.

    path = Path(path)
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_OFFLINE) as database:
        plain = Path(folder, "table.csv")
        _copy_as_plain_text(path, plain, encoding)
        try:
            database.execute("SET enable_progress_bar = false")
            dialect = _sniff(database, plain, path)
            grid = _cells(database, dialect)
        except duckdb.Error as error:
            raise ValueError(f"cannot read {path} as a table: {_cause(error)}") from error
    if not len(grid) or grid[-1, 0] != _LAST_LINE:
        raise ValueError(f"{path} has a quote that never closes, near line {len(grid) + 1}")
    return _below_header(grid[:-1], dialect["delimiter"], path)


def _copy_as_plain_text(source: Path, copy: Path, encoding: str) -> None:
    """DuckDB knows few encodings, skips gzip's checksum, and wants all line ends alike."""
    with (
        open_input(source) as file,
        io.TextIOWrapper(file, encoding) as text,
        copy.open("w", encoding="utf-8", newline="") as out,
    ):
        try:
            shutil.copyfileobj(text, out)
        except UnicodeError as error:
            raise EncodingError(f"{source} is not {encoding} text") from error
        out.write(f"\n{_LAST_LINE}\n")


def _sniff(database: Any, plain: Path, path: Path) -> dict[str, Any]:
    def ask(setting: str = "") -> Any:
        return database.execute(
            f"SELECT Delimiter, Escape, len(Columns) FROM sniff_csv({_FILE}, all_varchar = true, "
            f"ignore_errors = true{setting})",
            {"path": str(plain)},
        ).fetchone()

    delimiter, escape, width = ask()
    if delimiter == "," and (other := _delimiter_between_decimal_commas(plain)):
        delimiter, escape, width = ask(f", delim = '{other}'")
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    return {
        "path": str(plain),
        "delimiter": delimiter,
        "escape": escape if len(escape) == 1 else '"',
        # Only the start of the file was sniffed: later rows may end in a delimiter.
        "columns": {f"c{place}": "VARCHAR" for place in range(width + 1)},
    }


def _delimiter_between_decimal_commas(plain: Path) -> str | None:
    """Below a title, DuckDB takes rows like 1,5;2,5 for three cells, since that gives it more."""
    with plain.open(encoding="utf-8") as file:
        lines = [line for line in itertools.islice(file, _ROWS_SEARCHED_FOR_HEADER) if "," in line]
    numeric = [line for line in lines if not re.search(r"(?<!\d),|,(?!\d)", line)]
    return next((d for d in ";\t" if 2 * sum(d in line for line in numeric) > len(lines)), None)


def _cells(database: Any, dialect: dict[str, Any]) -> NDArray[Any]:
    database.execute(
        f"SELECT coalesce(trim(COLUMNS(*)), '') FROM read_csv({_FILE}, auto_detect = false, "
        "header = false, delim = $delimiter, escape = $escape, columns = $columns)",
        dialect,
    )
    return np.array(list(database.fetchnumpy().values()), TEXT).T


def _below_header(grid: NDArray[Any], delimiter: str, path: Path) -> Table:
    filled = grid != ""
    written = np.flatnonzero(filled.any(axis=1))
    if len(written) < 2:
        raise ValueError(f"{path} {'has no rows of data' if len(written) else 'is empty'}")
    top = written[:_ROWS_SEARCHED_FOR_HEADER]
    header = top[_find_header(filled[top])]
    rows = written[written > header]
    if not len(rows):
        raise ValueError(f"{path} has no rows of data")
    names, columns = [], []
    for place, name in enumerate(map(tidy, grid[header].tolist())):
        cells = grid[rows, place]
        if name or filled[rows, place].any():
            if not filled[header, place:].any():
                row = np.argmax(cells != "")
                raise ValueError(
                    f"data row {rows[row] - header} of {path} has more cells than the header has "
                    f"names: {quote(cells[row])} is one too many"
                )
            names.append(name or f"Unnamed: {place}")  # As pandas calls it.
            columns.append(cells)
    check_distinct(names)
    return Table(dict(zip(names, columns, strict=True)), rows - header, delimiter=delimiter)


def _find_header(filled: NDArray[np.bool_]) -> int:
    """The first row that spans the table and is mostly filled, as no title or note is."""
    reach = filled.shape[1] - np.argmax(filled[:, ::-1], axis=1)
    usual_reach = np.sort(reach)[len(reach) // 2]
    return int(np.argmax((reach >= usual_reach) & (2 * filled.sum(axis=1) > reach)))


def _cause(error: Exception) -> str:
    """The gist of DuckDB's message, which runs to dozens of lines on options we do not offer."""
    message = str(error)
    if "Error when sniffing" in message:
        return "its delimiters and quotes follow no one pattern, as when a quote never closes"
    lines = re.sub(r"^[\w ]*Error: ", "", message).split("\n\n")[0].splitlines()
    return " ".join(line for line in lines[:3] if not line.startswith("Original Line"))[:200]
