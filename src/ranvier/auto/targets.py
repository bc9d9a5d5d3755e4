"""What an ensemble predicts: how the truth becomes a network's targets, and raw scores answers.

`truth` always has a column for each column of y: amounts, or indices of classes.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ranvier.engines.interface import Array
from ranvier.features.targets import Amount
from ranvier.formulas.activations import logistic
from ranvier.formulas.decisions import logistic_shares
from ranvier.formulas.outputs import softmax


@dataclass(frozen=True, eq=False)
class ClassTarget:
    """One column has a softmax, with an output for each class even if there are two. Multilabel
    columns have a logistic output each. Other columns have a logistic output for each class, and
    its probability is its share of their sum."""

    names: tuple[str, ...]
    classes: tuple[Array, ...]
    """For each column. Multilabel ones have 0 and 1, in the type of y."""
    multilabel: bool = False

    def __post_init__(self) -> None:
        sizes = {len(each) for each in self.classes}
        if len(self.names) != len(self.classes) or min(sizes, default=0) < 1:
            raise ValueError("each target needs a name and classes")
        if self.multilabel and (sizes != {2} or len(self.names) < 2):
            raise ValueError("multilabel targets are several, with two classes each")

    @property
    def output(self) -> Literal["softmax", "logistic"]:
        return "softmax" if len(self.classes) == 1 else "logistic"

    @cached_property
    def outputs(self) -> int:
        return len(self.classes) if self.multilabel else sum(map(len, self.classes))

    def encode(self, truth: Array) -> Array:
        if self.output == "softmax":
            return truth[:, 0].astype(np.int32)
        if self.multilabel:
            return truth.astype(bool)
        columns = zip(truth.T, self.classes, strict=True)
        return np.hstack([column[:, None] == np.arange(len(each)) for column, each in columns])

    def columns(self, z: Array) -> list[Array]:
        """For each column of y, the probabilities of its classes."""
        if self.output == "softmax":
            return [softmax(z)]
        if self.multilabel:
            return list(np.stack([logistic(-z.T), logistic(z.T)], axis=2))
        ends = np.cumsum([len(each) for each in self.classes])
        return [logistic_shares(part) for part in np.split(z, ends[:-1], axis=1)]

    def probabilities(self, z: Array) -> Array | list[Array]:
        """In scikit-learn's forms: a matrix, or for several columns of classes a list of them."""
        if self.multilabel:
            return np.asarray(logistic(z))
        columns = self.columns(z)
        return columns[0] if len(columns) == 1 else columns

    def labels(self, indices: Array) -> Array:
        columns = [each[column] for each, column in zip(self.classes, indices.T, strict=True)]
        if len(columns) == 1:
            return np.asarray(columns[0])
        is_mixed = len({each.dtype.kind for each in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if is_mixed else None)

    def decode(self, z: Array) -> Array:
        return self.labels(np.stack([p.argmax(axis=1) for p in self.columns(z)], axis=1))


@dataclass(frozen=True)
class AmountTarget:
    """Each column is standardised, so that all count alike whatever their units."""

    amounts: tuple[Amount, ...]

    @classmethod
    def fit(cls, names: tuple[str, ...], truth: Array) -> AmountTarget:
        # A constant gets next to no scale, and so is predicted exactly.
        return cls(
            tuple(
                Amount.fit(name, column)
                if column.min() < column.max()
                else Amount(name, float(column[0]), 1e-300)
                for name, column in zip(names, truth.T, strict=True)
            )
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(amount.name for amount in self.amounts)

    @property
    def output(self) -> Literal["identity"]:
        return "identity"

    @property
    def outputs(self) -> int:
        return len(self.amounts)

    def encode(self, truth: Array) -> Array:
        columns = [each.encode(column) for each, column in zip(self.amounts, truth.T, strict=True)]
        return np.stack(columns, axis=1).clip(-1e15, 1e15).astype(np.float32)

    def columns(self, z: Array) -> list[Array]:
        return [each.decode(z[:, place]) for place, each in enumerate(self.amounts)]

    def decode(self, z: Array) -> Array:
        """The second axis of `z` is the columns'. It is dropped if there is only one."""
        columns = self.columns(z)
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


Target: TypeAlias = ClassTarget | AmountTarget
