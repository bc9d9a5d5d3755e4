"""One fit, described so that every contender can do the same sums."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

# scikit-learn's defaults, which the peers must be told.
ALPHA, RATE = 1e-4, 1e-3
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
SEED = 0


@dataclass(frozen=True, eq=False)
class Workload:
    X: Any
    y: np.ndarray
    """Class indices from 0; or, for the estimators alone, any target."""
    hidden: tuple[int, ...] = (100,)
    activation: str = "relu"
    solver: str = "adam"
    batch: int = 200
    epochs: int = 10
    momentum: float = 0.0
    """Nesterov's, as in scikit-learn."""
    bfloat16: bool = False
    """Whether contenders may multiply in bfloat16. All keep float32 weights."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Further arguments, for the estimators alone."""

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.X.shape[1], *self.hidden, int(self.y.max()) + 1)

    @property
    def n_weights(self) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths))

    @property
    def n_moments(self) -> int:
        return 2 if self.solver == "adam" else int(self.momentum > 0)

    @property
    def steps(self) -> int:
        return math.ceil(self.rows / self.batch) * self.epochs

    @property
    def flops_per_row(self) -> int:
        """Three dense products a layer, but two in the first, whose input needs no gradient."""
        return 6 * self.n_weights - 2 * self.widths[0] * self.widths[1]

    def arguments(self) -> dict[str, Any]:
        """For scikit-learn's `MLPClassifier`, and so for ours."""
        return {
            "hidden_layer_sizes": self.hidden,
            "activation": self.activation,
            "solver": self.solver,
            "batch_size": self.batch,
            "momentum": self.momentum,
            "max_iter": self.epochs,
            "n_iter_no_change": np.inf,
            "random_state": SEED,
        } | self.extra

    def initial_layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The weights and biases that scikit-learn starts from."""
        random = np.random.RandomState(SEED)
        layers = []
        for inputs, outputs in pairwise(self.widths):
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / (inputs + outputs))
            weights = random.uniform(-bound, bound, (inputs, outputs)).astype(np.float32)
            layers.append((weights, random.uniform(-bound, bound, outputs).astype(np.float32)))
        return layers

    def head(self, rows: int) -> Workload:
        """The first rows: whole batches, and enough of them to hold every class."""
        if self.y.ndim == 1:
            rows = max(rows, np.unique(self.y, return_index=True)[1].max() + 1)
        rows = math.ceil(rows / self.batch) * self.batch
        return replace(self, X=self.X[:rows], y=self.y[:rows])

    @property
    def size(self) -> str:
        return f"{self.rows:,} x {self.X.shape[1]:,}, {self.hidden}"

    def __str__(self) -> str:
        solver = f"{self.solver} with momentum" if self.momentum else self.solver
        return (
            f"{self.size} {self.activation}, {self.widths[-1]} classes, "
            f"{solver}, batch {self.batch:,}, {self.epochs:,} epochs"
        )
