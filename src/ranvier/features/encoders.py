"""The encoders, each of which turns raw rows into the matrix that a network reads."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ranvier.features.embedded import EmbeddedInputs
from ranvier.features.inputs import ImageInputs, TableInputs
from ranvier.features.schema import NumberColumn, Schema
from ranvier.features.table import ColumnError, Table

USE_AUTO = "AutoClassifier, AutoRegressor and `ranvier train` read text, dates and missing values"


@dataclass(frozen=True)
class MatrixInputs:
    """For a network that takes finite numbers as they are."""

    width: int
    names: tuple[str, ...] | None = None
    kind: Literal["matrix"] = "matrix"

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != self.width:
            raise ValueError(f"the feature names do not fit the network's {self.width} inputs")

    @cached_property
    def schema(self) -> Schema:
        return Schema(tuple(map(NumberColumn, self.names or map("x{}".format, range(self.width)))))

    def transform(self, data: Any, dtype: DTypeLike | None = None) -> Any:
        """A matrix stays as it is. A table becomes one, in float32 if that holds every column."""
        if not isinstance(data, Table):
            return data
        data, names = self.schema.match(data), self.schema.names
        if dtype is None:
            exact = all(np.can_cast(data.columns[name].dtype, np.float32) for name in names)
            dtype = np.float32 if exact else np.float64
        with np.errstate(over="ignore"):
            matrix = self.schema.encode(data).numbers.astype(dtype, order="C")
        for place in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
            found = data.describe(names[place], ~np.isfinite(matrix[:, place]))
            raise ColumnError(f"{found}, where a finite number is expected: {USE_AUTO}")
        return matrix


Encoder: TypeAlias = MatrixInputs | TableInputs | EmbeddedInputs | ImageInputs
