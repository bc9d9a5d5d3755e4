"""An ensemble, saved by `AutoClassifier`, `AutoRegressor` or `ranvier train`."""

from __future__ import annotations

from typing import Any

from ranvier.auto.targets import ClassTarget
from ranvier.cli.models.interface import Answer, Model
from ranvier.features import ImageInputs
from ranvier.storage.ensembles import SavedEnsemble

USUAL_COVERAGE = 0.9
_ROWS_FOR_THREADS = 4096


def ensemble_model(saved: SavedEnsemble) -> Model:
    model, target, inputs = saved.model, saved.model.target, saved.model.inputs

    def answer(rows: Any, coverage: float | None) -> Answer:
        z = model.scores(rows, _threads() if len(rows) >= _ROWS_FOR_THREADS else 1)
        columns = target.columns(z)
        if model.intervals is None:
            return Answer([each.argmax(axis=1) for each in columns], columns)
        # A model of very few rows can vouch for no more than this.
        usual = min(USUAL_COVERAGE, 1 - 1 / (len(model.intervals.factors) + 1))
        ends = model.intervals.around(z, coverage or usual)
        lower, upper = target.columns(ends[..., 0]), target.columns(ends[..., 1])
        return Answer(columns, (), (("lower", lower), ("upper", upper)))

    members, classes = model.ensemble.members, getattr(target, "classes", ())
    return Model(
        answer,
        columns=() if isinstance(inputs, ImageInputs) else inputs.schema.columns,
        picture_shape=inputs.shape if isinstance(inputs, ImageInputs) else None,
        targets=target.names,
        labels=tuple(tuple(each.tolist()) for each in classes),
        multilabel=isinstance(target, ClassTarget) and target.multilabel,
        facts={
            "networks": len(members),
            "parameters": sum(each.size for member in members for each in member.arrays.values()),
            "effort": saved.settings.get("effort"),
        },
        held_out=model.held_out,
        importances=model.importances,
    )


def _threads() -> int:
    from ranvier.resources import allowed_threads  # It is slow to import.

    return allowed_threads(None)
