"""Telling the user how their data was read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ranvier.cli.terminal import counted, printable
from ranvier.features import Schema, TableInputs
from ranvier.features.schema import CategoryColumn, Column, DateColumn, NumberColumn
from ranvier.features.table import quote
from ranvier.features.targets import Amount, Classes

_MOST_LISTED = 60
"""In a table with more columns, the plain numbers share a line."""

_NUMBERS = "numbers"
_WHY_IGNORED = {
    "empty": "it has no values",
    "constant": "it has one value in all training rows",
    "identifier": "it identifies the rows",
}


def some_of(values: Sequence[object], most: int = 4) -> str:
    shown = ["missing" if value == "" else quote(value) for value in values[:most]]
    return ", ".join(shown + ["..."] * (len(values) > most))


def of_columns(schema: Schema, inputs: TableInputs, dropped: Sequence[str]) -> Iterator[str]:
    own_inputs = {column.name: len(column.categories) for column in inputs.schema.categoricals}
    lines = {c.name: _of_column(c, own_inputs.get(c.name, 0)) for c in schema.columns}
    lines |= dict.fromkeys(dropped, "dropped")
    if len(lines) > _MOST_LISTED and (plain := [n for n in lines if lines[n] == _NUMBERS]):
        yield f"  {counted(len(plain), 'column')} of numbers: {some_of(plain)}"
        lines = {name: line for name, line in lines.items() if line != _NUMBERS}
    width = min(max((len(printable(name)) for name in lines), default=0), 30)
    for name, line in lines.items():
        yield f"  {printable(name):{width}}  {line}"


def _of_column(column: Column, own_inputs: int) -> str:
    if isinstance(column, NumberColumn):
        unit = f" in {quote(column.unit)}" if column.unit else ""
        return _NUMBERS + unit + (" with decimal commas" if column.decimal == "," else "")
    if isinstance(column, DateColumn):
        return f"dates, {column.order.replace('_', ' ')}" if column.order else "dates"
    if isinstance(column, CategoryColumn):
        rare = len(column.categories) - own_inputs
        pooled = f"; the {rare:,} rarest count as one" if rare > 1 else ""
        return f"{len(column.categories):,} categories: {some_of(column.categories)}{pooled}"
    return f"ignored: {_WHY_IGNORED[column.reason]}"


def of_task(target: Classes | Amount) -> str:
    if isinstance(target, Amount):
        return f"Task: regression of {quote(target.name)}"
    labels = some_of(target.labels, 10)
    advice = " (--task regression reads them as amounts)" * _could_be_amounts(target)
    count = len(target.labels)
    return f"Task: classification of {quote(target.name)} into {count:,} classes: {labels}{advice}"


def _could_be_amounts(target: Classes) -> bool:
    return len(target.labels) > 2 and type(target.labels[0]) in (int, float)
