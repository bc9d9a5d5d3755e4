"""`ranvier train`: check, read, train, save, score."""

from __future__ import annotations

import math
import sys
import time
import warnings
from pathlib import Path

from ranvier.cli import descriptions
from ranvier.cli.mistakes import DIVERGED
from ranvier.cli.options import NetworkOptions, TableOptions
from ranvier.cli.problems import Problem, image_problem, table_problem
from ranvier.cli.progress import epoch_display
from ranvier.cli.scores import error_name, error_of, score_line
from ranvier.cli.terminal import counted, note, say
from ranvier.estimators.base import MLP
from ranvier.estimators.classifier import MLPClassifier
from ranvier.estimators.raw import RawDataModel
from ranvier.estimators.regressor import MLPRegressor
from ranvier.features.targets import Classes
from ranvier.storage.files import check_writable
from ranvier.storage.idx import find_idx_files
from ranvier.training.history import Epoch


def train(
    data: Path, out: Path, table: TableOptions, options: NetworkOptions, holdout: float | None
) -> None:
    if holdout is not None and not 0 <= holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, not {holdout}")
    MLPRegressor(**options.arguments(1, stops_early=True))._check_arguments()
    _check_output(out, data)
    read_problem = image_problem if data.is_dir() else table_problem
    problem = read_problem(data, table, holdout, options.seed)
    say(descriptions.of_task(problem.target))

    kind = MLPClassifier if isinstance(problem.target, Classes) else MLPRegressor
    network = kind(**options.arguments(len(problem.training.y), problem.held_out is not None))
    say(_plan(network, problem))
    try:
        _fit(network, problem)
    except KeyboardInterrupt:
        if hasattr(network, "coefs_"):
            _finish(network, problem, out)
            note("interrupted: the model so far is saved")
        raise
    _finish(network, problem, out)


def _check_output(out: Path, data: Path) -> None:
    inputs = find_idx_files(data).values() if data.is_dir() else [data]
    if out.exists() and any(out.samefile(each) for each in inputs):
        raise ValueError(f"--out {out} would overwrite the data: choose another name")
    check_writable(out)


def _plan(network: MLP, problem: Problem) -> str:
    held_out = len(problem.held_out.y) if problem.held_out else 0
    return (
        f"Training on {counted(len(problem.training.y), 'row')}, with {held_out:,} held out: "
        f"{counted(problem.inputs.width, 'input')}, hidden layers {network.hidden_layer_sizes}, "
        f"{network.activation}, {network.solver}"
    )


def _fit(network: MLP, problem: Problem) -> None:
    held_out, target, started = problem.held_out, problem.target, time.perf_counter()

    def show_epoch(network: MLP, epoch: Epoch) -> None:
        figures = f"loss {epoch.loss:<9.4g}"
        if held_out:
            error = error_of(target, network.predict(held_out.X), held_out)
            figures += f"  held-out {error_name(target)} {error:<7}"
        show(epoch.number, f"{figures}  {time.perf_counter() - started:.2f} s")

    network.callbacks = show_epoch
    X_val, y_val = held_out or (None, None)
    with epoch_display(network.max_iter) as show, warnings.catch_warnings(record=True) as caught:
        network.fit(*problem.training, X_val=X_val, y_val=y_val)
    if not math.isfinite(network.loss_):
        if network.best_validation_score_ == -math.inf:
            raise ValueError(DIVERGED)
        note(f"{DIVERGED}. The best earlier weights are kept")
    elif network.n_iter_ == network.max_iter:
        note(f"stopped at the limit of {counted(network.n_iter_, 'epoch')}: more may do better")
    else:
        for warning in caught:
            note(str(warning.message))


def _finish(network: MLP, problem: Problem, out: Path) -> None:
    RawDataModel(problem.inputs, network, problem.target).save(out)
    scores = network.validation_scores_ or []
    if network.best_validation_score_ in scores:
        say(
            f"Kept epoch {scores.index(network.best_validation_score_) + 1}, of least held-out loss"
        )
    parts = {
        "Training": None if problem.held_out else problem.training,
        "Held-out": problem.held_out,
        "Test": problem.test,
    }
    say(f"Saved {out}", sys.stdout)
    for title, part in parts.items():
        if part:
            say(score_line(title, problem, network.predict(part.X), part), sys.stdout)
