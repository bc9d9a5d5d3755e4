"""`AutoClassifier` or `AutoRegressor` as a subject."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ranvier.auto.model import AutoModel
from ranvier.auto.targets import AmountTarget
from ranvier.engines.interface import Array
from ranvier.features import ImageInputs, Table
from ranvier.messages import counted
from ranvier.report.answers import Answers, Estimates, Verdicts
from ranvier.report.rows import count_of, dense, indexable, take
from ranvier.report.subject import Curve, Sample, Subject
from ranvier.report.wording import listed, number, of_amounts, of_classes, shortened


@dataclass(frozen=True, eq=False)
class ManyNetworks(Subject):
    fitted: AutoModel

    @classmethod
    def of(cls, model: Any, fitted: AutoModel) -> ManyNetworks:
        inputs, target = fitted.inputs, fitted.target
        if isinstance(target, AmountTarget):
            predicts = of_amounts(target.outputs, ())
        elif target.multilabel:
            predicts = of_classes(target.names, multilabel=True)
        else:
            predicts = listed([of_classes(each, False) for each in target.classes], 3, "; ")
        return cls(
            model=model,
            members=fitted.ensemble.members,
            output_name=target.output,
            columns=() if isinstance(inputs, ImageInputs) else inputs.schema.columns,
            picture=inputs.shape if isinstance(inputs, ImageInputs) else None,
            target_names=target.names,
            predicts=predicts,
            curves=[Curve(np.array(c.loss), np.array(c.validation_loss)) for c in fitted.curves],
            held_out_measure="loss" if target.output == "softmax" else "error",
            fitted=fitted,
        )

    def answers(self, X: Any, y: Any) -> Answers:
        classifies = hasattr(self.model, "predict_proba")
        return self._beside(y, self.model.predict(X), classifies and self.model.predict_proba(X))

    def held_out_sample(self, X: Any, y: Any) -> Sample:
        if (kept := self.fitted.sample) is None:
            raise ValueError("a model file leaves out the held-out predictions: pass other rows")
        X, y = indexable(X), indexable(y)
        if kept.rows.max() >= min(count_of(X), count_of(y)) or not np.array_equal(
            dense(take(y, kept.rows)).reshape(kept.truth.shape).astype(kept.truth.dtype), kept.truth
        ):
            raise ValueError("held_out=True needs the X and y given to fit, or its X_val and y_val")
        answers = self._beside(kept.truth, kept.prediction, kept.probabilities)
        return Sample(take(X, kept.rows), answers, kept.rows, self.fitted.held_out.rows)

    def _beside(self, y: Any, predicted: Array, probabilities: Any) -> Answers:
        target, y = self.fitted.target, dense(y)
        if isinstance(target, AmountTarget):
            return Estimates.of(y, predicted, ())
        if target.multilabel:
            return Verdicts.of(y, np.array(target.names), predicted, probabilities, True)
        if len(target.classes) == 1:
            return Verdicts.of(y, target.classes[0], predicted, probabilities, True)
        # Each class of each column is shown as a label.
        if y.shape != predicted.shape:
            raise ValueError(f"y has the shape {y.shape}, but the model gives {predicted.shape}")
        parts = [
            Verdicts.of(truth, classes, chosen, p, True)
            for truth, classes, chosen, p in zip(
                y.T, target.classes, predicted.T, probabilities, strict=True
            )
        ]
        labels = [
            f"{n}: {c}" for n, each in zip(target.names, parts, strict=True) for c in each.classes
        ]
        truth, chosen = np.hstack([p.truth for p in parts]), np.hstack([p.chosen for p in parts])
        return Verdicts(labels, truth, chosen, np.hstack(probabilities), True, None)

    def class_scores(self, table: Table) -> Array:
        return np.asarray(self.fitted.predict_proba(table))

    def importances(self, X: Any) -> tuple[Array, str]:
        return np.array(self.fitted.importances), "the rise in held-out loss"

    def further_facts(self) -> dict[str, str]:
        held_out, notes = self.fitted.held_out, self.fitted.notes
        score, baseline = (number(x[held_out.metric]) for x in (held_out.scores, held_out.baseline))
        rows = counted(held_out.rows, "row")
        facts = {
            f"Held-out {held_out.metric}": f"{score} on {rows}; a trivial baseline has {baseline}"
        }
        if notes:
            facts["Notes"] = listed([shortened(note, 300) for note in notes], 5, "; ")
        return facts
