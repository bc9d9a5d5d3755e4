"""One pass over a table of any size, which keeps all of it or a sample from all along it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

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
_MOST_VALUES, _COPIES = 1000, 4
"""A value needs several rows: some are held out, and a category seen once is not learnt."""
_BYTES_IN_A_TEXT = 32
"""A guess: 8 where values repeat, and some 70 where none does."""


@dataclass(frozen=True)
class Sampling:
    most_bytes: int
    """A table of up to this size is kept whole."""
    sample_bytes: int
    labels: Callable[[Table], Table | None] = lambda block: None
    """Picks the cells of a block that may be classes. Each class gets a row in the sample."""
    inputs: Callable[[Table], Collection[str]] = lambda block: ()
    """Picks the columns to learn from. Their rare values get a few rows in the sample."""


@dataclass(frozen=True, eq=False)
class Scan:
    table: Table
    rows: int
    """In the whole input."""
    added: NDArray[np.bool_] | None = None
    """None for a whole table. In a sample, the rows that neither chance nor a rare input picked:
    the very last, and one of each class that was missed."""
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
        return scan_table(paths, replace(options, note=ignore), lambda _: numbers - odd, sampling)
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
            return sample(_drained(head, source), rows, sampling.labels, sampling.inputs)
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


def sample(
    blocks: Iterable[Table],
    most: int,
    labels: Callable[[Table], Table | None],
    inputs: Callable[[Table], Collection[str]] = lambda block: (),
) -> Scan:
    """Each row draws a lot, and the chance to stay is halved whenever too many have.

    The result does not depend on how the rows come in blocks.
    """
    random, chance, rows, count = np.random.default_rng(0), 1.0, 0, 0
    kept: list[tuple[Table, NDArray[np.float64]]] = []
    classes, last = _FirstRows(labels, 2 * MAX_CLASSES, 1), []
    values = _FirstRows(partial(_input_values, inputs, {}), _MOST_VALUES, _COPIES, 4 * most)
    for block in filter(len, blocks):
        rows, last = rows + len(block), [block.take(np.array([-1]))]
        classes.look_at(block)
        values.look_at(block)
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
    parts = [joined(parts)]
    parts += values.rows(_rare_inputs(values, parts[0])[: most // 4])
    drawn = np.concatenate([part.row_numbers for part in parts])
    parts += [*classes.rows([rows[0] for *_, rows in classes.lacking(parts[0])]), *last]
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


class _FirstRows:
    """Keeps the first `copies` rows of each value, in columns of up to `most_values` values."""

    def __init__(
        self,
        pick: Callable[[Table], Table | None],
        most_values: int,
        copies: int,
        most_rows: float = np.inf,
    ) -> None:
        self._pick, self._most_values, self._copies, self._room = (
            pick,
            most_values,
            copies,
            most_rows,
        )
        self._rows_of: dict[str, dict[str, list[int]] | None] = {}
        self._kept: list[Table] = []

    def look_at(self, block: Table) -> None:
        if self._room <= 0 or (picked := self._pick(block)) is None:
            return
        new: list[int] = []
        for name, cells in picked.columns.items():
            if (rows_of := self._rows_of.setdefault(name, {})) is None:
                continue
            values, indices = _values_of(cells)
            if len(rows_of.keys() | values) > self._most_values:
                self._rows_of[name] = None
                continue
            short = np.array([len(rows_of.get(value, ())) < self._copies for value in values], bool)
            places = np.flatnonzero(short[indices])
            for _ in range(self._copies):
                firsts = np.unique(indices[places], return_index=True)[1]
                for place in places[firsts].tolist():
                    if len(rows := rows_of.setdefault(values[indices[place]], [])) < self._copies:
                        rows.append(int(picked.row_numbers[place]))
                        new.append(rows[-1])
                places = np.delete(places, firsts)
        if new:
            self._kept.append(block.take(np.isin(block.row_numbers, new)))
            self._room -= len(self._kept[-1])

    def lacking(self, sample: Table) -> Iterator[tuple[str, str, list[int]]]:
        """Each column and value of which the sample has too few rows, and those that are kept."""
        for name, cells in (
            picked.columns.items() if (picked := self._pick(sample)) is not None else ()
        ):
            if rows_of := self._rows_of.get(name):
                values, indices = _values_of(cells)
                counts = dict(zip(values, np.bincount(indices).tolist(), strict=False))
                for value, rows in sorted(rows_of.items()):
                    if counts.get(value, 0) < len(rows):
                        yield name, value, rows

    def rows(self, numbers: list[int]) -> list[Table]:
        return [part.take(np.isin(part.row_numbers, numbers)) for part in self._kept if numbers]


def _values_of(cells: Cells) -> tuple[list[str], NDArray[Any]]:
    """Bytes are their own indices, which saves a sort."""
    distinct, indices = (
        (range(int(cells.max(initial=0)) + 1), cells)
        if cells.dtype == np.uint8
        else factorise(cells)
    )
    return list(map(text_of, distinct)), indices


def _input_values(
    inputs: Callable[[Table], Collection[str]], firsts: dict[str, Any], block: Table
) -> Table:
    """A number counts as the column's first (0), as another (1) or as missing (2)."""
    columns = {name: block.columns[name] for name in inputs(block)}
    for name, cells in columns.items():
        if cells.dtype != TEXT:
            missing = cells != cells
            if name not in firsts and not missing.all():
                firsts[name] = cells[missing.argmin()]
            columns[name] = np.add(cells != firsts.get(name, cells), missing, dtype=np.uint8)
    return replace(block, columns=columns)


def _rare_inputs(values: _FirstRows, sample: Table) -> list[int]:
    """The rows without which a column would seem constant or complete, and then rare categories."""
    urgent, others = list[int](), list[int]()
    seems_flat = cache(lambda name: len(factorise(sample.columns[name])[0]) < 3)
    for name, value, rows in values.lacking(sample):
        cells = sample.columns[name]
        if value == ("" if cells.dtype == TEXT else "2") or seems_flat(name):
            urgent += rows
        elif cells.dtype == TEXT and len(rows) > 1:
            others += rows
    return list(dict.fromkeys(urgent + others))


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
