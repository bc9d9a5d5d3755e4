"""What a saved network's outputs stand for."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ranvier.features.targets import Label

_NUMERIC_TYPES = {
    np.dtype(code).name for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
}


@dataclass(frozen=True)
class ClassificationRecord:
    classes: tuple[Label, ...]
    class_type: str
    """NumPy's name for the type of the classes, or "text"."""
    multilabel: bool
    sparse: bool
    kind: Literal["classification"] = "classification"

    @classmethod
    def of(cls, classes: NDArray[Any], multilabel: bool, sparse: bool) -> ClassificationRecord:
        labels = classes.tolist()
        class_type = "text" if isinstance(labels[0], str) else classes.dtype.name
        if class_type == "object":
            class_type = np.array(labels).dtype.name
        return cls(tuple(labels), class_type, multilabel, sparse)

    def class_array(self) -> NDArray[Any]:
        if self.class_type in ("text", *_NUMERIC_TYPES):
            with np.errstate(all="ignore"), suppress(OverflowError, ValueError):
                dtype = str if self.class_type == "text" else self.class_type
                classes = np.array(self.classes, dtype)
                are_distinct = len(set(self.classes)) == len(classes)
                if are_distinct and classes.tolist() == list(self.classes):
                    return classes
        raise ValueError("the classes are not distinct values of their stated type")

    def fits(self, outputs: int) -> bool:
        one_for_two = outputs == 1 and len(self.classes) == 2 and not self.multilabel
        return outputs == len(self.classes) or one_for_two


@dataclass(frozen=True)
class RegressionRecord:
    columns: int
    quantiles: tuple[float, ...]
    kind: Literal["regression"] = "regression"

    def fits(self, outputs: int) -> bool:
        return outputs == self.columns * (len(self.quantiles) or 1)
