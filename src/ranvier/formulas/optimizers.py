"""Optimisers: how one parameter's gradient becomes its change.

An optimiser's fields are its hyperparameters. Its memory of past gradients, the `moments`, starts
at zero and lives with the parameters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from ranvier.formulas.vocabulary import Element, maximum, sqrt

Change: TypeAlias = tuple[Element, tuple[Element, ...]]
"""What to add to the parameter, and its new moments."""


@dataclass(frozen=True)
class Optimizer:
    n_moments: ClassVar[int]
    linear: ClassVar[bool] = False
    """Whether `change` is linear in the gradient and the moments, which allows lazy updates."""

    def step_size(self, rate: Element, step: Element) -> Element:
        """The size of step number `step`, counted from 1, at a learning rate."""
        return rate

    def change(self, g: Element, moments: Sequence[Element], size: Element) -> Change:
        raise NotImplementedError


@dataclass(frozen=True)
class SGD(Optimizer):
    """Plain gradient descent: change = -size g."""

    n_moments = 0
    linear = True

    def change(self, g: Element, moments: Sequence[Element], size: Element) -> Change:
        return -size * g, ()


@dataclass(frozen=True)
class Momentum(Optimizer):
    """Polyak's heavy ball: velocity <- momentum velocity - size g, and change = velocity."""

    momentum: float = 0.9
    n_moments = 1
    linear = True

    def change(self, g: Element, moments: Sequence[Element], size: Element) -> Change:
        velocity = self.momentum * moments[0] - size * g
        return velocity, (velocity,)


@dataclass(frozen=True)
class Nesterov(Momentum):
    """Momentum that looks one step ahead: change = momentum velocity - size g, with the new
    velocity (Sutskever et al., 2013)."""

    def change(self, g: Element, moments: Sequence[Element], size: Element) -> Change:
        velocity, moments = super().change(g, moments, size)
        return self.momentum * velocity - size * g, moments


@dataclass(frozen=True)
class AdaGrad(Optimizer):
    """Divides by the root of the sum of all squared gradients so far (Duchi et al., 2011)."""

    epsilon: float = 1e-8
    n_moments = 1

    def change(self, g: Element, moments: Sequence[Element], size: Element) -> Change:
        squares = moments[0] + g * g
        return -size * g / (sqrt(squares) + self.epsilon), (squares,)


@dataclass(frozen=True)
class RMSProp(Optimizer):
    """Divides by the root of a running mean of squared gradients, which keeps a fraction `rho` of
    itself at each step (Tieleman and Hinton, 2012)."""

    rho: float = 0.9
    epsilon: float = 1e-8
    n_moments = 1

    def change(self, g: Element, moments: Sequence[Element], size: Element) -> Change:
        square = self.rho * moments[0] + (1 - self.rho) * (g * g)
        return -size * g / (sqrt(square) + self.epsilon), (square,)


@dataclass(frozen=True)
class Adam(Optimizer):
    """Running means of the gradient and of its square (Kingma and Ba, 2015).

        mean   <- beta_1 mean   + (1 - beta_1) g
        square <- beta_2 square + (1 - beta_2) g^2
        change =  -size mean / (sqrt(square) + epsilon)

    Both means start at zero and so are too small at first. The step size corrects for that, and
    epsilon is added to the uncorrected root: the variant at the end of the paper's section 2, which
    scikit-learn uses too. AdamW is Adam with `weight_decay`.
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_moments = 2

    def step_size(self, rate: Element, step: Element) -> Element:
        return rate * sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)

    def change(self, g: Element, moments: Sequence[Element], size: Element) -> Change:
        mean = self.beta_1 * moments[0] + (1 - self.beta_1) * g
        square = self.beta_2 * moments[1] + (1 - self.beta_2) * (g * g)
        return -size * mean / (sqrt(square) + self.epsilon), (mean, square)


def clipping_factor(squared_norm: Element, limit: Element) -> Element:
    """What to multiply the whole gradient by, so that its length is at most `limit`."""
    return limit / maximum(sqrt(squared_norm), limit)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    kind.__name__: kind for kind in (SGD, Momentum, Nesterov, AdaGrad, RMSProp, Adam)
}
