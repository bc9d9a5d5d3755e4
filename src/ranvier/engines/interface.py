"""What every engine offers: train on these rows, give a gradient, predict."""

from __future__ import annotations

import functools
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from ranvier.formulas.augmentation import Augmentation
from ranvier.formulas.losses import Loss
from ranvier.formulas.optimizers import SGD, Optimizer
from ranvier.formulas.outputs import OUTPUTS, Output
from ranvier.network import Parameters
from ranvier.network.layers import Key

Array: TypeAlias = NDArray[Any]

Rows: TypeAlias = Any
"""A 2-D array of booleans, integers or floats of up to 64 bits, in native byte order and with any
strides, or a SciPy CSR matrix of them. Engines convert a batch at a time, and never copy it all."""

Order: TypeAlias = NDArray[np.int32] | NDArray[np.int64]
"""Indices of the rows to use, in the order in which to use them."""


OUT_OF_RANGE = "a row's index, a sparse matrix's index or a category's code is out of range"


class NonFiniteInputError(ValueError):
    """Rows to predict from hold NaN, infinity, or a number too large for the parameters' type."""

    def __init__(
        self, message: str = "Input X contains NaN, infinity or too large a value."
    ) -> None:
        super().__init__(message)


class DeviceError(RuntimeError):
    """The GPU that was asked for is absent, or cannot be used."""


class DeviceMemoryError(DeviceError, MemoryError):
    """The GPU has too little free memory."""


class PrecisionWarning(UserWarning):
    """bfloat16 was asked for where it cannot be used. Training goes on in full precision."""


@functools.cache
def warn_of_no_bfloat16(cause: str) -> None:
    """Warn once in a process for each cause."""
    message = f'precision="bfloat16" has no effect, since {cause}.'
    warnings.warn(message, PrecisionWarning, stacklevel=2)


@dataclass(frozen=True, eq=False)
class Examples:
    X: Rows
    targets: Array
    """2-D, with a column for each output; or 1-D class indices, which stand for one-hot rows."""
    weights: Array | None = None
    mean_weight: float = 1.0
    """A batch's loss and penalty are divided by its number of rows times this."""


class Multipliers(NamedTuple):
    """Factors on one array's learning rate, and on its weight decay."""

    learning_rate: float
    weight_decay: float


@dataclass(frozen=True)
class StepConfig:
    """How a batch changes the parameters."""

    loss: Loss
    optimizer: Optimizer = field(default_factory=SGD)
    batch_size: int = 200
    alpha: float = 0.0
    """Each batch's summed loss gains the penalty alpha / 2 times the sum of squared weights."""
    weight_decay: float = 0.0
    """Each step shrinks the weights by this times the learning rate, apart from the gradient."""
    max_gradient_norm: float | None = None
    dropout_seed: int = 0
    """It seeds the augmentation too."""
    augmentation: Augmentation | None = None
    """Warps each row, as an image, anew at each step."""
    multipliers: tuple[tuple[Key, Multipliers], ...] = ()
    bfloat16: bool = False
    """Whether a training step's GEMMs may round their operands to bfloat16."""

    def multipliers_of(self, key: Key) -> Multipliers:
        """By default, every array has the full learning rate, and only weights decay."""
        return dict(self.multipliers).get(key, Multipliers(1.0, float(key[0] == "weights")))


@dataclass(eq=False)
class State:
    """All that training needs to resume."""

    parameters: Parameters
    moments: tuple[Parameters, ...] = ()
    steps: int = 0

    @classmethod
    def start(cls, parameters: Parameters, optimizer: Optimizer) -> State:
        network, dtype = parameters.network, parameters.dtype
        return cls(
            parameters, tuple(Parameters(network, dtype) for _ in range(optimizer.n_moments))
        )


class Cost(NamedTuple):
    """Summed over batches and divided by the mean weight, but not yet by the number of rows."""

    loss: float
    penalty: float


class Trainer(Protocol):
    """Trains one `State`, for one thread at a time.

    It may work on its own copy of the state's arrays, which it loads when it is made. It keeps no
    reference to the examples between `store` and the next call.
    """

    def load(self) -> None:
        """Take up what the caller has changed in the state's arrays."""

    def store(self) -> None:
        """Bring the state's arrays up to date. This is sound after a KeyboardInterrupt too."""

    def train(self, examples: Examples, order: Order, learning_rate: float | Array) -> Cost:
        """Take a step for each batch of `order`, and count them in the state. There is one
        learning rate for all the steps, or one for each."""

    def gradient(self, examples: Examples, order: Order, out: Parameters) -> Cost:
        """Write to `out` the gradient of `sum(cost) / len(order)`, for all of `order` as one batch,
        with no dropout, augmentation or clipping."""


class EngineTrainer(Trainer, Protocol):
    def store_values(self) -> None:
        """Like `store`, but the moments may stay out of date."""


class TrainsEpochs(ABC):
    """A trainer that gains from knowing of several epochs at once."""

    @abstractmethod
    def train_epochs(
        self,
        examples: Examples,
        order: Order,
        learning_rates: Iterator[float],
        random: RandomState | None,
    ) -> Sequence[tuple[float, float]] | Array:
        """Take at least one of the rates, and train an epoch at each that is taken, shuffling
        `order` first as `random.shuffle` would. Gives the two parts of each one's `Cost`."""


class Predictor(Protocol):
    """Reads its `Parameters` in place at each call. Many threads may call it at once."""

    def __call__(self, X: Rows) -> Array:
        """A new 2-D array of the parameters' type. Raises `NonFiniteInputError`."""


class Engine(Protocol):
    @property
    def work_in_a_moment(self) -> int:
        """Parameters times rows that it trains in some ten milliseconds."""

    def trainer(self, state: State, config: StepConfig) -> EngineTrainer: ...

    def predictor(
        self, parameters: Parameters, output: Output, depth: int | None = None
    ) -> Predictor:
        """Gives `output` of what comes out of the first `depth` layers, or of them all."""

    def ensemble_predictor(self, members: Sequence[Parameters]) -> Predictor:
        """Gives the logits of several networks, by member, row and output."""

    def input_gradient(
        self, parameters: Parameters, output: Output, X: Rows, upstream: Array
    ) -> Array:
        """For each row, the gradient of `sum(upstream * prediction)` by that row's inputs.

        `upstream` has the form of `Examples.targets`. The network must have no embedding.
        """


def one_by_one(engine: Engine, members: Sequence[Parameters]) -> Predictor:
    """An `ensemble_predictor` for an engine that has no quicker way."""
    predictors = [engine.predictor(member, OUTPUTS["identity"]) for member in members]
    return lambda X: np.array([predict(X) for predict in predictors])
