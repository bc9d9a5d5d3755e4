"""Estimators to and from the model file."""

from __future__ import annotations

import os
import warnings
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from ranvier.auto.targets import ClassTarget
from ranvier.engines.interface import State
from ranvier.estimators.auto import Auto, AutoClassifier, AutoRegressor
from ranvier.estimators.base import MLP
from ranvier.estimators.classifier import MLPClassifier
from ranvier.estimators.prediction import Cache
from ranvier.estimators.raw import RawDataModel
from ranvier.estimators.regressor import MLPRegressor
from ranvier.estimators.rules import RULES, check_values
from ranvier.estimators.tasks import Classification, Regression
from ranvier.estimators.weights import current_parameters
from ranvier.messages import InvalidArgumentError
from ranvier.storage.ensembles import SavedEnsemble
from ranvier.storage.model_file import (
    ModelFileError,
    Preprocessing,
    SavedModel,
    read_model,
    write_model,
)
from ranvier.storage.tasks import ClassificationRecord, RegressionRecord
from ranvier.training.state import TrainingState

Estimator = TypeVar("Estimator", bound=MLP | Auto)

_OF_THIS_MACHINE = ("checkpoint", "checkpoint_interval", "max_memory")
"""A model file must not name a place for `fit` to write to."""


def save(model: MLP | RawDataModel | Auto, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file. If that fails, the path keeps what it held.

    The file holds no code, so callbacks and a `stopping_metric` that is a function are left out.
    """
    write_model(describe(model), path)


def describe(model: MLP | RawDataModel | Auto) -> SavedModel | SavedEnsemble:
    """A fitted model as the plain data that its file holds."""
    if isinstance(model, Auto):
        fitted = model._fitted_model()
        kind = AutoClassifier if isinstance(fitted.target, ClassTarget) else AutoRegressor
        return SavedEnsemble(fitted, _settings(model, kind))
    if isinstance(model, RawDataModel):
        return _describe(model.network, Preprocessing(model.inputs, model.target))
    return _describe(model, None)


def load(
    path: str | os.PathLike[str],
) -> MLPClassifier | MLPRegressor | AutoClassifier | AutoRegressor | RawDataModel:
    """Open a file from `model.save` or `ranvier train`. No code in it is run.

    Raises `ModelFileError`, a `ValueError`, if the file is damaged or of a newer format.
    """
    saved = read_model(path)
    if isinstance(saved, SavedEnsemble):
        classifies = isinstance(saved.model.target, ClassTarget)
        auto = _construct(AutoClassifier if classifies else AutoRegressor, saved.settings, path)
        auto._publish(saved.model)
        return auto
    classifies = isinstance(saved.task, ClassificationRecord)
    model = _construct(MLPClassifier if classifies else MLPRegressor, saved.settings, path)
    _make_fitted(model, saved)
    if saved.preprocessing is None:
        return model
    return RawDataModel(saved.preprocessing.inputs, model, saved.preprocessing.target)


def _construct(
    kind: type[Estimator], settings: dict[str, Any], path: str | os.PathLike[str]
) -> Estimator:
    if unknown := settings.keys() - _settings(kind(), kind).keys():
        raise ModelFileError(path, f"its setting {min(unknown)!r} is unknown: upgrade ranvier")
    model = kind(**settings)
    try:  # These are the settings that predicting reads. Training checks the rest.
        read = settings.keys() & {"engine", "device", "n_jobs"}
        check_values(model, {name: RULES[name] for name in read})
    except InvalidArgumentError as error:
        raise ModelFileError(path, error) from error
    return model


def _settings(model: MLP | Auto, kind: type[MLP | Auto]) -> dict[str, Any]:
    """A subclass's own arguments stay behind with its code, and others with this machine."""
    names = [field.name for field in fields(kind) if field.name not in _OF_THIS_MACHINE]
    return {name: getattr(model, name) for name in names}


def _describe(model: MLP, preprocessing: Preprocessing | None) -> SavedModel:
    task = model._fitted_task()
    record: ClassificationRecord | RegressionRecord
    if isinstance(task, Classification):
        record = ClassificationRecord.of(task.classes, task.multilabel, task.sparse)
    else:
        record = RegressionRecord(task.columns, task.quantiles)
    settings = _settings(model, MLPClassifier if isinstance(task, Classification) else MLPRegressor)
    del settings["callbacks"]
    if callable(model.stopping_metric):
        warnings.warn("A model file holds no code: stopping_metric is left out.", stacklevel=5)
        del settings["stopping_metric"]
    names = tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    run, output = _run_with_current_weights(model), model.out_activation_
    return SavedModel(run, record, task.loss, output, settings, names, preprocessing)


def _run_with_current_weights(model: MLP) -> TrainingState:
    run, now = model._run, current_parameters(model)
    if now.network == run.state.parameters.network:
        return replace(run, state=replace(run.state, parameters=now))
    return replace(run, state=State(now), optimizer=None)  # Pruned: the moments no longer fit.


def _make_fitted(model: MLP, saved: SavedModel) -> None:
    network, task = saved.run.state.parameters.network, saved.task
    if isinstance(task, ClassificationRecord):
        classes = task.class_array()
        model._task = Classification(
            saved.loss, network.outputs, classes, task.multilabel, task.sparse
        )
    else:
        model._task = Regression(saved.loss, task.columns, task.quantiles)
    model._run, model._cache, model.n_features_in_ = saved.run, Cache(), network.inputs
    if saved.feature_names is not None:
        model.feature_names_in_ = np.array(saved.feature_names, dtype=object)
    model._publish()
    model.out_activation_ = saved.output
