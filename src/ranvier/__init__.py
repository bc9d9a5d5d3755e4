"""Dense neural networks with hand-derived backpropagation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ranvier.estimators.auto import AutoClassifier, AutoRegressor
    from ranvier.estimators.classifier import MLPClassifier
    from ranvier.estimators.regressor import MLPRegressor
    from ranvier.estimators.saving import load
    from ranvier.formulas import Activation, Loss
    from ranvier.formulas.checks import check_gradients

    __version__: str

__all__ = [
    "Activation",
    "AutoClassifier",
    "AutoRegressor",
    "Loss",
    "MLPClassifier",
    "MLPRegressor",
    "check_gradients",
    "load",
]

# Each name is imported when first used, since scikit-learn alone takes most of a second.
_HOMES = {
    "Activation": "formulas",
    "AutoClassifier": "estimators.auto",
    "AutoRegressor": "estimators.auto",
    "Loss": "formulas",
    "MLPClassifier": "estimators.classifier",
    "MLPRegressor": "estimators.regressor",
    "check_gradients": "formulas.checks",
    "load": "estimators.saving",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
