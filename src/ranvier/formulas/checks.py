"""Checking a hand-derived slope against finite differences of its value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ranvier.formulas.activations import Activation
from ranvier.formulas.losses import Loss

_STEP = 1e-6
_ROWS = 200


def check_gradients(
    formula: Activation | Loss,
    *,
    z: ArrayLike | None = None,
    y: ArrayLike | None = None,
    tolerance: float = 1e-5,
) -> float:
    """Check that the slope of an activation or a loss is the derivative of its value.

    Where the value has a kink, any slope between those of its two sides is right.

    Parameters
    ----------
    formula : Activation or Loss
    z : array, optional
        Where to check. For a loss, logits of shape (rows, outputs). The default is seeded
        random points, most of them within 10 of zero.
    y : array, optional
        A loss's targets, in the shape of `z`. The default is one-hot rows and, for a loss that
        looks like a regression's, positive and negative numbers too.
    tolerance : float
        The error allowed, relative to the slope's size or to 1, whichever is more.

    Returns
    -------
    float
        The greatest error found, on that same scale.

    Raises
    ------
    ValueError
        If the slope is wrong. The message gives the worst point and both values there.
    """
    if not isinstance(formula, (Activation, Loss)):
        raise TypeError(f"formula must be an Activation or a Loss, not {type(formula).__name__}")
    with np.errstate(all="ignore"):
        if isinstance(formula, Loss):
            return _check_loss(formula, z, y, tolerance)
        if y is not None:
            raise TypeError("y is for a loss: an activation has no targets")
        points = np.asarray(_random_logits(1) if z is None else z, np.float64).reshape(-1, 1)
        slope = formula.slope(points, formula.value(points))
        return _compare(formula, formula.value, slope, points, None, tolerance)


def _random_logits(outputs: int) -> NDArray[Any]:
    rows = 3 * _ROWS
    return np.random.default_rng(0).normal(0, np.resize([0.5, 2, 5], (rows, 1)), (rows, outputs))


def _targets(loss: Loss, shape: tuple[int, ...]) -> NDArray[Any]:
    random = np.random.default_rng(1)
    y = np.eye(shape[1])[random.integers(shape[1], size=shape[0])]
    if shape[1] == 1:
        y = random.integers(2, size=shape).astype(np.float64)
    if not loss.value.reduces and loss.output.name in ("identity", "exp"):
        y[::2] = random.normal(1, 2, y[::2].shape)
    return y


def _check_loss(loss: Loss, z: ArrayLike | None, y: ArrayLike | None, tolerance: float) -> float:
    settings = [np.asarray(setting) for _, setting in loss.settings]
    if z is None and y is None:
        z = _random_logits(max((setting.size for setting in settings if setting.ndim), default=3))
    elif z is None:
        z = np.resize(_random_logits(1), np.shape(np.asarray(y)))
    logits = _matrix(z)
    targets = _targets(loss, logits.shape) if y is None else _matrix(y)
    if targets.shape != logits.shape:
        raise ValueError(f"y has the shape {targets.shape}, but z has {logits.shape}")
    if y is None:  # Targets of our own making may lie outside the loss's domain.
        defined = np.isfinite(loss.value(np.ones_like(logits), targets, *settings)).all(axis=1)
        if defined.any():
            logits, targets = logits[defined], targets[defined]

    def value(at: NDArray[Any]) -> Any:
        return loss.value(at, targets, *settings)

    return _compare(loss, value, loss.slope(logits, targets, *settings), logits, targets, tolerance)


def _matrix(values: ArrayLike) -> NDArray[Any]:
    array = np.atleast_1d(np.asarray(values, np.float64))
    return array.reshape(len(array), -1)


def _compare(
    formula: Activation | Loss,
    value: Callable[[NDArray[Any]], Any],
    slope: NDArray[Any],
    z: NDArray[Any],
    y: NDArray[Any] | None,
    tolerance: float,
) -> float:
    here, errors, measured = value(z), np.empty_like(z), np.empty_like(z)
    for column, step in enumerate(np.eye(z.shape[1]) * _STEP):
        # Differences before sums, so that a large value in another column rounds nothing away.
        left = (here - value(z - step)).sum(axis=1) / _STEP
        right = (value(z + step) - here).sum(axis=1) / _STEP
        nearest = np.clip(slope[:, column], np.minimum(left, right), np.maximum(left, right))
        errors[:, column] = abs(slope[:, column] - nearest) / np.maximum(abs(nearest), 1)
        measured[:, column] = (left + right) / 2
    errors[np.isnan(errors)] = np.inf
    worst = np.unravel_index(errors.argmax(), errors.shape)
    if errors[worst] > tolerance:
        place = f"z={z[worst]:.6g}" + ("" if y is None else f", y={y[worst]:.6g}")
        raise ValueError(
            f"the slope of {formula!r} is not the derivative of its value at "
            f"{np.count_nonzero(errors > tolerance)} of {errors.size} points. At {place} it is "
            f"{slope[worst]:.6g}, but finite differences give {measured[worst]:.6g}."
        )
    return float(errors[worst])
