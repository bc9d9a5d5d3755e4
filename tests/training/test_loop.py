"""The training loop on its own, with no estimator around it."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ranvier.engines import choose_engine
from ranvier.engines.interface import Examples, State, StepConfig
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.schedules import Adaptive, Schedule
from ranvier.network import Layer, Network, Parameters
from ranvier.training.loop import Monitor, StopReason, TrainingConfig, descend, lbfgs
from ranvier.training.sources import ArraySource
from ranvier.training.state import TrainingState

X = np.random.default_rng(0).normal(size=(50, 2))
LINE = Examples(X, X @ [[2], [-1]] + 3)


def monitor_of(schedule=None, epochs=100, score=None, callback=None, **options):
    state = State(Parameters(Network((Layer(2, 1),)), np.float64))
    step_config = StepConfig(LOSSES["squared_error"], batch_size=10)
    config = TrainingConfig(step_config, schedule or Schedule(0.1), epochs, **options)
    training = TrainingState(state, np.random.RandomState(0))
    return Monitor(
        training,
        config,
        ArraySource(choose_engine().trainer(state, step_config), LINE, np.arange(50)),
        score,
        callback,
    )


def train(monitor):
    return monitor.finish(descend(monitor))


def test_both_methods_find_a_line():
    by_steps, at_once = monitor_of(), monitor_of(tolerance=1e-9)
    assert train(by_steps) is StopReason.EXHAUSTED
    assert at_once.finish(lbfgs(at_once, 100)) is StopReason.CONVERGED
    for monitor in (by_steps, at_once):
        assert_allclose(monitor.state.state.parameters.flat, [2, -1, 3], atol=1e-4)


def test_stalls_are_counted_against_the_best_so_far():
    monitor = monitor_of(tolerance=0.1, patience=2)
    reasons = [monitor.end_epoch(loss, 0.1, 0) for loss in (5, 6, 4, 4.5, 3.95, 3.9)]
    assert reasons == [None] * 5 + [StopReason.STALLED]
    assert monitor.state.best_loss == 3.9


def test_a_stall_cuts_an_adaptive_rate():
    monitor = monitor_of(Adaptive(1e-5), tolerance=math.inf, patience=1)
    assert train(monitor) is StopReason.STALLED
    assert sorted(set(monitor.state.history.learning_rate)) == pytest.approx([4e-7, 2e-6, 1e-5])


def test_early_stopping_ends_with_the_best_epochs_weights_and_nan_is_a_stall():
    scores, weights = iter([1, 3, math.nan, 2]), []
    monitor = monitor_of(score=scores.__next__, early_stopping=True, patience=1)
    monitor.callback = lambda epoch: weights.append(monitor.state.state.parameters.flat.copy())
    assert train(monitor) is StopReason.STALLED
    assert_array_equal(monitor.state.state.parameters.flat, weights[1])


def test_an_undo_point_puts_back_weights_counts_and_draws():
    monitor = monitor_of(epochs=3)
    training = monitor.state
    undo = training.undo_point()
    train(monitor)
    undo()
    assert not training.state.parameters.flat.any()
    assert (training.state.steps, training.epoch, training.rows_seen, training.history.loss) == (
        0,
        0,
        0,
        [],
    )
    assert training.random.rand() == np.random.RandomState(0).rand()
