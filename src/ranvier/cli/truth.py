"""A file of rows whose targets are known, read in a model's terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ranvier.cli.models import Model
from ranvier.cli.options import FileOptions
from ranvier.cli.rows import RowReader
from ranvier.cli.terminal import note
from ranvier.engines.interface import Array
from ranvier.features import ColumnError, Hints, Table, as_table
from ranvier.features.numbers import parse_number
from ranvier.features.targets import Label, label_of, read_amounts, read_numeric_labels
from ranvier.features.text import category_of, ends_in_totals, factorise
from ranvier.messages import counted, quote
from ranvier.storage.idx import LabelledImages
from ranvier.storage.tables import read_table

MISSING = -1


@dataclass(frozen=True)
class Known:
    rows: Table | Array
    truth: list[Array]
    """For each target: amounts, or indices of labels, with one past the last for any other."""

    def targets(self, model: Model) -> Array:
        """As an estimator takes them."""
        columns = self.truth
        if model.labels:
            pairs = zip(model.labels, self.truth, strict=True)
            columns = [np.array([*labels, "(other)"], object)[truth] for labels, truth in pairs]
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def without_totals(table: Table, remarks: list[str]) -> Table:
    if not ends_in_totals(table):
        return table
    remarks.append(f"data row {table.row_numbers[-1]} holds totals, and is left out")
    return table.take(slice(-1))


def rows_without_target(table: Table, name: str, present: Array) -> str:
    rows = counted(int(np.sum(~present)), "row")
    return f"left out {rows} without a target: {table.describe(name, ~present)}"


def read_for_model(path: Path, file: FileOptions, model: Model, targets: Sequence[str]) -> Table:
    """Only what the model reads as plain numbers may come as floats."""

    def numbers(start: Table) -> list[str]:
        names = _target_names(model, start, targets)
        return RowReader.of(model, start, file.hints(), names).spelling.plain_numbers

    return read_table(path, file.reading(note), numbers)


def _target_names(model: Model, table: Table, names: Sequence[str]) -> list[str]:
    if names and len(names) != len(model.targets):
        raise ValueError(f"the model has {counted(len(model.targets), 'target')}: name each once")
    try:
        return [table.find(name) for name in names or model.targets]
    except ColumnError as error:
        raise ValueError(f"{error} (--target names the column of true values)") from None


def known_rows(model: Model, table: Table, names: Sequence[str], file: FileOptions) -> Known:
    """`names` are the columns of the targets, if they differ from the model's."""
    remarks: list[str] = []
    table, hints = without_totals(table, remarks), file.hints()
    names = _target_names(model, table, names)
    truth, present = _truth(model, table, names, hints, remarks)
    reader = RowReader.of(model, table, hints, names)
    remarks += reader.spelling.strangers(table)
    known = Known(reader.read(table if present.all() else table.take(present)), truth)
    for remark in remarks:
        note(remark)
    return known


def known_pictures(model: Model, pictures: LabelledImages, data: Path) -> Known:
    remarks: list[str] = []
    model.check_images(pictures.images, data)
    if len(model.targets) > 1:
        raise ValueError(f"{data} has one label for each picture, but the model gives several")
    labels = as_table({"label": pictures.labels})
    truth, present = _truth(model, labels, ["label"], Hints(), remarks)
    for remark in remarks:
        note(remark)
    return Known(pictures.images[present].reshape(-1, *model.shape_for(data)), truth)


def _truth(
    model: Model, table: Table, names: Sequence[str], hints: Hints, remarks: list[str]
) -> tuple[list[Array], Array]:
    """The targets of those rows that have them all, and which rows those are."""
    columns, present = [], np.ones(len(table), bool)
    for place, name in enumerate(names):
        if model.labels:
            values = _label_indices(table, name, model.labels[place], hints, remarks)
            filled = values != MISSING
        else:
            values = read_amounts(table, name, hints)
            filled = ~np.isnan(values)
        if not filled.all():
            remarks.append(rows_without_target(table, name, filled))
        columns.append(values)
        present &= filled
    if not present.any():
        raise ValueError(f"no row has a value for {', '.join(map(quote, names))}")
    return [values[present] for values in columns], present


def _label_indices(
    table: Table, name: str, labels: Sequence[Label], hints: Hints, remarks: list[str]
) -> Array:
    index_of: dict[object, int] = {}
    for index, label in enumerate(labels):
        value = parse_number(label) if isinstance(label, str) else label
        index_of |= {each: index for each in (value, category_of(label)) if each not in (None, "")}
    index_of |= {label: index for index, label in enumerate(labels)}

    def index_for(cell: object) -> int:
        if (text := label_of(cell)) is None:
            return index_of.get(cell, MISSING)
        word = category_of(text)
        truth = {"true": True, "false": False}.get(word)
        forms = (text, word, truth, parse_number(text), parse_number(text, ","))
        return next((index_of[form] for form in forms if form in index_of), len(labels))

    are_numbers = all(map(_is_number, labels))
    cells = read_numeric_labels(table, name, hints) if are_numbers else table.columns[name]
    distinct, places = factorise(cells)
    indices = np.array(list(map(index_for, distinct)))[places]
    if (unknown := indices == len(labels)).any():
        found = f"{table.describe(name, unknown)}, which is none of the model's classes"
        if np.all(unknown | (indices == MISSING)):
            raise ColumnError(found, name)
        remarks.append(f"{found}: such rows count as wrong")
    return np.asarray(indices)


def _is_number(label: Label) -> bool:
    """An ensemble holds a label with a fraction as Python's text for it."""
    if isinstance(label, str):
        return (number := parse_number(label)) is not None and str(number) == label
    return not isinstance(label, bool)
