"""`partial_fit` on one small batch after another, without setting the training up each time."""

from __future__ import annotations

import math
from operator import itemgetter
from time import perf_counter
from types import NoneType
from typing import Any

import numpy as np

from ranvier.engines.interface import Array, Examples
from ranvier.engines.shuffling import shuffle
from ranvier.formulas import Activation, Loss
from ranvier.model import Model
from ranvier.training.loop import Monitor, TrainingConfig
from ranvier.training.sources import ArraySource

MOST_BYTES = 1 << 20
"""Of a batch. A larger one takes far longer to train on than to set up."""


class OnlineTraining:
    """One call's training, kept for further calls that differ from it only in the rows' values.

    It reads the rows from arrays of its own, so that the engine stays pointed at them.
    """

    def __init__(
        self,
        model: Model,
        arguments: dict[str, Any],
        classes: Any,
        config: TrainingConfig,
        source: ArraySource,
    ) -> None:
        assert model.state is not None
        self.model, self._training = model, model.state
        self._arguments_in, self._arguments = itemgetter(*arguments), tuple(arguments.values())
        self._classes = None if classes is None else list(classes)
        self._examples = Examples(source.examples.X.copy(), source.examples.targets.copy())
        self._in_order: Array = np.sort(source.order)
        self._trainer, self._order = source.trainer, self._in_order.copy()
        own = ArraySource(self._trainer, self._examples, self._order)
        self._monitor = Monitor(self._training, config, own)
        self._training.iterations = 1
        self._weights = self._training.state.parameters.flat
        self._stored = self._weights.tobytes()

    @staticmethod
    def suits(examples: Examples, arguments: dict[str, Any]) -> bool:
        """Arguments that can be edited in place, such as lists, could change unseen."""
        is_plain = examples.weights is None and examples.mean_weight == 1
        is_small = type(examples.X) is np.ndarray and examples.X.nbytes <= MOST_BYTES
        fixed = (str, int, float, tuple, np.generic, Activation, Loss, NoneType)
        return is_plain and is_small and all(isinstance(each, fixed) for each in arguments.values())

    def train(self, attributes: dict[str, Any], X: Any, y: Any, classes: Any) -> bool:
        """Gives False, and has changed nothing, if the call needs the ordinary path."""
        own = self._examples
        try:
            X = np.asarray(X) if type(X) is list else X
            if (
                type(X) is not np.ndarray
                or X.shape != own.X.shape
                or X.dtype != own.X.dtype
                or self._arguments_in(attributes) != self._arguments
                or (classes is not None and list(classes) != self._classes)
                or (targets := self._targets(y)) is None
                or not math.isfinite(np.vdot(X, X) + np.vdot(targets, targets))
            ):
                return False
        except (ValueError, TypeError):  # The ordinary path says what is wrong.
            return False
        own.X[...], own.targets[...] = X, targets
        if self._weights.tobytes() != self._stored:  # A user has edited coefs_.
            self._trainer.load()
        return self._epoch()

    def _targets(self, y: Any) -> Array | None:
        target, own = self.model.target, self._examples.targets
        y = np.asarray(y) if type(y) is list else y
        if type(y) is not np.ndarray or (y.ndim == 1) != (len(target.names) == 1):
            return None
        targets = target.encode(target.y_true(y[:, None] if y.ndim == 1 else y))
        return targets if targets.shape == own.shape and targets.dtype == own.dtype else None

    def _epoch(self) -> bool:
        """One turn of `descend`, whose set-up takes longer than a small step."""
        training, trainer, monitor = self._training, self._trainer, self._monitor
        order, rows, config = self._order, len(self._order), monitor.config
        undo, is_sound = training.undo_point(draws=rows > 1), False
        try:
            started = perf_counter()
            if rows > 1 and config.shuffle:
                order[:] = self._in_order
                shuffle(order, training.random)
            rate = config.schedule.rate(training.epoch, training.rows_seen, training.cuts)
            loss = monitor.mean_loss(trainer.train(self._examples, order, rate), rows)
            trainer.store()
            training.mean_weight(rows, rows)
            training.iterations, training.epoch = 0, training.epoch + 1
            training.rows_seen += rows
            monitor.end_epoch(loss, rate, perf_counter() - started)
            self._stored = self._weights.tobytes()
            is_sound = math.isfinite(loss + np.vdot(self._weights, self._weights))
        finally:
            if not is_sound:
                undo()
                trainer.load()
        return is_sound
