"""`ranvier evaluate`: a saved model's scores on rows whose targets are known."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ranvier.cli.models import open_model
from ranvier.cli.options import FileOptions
from ranvier.cli.outputs import check_outputs
from ranvier.cli.reports import check_report, write_report
from ranvier.cli.scores import score
from ranvier.cli.terminal import show_json, show_lines
from ranvier.cli.truth import known_pictures, known_rows, read_for_model
from ranvier.storage.files import name_of
from ranvier.storage.images import holds_images, read_test_images


def evaluate(
    model_path: Path,
    data: Path,
    targets: Sequence[str],
    file: FileOptions,
    report: Path | None,
    as_json: bool,
) -> None:
    check_outputs({"--report": report}, [model_path, data])
    check_report(report)
    model = open_model(model_path)
    if holds_images(data):
        known = known_pictures(model, read_test_images(data, model.shape_for(data)), data)
    else:
        known = known_rows(model, read_for_model(data, file, model, targets), targets, file)
    scores = score(model, known)
    if as_json:
        show_json(scores._asdict())
    else:
        show_lines(scores.lines("Test"))
    if report:
        write_report(report, model_path, model, known, f"rows of {name_of(data)}")
