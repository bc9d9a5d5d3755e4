"""`ranvier inspect`: what a saved model takes, what it gives, and how well it did."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ranvier.cli import descriptions
from ranvier.cli.models import Model, open_model
from ranvier.cli.scores import held_out_scores
from ranvier.cli.terminal import show_json, show_lines


def inspect(path: Path, as_json: bool) -> None:
    model = open_model(path)
    if as_json:
        show_json(_record(model))
    else:
        show_lines(_lines(model))


def _record(model: Model) -> dict[str, Any]:
    columns = [asdict(column) for column in model.columns]
    for column, importance in zip(columns, model.importances or (), strict=False):
        column["importance"] = importance
    return {
        "task": model.task,
        "targets": model.targets,
        "classes": model.labels,
        "columns": columns,
        "picture_shape": model.picture_shape,
        **model.facts,
        "held_out": model.held_out and asdict(model.held_out),
    }


def _lines(model: Model) -> Iterator[str]:
    for place, name in enumerate(model.targets[:20]):
        yield descriptions.of_task(name, model.labels[place] if model.labels else None)
    if len(model.targets) > 20:
        yield f"and {len(model.targets) - 20:,} more targets"
    if model.picture_shape:
        yield f"Pictures of {descriptions.of_shape(model.picture_shape)}"
    else:
        yield "Columns" + ", with their importance" * bool(model.importances)
        yield from descriptions.of_columns(model.columns, importances=model.importances)
    for name, fact in model.facts.items():
        shown = ", ".join(map(str, fact)) if isinstance(fact, list) else fact
        yield (
            f"{name.capitalize()}: {shown:{',' * isinstance(fact, int)}}"
            if shown
            else f"{name.capitalize()}: none"
        )
    if scores := held_out_scores(model):
        yield from scores.lines("Held-out")
