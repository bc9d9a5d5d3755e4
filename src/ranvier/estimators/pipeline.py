"""The model that `ranvier train` saves: a network with its preprocessing on both sides."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from ranvier.engines.interface import Array
from ranvier.estimators.base import MLP
from ranvier.estimators.presenting import Presenting
from ranvier.features import ImageInputs, TableInputs
from ranvier.features.targets import Amount, Classes


def _classifies(model: RawDataModel) -> bool:
    return isinstance(model.target, Classes)


@dataclass(eq=False, repr=False)
class RawDataModel(Presenting):
    """Predicts from raw rows or pictures, in the target's own labels or units.

    A table's rows come as a pandas, Polars or Arrow frame, or a dict of columns, in which columns
    are found by name; or as a 2-D array with the columns `feature_names_in_`. Pictures come as an
    array with one for each row, flat or not.
    """

    inputs: TableInputs | ImageInputs
    network: MLP
    """Takes what `inputs.transform` gives, and gives what `target.decode` takes."""
    target: Classes | Amount

    def predict(self, X: Any) -> Array:
        return self.target.decode(self.network.predict(self.inputs.transform(X)))

    @available_if(_classifies)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Each row's probabilities, with a column for each of `classes_`."""
        return np.asarray(self.network.predict_proba(self.inputs.transform(X)))

    def score(self, X: Any, y: Any) -> float:
        """Accuracy, or R²."""
        metric = accuracy_score if _classifies(self) else r2_score
        return float(metric(np.asarray(y), self.predict(X)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `ranvier.load` opens."""
        from ranvier.estimators.saving import save  # It imports this module.

        save(self, path)

    @property
    def classes_(self) -> Array:
        if not isinstance(self.target, Classes):
            raise AttributeError("A model of amounts has no classes_.")
        return np.array(self.target.labels)

    @property
    def feature_names_in_(self) -> Array:
        if not isinstance(self.inputs, TableInputs):
            raise AttributeError("A model of pictures has no feature_names_in_.")
        return np.array(self.inputs.schema.names, dtype=object)

    @property
    def history_(self) -> dict[str, list[Any]]:
        return self.network.history_

    def __repr__(self) -> str:
        return f"<RawDataModel: {self.target.name!r} from {self.inputs.kind} by {self.network!r}>"
