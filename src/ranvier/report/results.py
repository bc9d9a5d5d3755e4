"""What the plots draw: a model's predictions for some rows, beside their true values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ranvier.data.dataset import Dataset
from ranvier.engines.interface import Array
from ranvier.features.encoders import MatrixInputs
from ranvier.model import ClassificationTarget, Model, Prediction
from ranvier.model.ensemble import sample_indices
from ranvier.model.explanation import output_names

MOST_ROWS = 100_000
MOST_CELLS = 20_000_000
"""Of the rows' inputs, and of their outputs."""


def image_shape_of(model: Model, given: Sequence[int] | None) -> tuple[int, ...] | None:
    """A network that was fitted on flat images has to be told their shape."""
    if given is None:
        return model.image_shape
    if not isinstance(model.inputs, MatrixInputs):
        raise ValueError("image_shape is for the MLP estimators: this model knows its rows' shape")
    if math.prod(given) != model.inputs.width or min(given) < 1:
        raise ValueError(
            "image_shape is for a network that was fitted on flat images, and must make up "
            f"its {model.inputs.width:,} inputs; got {given!r}"
        )
    return tuple(given)


class Classes(NamedTuple):
    """A classifier's results, with a column for each class, or for each label of several a row."""

    names: list[str]
    actual: Array
    """All false, in a row of a class that the model does not know."""
    predicted: Array
    scores: Array
    are_probabilities: bool
    """Or else margins."""
    multilabel: bool
    positive: int | None
    threshold: float
    """Both are of two classes."""
    weights: Array | None

    @property
    def wrong(self) -> Array:
        return np.asarray((self.actual != self.predicted).any(axis=1))

    def commonest(self, most: int) -> list[int]:
        """Of the classes that some rows have and others lack. Of two, only the positive one."""
        counts = self.actual.sum(axis=0) % len(self.actual)
        if self.positive is not None:
            counts[1 - self.positive] = 0
        return sorted(i for i in np.argsort(-counts, kind="stable")[:most].tolist() if counts[i])


@dataclass(frozen=True, eq=False)
class Results:
    model: Model
    data: Dataset
    outputs: Array
    image_shape: tuple[int, ...] | None

    @classmethod
    def of(
        cls,
        model: Model,
        data: Dataset,
        image_shape: Sequence[int] | None = None,
        most: int = MOST_ROWS,
        threads: int = 1,
    ) -> Results:
        """For all the rows, or for as many random ones as are quick to draw."""
        shape, data = image_shape_of(model, image_shape), data.counted()
        if not len(data):
            raise ValueError("X has no rows.")
        width = data.X.nnz // len(data) if hasattr(data.X, "nnz") else model.inputs.width
        if len(data) > (most := min(most, MOST_CELLS // max(width, model.target.outputs) + 1)):
            data = data.take(sample_indices(len(data), most))
        return cls(model, data, model.outputs(data.X, threads), shape)

    @classmethod
    def held_out(cls, model: Model, data: Dataset, image_shape: Sequence[int] | None) -> Results:
        """For those of the fit's held-out rows that `data` has."""
        if (sample := model.sample) is None:
            raise ValueError(
                "a model file leaves out the held-out predictions: pass other rows"
                if model.held_out
                else "held_out=True is for AutoClassifier and AutoRegressor: pass other rows"
            )
        _, own, kept = np.intersect1d(data.positions, sample.rows, return_indices=True)
        shape = image_shape_of(model, image_shape)
        results = cls(model, data.take(own), sample.outputs[kept], shape)
        truth = sample.truth[kept].reshape(len(kept), len(model.target.names))
        if not len(own) or not np.array_equal(results.y_true, model.target.y_true(truth)):
            raise ValueError("held_out=True needs the X and y given to fit, or its X_val and y_val")
        return results

    @cached_property
    def y_true(self) -> Array:
        return self.model.target.y_true(self.data.y, allow_unseen=True)

    @cached_property
    def prediction(self) -> Prediction:
        model = self.model
        X = model.inputs.transform(self.data.X) if model.intervals else None
        return model.prediction(X, self.outputs)

    @cached_property
    def classes(self) -> Classes:
        if not isinstance(target := self.model.target, ClassificationTarget):
            raise ValueError("this plot is for a classifier")

        def indicators(indices: Array) -> Array:
            if target.multilabel:
                return np.asarray(indices == 1)
            pairs = zip(indices.T, target.classes, strict=True)
            return np.hstack([own[:, np.newaxis] == np.arange(len(each)) for own, each in pairs])

        scores = [each[:, int(target.multilabel) :] for each in self.prediction.scores]
        return Classes(
            output_names(target),
            indicators(self.y_true),
            indicators(self.prediction.values),
            np.hstack(scores),
            target.gives_probabilities,
            multilabel=len(target.names) > 1,
            positive=target.positives[0] if target.is_binary else None,
            threshold=target.thresholds[0],
            weights=self.data.weights,
        )

    def of_target(self, target: int) -> tuple[Array, Array]:
        """A regressor's predictions for one column of y, and its true values."""
        if self.model.target.task != "regression":
            raise ValueError("this plot is for a regressor")
        if target not in range(count := len(self.model.target.names)):
            raise ValueError(f"target must be an index from 0 to {count - 1}; got {target!r}")
        return self.prediction.values[:, target], self.y_true[:, target].astype(float)
