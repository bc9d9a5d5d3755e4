"""One pass over a table of any size, which keeps all of it or a sample from all along it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ranvier.data.target_columns import MAX_CLASSES
from ranvier.features.file_format import plain_number_columns
from ranvier.features.numbers import are_plain, read_numbers
from ranvier.features.table import TEXT, Cells, Table
from ranvier.features.text import factorise, text_of
from ranvier.messages import ignore
from ranvier.storage.files import name_of
from ranvier.storage.source import ReadOptions, Source
from ranvier.storage.tables import open_tables

FEWEST_ROWS, MOST_ROWS = 512, 200_000
"""Of a sample. It has between half of its limit and all of it."""
_BYTES_IN_A_TEXT = 32
"""A guess: 8 where values repeat, and some 70 where none does."""


@dataclass(frozen=True)
class Sampling:
    most_bytes: int
    """A table of up to this size is kept whole."""
    sample_bytes: int
    labels: Callable[[Table], Table | None] = lambda block: None
    """Picks the cells of a block that may be classes. Each class gets a row in the sample."""


@dataclass(frozen=True, eq=False)
class Scan:
    table: Table
    rows: int
    """In the whole input."""
    added: NDArray[np.bool_] | None = None
    """None for a whole table. In a sample, the rows that chance did not pick: the very last, and
    one of each class that it missed."""
    blocks: Callable[[], Iterator[Table]] = lambda: iter(())
    """For a sample: reads all the rows again."""


def scan_table(
    paths: Sequence[Path],
    options: ReadOptions,
    choose_numbers: Callable[[Table], Collection[str]] = plain_number_columns,
    sampling: Sampling | None = None,
) -> Scan:
    """All the rows that are not blank, or a sample if they are too many for `sampling`.

    In a large file of text, the columns that `choose_numbers` picks from the first rows come as
    floats, provided that all their cells are plain. That is far quicker and smaller.
    """
    # An odd cell means reading again, and so does a sample. A pipe does not allow that.
    may_reread, odd = all(path.is_file() or path.is_dir() for path in paths), set[str]()
    with open_tables(paths, options) as source:
        first = source.first.written()
        numbers = set(choose_numbers(first) if first.delimiter and may_reread else ())
        numbers -= {name for name in numbers if not are_plain(first.columns[name])}

        def blocks() -> Iterator[Table]:
            for place, block in enumerate(_written(source, numbers)):
                odd.update(name for name in numbers if place and block.columns[name].dtype == TEXT)
                yield _compact(block) if place else block

        found = _scan(blocks(), sampling if may_reread else None)
    if odd:
        del found
        return scan_table(paths, options, lambda start: numbers - odd, sampling)
    if not (rows := found.rows):
        raise ValueError(f"{name_of(paths[0])} has no rows of data")

    def again() -> Iterator[Table]:
        count = 0
        with open_tables(paths, replace(options, note=ignore)) as source:
            for block in filter(len, _written(source, numbers)):
                count += len(block)
                yield block
        if count != rows:
            raise ValueError(f"{paths[0]} changed while it was read: {rows:,} rows, then {count:,}")

    return replace(found, blocks=again)


def _written(source: Source, numbers: Collection[str]) -> Iterator[Table]:
    """The first block comes as text. If more follow, it is brought into line with them."""
    first, rest = source.first.written(), source.rest(numbers)
    if (second := next(rest, None)) is None:
        yield first
        return
    floats = {name: read_numbers(first.columns[name]).values for name in numbers}
    yield replace(first, columns={**first.columns, **floats})
    yield second.written()
    yield from (block.written() for block in rest)


def _compact(table: Table) -> Table:
    """With one string for all the equal cells of a column, in place of one for each."""

    def shared(cells: Cells) -> Cells:
        distinct, indices = factorise(cells)
        return np.array(distinct, TEXT)[indices]

    columns = {name: shared(c) if c.dtype == TEXT else c for name, c in table.columns.items()}
    return replace(table, columns=columns)


def _scan(blocks: Iterable[Table], sampling: Sampling | None) -> Scan:
    source, head, size = iter(blocks), deque[Table](), 0
    for block in source:
        head.append(block)
        size += len(block) * _bytes_in_a_row(block)
        if sampling and size > sampling.most_bytes:
            rows = rows_in_a_sample(sampling.sample_bytes, _bytes_in_a_row(block))
            return sample(_drained(head, source), rows, sampling.labels)
    parts = list(head)
    head.clear()
    table = joined(parts)
    return Scan(table, len(table))


def _drained(head: deque[Table], rest: Iterator[Table]) -> Iterator[Table]:
    while head:
        yield head.popleft()
    yield from rest


def _bytes_in_a_row(table: Table) -> int:
    # It does not go by the width of a number, so that the sample is the same from any format.
    return sum(_BYTES_IN_A_TEXT if c.dtype == TEXT else 8 for c in table.columns.values())


def rows_in_a_sample(sample_bytes: int, bytes_in_a_row: int) -> int:
    return min(max(sample_bytes // bytes_in_a_row, FEWEST_ROWS), MOST_ROWS)


def sample(blocks: Iterable[Table], most: int, labels: Callable[[Table], Table | None]) -> Scan:
    """Each row draws a lot, and the chance to stay is halved whenever too many have.

    The result does not depend on how the rows come in blocks.
    """
    random, chance, rows, count = np.random.default_rng(0), 1.0, 0, 0
    kept: list[tuple[Table, NDArray[np.float64]]] = []
    firsts, last = _FirstOfEachClass(labels), []
    for block in filter(len, blocks):
        rows, last = rows + len(block), [block.take(np.array([-1]))]
        firsts.look_at(block)
        kept.append(_lucky(block, random.random(len(block)), chance))
        count += len(kept[-1][0])
        while count > most:
            chance /= 2
            for place, (part, lots) in enumerate(kept):
                kept[place] = _lucky(part, lots, chance)
            kept = [each for each in kept if len(each[0])]
            count = sum(len(part) for part, _ in kept)
        if kept and not len(kept[-1][0]):
            kept.pop()
    parts = [part for part, _ in kept]
    kept.clear()
    drawn = np.concatenate([part.row_numbers for part in parts])
    parts += [*firsts.absent_from(parts), *last]
    table = joined(parts)
    numbers, places = np.unique(table.row_numbers, return_index=True)
    columns = dict(table.columns)
    table = replace(table, columns={}, row_numbers=numbers)
    table = replace(table, columns={name: columns.pop(name)[places] for name in list(columns)})
    return Scan(table, rows, ~np.isin(numbers, drawn))


def _lucky(
    block: Table, lots: NDArray[np.float64], chance: float
) -> tuple[Table, NDArray[np.float64]]:
    stay = np.flatnonzero(lots < chance)
    return block.take(stay), lots[stay]


class _FirstOfEachClass:
    def __init__(self, labels: Callable[[Table], Table | None]) -> None:
        self._labels = labels
        self._row_of: dict[str, dict[str, int] | None] = {}
        self._rows: list[Table] = []

    def look_at(self, block: Table) -> None:
        if (labels := self._labels(block)) is None:
            return
        new: list[int] = []
        for name, cells in labels.columns.items():
            if (row_of := self._row_of.setdefault(name, {})) is None:
                continue
            distinct, indices = factorise(cells)
            unseen = [i for i, cell in enumerate(distinct) if text_of(cell) not in row_of]
            if len(row_of) + len(unseen) > 2 * MAX_CLASSES:
                self._row_of[name] = None  # They are a regression target.
            elif unseen:
                rows = labels.row_numbers[np.unique(indices, return_index=True)[1][unseen]].tolist()
                row_of.update(zip((text_of(distinct[i]) for i in unseen), rows, strict=True))
                new += rows
        if new:
            self._rows.append(block.take(np.isin(block.row_numbers, new)))

    def absent_from(self, parts: list[Table]) -> list[Table]:
        for labels in filter(None, map(self._labels, parts)):
            for name, cells in labels.columns.items():
                for cell in factorise(cells)[0] if (row_of := self._row_of[name]) else ():
                    (row_of or {}).pop(text_of(cell), None)
        rows = [row for row_of in self._row_of.values() for row in (row_of or {}).values()]
        return [part.take(np.isin(part.row_numbers, rows)) for part in self._rows if rows]


def joined(parts: list[Table]) -> Table:
    """It empties `parts`, so that the cells are never all held twice."""
    if len(parts) == 1:
        return parts.pop()
    table = replace(parts[0], row_numbers=np.concatenate([part.row_numbers for part in parts]))
    pieces = {name: [part.columns[name] for part in parts] for name in table.columns}
    parts.clear()
    return replace(table, columns={name: _one_column(pieces.pop(name)) for name in table.columns})


def _one_column(pieces: list[Cells]) -> Cells:
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    kinds = {piece.dtype.kind for piece in pieces}
    if len(kinds) > 1 and kinds & {"O", "M"}:
        pieces = [
            p if p.dtype == TEXT else np.array(list(map(text_of, p.tolist())), TEXT) for p in pieces
        ]
    return np.concatenate(pieces)
