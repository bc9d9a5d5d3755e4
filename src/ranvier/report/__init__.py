"""Plots of a model, the page that gathers them, and its display in a notebook."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.util import find_spec

from ranvier.data.dataset import Dataset
from ranvier.model import Model
from ranvier.model.evaluation import evaluate
from ranvier.model.metrics import Scores
from ranvier.report.results import Results
from ranvier.storage.files import check_writable, write_atomically


def check_installed() -> None:
    for package in ("matplotlib", "jinja2"):
        if find_spec(package) is None:
            raise ImportError(f'{package} is not installed: pip install "ranvier[report]"')


def write_report(
    path: str | os.PathLike[str],
    model: Model,
    data: Dataset,
    *,
    rows: str | None = None,
    held_out: bool = False,
    image_shape: Sequence[int] | None = None,
    name: str = "",
    threads: int = 1,
) -> None:
    """`rows` is what the page calls `data`, and `name` what it calls the model.

    With `held_out`, `data` is what the model was fitted on, and the fit's own scores are shown.
    """
    check_installed()
    check_writable(path)
    from ranvier.report.page import render  # It needs the extra's packages.

    check = model.drift_check()
    if held_out:
        results = Results.held_out(model, data, image_shape)
        assert model.held_out is not None
        scores = Scores(model.held_out.rows, model.held_out.scores, model.held_out.baseline)
    else:
        results = Results.of(model, data, image_shape, threads=threads)
        scores = evaluate(model, data, threads, check)
    write_atomically(path, render(results, scores, rows, held_out, name, check.changes()).encode())
