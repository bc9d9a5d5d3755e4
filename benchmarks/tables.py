"""Figures and their targets, which print as Markdown and stay plain numbers in JSON."""

from __future__ import annotations

import operator
import sys
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


class Number(float):
    def __str__(self) -> str:
        return f"{self:,.0f}" if abs(self) >= 100 else f"{self:.3g}"


class Seconds(float):
    def __str__(self) -> str:
        return _in_units(self, {"s": 1, "ms": 1e-3, "µs": 1e-6})


class Bytes(float):
    def __str__(self) -> str:
        return _in_units(self, {"MB": 1e6, "kB": 1e3, "B": 1})


def _in_units(figure: float, sizes: dict[str, float]) -> str:
    unit = next((unit for unit, size in sizes.items() if abs(figure) >= size), list(sizes)[-1])
    return f"{Number(figure / sizes[unit])} {unit}"


class Times(float):
    def __str__(self) -> str:
        return f"{Number(self)}x"


class Share(float):
    def __str__(self) -> str:
        return f"{round(100 * self, 2):g}%"


def at_least(target: float, measured: float) -> Row:
    return _judged(measured, operator.ge, "≥", target)


def at_most(target: float, measured: float) -> Row:
    return _judged(measured, operator.le, "≤", target)


def _judged(measured: float, compare, sign: str, target: float) -> Row:
    return {
        "measured": measured,
        "target": f"{sign} {type(measured)(target)}",
        "met": bool(compare(measured, target)),
    }


def show_progress(row: Row) -> None:
    """A suite takes minutes, so each row goes to standard error as soon as it is known."""
    print("...", *map(_cell, row.values()), sep="  ", file=sys.stderr)


@dataclass
class Table:
    title: str
    rows: list[Row]
    note: str = ""

    def __str__(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [columns, ["---"] * len(columns)]
        lines += [[_cell(row.get(column, "")) for column in columns] for row in self.rows]
        body = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return "\n\n".join(filter(None, [f"### {self.title}", body, self.note])) + "\n"


def _cell(value: Any) -> str:
    return ("yes" if value else "**no**") if isinstance(value, bool) else str(value)
