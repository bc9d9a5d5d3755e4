"""`ranvier predict`: a row of CSV out for each row in, a block at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.cli.console import note, printable, say, standard_output
from ranvier.cli.csv_output import Column, CsvWriter
from ranvier.cli.options import Predict
from ranvier.cli.outputs import PREDICTIONS, check_outputs
from ranvier.data.matching import blocks_to_predict
from ranvier.engines.interface import Array
from ranvier.messages import counted
from ranvier.model import ClassificationTarget, Model, Prediction, Target
from ranvier.model.explanation import explain, main_outputs
from ranvier.model.file import read_model
from ranvier.resources import allowed_threads
from ranvier.storage.files import replacing

PROBABILITY_DIGITS, VALUE_DIGITS, CONTRIBUTION_DIGITS = 7, 10, 6
_ROWS_AT_ONCE, _OUTPUTS_AT_ONCE, _ROWS_FOR_THREADS = 1 << 15, 1 << 21, 1 << 12


def run(options: Predict) -> None:
    if options.coverage is not None and not 0 < options.coverage < 1:
        raise ValueError(f"--coverage must be between 0 and 1, not {options.coverage:g}")
    if options.explain is not None and options.explain < 1:
        raise ValueError(f"--explain takes a number of reasons from 1, not {options.explain}")
    out = None if options.out == Path("-") else options.out
    check_outputs({"--out": (out, PREDICTIONS)}, [options.model, options.data])
    model = read_model(options.model)
    if options.threshold is not None:
        model = model.with_threshold(options.threshold)
    blocks = _blocks(model, options)
    if out is None:
        _write(blocks, CsvWriter(printable if sys.stdout.isatty() else None), _to_standard_output)
        return
    with replacing(out) as file:
        rows = _write(blocks, CsvWriter(), file.write)
    say(f"Wrote {counted(rows, 'row')} to {out}")


def _to_standard_output(content: bytes) -> None:
    with standard_output() as stream:
        stream.buffer.write(content)


def _write(blocks: Iterator[list[Column]], csv: CsvWriter, write: Callable[[bytes], object]) -> int:
    rows = 0
    for number, columns in enumerate(blocks):
        if not number:
            write(csv.header(columns).encode())
        for lines in csv.lines(columns):
            write(lines.encode(errors="backslashreplace"))
        rows += len(columns[0].cells)
    return rows


def _blocks(model: Model, options: Predict) -> Iterator[list[Column]]:
    target, file = model.target, options.file(options.data)
    most_rows = min(_ROWS_AT_ONCE, _OUTPUTS_AT_ONCE // target.outputs + 1)
    keep, check = options.keep or (), model.drift_check()
    for X, blank, kept in blocks_to_predict(
        model.inputs, target.names, file, note, keep, most_rows
    ):
        threads = allowed_threads(None) if len(X) >= _ROWS_FOR_THREADS else 1
        outputs = model.outputs_of(rows := check.transform(X), threads)
        columns = _columns(target, model.prediction(rows, outputs, options.coverage, threads))
        if options.only_prediction:
            columns = columns[: len(target.names)]
        if options.explain:
            columns += _reasons(model, X, outputs, options.explain)
        if blank.any():
            columns = [column.with_blanks(blank) for column in columns]
        taken = {column.name for column in columns}
        yield [Column("input_" * (name in taken) + name, kept[name]) for name in kept] + columns
    if warning := check.warning():
        note(warning)


def _endings(target: Target) -> list[str]:
    return [f"_{name}" for name in target.names] if len(target.names) > 1 else [""]


def _reasons(model: Model, X: Any, outputs: Array, count: int) -> Iterator[Column]:
    """For each target, the columns with the largest contributions, and those contributions."""
    if model.image_shape:
        raise ValueError("--explain names a table's columns: for images, see the report")
    used = [place for place, column in enumerate(model.columns) if column.kind != "ignored"]
    names, main = [model.columns[place].name for place in used], main_outputs(model.target, outputs)
    for ending, output in zip(_endings(model.target), main.T, strict=True):
        values = explain(model, X, output, threads=allowed_threads(None)).values[:, used]
        for rank, places in enumerate(np.argsort(-abs(values), kind="stable").T[:count], 1):
            yield Column(f"reason{ending}_{rank}", places, labels=names)
            contributions = values[np.arange(len(values)), places]
            yield Column(f"contribution{ending}_{rank}", contributions, CONTRIBUTION_DIGITS)


def _columns(target: Target, prediction: Prediction) -> list[Column]:
    """First each target's prediction, and then its probabilities or its bounds."""
    endings = _endings(target)

    def for_each_target(title: str, values: Array) -> list[Column]:
        return [Column(title + e, v, VALUE_DIGITS) for e, v in zip(endings, values.T, strict=True)]

    columns = for_each_target("prediction", prediction.values)
    if not isinstance(target, ClassificationTarget):
        bounds = prediction.bounds.items()
        return columns + [column for each in bounds for column in for_each_target(*each)]
    classes = [each.tolist() for each in target.classes]
    columns = [
        c._replace(digits=None, labels=each) for c, each in zip(columns, classes, strict=True)
    ]
    if target.gives_probabilities:
        for ending, labels, scores in zip(endings, classes, prediction.scores, strict=True):
            named = {f"_{label}": cells for label, cells in zip(labels, scores.T, strict=True)}
            for label, cells in ({"": scores[:, 1]} if target.multilabel else named).items():
                columns.append(Column(f"probability{ending}{label}", cells, PROBABILITY_DIGITS))
    return columns
