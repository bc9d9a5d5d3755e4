"""Telling the user how their data is read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ranvier.cli.terminal import printable
from ranvier.features.numbers import CLOCK
from ranvier.features.schema import CategoryColumn, Column, DateColumn, NumberColumn
from ranvier.messages import counted, quote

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


def of_columns(
    columns: Sequence[Column],
    others: Mapping[str, str] | None = None,
    importances: Sequence[float] | None = None,
    rare: Mapping[str, int] | None = None,
) -> Iterator[str]:
    """`others` says what becomes of each column that the model does not know of."""
    lines = {column.name: _of_column(column) for column in columns} | dict(others or {})
    for name, count in (rare or {}).items():
        lines[name] += f"; and {counted(count, 'rare value')}, read as 'other'" * (count > 0)
    shares = dict(zip(lines, importances or (), strict=False))
    if shares:
        lines = dict(sorted(lines.items(), key=lambda line: -shares[line[0]]))
    rest = []
    if len(lines) > _MOST_LISTED:
        rest = [name for name in list(lines)[20 if shares else 0 :] if lines[name] == _NUMBERS]
        lines = {name: lines[name] for name in sorted(lines.keys() - rest, key=list(lines).index)}
    width = min(max((len(printable(name)) for name in lines), default=0), 30)
    for name, line in lines.items():
        share = f"{shares[name]:6.1%}  " if shares else ""
        yield f"  {printable(name):{width}}  {share}{line}"
    if rest:
        yield f"  {counted(len(rest), 'column')} of numbers: {some_of(rest)}"


def _of_column(column: Column) -> str:
    if isinstance(column, NumberColumn):
        if column.unit == CLOCK:
            return "times or durations, as seconds"
        unit = f" in {quote(column.unit)}" if column.unit else ""
        return _NUMBERS + unit + (" with decimal commas" if column.decimal == "," else "")
    if isinstance(column, DateColumn):
        return f"dates, {column.order.replace('_', ' ')}" if column.order else "dates"
    if isinstance(column, CategoryColumn):
        if not column.categories:
            return "categories, all too rare to learn from"
        count = counted(len(column.categories), "category", "categories")
        return f"{count}: {some_of(column.categories)}"
    return f"ignored: {_WHY_IGNORED[column.reason]}"


def of_task(name: str, labels: Sequence[object] | None) -> str:
    if labels is None:
        return f"Task: regression of {quote(name)}"
    classes = counted(len(labels), "class", "classes")
    return f"Task: classification of {quote(name)} into {classes}: {some_of(labels, 10)}"


def of_shape(shape: Sequence[int]) -> str:
    """Width first, as people say it."""
    size = "x".join(map(str, shape[:2][::-1])) + " pixels"
    return size + (f" in {counted(shape[2], 'channel')}" if len(shape) > 2 else "")
