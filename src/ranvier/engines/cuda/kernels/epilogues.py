"""GEMM epilogues, which take a quad of sums. This is where the formulas enter the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

from ranvier.engines.codegen.values import Value, shuffle
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.kernels.machine import argument, real
from ranvier.engines.cuda.kernels.matrix import Matrix, quad_columns, quad_rows
from ranvier.formulas.activations import Activation
from ranvier.formulas.expression import Expression
from ranvier.formulas.optimizers import Optimizer
from ranvier.formulas.vocabulary import Element, where
from ranvier.network.layers import Key


def _store(iteration: Iteration, out: Matrix, row: Value, column: Value, quad: Element) -> None:
    inside = (quad_rows(row) < iteration.rows) & (quad_columns(column) < out.columns)
    iteration.open(out).at(row, column)[0] = where(inside, real(quad, 4), 0)


@dataclass(frozen=True)
class Activate:
    """The forward pass. It keeps any slopes that the backward pass could not tell from `out`."""

    activation: Activation
    bias: Matrix
    out: Matrix
    slopes: Matrix | None = None
    dropped_layer: int | None = None
    fetches = (2,)

    @property
    def instructions(self) -> int:
        return 5 * len(self.activation.value.steps) + 160 * (self.slopes is not None)

    def fetch(self, iteration: Iteration, row: Value, column: Value) -> Sequence[Value]:
        return [iteration.open(self.bias).at(0, column).load(0, 2)]

    def finish(
        self, iteration: Iteration, row: Value, column: Value, sums: Value, fetched: Sequence[Value]
    ) -> None:
        z = sums + shuffle(fetched[0], fetched[0], [0, 1, 0, 1])
        a, mask, layer = real(self.activation.value(z), 4), 1, self.dropped_layer
        if layer is not None:
            drawn = iteration.draw(layer, quad_rows(row), quad_columns(column))
            mask = where(drawn >= argument(f"drop.{layer}", "i32"), argument(f"boost.{layer}"), 0)
        _store(iteration, self.out, row, column, a * mask)
        if self.slopes:
            _store(iteration, self.slopes, row, column, self.activation.slope(z, a) * mask)


@dataclass(frozen=True)
class Backpropagate:
    """The backward pass. `cached` holds the activations, or the slopes if there is no formula."""

    deltas: Matrix
    cached: Matrix | None = None
    slope: Expression | None = None
    instructions = 16

    @property
    def fetches(self) -> Sequence[int]:
        return [4] if self.cached else []

    def fetch(self, iteration: Iteration, row: Value, column: Value) -> Sequence[Value]:
        return [iteration.open(self.cached).quad(row, column)] if self.cached else []

    def finish(
        self, iteration: Iteration, row: Value, column: Value, sums: Value, fetched: Sequence[Value]
    ) -> None:
        for factor in fetched:
            sums *= self.slope(None, factor) if self.slope else factor
        _store(iteration, self.deltas, row, column, sums)


@dataclass(frozen=True)
class Descend:
    """The optimiser's step on one array of parameters."""

    key: Key
    values: Matrix
    optimizer: type[Optimizer]
    instructions = 120

    @property
    def fetches(self) -> Sequence[int]:
        return [4] * (1 + self.optimizer.n_moments)

    def _planes(self) -> list[Matrix]:
        moments = (self.values.within(f"moment{i}") for i in range(self.optimizer.n_moments))
        return [self.values, *moments]

    def fetch(
        self, iteration: Iteration, row: Value, column: Value, lanes: int = 4
    ) -> Sequence[Value]:
        return [iteration.open(plane).at(row, column).load(0, lanes) for plane in self._planes()]

    def finish(
        self, iteration: Iteration, row: Value, column: Value, sums: Value, fetched: Sequence[Value]
    ) -> None:
        count_squares(iteration, self.key, fetched[0])
        self.step(iteration, row, column, gradient(iteration, self.key, sums, fetched[0]), fetched)

    def step(
        self, iteration: Iteration, row: Value, column: Value, g: Value, fetched: Sequence[Value]
    ) -> None:
        (w, *moments), name = fetched, "{}.{}".format(*self.key)
        optimizer = self.optimizer(*(argument(field.name) for field in fields(self.optimizer)))
        change, news = optimizer.change(
            g, moments, iteration.size * argument(f"lr_multiplier.{name}")
        )
        w = w * (1 - iteration.rate * argument(f"decay.{name}")) + change
        for plane, new in zip(self._planes(), (w, *news), strict=True):
            iteration.open(plane).at(row, column)[0] = new


@dataclass(frozen=True)
class Accumulate:
    """For a gradient that is needed whole, or that comes from several chunks."""

    sums: Matrix
    instructions = 8
    fetches = (4,)

    def fetch(
        self, iteration: Iteration, row: Value, column: Value, lanes: int = 4
    ) -> Sequence[Value]:
        return [iteration.open(self.sums).at(row, column).load(0, lanes)]

    def finish(
        self, iteration: Iteration, row: Value, column: Value, sums: Value, fetched: Sequence[Value]
    ) -> None:
        iteration.open(self.sums).at(row, column)[0] = fetched[0] + sums


def gradient(iteration: Iteration, key: Key, sums: Value, w: Value) -> Value:
    """Only weights are penalised."""
    g: Value = (sums + argument("alpha") * w if key[0] == "weights" else sums) * iteration.scale
    return g


def count_squares(iteration: Iteration, key: Key, w: Value) -> None:
    if key[0] == "weights":
        iteration.count("squares", w * w)
