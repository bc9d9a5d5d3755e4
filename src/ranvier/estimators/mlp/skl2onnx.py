"""Lets skl2onnx convert our MLP estimators, alone or in a `Pipeline`, as it does scikit-learn's.

skl2onnx looks converters up by class, so ours must be registered before a conversion starts. It
takes seconds to import, so that waits until the program imports it.
"""

from __future__ import annotations

import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

_CLASSES: list[type] = []


def convertible(kind: T) -> T:
    """Decorates a class that has the name of one of scikit-learn's, and `to_sklearn`."""
    if "skl2onnx" in sys.modules:
        _register(kind)
    elif not _CLASSES:
        sys.meta_path.insert(0, _RegisterOnImport())
    _CLASSES.append(kind)
    return kind


class _RegisterOnImport:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == "skl2onnx" else None
        if spec and spec.loader:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: [run(module), *map(_register, _CLASSES)]
        return spec  # type: ignore[no-any-return]


def _register(kind: type) -> None:
    from skl2onnx import update_registered_converter
    from skl2onnx._parse import sklearn_parsers_map
    from skl2onnx.common._registration import get_converter, get_shape_calculator
    from sklearn import neural_network

    name = kind.__name__
    theirs = get_converter(f"Sklearn{name}")

    def convert(scope: Any, operator: Any, container: Any) -> None:
        options = container.get_options(operator.raw_operator)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The copy predicts the same")
            operator.raw_operator = operator.raw_operator.to_sklearn()
        container.add_options(id(operator.raw_operator), options)
        theirs(scope, operator, container)

    update_registered_converter(
        kind,
        f"Ranvier{name}",
        get_shape_calculator(f"Sklearn{name}"),
        convert,
        parser=sklearn_parsers_map.get(getattr(neural_network, name)),
        options=theirs.get_allowed_options(),
    )
