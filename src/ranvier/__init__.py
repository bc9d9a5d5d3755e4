"""Dense neural networks with hand-derived backpropagation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ranvier.data.loading import DataFile as DataFile
    from ranvier.engines.interface import DeviceError as DeviceError
    from ranvier.engines.interface import DeviceMemoryError as DeviceMemoryError
    from ranvier.engines.interface import NonFiniteInputError as NonFiniteInputError
    from ranvier.engines.interface import PrecisionWarning as PrecisionWarning
    from ranvier.estimators.auto import AutoClassifier as AutoClassifier
    from ranvier.estimators.auto import AutoRegressor as AutoRegressor
    from ranvier.estimators.auto import KnownValuesWarning as KnownValuesWarning
    from ranvier.estimators.loading import load as load
    from ranvier.estimators.mlp.classifier import MLPClassifier as MLPClassifier
    from ranvier.estimators.mlp.config import NetworkTooLargeError as NetworkTooLargeError
    from ranvier.estimators.mlp.regressor import MLPRegressor as MLPRegressor
    from ranvier.estimators.pipeline import MLPPipeline as MLPPipeline
    from ranvier.features import ColumnError as ColumnError
    from ranvier.features import Hints as Hints
    from ranvier.features.drift import DriftWarning as DriftWarning
    from ranvier.formulas import Activation as Activation
    from ranvier.formulas import Loss as Loss
    from ranvier.formulas.checks import check_gradients as check_gradients
    from ranvier.messages import InvalidArgumentError as InvalidArgumentError
    from ranvier.model.file import ModelFileError as ModelFileError
    from ranvier.training.checkpoint import CheckpointError as CheckpointError
    from ranvier.training.checkpoint import CheckpointWarning as CheckpointWarning
    from ranvier.training.progress import Listener as Listener
    from ranvier.training.state import Epoch as Epoch

    __version__: str

# Each name is imported when first used, since scikit-learn alone takes most of a second.
_NAMES = {
    "data.loading": "DataFile",
    "engines.interface": "DeviceError DeviceMemoryError NonFiniteInputError PrecisionWarning",
    "estimators.auto": "AutoClassifier AutoRegressor KnownValuesWarning",
    "estimators.loading": "load",
    "estimators.mlp.classifier": "MLPClassifier",
    "estimators.mlp.config": "NetworkTooLargeError",
    "estimators.mlp.regressor": "MLPRegressor",
    "estimators.pipeline": "MLPPipeline",
    "features": "ColumnError Hints",
    "features.drift": "DriftWarning",
    "formulas": "Activation Loss",
    "formulas.checks": "check_gradients",
    "messages": "InvalidArgumentError",
    "model.file": "ModelFileError",
    "training.checkpoint": "CheckpointError CheckpointWarning",
    "training.progress": "Listener",
    "training.state": "Epoch",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
