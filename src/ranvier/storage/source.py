"""What every reader of tables gives: the first rows at once, and then all rows, block by block."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranvier.features.table import Table
from ranvier.messages import Note, ignore

MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class ReadOptions:
    encoding: str = "utf-8"
    header: bool = True
    """Without one, the columns are called x0, x1 and so on."""
    sheet: str | None = None
    delimiter: str | None = None
    """None for the one that the file shows."""
    note: Note = ignore


class Block(NamedTuple):
    table: Table
    blank: NDArray[np.bool_]
    """The rows in which nothing at all is written."""

    @classmethod
    def filled(cls, table: Table) -> Block:
        return cls(table, np.zeros(len(table), bool))

    def written(self) -> Table:
        return self.table.take(~self.blank) if self.blank.any() else self.table


@dataclass(frozen=True)
class Source:
    first: Block
    rest: Callable[[Collection[str]], Iterator[Block]] = lambda numbers: iter(())
    """To be called once. A column of text that is named in `numbers` may come as floats, in those
    blocks where each of its cells is missing or a plain number with a decimal point."""

    def blocks(self, numbers: Collection[str] = ()) -> Iterator[Block]:
        yield self.first
        yield from self.rest(numbers)


def check_width(width: int, origin: object) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"{origin} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
