"""`ranvier inspect`: what a saved model takes, what it gives, and how well it did."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ranvier.cli import descriptions
from ranvier.cli.console import show_json, show_lines
from ranvier.cli.options import Inspect
from ranvier.model import ClassificationTarget, Model
from ranvier.model.file import read_model


def run(options: Inspect) -> None:
    model = read_model(options.model)
    if options.json:
        show_json(_record(model))
    else:
        show_lines(_lines(model))


def _record(model: Model) -> dict[str, Any]:
    target, columns = model.target, [asdict(column) for column in model.columns]
    for column, importance in zip(columns, model.importances or (), strict=False):
        column["importance"] = importance
    classes = target.classes if isinstance(target, ClassificationTarget) else ()
    return {
        "task": target.task,
        "targets": target.names,
        "classes": [each.tolist() for each in classes],
        **descriptions.decision_keys(target),
        "columns": columns,
        "picture_shape": model.image_shape,
        **_networks(model),
        "held_out": model.held_out and asdict(model.held_out),
    }


def _networks(model: Model) -> dict[str, Any]:
    members = model.ensemble.members
    size = {"networks": len(members), "parameters": model.ensemble.n_parameters}
    if model.state is None:
        return size | {"effort": model.settings.get("effort")}
    network = members[0].network
    return size | {
        "layers": [network.inputs, *(layer.outputs for layer in network.layers)],
        "activations": [layer.activation.name for layer in network.layers[:-1]],
        "precision": members[0].dtype.name,
        "loss": model.target.loss.name,
        "solver": model.settings.get("solver"),
        "epochs": len(model.state.history.loss),
    }


def _lines(model: Model) -> Iterator[str]:
    target = model.target
    classes = target.classes if isinstance(target, ClassificationTarget) else None
    yield from descriptions.of_targets(target.names, classes)
    if model.image_shape:
        yield f"Images of {descriptions.of_shape(model.image_shape)}"
    else:
        yield "Columns" + ", with their importance" * bool(model.importances)
        yield from descriptions.of_columns(model.columns, importances=model.importances)
    for name, fact in _networks(model).items():
        shown = ", ".join(map(str, fact)) if isinstance(fact, list) else fact
        yield f"{name.capitalize()}: {f'{fact:,}' if isinstance(fact, int) else shown or 'none'}"
    if model.held_out:
        yield from descriptions.of_scores("Held-out", target, model.held_out)
    yield from descriptions.of_decision(target)
