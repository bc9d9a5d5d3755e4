"""Fitting a file's columns to a model's."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from ranvier.cli.models import Model
from ranvier.engines.interface import Array
from ranvier.features import ColumnError, Hints, Schema, Table
from ranvier.features.file_format import FileFormat
from ranvier.features.inputs import encode_complete
from ranvier.features.numbers import parse_number
from ranvier.features.schema import NumberColumn
from ranvier.messages import quote


@dataclass(frozen=True)
class RowReader:
    """Turns each block of one file into what `model.answer` takes."""

    model: Model
    spelling: FileFormat
    names: list[str]
    """The model's name for each of the spelling's columns."""

    @classmethod
    def of(cls, model: Model, start: Table, hints: Hints, others: Collection[str]) -> RowReader:
        """`others` are columns that the user has named for another purpose."""
        columns = model.columns
        if model.picture_shape:  # A table may have a column for each pixel.
            columns = tuple(NumberColumn(f"x{i}") for i in range(math.prod(model.picture_shape)))
        used = [column for column in columns if column.kind != "ignored"]
        names = [column.name for column in used]
        is_nameless = all(column.name == f"x{i}" for i, column in enumerate(columns))
        if is_nameless and _missing(start, names):
            own = _by_position(start, len(columns), others)
            used = [replace(column, name=own[int(column.name[1:])]) for column in used]
        elif len(missing := _missing(start, names)) > 1:
            listed = ", ".join(map(quote, missing[:12])) + ", ..." * (len(missing) > 12)
            raise ColumnError(f"the model needs {len(missing):,} columns that are absent: {listed}")
        return cls(model, FileFormat.of(start, used, hints), names)

    def read(self, table: Table) -> Table | Array:
        table = self.spelling.read(table)
        if shape := self.model.picture_shape:
            schema = Schema(tuple(map(NumberColumn, table.columns)))
            return encode_complete(schema, table).numbers.reshape(len(table), *shape)
        return replace(table, columns=dict(zip(self.names, table.columns.values(), strict=True)))


def _missing(table: Table, names: list[str]) -> list[str]:
    return [name for name in names if not table.has(name)]


def _by_position(start: Table, count: int, others: Collection[str]) -> list[str]:
    names = list(start.columns)
    is_numbered = names[:count] in ([str(i + first) for i in range(count)] for first in (0, 1))
    if not is_numbered and all(parse_number(name) is not None for name in names[:count]):
        raise ValueError("the first row holds numbers, and not names: pass --no-header")
    if len(names) != count:
        names = [name for name in names if name not in others]
    if len(names) != count:
        raise ValueError(
            f"the model knows no names, and takes {count:,} columns in order; but there are "
            f"{len(names):,}, apart from any named by --keep or --target"
        )
    return names
