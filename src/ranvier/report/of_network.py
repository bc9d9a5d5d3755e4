"""One network as a subject: an MLP estimator, or the command line's model around one."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from ranvier.engines.interface import Array
from ranvier.engines.reference.backpropagation import forward
from ranvier.features import ImageInputs, Table, TableInputs
from ranvier.features.inputs import CYCLES
from ranvier.features.schema import NumberColumn
from ranvier.report.answers import Answers, Estimates, Verdicts
from ranvier.report.rows import count_of, dense, indexable, some_of, take
from ranvier.report.subject import Curve, Subject
from ranvier.report.wording import of_amounts, of_classes
from ranvier.storage.model_file import SavedModel
from ranvier.storage.tasks import ClassificationRecord, RegressionRecord

MOST_SHUFFLED = 64
"""Of more columns, those that move the first layer's sums most are tried. The rest count as 0."""


@dataclass(frozen=True, eq=False)
class OneNetwork(Subject):
    inputs: TableInputs | ImageInputs | None
    task: ClassificationRecord | RegressionRecord

    @classmethod
    def of(cls, model: Any, saved: SavedModel, picture: Sequence[int] | None) -> OneNetwork:
        parameters, history, task = saved.run.state.parameters, saved.run.history, saved.task
        inputs = saved.preprocessing.inputs if saved.preprocessing else None
        width = parameters.network.inputs
        if picture is not None and (inputs or math.prod(picture) != width or min(picture) < 1):
            raise ValueError(
                "image_shape is for a network that was fitted on flat pictures, and must make up "
                f"its {width:,} inputs; got {picture!r}"
            )
        picture = inputs.shape if isinstance(inputs, ImageInputs) else picture
        plain = map(NumberColumn, saved.feature_names or map("x{}".format, range(width)))
        is_loss = saved.settings.get("stopping_metric") == "loss"
        scores = np.array(history.validation_score, float) * (-1 if is_loss else 1)
        return cls(
            model=model,
            members=[parameters],
            output_name=saved.output,
            columns=inputs.schema.columns if isinstance(inputs, TableInputs) else list(plain),
            picture=None if picture is None else tuple(picture),
            target_names=[saved.preprocessing.target.name] if saved.preprocessing else [],
            predicts=of_amounts(task.columns, task.quantiles)
            if isinstance(task, RegressionRecord)
            else of_classes(model.classes_, task.multilabel),
            curves=[Curve(np.array(history.loss, float), scores)],
            held_out_measure="loss" if is_loss else "score",
            inputs=inputs,
            task=task,
        )

    def answers(self, X: Any, y: Any) -> Answers:
        predicted = self.model.predict(X)
        if isinstance(self.task, RegressionRecord):
            return Estimates.of(dense(y), predicted, self.task.quantiles)
        classes, gives_probabilities = self.model.classes_, hasattr(self.model, "predict_proba")
        return Verdicts.of(
            dense(y), classes, dense(predicted), self._scores(X), gives_probabilities
        )

    def class_scores(self, table: Table) -> Array:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return self._scores(table if self.inputs else dense(table))

    def _scores(self, X: Any) -> Array:
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(X))
        margins = np.asarray(self.model.decision_function(X))
        if margins.ndim == 2:
            return margins
        return np.column_stack([-margins, margins])[:, : len(self.model.classes_)]

    def importances(self, X: Any) -> tuple[Array, str]:
        if X is None:
            raise ValueError("this model's importances are measured on rows: pass X")
        parameters, X = self.members[0], indexable(X)
        rows = int(np.clip(1e8 // parameters.network.n_parameters, 50, 2000))
        X = take(X, some_of(count_of(X), rows))
        if self.inputs:
            x = self.inputs.transform(X)
        else:
            x = validate_data(self.model, X, reset=False, accept_sparse="csr", dtype=float)
        x = sparse.csr_array(x) if sparse.issparse(x) else x
        change = x[np.random.default_rng(0).permutation(x.shape[0])] - x
        owners, before = self._owners(), forward(parameters, x)[-1].z
        pulls = (change**2).sum(axis=0) * (parameters.weights[0] ** 2).sum(axis=1)
        moves = np.zeros(len(self.columns))
        for column in np.argsort(-np.bincount(owners, pulls))[:MOST_SHUFFLED]:
            after = forward(parameters, x + change * (owners == column).astype(x.dtype))[-1].z
            moves[column] = abs(after - before).mean()
        return moves / (moves.sum() or 1), "how far the network's scores move"

    def _owners(self) -> Array:
        """For each of the network's inputs, the index of the column from which it comes."""
        if not isinstance(self.inputs, TableInputs):
            return np.arange(len(self.columns))
        schema = self.inputs.schema
        phases = 2 * len(CYCLES) * [each for each in schema.quantities if each.kind == "date"]
        hot = [each for each in schema.categoricals for _ in range(len(each.categories) + 1)]
        place_of = {name: place for place, name in enumerate(schema.names)}
        return np.array([place_of[each.name] for each in (*schema.quantities, *phases, *hot)])
