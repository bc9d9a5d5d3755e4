"""Named columns of raw cells: the one form to which files, frames and arrays are all brought."""

from __future__ import annotations

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ranvier.messages import quote, quote_some

TEXT = np.dtype(object)
"""Python's own strings. NumPy's StringDType is slower here, and unsound in NumPy 2.2."""

Cells: TypeAlias = NDArray[Any]
"""One column: text (empty if missing), integers, floats (NaN), `datetime64` or `timedelta64`."""


class ColumnError(ValueError):
    """A column cannot be read."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


@dataclass(frozen=True, eq=False)
class Table:
    columns: Mapping[str, Cells]
    row_numbers: NDArray[np.int64]
    """Each row's place in its source, counted from 1 below the header."""
    categorical: Collection[str] = field(default_factory=frozenset)
    """The columns that a frame declares to be categories."""
    delimiter: str | None = None
    """What separated the cells, if they came from a file of text."""
    files: Sequence[tuple[int, str]] = ()
    """If the source is several files: how many rows come before each, and its name."""
    has_nulls: bool = False
    """Whether the source has a missing value of its own, as frames and Parquet do. If so, text
    such as "NA" is a category like any other."""
    zones: Mapping[str, str] = field(default_factory=dict)
    """The time zone of each `datetime64` column that has one. Its cells are then in UTC."""
    source_width: int | None = None
    """For a file without a header: how many columns it has, with its targets and all the rest."""

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: NDArray[Any] | slice) -> Table:
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def select(self, names: Mapping[str, str]) -> Table:
        """Some of the columns, renamed: `names` gives the present name for each new one."""
        return replace(
            self,
            columns={new: self.columns[old] for new, old in names.items()},
            categorical={new for new, old in names.items() if old in self.categorical},
            zones={new: self.zones[old] for new, old in names.items() if old in self.zones},
        )

    def match(self, names: Collection[str]) -> dict[str, str]:
        """The table's own name for each of these that it has, in any case or padding.

        No column answers to two names: of `t` and `T`, a table with `T` alone lacks `t`.
        """
        if all(map(self.columns.__contains__, names)):
            return {name: name for name in names}
        wanted, found = Counter(map(_folded, set(names))), {}
        for name in names:
            alike = self._names_by_folded.get(_folded(name), [])
            if name in self.columns:
                found[name] = name
            elif len(alike) == wanted[_folded(name)] == 1:
                found[name] = alike[0]
        return found

    def find_all(self, names: Collection[str], among: Collection[str] = ()) -> dict[str, str]:
        """`match`, for names that must all be there. Those `among` keep their own columns."""
        found = self.match(names)
        if len(found) < len(names) or any(name != own for name, own in found.items()):
            found = self.match({*names, *among})
            if len(absent := [name for name in names if name not in found]) > 1:
                count = f"{len(absent):,} columns"
                raise ColumnError(f"the model needs {count} that are absent: {quote_some(absent)}")
            if absent:
                own = quote(self.find(absent[0]))
                raise ColumnError(
                    f"there is no column {quote(absent[0])}, but only {own}", absent[0]
                )
        return {name: found[name] for name in names}

    def has(self, name: str) -> bool:
        """Whether `find` would succeed."""
        return bool(self.match([name]))

    def find(self, name: str) -> str:
        """The table's own name for a column, which may differ in case or padding."""
        if found := self.match([name]):
            return found[name]
        alike = self._names_by_folded.get(_folded(name), [])
        if close := alike or difflib.get_close_matches(name, list(self.columns), n=1):
            advice = f"did you mean {quote(close[0])}?"
        else:
            shown = ", ".join(map(quote, list(self.columns)[:12]))
            advice = f"the header names {shown}{', ...' if len(self.columns) > 12 else ''}"
        raise ColumnError(f"there is no column {quote(name)}: {advice}", name)

    @cached_property
    def _names_by_folded(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(_folded(name), []).append(name)
        return names

    def describe(self, name: str, marked: NDArray[np.bool_]) -> str:
        """Words for the first of the marked cells of a column: its value and its place."""
        row, others = int(np.argmax(marked)), int(np.count_nonzero(marked)) - 1
        cell = self.columns[name][row]
        cell = str(cell) if isinstance(cell, np.datetime64 | np.timedelta64 | str) else cell
        value = "an empty cell" if isinstance(cell, str) and not cell.strip() else quote(cell)
        more = f" (and {others:,} more)" if others else ""
        return f"column {quote(name)} has {value} in {self.place_of(row)}{more}"

    def place_of(self, row: int) -> str:
        number = self.row_numbers[row]
        before, file = max((each for each in self.files if each[0] < number), default=(0, ""))
        return f"data row {number - before}" + (f" of {file}" if file else "")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def check_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ColumnError(f"more than one column is called {quote(repeated[0])}", repeated[0])
