"""From a model file to the estimator that wrote it."""

from __future__ import annotations

import os
from typing import Any

from ranvier.estimators.auto import AutoClassifier, AutoRegressor
from ranvier.estimators.mlp.classifier import MLPClassifier
from ranvier.estimators.mlp.regressor import MLPRegressor
from ranvier.estimators.pipeline import MLPPipeline
from ranvier.estimators.rules import RULES, check_values
from ranvier.features.encoders import MatrixInputs
from ranvier.messages import InvalidArgumentError
from ranvier.model import Model
from ranvier.model.file import ModelFileError, read_model


def load(
    path: str | os.PathLike[str],
) -> MLPClassifier | MLPRegressor | MLPPipeline | AutoClassifier | AutoRegressor:
    """Open a file from `model.save` or `ranvier train`. No code in it is run.

    Raises `ModelFileError`, a `ValueError`, if the file is damaged or of a newer format.
    """
    try:
        return estimator_of(read_model(path))  # type: ignore[no-any-return]
    except InvalidArgumentError as error:
        raise ModelFileError(path, error) from error


def estimator_of(model: Model) -> Any:
    kinds = (MLPRegressor, MLPClassifier) if model.state else (AutoRegressor, AutoClassifier)
    estimator = kinds[model.target.task == "classification"]()
    if unknown := model.settings.keys() - estimator._settings().keys():
        raise InvalidArgumentError(f"its setting {min(unknown)!r} is unknown: upgrade ranvier")
    estimator.__dict__.update(model.settings)
    # These are the settings that predicting reads. Training checks the rest.
    read = model.settings.keys() & {"engine", "device", "n_jobs"}
    check_values(estimator, {name: RULES[name] for name in read})
    if model.state and not isinstance(model.inputs, MatrixInputs):
        return MLPPipeline.around(estimator, model)
    estimator._publish(model)
    return estimator
