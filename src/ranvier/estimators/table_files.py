"""X as the name of a file, of a folder or of several files, and y as the name of a column."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.engines.interface import Array
from ranvier.estimators.parts import Part, Sampled
from ranvier.features import ColumnError, Hints, Table
from ranvier.features.file_format import FileFormat, plain_number_columns
from ranvier.features.schema import Column, NumberColumn, read_strictly
from ranvier.features.target_reader import TargetReader
from ranvier.features.targets import read_target
from ranvier.features.task_choice import Task
from ranvier.messages import quote
from ranvier.storage.source import ReadOptions
from ranvier.storage.surveys import Sampling
from ranvier.storage.tables import open_tables, survey_table


def paths_in(X: Any) -> list[Path]:
    return [Path(each) for each in ([X] if isinstance(X, str | os.PathLike) else X)]


@dataclass(frozen=True)
class Roles:
    """The columns that are not inputs."""

    targets: tuple[str, ...]
    others: Mapping[str, str]
    """By the name of a field of `Part`."""

    @classmethod
    def of(cls, y: Any, others: Mapping[str, Any]) -> Roles:
        targets = tuple(y) if isinstance(y, list | tuple) else (y,)
        given = {role: name for role, name in others.items() if name is not None}
        for role, name in [*(("y", name) for name in targets or [y]), *given.items()]:
            if not isinstance(name, str):
                raise TypeError(
                    f"With rows from a file, {role} must be the name of one of its columns; "
                    f"got {type(name).__name__}."
                )
        if len(set(targets)) < len(targets) or set(targets) & set(given.values()):
            raise ValueError(f"A target can have no other part, but y is {quote(y)}.")
        return cls(targets, given)

    def inputs_of(self, table: Table) -> Table:
        """The time stays an input, as it would in a frame. A weight or a group is none."""
        named = [*self.targets, *(name for role, name in self.others.items() if role != "times")]
        set_aside = set(map(table.find, named))
        columns = {name: cells for name, cells in table.columns.items() if name not in set_aside}
        if not columns:
            raise ValueError("no column is left to learn from")
        return replace(table, columns=columns)

    def weights_of(self, table: Table) -> Array | None:
        if (name := self.others.get("sample_weight")) is None:
            return None
        weights = read_strictly(NumberColumn(name := table.find(name)), table)
        if (odd := ~((weights >= 0) & (weights < np.inf))).any():
            raise ColumnError(f"{table.describe(name, odd)}: a weight is a number from 0", name)
        return weights


def read_files(
    X: Any,
    roles: Roles,
    classifies: bool,
    hints: Hints,
    most_bytes: int,
    sample_bytes: int,
    note: Callable[[str], object],
) -> Part | Sampled:
    """All the rows if they fit. In each part X is a `Table`, and y a dict of arrays."""
    as_text = [*(roles.targets if classifies else ()), *filter(None, [roles.others.get("groups")])]

    def counted(block: Table) -> Table:
        weights = roles.weights_of(block)
        return block if weights is None or weights.all() else block.take(weights > 0)

    def labels(block: Table) -> Table | None:
        block = counted(block)
        names = map(block.find, roles.targets)
        return replace(block, columns={n: block.columns[n] for n in names}) if classifies else None

    def numbers(start: Table) -> Collection[str]:
        return plain_number_columns(
            start, replace(hints, categorical=[*hints.categorical, *as_text])
        )

    sampling = Sampling(most_bytes, sample_bytes, labels)
    found = survey_table(paths_in(X), ReadOptions(note=note), numbers, sampling)
    if not len(table := counted(found.table)):
        raise ValueError("Every row's weight is zero, from sample_weight or class_weight.")
    targets = [_target_reader(table, name, classifies, hints, note) for name in roles.targets]

    def part_of(block: Table) -> Part:
        y = {reader.amounts.name: _complete(reader, block) for reader in targets}
        cells = {role: block.columns[block.find(name)] for role, name in roles.others.items()}
        cells["sample_weight"] = roles.weights_of(block)  # type: ignore[assignment]
        return Part(block.row_numbers, roles.inputs_of(block), y, **cells)

    if found.added is None:
        return part_of(table)
    blocks = found.blocks
    return Sampled(
        part_of(table), found.rows, lambda: map(part_of, filter(len, map(counted, blocks())))
    )


def _target_reader(
    sample: Table, name: str, classifies: bool, hints: Hints, note: Callable[[str], object]
) -> TargetReader:
    task: Task = "classification" if classifies else "regression"
    target = read_target(sample, name, task, hints, note, needs_variety=False)
    return TargetReader.of(sample, sample.find(name), target, hints)


def _complete(reader: TargetReader, block: Table) -> Array:
    target, name = reader.read(block), reader.amounts.name
    if not target.present.all():
        raise ColumnError(f"{block.describe(name, ~target.present)}: each row needs a target", name)
    return target.classes.decode(target.values) if target.classes else target.values


def blocks_to_predict(X: Any, columns: Callable[[Table], Sequence[Column]]) -> Iterator[Table]:
    """Each block's cells in the model's terms. `columns` gives those from the first rows."""
    with open_tables(paths_in(X), ReadOptions()) as source:
        start = source.first.written()
        if not len(start):
            raise ValueError(f"{paths_in(X)[0]} has no rows of data")
        used = [column for column in columns(start) if column.kind != "ignored"]
        spelling = FileFormat.of(start, used, Hints())
        for block in source.blocks(spelling.plain_numbers):
            if len(table := spelling.read(block.written())):
                named = zip((each.name for each in used), table.columns.values(), strict=True)
                yield replace(table, columns=dict(named))
