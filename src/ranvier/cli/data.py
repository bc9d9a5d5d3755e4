"""From the files that `ranvier train` is given to raw rows and their targets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ranvier.cli import descriptions
from ranvier.cli.models import Model
from ranvier.cli.options import DataOptions, FileOptions
from ranvier.cli.terminal import note, say
from ranvier.cli.truth import Known, known_pictures, known_rows, rows_without_target, without_totals
from ranvier.engines.interface import Array
from ranvier.estimators.parts import Part, Sampled
from ranvier.features import ColumnError, Hints, Table, as_table
from ranvier.features.file_format import plain_number_columns
from ranvier.features.schema import UNKNOWN, CategoryColumn, Column
from ranvier.features.target_reader import TargetReader
from ranvier.features.targets import TargetColumn, read_target
from ranvier.features.text import factorise
from ranvier.messages import counted, quote
from ranvier.resources import Budget
from ranvier.storage.files import name_of
from ranvier.storage.images import holds_images, read_images, read_test_images
from ranvier.storage.surveys import Sampling
from ranvier.storage.tables import survey_table

_USUAL_TARGETS = {"y", "target", "targets", "label", "labels"}
"""A file of arrays needs no --target if just one of them has such a name."""


@dataclass(frozen=True)
class Data:
    heading: str
    rows: Table | Array
    """Only those that have a target, and only the columns to learn from."""
    name: str
    target: TargetColumn
    remarks: list[str]
    """Said only once the data is known to be sound, so that a mistake gets one line and no more."""
    test: Callable[[Model], Known] | None
    hints: Hints = field(default_factory=Hints)
    set_aside: dict[str, str] = field(default_factory=dict)
    order: dict[str, Any] = field(default_factory=dict)
    """The rows' `groups` or `times`, if they have either."""
    whole: Sampled | None = None
    """If `rows` are only a sample: all of them, with the target's `values` for y."""

    def take(self, rows: Array) -> Table | Array:
        return self.rows.take(rows) if isinstance(self.rows, Table) else self.rows[rows]

    def announce(self, columns: Sequence[Column]) -> None:
        say(self.heading)
        for line in descriptions.of_columns(columns, self.set_aside, rare=self._rare(columns)):
            say(line)
        classes = self.target.classes
        say(descriptions.of_task(self.name, classes.labels if classes else None))
        for remark in self.remarks:
            note(remark)
        self.remarks.clear()

    def _rare(self, columns: Sequence[Column]) -> dict[str, int]:
        """For each column of categories, how many values have no code of their own."""
        cells = self.rows.columns if isinstance(self.rows, Table) else {}
        return {
            column.name: list(map(column.code_of, factorise(cells[column.name])[0])).count(UNKNOWN)
            for column in columns
            if isinstance(column, CategoryColumn)
        }


def read_data(path: Path, options: DataOptions, file: FileOptions, budget: Budget | None) -> Data:
    """A table that is beyond the budget gives a sample."""
    if holds_images(path):
        return _pictures(path, options, file)
    return _table(path, options, file, budget)


def _table(path: Path, options: DataOptions, file: FileOptions, budget: Budget | None) -> Data:
    if options.picture_size:
        raise ValueError(f"{name_of(path)} is a table: --picture-size does not apply")
    remarks: list[str] = []
    as_text = list(filter(None, (options.target, options.group)))
    numbers = partial(plain_number_columns, hints=file.hints([*options.categorical, *as_text]))

    def labels(block: Table) -> Table | None:
        name = _target_name(block, options.target, path, remarks)
        return (
            None
            if options.task == "regression"
            else replace(block, columns={name: block.columns[name]})
        )

    sampling = Sampling(budget.table_bytes, budget.sample_bytes, labels) if budget else None
    found = survey_table([path], file.reading(remarks.append), numbers, sampling)
    table, name = found.table, _target_name(found.table, options.target, path, remarks)
    set_aside = {table.find(each): "dropped" for each in options.drop}
    if options.group:
        set_aside[table.find(options.group)] = "groups, each held out whole"
    if name in set_aside or (options.time and table.find(options.time) == name):
        raise ValueError(f"{quote(name)} is the target, and can have no other part")
    table = without_totals(table, remarks)
    categorical = list(map(table.find, options.categorical))
    target = read_target(table, name, options.task, file.hints(categorical), remarks.append)
    inputs = [each for each in table.columns if each != name and each not in set_aside]
    if not inputs:
        raise ValueError("no column is left to learn from")
    given = {"groups": options.group, "times": options.time}
    order = {role: table.find(column) for role, column in given.items() if column}

    def part_of(block: Table, target: TargetColumn) -> Part:
        block = block if target.present.all() else block.take(target.present)
        X = replace(block, columns={each: block.columns[each] for each in inputs})
        cells = {role: block.columns[column] for role, column in order.items()}
        return Part(block.row_numbers, X, target.values, **cells)

    whole = None
    if found.added is None:
        if not target.present.all():
            remarks.append(rows_without_target(table, name, target.present))
        part = part_of(table, target)
    else:
        reader = TargetReader.of(table, name, target, file.hints(categorical))
        last = found.table.row_numbers[-1] - (len(table) < len(found.table))
        if not target.classes:  # Rows that were added as rare classes would skew the amounts.
            table = table.take(~found.added[: len(table)])
        target = reader.read(table)
        part = part_of(table, target)
        whole = Sampled(part, found.rows, partial(_parts, found.blocks, last, reader, part_of))
        remarks.append(
            f"the rows are streamed from disk, and a sample of {len(part.y):,} shows what their "
            "columns mean"
        )
    test = (
        _test_table(options.test, name, file, [*categorical, name], budget)
        if options.test
        else None
    )
    return Data(
        f"Read {counted(whole.rows if whole else len(part.y), 'row')} from {name_of(path)}",
        part.X,
        name,
        target,
        remarks,
        test,
        file.hints([each for each in categorical if each in inputs]),
        set_aside,
        {role: getattr(part, role) for role in order},
        whole,
    )


def _parts(
    blocks: Callable[[], Iterator[Table]],
    last_row: int,
    reader: TargetReader,
    part_of: Callable[[Table, TargetColumn], Part],
) -> Iterator[Part]:
    """The rows that have a target, but for any totals after `last_row`."""
    lacking = 0
    for block in blocks():
        if block.row_numbers[-1] > last_row:
            block = block.take(slice(-1))
        if len(block):
            target = reader.read(block)
            lacking += len(block) - len(target.values)
            if len(target.values):
                yield part_of(block, target)
    if lacking:
        note(f"left out {counted(lacking, 'row')} without a target")


def _target_name(table: Table, target: str | None, path: Path, remarks: list[str]) -> str:
    try:
        return _usual_target(table, path) if target is None else table.find(target)
    except ValueError as error:  # The wrong sheet may have been read.
        raise ValueError("; ".join([str(error), *remarks])) from None


def _usual_target(table: Table, path: Path) -> str:
    usual = [name for name in table.columns if name.lower() in _USUAL_TARGETS]
    if path.suffix.lower() == ".npz" and len(usual) == 1:
        return usual[0]
    names = descriptions.some_of(list(table.columns), 12)
    raise ValueError(f"name the column to predict with --target: the header has {names}")


def _test_table(
    path: Path, name: str, file: FileOptions, as_text: list[str], budget: Budget | None
) -> Callable[[Model], Known]:
    """It is read now, so that most faults show before the training."""
    if holds_images(path):
        raise ValueError(f"{path} holds pictures, but the data is a table")
    try:
        numbers = partial(plain_number_columns, hints=file.hints(as_text))
        sampling = Sampling(budget.table_bytes, budget.sample_bytes) if budget else None
        found = survey_table([path], file.reading(note), numbers, sampling)
        (table := found.table).find(name)
    except ColumnError as error:
        raise ValueError(f"in {name_of(path)}, {error}") from None
    if found.added is not None:
        note(f"{path} does not fit in memory: {len(table):,} of its {found.rows:,} rows are scored")
    return lambda model: known_rows(model, table, [name], file)


def _pictures(path: Path, options: DataOptions, file: FileOptions) -> Data:
    for_pictures = DataOptions(
        task=options.task, test=options.test, picture_size=options.picture_size
    )
    if options != for_pictures or file != FileOptions():
        raise ValueError(f"{path} holds pictures: the options for tables do not apply")
    remarks: list[str] = []
    (images, labels), test = read_images(path, options.size, remarks.append)
    if options.test:
        test = read_test_images(options.test, images.shape[1:])
    table = as_table({"label": labels})
    task = options.task or (None if labels.dtype.kind == "f" else "classification")
    target = read_target(table, "label", task, note=remarks.append)
    if not target.present.all():
        remarks.append(rows_without_target(table, "label", target.present))
        images = images[target.present]
    size = descriptions.of_shape(images.shape[1:])
    tests = f", and {len(test.labels):,} more to test on," if test else ""
    heading = f"Read {counted(len(images), 'picture')} of {size}{tests} from {path}"
    origin = options.test or path
    tested = (lambda model: known_pictures(model, test, origin)) if test else None
    return Data(heading, images, "label", target, remarks, tested)
