"""Runs a model's own methods on tensors, from raw columns to predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ranvier.engines.interface import Array
from ranvier.export.network import TracedEnsemble
from ranvier.export.spellings import MISSING_MARKERS, spellings_of
from ranvier.export.tensor import ROWS, Tensor
from ranvier.features import EmbeddedInputs, ImageInputs, Schema
from ranvier.features.alignment import Measures
from ranvier.features.dates import seconds_of_numbers
from ranvier.features.encoders import MatrixInputs
from ranvier.features.ngrams import TextEmbedding
from ranvier.features.schema import Column, Encoded
from ranvier.formulas.vocabulary import Element, look_up, where
from ranvier.model import ClassificationTarget, Ensemble, Model


@dataclass(frozen=True, eq=False)
class Graph:
    """All that an export format has to write."""

    inputs: dict[Tensor, str]
    """With the kind of each: number, date, category, text, image or matrix."""
    outputs: dict[str, Tensor]
    metadata: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What the caller must know, and could not tell from the inputs and outputs."""


def trace(model: Model, coverage: float | None, **options: Any) -> Graph:
    """`options` are those of `TracedEnsemble`."""
    inputs, X = _encoded(model)

    def traced(ensemble: Ensemble) -> Ensemble:
        return TracedEnsemble(ensemble.members, ensemble.weights, ensemble.columns, **options)

    model = replace(model, ensemble=traced(model.ensemble))
    if model.intervals and (spread := model.intervals.spread):
        model = replace(model, intervals=replace(model.intervals, spread=traced(spread)))
    outputs, target = model.outputs_of(X), model.target
    coverage = model.coverage(coverage)
    notes = [note] if (note := left_to_the_caller(model)) else []
    if isinstance(target, ClassificationTarget):
        return replace(_classifier(inputs, target, outputs), notes=tuple(notes))
    results = {"prediction": target.unscale(outputs)}
    if coverage is not None:
        results |= model.prediction(X, outputs, coverage).bounds
        notes.append(
            f"lower and upper bound a prediction interval with a coverage of {coverage:g}."
        )
    shaped = {name: each.reshape(ROWS, *target.row_shape) for name, each in results.items()}
    return Graph(inputs, shaped, {"coverage": coverage} if coverage else {}, tuple(notes))


def left_to_the_caller(model: Model) -> str | None:
    if not isinstance(model.inputs, ImageInputs) or not (alignment := model.inputs.alignment):
        return None
    usual = Measures(*alignment.usual)
    centre = "centre of mass" if alignment.centre == "mass" else "bounding box's centre"
    return (
        "The export does not align images as ranvier does. Give it one object on a background of "
        f"{usual.background:.3g}, with a peak of {usual.background + usual.contrast:.3g}, a longer "
        f"side of {usual.size:.0f} pixels, and its {centre} at row {usual.row:.1f} and column "
        f"{usual.column:.1f}, counted from 0."
    )


def _encoded(model: Model) -> tuple[dict[Tensor, str], Element]:
    """The inputs, and what the model's encoder makes of them."""
    encoder = model.inputs
    if isinstance(encoder, ImageInputs):
        images: Element = Tensor("input", (), np.float32, (ROWS, *encoder.shape), "X")
        return {images: "image"}, encoder.expand(images.reshape(ROWS, encoder.width))
    if isinstance(encoder, MatrixInputs) and encoder.names is None:
        matrix = Tensor("input", (), model.ensemble.members[0].dtype, (ROWS, encoder.width), "X")
        return {matrix: "matrix"}, matrix
    texts = encoder.texts if isinstance(encoder, EmbeddedInputs) else ()
    inputs, encoded = _columns(encoder.schema, texts)
    return inputs, encoded.numbers if isinstance(encoder, MatrixInputs) else encoder.expand(encoded)


def _columns(schema: Schema, texts: Sequence[TextEmbedding]) -> tuple[dict[Tensor, str], Encoded]:
    """An input for each column in use, and their cells as the encoder's `expand` takes them."""
    inputs: dict[str, Element] = {
        each.name: Tensor(
            "input", (), object if each.kind == "category" else float, (ROWS, 1), each.name
        )
        for each in schema.columns
        if each.kind != "ignored"
    }
    kinds = {inputs[each.name]: _kind(each) for each in schema.columns if each.name in inputs}
    numbers = [
        seconds_of_numbers(inputs[each.name]) if _kind(each) != each.kind else inputs[each.name]
        for each in schema.quantities
    ]
    strings = [inputs[each.name] for each in schema.categoricals]
    spellings = list(map(spellings_of, schema.categoricals))
    codes: Element = Tensor("codes", strings, int, (ROWS, len(strings)), spellings)
    sums = []
    for embedding in texts:
        kinds[cells := strings[embedding.source]] = "text"
        is_missing = Tensor("codes", [cells], int, (ROWS, 1), [MISSING_MARKERS]) == 1
        found = Tensor("text", [cells], np.float32, (ROWS, embedding.size), embedding)
        sums.append(where(is_missing, 0.0, found))
    no_numbers: Element = Tensor("empty", (), float, (ROWS, 0))
    return kinds, Encoded(np.hstack([no_numbers, *numbers]), codes, tuple(sums))


def _kind(column: Column) -> str:
    """Dates that were written like 20220127 are given as those numbers."""
    return "number" if column.kind == "date" and column.from_numbers else column.kind


def _classifier(inputs: dict[Tensor, str], target: ClassificationTarget, outputs: Element) -> Graph:
    classes, indices = target.classes, target.choose(outputs).astype(int)
    starts = np.cumsum([0, *map(len, classes[:-1])])
    if target.multilabel:
        label, listed = indices, list(range(len(classes)))
    elif len(classes) > 1:
        label, listed = look_up(_labels(classes), indices + starts), [c.tolist() for c in classes]
    else:
        label, listed = look_up(_labels(classes), indices.reshape(ROWS)), classes[0].tolist()
    if target.gives_probabilities:
        name, scores = "probabilities", target.probabilities(outputs)
        scores = np.hstack(scores) if isinstance(scores, list) else scores
    else:
        name, scores = "scores", target.margins(outputs)
        scores = scores.reshape(ROWS) if scores.shape[1] == 1 else scores
    return Graph(inputs, {"label": label, name: scores}, {"classes": listed})


def _labels(classes: tuple[Array, ...]) -> Array:
    """The classes of all the targets, in the one type that an output has."""
    if len({each.dtype.kind in "UO" for each in classes}) > 1:
        classes = tuple(each.astype(str) for each in classes)
    labels = np.concatenate(classes)
    return labels.astype(np.float64) if labels.dtype.kind == "f" else labels
