"""From files to a problem that a network can learn: read, split, and fit the preprocessing."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ranvier.cli import descriptions
from ranvier.cli.options import TableOptions
from ranvier.cli.terminal import counted, note, say
from ranvier.engines.interface import Array
from ranvier.features import ImageInputs, Table, TableInputs, as_table, infer_schema
from ranvier.features.inputs import encode_complete
from ranvier.features.schema import Encoded
from ranvier.features.table import quote
from ranvier.features.targets import Amount, Classes, TargetColumn, Task, read_target
from ranvier.features.text import ends_in_totals
from ranvier.storage.idx import read_idx_folder
from ranvier.storage.tables import read_table

USUAL_SHARE, MOST_HELD_OUT = 0.2, 5_000


class Part(NamedTuple):
    """Rows and targets as the network takes them."""

    X: Any
    y: Array


@dataclass(frozen=True)
class Problem:
    inputs: TableInputs | ImageInputs
    target: Classes | Amount
    training: Part
    held_out: Part | None
    test: Part | None = None


def table_problem(path: Path, options: TableOptions, share: float | None, seed: int) -> Problem:
    table = read_table(path, options.encoding)
    if options.target is None:
        names = descriptions.some_of(list(table.columns), 12)
        raise ValueError(f"name the column to predict with --target: the header has {names}")
    name, dropped = table.find(options.target), [table.find(each) for each in options.drop]
    if name in dropped:
        raise ValueError(f"{quote(name)} is the target, and cannot be dropped")
    # Said only once the table is known to be sound, so that a mistake gets one line and no more.
    remarks: list[str] = []
    if ends_in_totals(table):
        remarks.append(f"data row {table.row_numbers[-1]} holds totals, and is left out")
        table = table.take(slice(-1))
    column = read_target(table, name, options.task, options.hints, remarks.append)
    if not column.present.all():
        remarks.append(_rows_without_target(table, name, column))
        table = table.take(column.present)
    training, held_out = split(column, share, seed)
    left_out = [name, *dropped]
    schema = infer_schema(table, options.hints, training, remarks.append, without=left_out)
    encoded = encode_complete(schema, table)

    def rows_at(rows: Array) -> Encoded:
        return Encoded(encoded.numbers[rows], encoded.codes[rows])

    inputs = TableInputs.fit(schema, rows_at(training))
    target, y = _fit_target(name, column, training)
    say(f"Read {counted(len(table), 'row')} from {path}")
    for line in descriptions.of_columns(schema, inputs, dropped):
        say(line)
    for remark in remarks:
        note(remark)
    parts = [Part(inputs.expand(rows_at(rows)), y[rows]) for rows in (training, held_out)]
    return Problem(inputs, target, parts[0], parts[1] if len(held_out) else None)


def image_problem(folder: Path, options: TableOptions, share: float | None, seed: int) -> Problem:
    if options != TableOptions(task=options.task):
        raise ValueError(f"{folder} is a folder of images: the options for tables do not apply")
    (images, labels), test = read_idx_folder(folder)
    # The test labels are read with the others, so that a class found only there counts as an error.
    everything = as_table({"label": np.concatenate([labels, test.labels]) if test else labels})
    usual_task: Task | None = None if labels.dtype.kind == "f" else "classification"
    column = read_target(everything, "label", options.task or usual_task)
    own = TargetColumn(column.present[: len(labels)], column.values[: len(labels)], column.classes)
    training, held_out = split(own, share, seed)
    inputs = ImageInputs.fit(images[training])
    target, y = _fit_target("label", column, training)
    size = " x ".join(map(str, inputs.shape))
    tests = f", and {len(test.labels):,} more to test on," if test else ""
    say(f"Read {counted(len(images), 'picture')} of {size}{tests} from {folder}")
    return Problem(
        inputs,
        target,
        Part(inputs.transform(images[training]), y[training]),
        Part(inputs.transform(images[held_out]), y[held_out]) if len(held_out) else None,
        Part(inputs.transform(test.images), y[len(labels) :]) if test else None,
    )


def split(column: TargetColumn, share: float | None, seed: int) -> tuple[Array, Array]:
    """Training rows and held-out rows, with each class in proportion and none wholly held out."""
    n_rows = len(column.values)
    if share is None:
        share = min(USUAL_SHARE, MOST_HELD_OUT / n_rows)
    order = np.random.default_rng(seed).permutation(n_rows)
    strata = column.values[order] if column.classes else np.zeros(n_rows)
    by_class = np.argsort(strata, kind="stable")
    held = np.diff(np.floor(np.arange(n_rows + 1) * share + 1e-9)) > 0
    held[np.unique(strata[by_class], return_index=True)[1]] = False
    if share and held.sum() < 2:
        raise ValueError(
            f"{counted(n_rows, 'row')} are too few to hold {share:.0%} out: pass a larger "
            "--holdout, or --holdout 0 to train on all of them"
        )
    order = order[by_class]
    return np.sort(order[~held]), np.sort(order[held])


def _fit_target(name: str, column: TargetColumn, training: Array) -> tuple[Classes | Amount, Array]:
    if column.classes:
        return column.classes, column.values
    amount = Amount.fit(name, column.values[training])
    return amount, amount.encode(column.values)


def _rows_without_target(table: Table, name: str, column: TargetColumn) -> str:
    rows = counted(len(table) - len(column.values), "row")
    return f"left out {rows} without a target: {table.describe(name, ~column.present)}"
