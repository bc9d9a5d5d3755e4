"""A file's own way of writing values, which may differ from that of the file a model learnt from.

The model says what each column is. The start of the file says, once, how it is written.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ranvier.features.inference import (
    ASK_FOR_DECIMAL,
    ASK_FOR_ORDER,
    ColumnReader,
    Hints,
    decimal_shown,
    order_shown,
    refuse_doubtful,
    settled,
)
from ranvier.features.numbers import DecimalMark, has_long_integers
from ranvier.features.schema import (
    Column,
    DateColumn,
    NumberColumn,
    Quantity,
    read_strictly,
)
from ranvier.features.table import TEXT, Cells, ColumnError, Table
from ranvier.features.text import holds, sample_of
from ranvier.messages import Message

_OTHER: dict[str, DecimalMark] = {".": ",", ",": "."}
_USUAL_DELIMITER = {".": ",", ",": ";"}


def plain_number_columns(start: Table, hints: Hints | None = None) -> list[str]:
    """The columns in which a plain number, if all cells are such, means just what it seems to."""
    reader = ColumnReader(start, hints or Hints(), lambda remark: None)
    if reader.decimal == ",":
        return []
    return [
        name
        for name in reader.samples
        if name not in reader.categorical
        and not has_long_integers(start.columns[name])
        and not (reader.doubts_points and holds(start.columns[name], "."))
    ]


@dataclass(frozen=True)
class FileFormat:
    columns: tuple[Column, ...]
    """A model's columns, under this file's names and with its conventions."""
    assumed: frozenset[str]
    """Those whose decimal mark is the model's, since the file has shown none."""

    @classmethod
    def of(cls, start: Table, columns: Iterable[Column], hints: Hints) -> FileFormat:
        columns = list(columns)
        used = [column for column in columns if column.kind != "ignored"]
        own = start.find_all([c.name for c in used], [c.name for c in columns])
        used = [replace(column, name=own[column.name]) for column in used]
        samples = {
            column.name: sample_of(start.columns[column.name])
            for column in used
            if isinstance(column, Quantity) and start.columns[column.name].dtype == TEXT
        }
        shown = {name: decimal_shown(sample) for name, sample in samples.items()}
        usual_mark = settled(shown.values())
        usual_order = settled(map(order_shown, samples.values()))
        assumed = set()
        for place, column in enumerate(used):
            if isinstance(column, NumberColumn):
                if mark := hints.decimal or shown.get(column.name) or usual_mark:
                    used[place] = replace(column, decimal=mark)
                else:
                    assumed.add(column.name)
            elif isinstance(column, DateColumn):
                # The model's order stands, since one row alone seldom shows another.
                used[place] = replace(column, order=hints.date_order or column.order or usual_order)
        return cls(tuple(used), frozenset(assumed))

    @property
    def plain_numbers(self) -> list[str]:
        return [c.name for c in self.columns if c == NumberColumn(c.name)]

    def read(self, table: Table) -> Table:
        """The model's columns, in a form that any model reads alike."""
        columns = {column.name: self._cells(column, table) for column in self.columns}
        parsed = [
            c.name for c in self.columns if c.kind == "date" and table.columns[c.name].dtype == TEXT
        ]
        return replace(
            table, columns=columns, zones={**table.zones, **dict.fromkeys(parsed, "UTC")}
        )

    def _cells(self, column: Column, table: Table) -> Cells:
        cells = table.columns[column.name]
        if cells.dtype != TEXT:
            return cells
        if isinstance(column, DateColumn):
            others = [replace(column, order="day_first"), replace(column, order="month_first")]
            seconds = _read(column, table, others, ASK_FOR_ORDER)
            return np.asarray(np.round(seconds * 1e6).astype("datetime64[us]"))
        if isinstance(column, NumberColumn):
            other = replace(column, decimal=_OTHER[column.decimal])
            if column.name in self.assumed and table.delimiter != _USUAL_DELIMITER[column.decimal]:
                _refuse_doubt(column, other, table)
            return _read(column, table, [other], ASK_FOR_DECIMAL)
        return cells


def _read(
    column: Quantity, table: Table, others: Iterable[Quantity], advice: Message
) -> NDArray[np.float64]:
    """An error gives the advice if one of the other conventions would read every cell."""
    try:
        return read_strictly(column, table)
    except ColumnError as error:
        for other in others:
            if not other.read(table.columns[column.name]).invalid.any():
                raise ColumnError(Message(error, ": ", advice), column.name) from None
        raise


def _refuse_doubt(column: NumberColumn, other: NumberColumn, table: Table) -> None:
    cells, mark = table.columns[column.name], other.decimal
    if holds(cells, mark):
        difference = abs(column.read(cells).values - other.read(cells).values)
        doubtful = (difference > 0) & np.array([mark in cell for cell in cells])
        refuse_doubtful(table, column.name, doubtful, mark)
