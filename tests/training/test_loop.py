"""The training loop on its own, with no estimator around it."""

import io
import math
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ranvier.engines import choose_engine
from ranvier.engines.interface import Examples, Recipe, State
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.schedules import Adaptive, Schedule
from ranvier.network import Layer, Network, Parameters
from ranvier.training.descent import descend
from ranvier.training.lbfgs import lbfgs
from ranvier.training.plan import StopReason, TrainingConfig
from ranvier.training.progress import show_progress
from ranvier.training.referee import Referee
from ranvier.training.state import Epoch, TrainingState

X = np.random.default_rng(0).normal(size=(50, 2))
LINE = Examples(X, X @ [[2], [-1]] + 3)


def referee_of(schedule=None, epochs=100, score=None, callback=None, **plan):
    state = State(Parameters(Network((Layer(2, 1),)), np.float64))
    recipe = Recipe(LOSSES["squared_error"], batch_size=10)
    plan = TrainingConfig(recipe, schedule or Schedule(0.1), epochs, **plan)
    run = TrainingState(state, np.random.RandomState(0))
    return Referee(run, plan, choose_engine().trainer(state, recipe), score, callback)


def train(referee):
    return referee.finish(descend(referee, LINE, np.arange(50)))


def test_both_methods_find_a_line():
    by_steps, at_once = referee_of(), referee_of(tolerance=1e-9)
    assert train(by_steps) is StopReason.EXHAUSTED
    assert at_once.finish(lbfgs(at_once, LINE, np.arange(50), 100)) is StopReason.CONVERGED
    for referee in (by_steps, at_once):
        assert_allclose(referee.run.state.parameters.flat, [2, -1, 3], atol=1e-4)


def test_stalls_are_counted_against_the_best_so_far():
    referee = referee_of(tolerance=0.1, patience=2)
    verdicts = [referee.judge(loss, 0.1, 0) for loss in (5, 6, 4, 4.5, 3.95, 3.9)]
    assert verdicts == [None] * 5 + [StopReason.STALLED]
    assert referee.run.best_loss == 3.9


def test_a_stall_cuts_an_adaptive_rate():
    referee = referee_of(Adaptive(1e-5), tolerance=math.inf, patience=1)
    assert train(referee) is StopReason.STALLED
    assert sorted(set(referee.run.history.learning_rate)) == pytest.approx([4e-7, 2e-6, 1e-5])


def test_early_stopping_ends_with_the_best_epochs_weights_and_nan_is_a_stall():
    scores, weights = iter([1, 3, math.nan, 2]), []
    referee = referee_of(score=scores.__next__, early_stopping=True, patience=1)
    referee.callback = lambda epoch: weights.append(referee.run.state.parameters.flat.copy())
    assert train(referee) is StopReason.STALLED
    assert_array_equal(referee.run.state.parameters.flat, weights[1])


def test_an_undo_point_puts_back_weights_counts_and_draws():
    referee = referee_of(epochs=3)
    run = referee.run
    undo = run.undo_point()
    train(referee)
    undo()
    assert not run.state.parameters.flat.any()
    assert (run.state.steps, run.epoch, run.rows_seen, run.history.loss) == (0, 0, 0, [])
    assert run.random.rand() == np.random.RandomState(0).rand()


def test_a_terminal_gets_a_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    monkeypatch.setattr("rich._console", None)
    with show_progress(8) as advance:
        advance(Epoch(2, 0.25, 0.1, 1.0, 0.75))
    assert "2/8" in terminal.getvalue()
    assert "loss 0.25  validation 0.75" in terminal.getvalue()
