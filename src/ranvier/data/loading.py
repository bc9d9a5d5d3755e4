"""The one door for training data: arrays, frames, files, folders of images and memory maps."""

from __future__ import annotations

import mmap
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ranvier.data.dataset import ALL_WEIGHTS_ZERO, Blocks, Dataset, Task, from_arrays, stack_columns
from ranvier.data.scan import Sampling, rows_in_a_sample, sample, scan_table
from ranvier.data.splits import check_one_split
from ranvier.data.target_columns import TargetReader
from ranvier.engines.interface import Array
from ranvier.features import ColumnError, Hints, Table, as_table
from ranvier.features.containers import has_names
from ranvier.features.file_format import plain_number_columns
from ranvier.features.inference import name_tuple
from ranvier.features.numbers import parse_number
from ranvier.features.schema import NumberColumn, read_strictly
from ranvier.features.text import ends_in_totals
from ranvier.messages import (
    Argument,
    InvalidArgumentError,
    Message,
    Note,
    counted,
    ignore,
    quote,
    quote_some,
)
from ranvier.resources import Budget
from ranvier.storage.files import name_of
from ranvier.storage.images import holds_images, read_images
from ranvier.storage.source import ReadOptions

PathLike: TypeAlias = str | os.PathLike[str]

BYTES_IN_A_MAPPED_BLOCK = 1 << 22
_USUAL_TARGETS = {"y", "target", "targets", "label", "labels"}
"""A file of arrays need not be told its target if just one of them has such a name."""

_KINDS: dict[str, tuple[Any, str]] = {
    "header": (bool | np.bool_, "True or False"),  # To pandas, 0 means that there is one.
    "sheet": (str | None, "a sheet's name"),
    "encoding": (str, "an encoding's name"),
    "image_size": (tuple | list | None, "(width, height)"),
}


@dataclass(frozen=True)
class DataFile:
    """A file or a folder of data, and how to read it. It goes wherever a path does.

    Parameters
    ----------
    path : path, or a list of paths that hold one table
    header : bool, default=True
        Without one, the columns are called x0, x1 and so on.
    sheet : str, optional
        A workbook's sheet.
    delimiter : str, optional
        What separates the cells of a text file, if the file leaves it open.
    encoding : str, default="utf-8"
    hints : Hints, optional
        How its text writes numbers and dates, and which columns are categories.
    drop : sequence of str, optional
        Columns not to learn from.
    image_size : (width, height), optional
        To which PNG and JPEG files are resized for training.
    """

    path: PathLike | Sequence[PathLike]
    _: KW_ONLY
    header: bool = True
    sheet: str | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    hints: Hints = field(default_factory=Hints)
    drop: Sequence[str] = ()
    image_size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.path, Iterator):  # As `Path.glob` gives, in no order and only once.
            object.__setattr__(self, "path", sorted(self.path))
        object.__setattr__(self, "drop", name_tuple(self.drop, "drop"))
        for name, (kind, wording) in _KINDS.items():
            if not isinstance(value := getattr(self, name), kind):
                problem = f" must be {wording}, not {quote(value)}"
                raise InvalidArgumentError(Message(Argument(name), problem))
        try:
            "".encode(self.encoding)
        except LookupError:
            encoding = Argument("encoding", self.encoding)
            raise ValueError(Message(encoding, " is not a known encoding")) from None

    @property
    def paths(self) -> list[Path]:
        return list(
            map(Path, [self.path] if isinstance(self.path, str | os.PathLike) else self.path)
        )

    @property
    def holds_images(self) -> bool:
        found = bool(self.paths) and holds_images(self.paths[0])
        if found and len(self.paths) > 1:
            raise ValueError(f"{self.paths[0]} holds images, which come as one path and not a list")
        return found

    def with_hints(self, more: Hints | None) -> DataFile:
        """Where both say something, `more` wins."""
        own = self.hints
        if more is None:
            return self
        categorical = (*own.categorical, *more.categorical)
        hints = Hints(categorical, more.decimal or own.decimal, more.date_order or own.date_order)
        return replace(self, hints=hints)

    def options(self, note: Note) -> ReadOptions:
        return ReadOptions(self.encoding, self.header, self.sheet, self.delimiter, note)

    def __str__(self) -> str:
        return name_of(self.paths[0]) + " and others" * (len(self.paths) > 1)


def as_file(X: Any) -> DataFile | None:
    """None unless X names a file, a folder, or several."""
    if isinstance(X, (list, tuple)):
        return DataFile(X) if X and all(map(_is_path, X)) else None
    return X if isinstance(X, DataFile) else DataFile(X) if _is_path(X) else None


def _is_path(value: object) -> bool:
    return type(value) not in (dict, np.ndarray) and isinstance(value, (str, os.PathLike))


def column_names(value: Any, role: str) -> list[str]:
    """With rows from a file, the other arguments name its columns."""
    names = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names) or (role != "y" and len(names) > 1):
        raise TypeError(
            f"With rows from a file, {role} must be the name of one of its columns; "
            f"got {type(value).__name__}."
        )
    return names


def as_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    times: Any = None,
    task: Task | None = None,
    hints: Hints | None = None,
    budget: Budget | None = None,
    is_encoded: bool = False,
    note: Note = ignore,
) -> Dataset:
    """With a file for X, the other arguments name its columns. Without a `task`, its targets
    decide which it is. A file or a memory map that is beyond the `budget` gives a sample.

    Rows that are already encoded need no copy, and their sample has only the classes to show.
    """
    if isinstance(X, Dataset):
        return X
    check_one_split(groups=groups, times=times)
    sampling = None
    if budget:
        sample_bytes = budget.block_bytes if is_encoded else budget.sample_bytes
        sampling = Sampling(budget.table_bytes, sample_bytes)
    if file := as_file(X):
        roles = {"sample_weight": sample_weight, "groups": groups, "times": times}
        file = file.with_hints(hints)
        data = _read_file(file, y, roles, task, sampling, note)
    else:
        named = has_names(X)
        data = from_arrays(as_table(X) if named else X, y, sample_weight, groups, times)
        data = replace(data, named=named, hints=hints or data.hints)
        if budget and sampling and is_mapped(X):
            is_read_in_place = is_encoded or X.ndim > 2
            if X.nbytes > (budget.total if is_read_in_place else budget.table_bytes):
                data = _sample_mapped(data, task, sampling.sample_bytes, is_read_in_place)
    if data.blocks and not is_encoded:
        note(
            f"the {data.blocks.rows:,} rows are streamed from disk, and a sample of {len(data):,} "
            "shows what their columns mean"
        )
    return data


def _read_file(
    file: DataFile,
    y: Any,
    roles: Mapping[str, Any],
    task: Task | None,
    sampling: Sampling | None,
    note: Note,
) -> Dataset:
    targets = column_names(y, "y")
    roles = {role: name for role, given in roles.items() for name in column_names(given, role)}
    if not file.holds_images:
        return _read_table(file, targets, roles, task, sampling, note)
    if targets or roles or file != DataFile(file.path, image_size=file.image_size):
        raise ValueError(f"{file} holds images: the options for tables do not apply")
    (images, labels), test = read_images(file.paths[0], file.image_size, note)
    table = as_table({"label": labels})
    task = task or (None if labels.dtype.kind == "f" else "classification")
    # A folder called "-" is a class, even where the others are called by numbers.
    are_names = labels.dtype.kind in "OU" and None in map(parse_number, set(labels.tolist()))
    reader = TargetReader.of(table, "label", task, Hints(["label"] if are_names else ()), note)
    values, present = read_targets([reader], table, note)
    data = Dataset(images, values, ("label",), task=reader.task, test_images=test)
    return data.keep(present)


def _read_table(
    file: DataFile,
    given_targets: list[str],
    roles: Mapping[str, str],
    task: Task | None,
    sampling: Sampling | None,
    note: Note,
) -> Dataset:
    if file.image_size:
        raise ValueError(Message(f"{file} is a table: ", Argument("image_size"), " does not apply"))
    remarks: list[str] = []
    weight_column = roles.get("sample_weight")

    def hear(remark: str) -> None:
        remarks.append(remark)
        note(remark)

    def target_names(table: Table) -> list[str]:
        try:
            return list(map(table.find, given_targets)) or [_usual_target(table, file)]
        except ValueError as error:  # The wrong sheet may have been read.
            raise ValueError(Message(error, *(Message("; ", each) for each in remarks))) from None

    def numbers(start: Table) -> Collection[str]:
        as_text = [*file.hints.categorical, *filter(None, [roles.get("groups")])]
        as_text += target_names(start) * (task != "regression")
        return plain_number_columns(start, replace(file.hints, categorical=as_text))

    def labels(block: Table) -> Table:
        block = without_zero_weights(block, weight_column)
        return block.select({name: name for name in target_names(block)})

    def candidates(block: Table) -> Collection[str]:
        others = block.match([*target_names(block), *file.drop, *roles.values()]).values()
        return [name for name in block.columns if name not in others]

    if sampling:
        sampling = replace(sampling, inputs=candidates)
    if sampling and task != "regression":
        sampling = replace(sampling, labels=labels)
    scan = scan_table(file.paths, file.options(hear), numbers, sampling)
    table, targets = without_totals(scan.table, note), target_names(scan.table)
    last_row = scan.table.row_numbers[-1] - (len(table) < len(scan.table))
    roles = {role: table.find(name) for role, name in roles.items()}
    dropped = list(map(table.find, file.drop))
    for name in targets:
        if [*targets, *dropped, *roles.values()].count(name) > 1:
            raise ValueError(f"{quote(name)} is the target, and can have no other part")
    # The time stays an input, as it would in a frame. A weight or a group is none.
    set_aside = {*targets, *dropped, *(name for role, name in roles.items() if role != "times")}
    if not (inputs := [name for name in table.columns if name not in set_aside]):
        raise ValueError("no column is left to learn from")
    categorical = list(map(table.find, file.hints.categorical))
    hints = replace(file.hints, categorical=[name for name in categorical if name not in set_aside])

    if not len(weighted := without_zero_weights(table, weight_column)):
        raise ValueError(ALL_WEIGHTS_ZERO)
    readers = TargetReader.of_all(
        weighted, targets, task, replace(hints, categorical=categorical), note
    )

    def dataset_of(block: Table, note: Note) -> Dataset:
        block = without_zero_weights(block, weight_column)
        y, present = read_targets(readers, block, note)
        width = None if file.header else len(block.columns)
        X = replace(block.select({name: name for name in inputs}), source_width=width)
        groups, times = (block.columns.get(roles.get(role, "")) for role in ("groups", "times"))
        weights, task = read_weights(block, weight_column), readers[0].task
        data = Dataset(X, y, (*targets,), weights, groups, times, X.row_numbers, True, task, hints)
        units = tuple(reader.numbers.unit for reader in readers if reader.numbers)
        return replace(data, target_units=units).keep(present)

    if scan.added is None:
        return dataset_of(table, note)

    def blocks() -> Iterator[Dataset]:
        lacking = 0
        for block in scan.blocks():
            block = block.take(slice(-1)) if block.row_numbers[-1] > last_row else block
            block = without_zero_weights(block, weight_column)
            if data := dataset_of(block, ignore):
                yield data
            lacking += len(block) - len(data)
        if lacking:
            note(f"left out {counted(lacking, 'row')} without a target")

    if readers[0].task == "regression":  # Rows added as rare classes would skew the numbers.
        table = table.take(~scan.added[: len(table)])
    return replace(dataset_of(table, ignore), blocks=Blocks(scan.rows, blocks))


def _usual_target(table: Table, file: DataFile) -> str:
    usual = [name for name in table.columns if name.lower() in _USUAL_TARGETS]
    if file.paths[0].suffix.lower() == ".npz" and len(usual) == 1:
        return usual[0]
    names = f": the header has {quote_some(list(table.columns))}"
    raise ValueError(Message("name the column to predict with ", Argument("y"), names))


def without_totals(table: Table, note: Note) -> Table:
    if not ends_in_totals(table):
        return table
    note(f"data row {table.row_numbers[-1]} holds totals, and is left out")
    return table.take(slice(-1))


def read_targets(readers: Sequence[TargetReader], table: Table, note: Note) -> tuple[Array, Array]:
    """A column for each target, and a mask of the rows that have them all."""
    columns, present = [], np.ones(len(table), bool)
    for reader in readers:
        values, filled = reader.read(table)
        if not filled.all():
            rows, first = counted(int(np.sum(~filled)), "row"), table.describe(reader.name, ~filled)
            note(f"left out {rows} without a target: {first}")
        columns.append(values)
        present &= filled
    return stack_columns(columns), present


def read_weights(table: Table, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = read_strictly(NumberColumn(name := table.find(name)), table)
    if (odd := ~((weights >= 0) & (weights < np.inf))).any():
        raise ColumnError(f"{table.describe(name, odd)}: a weight is a number from 0")
    return weights


def without_zero_weights(table: Table, name: str | None) -> Table:
    weights = read_weights(table, name)
    return table if weights is None or weights.all() else table.take(weights > 0)


def is_mapped(X: Any) -> bool:
    """A view of a memory map is one, even as a plain array. A copy is none, even as a `memmap`."""
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def _sample_mapped(
    data: Dataset, task: Task | None, sample_bytes: int, is_read_in_place: bool
) -> Dataset:
    """Rows that are read in place have no columns to make out, so then only y is gone through."""
    X, step = data.X, BYTES_IN_A_MAPPED_BLOCK // data.X[:1].nbytes + 1
    spans = [slice(start, start + step) for start in range(0, len(X), step)]

    def labels(block: Table) -> Table | None:
        if task == "regression":
            return None
        rows = replace(data, X=None).take(block.row_numbers - 1).counted()
        return Table(dict(zip(rows.target_names, rows.y.T, strict=True)), rows.positions + 1)

    size = rows_in_a_sample(sample_bytes, X[:1].size * (8 if X.ndim == 2 else X.itemsize))
    tables = (
        Table(
            {} if is_read_in_place else as_table(X[span]).columns,
            np.arange(*span.indices(len(X))) + 1,
        )
        for span in spans
    )
    picked = data.take(
        sample(tables, size, labels, lambda block: block.columns).table.row_numbers - 1
    )
    return replace(picked, blocks=Blocks(len(X), lambda: map(data.take, spans)))
