"""DuckDB, kept offline and quiet."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,
}


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config=_SETTINGS) as database:
        yield database


def run(database: duckdb.DuckDBPyConnection, query: str) -> list[Any]:
    """The result's columns. Several threads may call this at once."""
    with database.cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        return list(cursor.execute(query).fetchnumpy().values())


def literal(text: str) -> str:
    """Text as a constant in a query."""
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB would take some names for patterns or addresses."""
    return literal(glob.escape(str(path.absolute())))


def gist(error: duckdb.Error) -> str:
    """DuckDB's messages run to dozens of lines, on options that we do not offer."""
    lines = re.sub(r"^[\w ]*Error: ", "", str(error)).split("\n\n")[0].splitlines()
    return " ".join(line for line in lines[:3] if not line.startswith("Original Line"))[:200]
