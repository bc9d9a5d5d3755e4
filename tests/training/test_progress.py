"""Reports of progress, the time limit, and the display."""

import io
import itertools
import math

import numpy as np
import pytest

from ranvier.data.stream import DiskCache, Stream
from ranvier.engines import choose_engine
from ranvier.engines.interface import Examples, State, StepConfig
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.schedules import Schedule
from ranvier.network import Layer, Network, Parameters
from ranvier.training import checkpoint, loop, progress
from ranvier.training.checkpoint import Fingerprint, open_checkpoint
from ranvier.training.loop import StopReason, TrainingConfig, train
from ranvier.training.progress import Progress, ProgressDisplay
from ranvier.training.sources import ArraySource, StreamSource
from ranvier.training.state import Epoch, TrainingState

X = np.random.default_rng(0).normal(size=(800, 2))
LINE = Examples(X, X @ [[2], [-1]])
EPOCH = Epoch(2, 0.25, 0.1, 1.0, 0.75)


@pytest.fixture
def run(monkeypatch):
    """Trains 4 epochs of 80 steps in stretches of 8, on a clock that counts the steps."""
    monkeypatch.setattr(loop, "WORK_BETWEEN_PAUSES", 0)

    def run(streamed, **options):
        weights = State(Parameters(Network((Layer(2, 1),)), np.float64))
        state = TrainingState(weights, np.random.RandomState(0))
        config = TrainingConfig(
            StepConfig(LOSSES["squared_error"], batch_size=10), Schedule(0.1), 4
        )
        trainer = choose_engine().trainer(weights, config.step_config)
        with DiskCache(1 << 20, True) as cache:
            cache.fill([LINE])
            source = ArraySource(trainer, LINE, np.arange(800))
            source = StreamSource(trainer, Stream(cache)) if streamed else source
            for module in (loop, progress, checkpoint):
                monkeypatch.setattr(module, "perf_counter", lambda: weights.steps)
            return train(state, config, source, **options)[0], state

    return run


@pytest.mark.parametrize(("streamed", "steps"), [(False, 160), (True, 104)])
def test_a_time_limit_ends_a_streamed_epoch_partway(run, streamed, steps):
    reason, state = run(streamed, time_limit=100)
    assert (reason, state.iterations) == (StopReason.OUT_OF_TIME, 2)
    assert (state.state.steps, state.rows_seen) == (steps, 10 * steps)


def test_a_time_limit_counts_earlier_attempts(run, tmp_path):
    def checkpointer():
        return open_checkpoint(tmp_path / "c", 0, Fingerprint({}, {}), (800, 2), {})

    with pytest.raises(ZeroDivisionError):
        run(True, checkpointer=checkpointer(), callback=lambda epoch: 1 / 0)
    resumed, notes = checkpointer(), []
    assert resumed.seconds_before == 72
    reason, _ = run(True, checkpointer=resumed, time_limit=72, note=notes.append)
    assert reason is StopReason.OUT_OF_TIME
    assert notes == [f"resuming from {tmp_path / 'c'}, after 72 s of training"]


@pytest.mark.parametrize(("streamed", "reports"), [(False, 4), (True, 40)])
def test_progress_follows_the_work_and_changes_no_weight(run, streamed, reports):
    heard = []
    _, state = run(streamed, progress=heard.append)
    fractions = np.arange(1, reports + 1) / reports
    assert [each.fraction for each in heard] == pytest.approx(fractions)
    assert [each.seconds_left for each in heard] == pytest.approx(320 * (1 - fractions))
    epochs = [epoch for epoch, _ in itertools.groupby(each.epoch for each in heard) if epoch]
    assert [epoch.loss for epoch in epochs] == state.history.loss == run(streamed)[1].history.loss


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(file, *reports, **options):
    with ProgressDisplay(file, **options) as display:
        for report in reports:
            display(report)
    return file.getvalue()


def test_a_terminal_gets_a_bar_that_ends_on_the_last_report(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_BARS", math.inf)
    text = shown(Terminal(), Progress(0.1, None), Progress(0.25, 9, EPOCH), line_per_epoch=True)
    assert "25%" in text
    assert "epoch 2  loss 0.25  validation 0.75" in text


@pytest.mark.parametrize("file", [io.StringIO, Terminal])
def test_scikit_learns_lines_come_once_an_epoch(file):
    text = shown(file(), Progress(1, 0, EPOCH), Progress(1, 0, EPOCH), line_per_epoch=True)
    assert text == "Iteration 2, loss = 0.25000000\nValidation score: 0.750000\n"


def test_a_pipe_gets_few_lines_and_the_last(monkeypatch):
    monkeypatch.setattr(progress, "LEAST_SECONDS_BETWEEN_LINES", math.inf)
    text = shown(io.StringIO(), Progress(0.1, 7200), Progress(0.5, 9), Progress(1, 0))
    assert text == "Training: 10%  about 2.0 h left\nTraining: 100%\n"
