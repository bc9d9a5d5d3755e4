"""`ranvier predict`: a row of CSV out for each row in, a block at a time."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from ranvier.cli.csv_text import Column, CsvText
from ranvier.cli.models import Answer, Model, open_model
from ranvier.cli.options import FileOptions
from ranvier.cli.outputs import check_outputs
from ranvier.cli.rows import RowReader
from ranvier.cli.terminal import note, printable, say
from ranvier.engines.interface import Array
from ranvier.features.table import TEXT
from ranvier.features.text import ends_in_totals
from ranvier.messages import counted
from ranvier.storage.files import replacing
from ranvier.storage.images import holds_images, image_blocks
from ranvier.storage.tables import open_table

PROBABILITY_DIGITS, AMOUNT_DIGITS = 7, 10
_ROWS_AT_ONCE, _OUTPUTS_AT_ONCE = 1 << 15, 1 << 21


@dataclass(frozen=True)
class Wishes:
    keep: Sequence[str]
    coverage: float | None
    only_prediction: bool


def predict(
    model_path: Path, data: Path, out: Path | None, file: FileOptions, wishes: Wishes
) -> None:
    if wishes.coverage is not None and not 0 < wishes.coverage < 1:
        raise ValueError(f"--coverage must be between 0 and 1, not {wishes.coverage:g}")
    out = None if out == Path("-") else out
    check_outputs({"--out": out}, [model_path, data])
    model = open_model(model_path)
    if holds_images(data):
        blocks = _from_pictures(model, data, wishes)
    else:
        blocks = _from_table(model, data, file, wishes)
    text = CsvText(printable if out is None and sys.stdout.isatty() else None)
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as stream:
        rows = _write(blocks, text, stream)
    if out:
        say(f"Wrote {counted(rows, 'row')} to {out}")


def _write(blocks: Iterator[list[Column]], text: CsvText, stream: IO[bytes]) -> int:
    rows = 0
    for number, columns in enumerate(blocks):
        if not number:
            stream.write(text.header(columns).encode())
        for lines in text.lines(columns):
            stream.write(lines.encode(errors="backslashreplace"))
        stream.flush()
        rows += len(columns[0].cells)
    return rows


def _from_pictures(model: Model, data: Path, wishes: Wishes) -> Iterator[list[Column]]:
    if wishes.keep:
        raise ValueError(f"{data} holds pictures, and has no columns to --keep")
    shape = model.shape_for(data)
    for images, files in image_blocks(data, shape):
        model.check_images(images, data)
        names = [Column("file", np.array(files, TEXT))] if files else []
        yield names + _columns(
            model, model.answer(images.reshape(-1, *shape), wishes.coverage), wishes
        )


def _from_table(
    model: Model, data: Path, file: FileOptions, wishes: Wishes
) -> Iterator[list[Column]]:
    size, n_blank = min(_ROWS_AT_ONCE, _OUTPUTS_AT_ONCE // model.outputs + 1), 0
    with open_table(data, file.reading(note)) as source:
        start = source.first.written()
        keep = list(dict.fromkeys(map(start.find, wishes.keep)))
        reader = RowReader.of(model, start, file.hints(), keep)
        for table, blank in source.blocks(set(reader.spelling.plain_numbers) - set(keep)):
            if len(table.columns) == 1:  # Here an empty cell is a missing value.
                blank = np.zeros_like(blank)
            for first in range(0, max(len(table), 1), size):
                rows, gaps = table.take(slice(first, first + size)), blank[first : first + size]
                answer = model.answer(
                    reader.read(rows.take(~gaps) if gaps.any() else rows), wishes.coverage
                )
                columns = _columns(model, answer, wishes)
                if gaps.any():
                    columns = [column.with_gaps(gaps) for column in columns]
                taken = {column.name for column in columns}
                kept = [
                    Column("input_" * (name in taken) + name, rows.columns[name]) for name in keep
                ]
                yield kept + columns
            n_blank += int(blank.sum())
    for remark in reader.spelling.strangers(start):
        note(remark)
    if len(table) > 1 and ends_in_totals(table):
        note(f"data row {table.row_numbers[-1]} looks like totals, but is predicted like the rest")
    if n_blank:
        note(f"{counted(n_blank, 'row')} with every cell empty got no prediction")


def _columns(model: Model, answer: Answer, wishes: Wishes) -> list[Column]:
    if wishes.coverage is not None and "lower" not in dict(answer.bounds):
        raise ValueError("--coverage is for a model that gives intervals, which this one does not")
    endings = [f"_{name}" for name in model.targets] if len(model.targets) > 1 else [""]

    def amounts(title: str, arrays: Sequence[Array]) -> list[Column]:
        return [Column(title + e, a, AMOUNT_DIGITS) for e, a in zip(endings, arrays, strict=True)]

    columns = amounts("prediction", answer.predicted)
    if model.labels:
        pairs = zip(columns, model.labels, strict=True)
        columns = [column._replace(digits=None, labels=labels) for column, labels in pairs]
    if wishes.only_prediction:
        return columns
    for ending, labels, table in zip(endings, model.labels, answer.probabilities, strict=False):
        named = {f"_{label}": cells for label, cells in zip(labels, table.T, strict=True)}
        for label, cells in ({"": table[:, 1]} if model.multilabel else named).items():
            columns.append(Column(f"probability{ending}{label}", cells, PROBABILITY_DIGITS))
    for title, arrays in answer.bounds:
        columns += amounts(title, arrays)
    return columns
