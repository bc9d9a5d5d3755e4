"""`ranvier train`: check, read, train, save, score."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ranvier.cli.data import Data, read_data
from ranvier.cli.models import open_model
from ranvier.cli.options import DataOptions, EnsembleOptions, FileOptions, NetworkOptions
from ranvier.cli.outputs import check_outputs
from ranvier.cli.reports import check_report, write_report
from ranvier.cli.scores import score
from ranvier.cli.terminal import note, show_json, show_lines
from ranvier.cli.train_ensemble import EnsembleTraining
from ranvier.cli.train_network import NetworkTraining
from ranvier.engines import choose_engine, is_gpu
from ranvier.estimators.regressor import MLPRegressor
from ranvier.resources import Budget
from ranvier.training.checkpoint import check_early, is_folder


def train(
    path: Path,
    options: DataOptions,
    file: FileOptions,
    recipe: EnsembleOptions | NetworkOptions,
    out: Path,
    report: Path | None,
    as_json: bool,
) -> None:
    if isinstance(recipe, NetworkOptions):
        MLPRegressor(**recipe.arguments(1, stops_early=True))._check_arguments()
    MLPRegressor(device=recipe.device)._check_arguments()
    if is_gpu(recipe.device) and not recipe.scheduler:
        choose_engine(recipe.device)
    checkpoint = recipe.checkpoint
    own_file = Path(checkpoint) if checkpoint and not is_folder(checkpoint) else None
    check_outputs(
        {"--out": out, "--report": report, "--checkpoint": own_file}, [path, options.test]
    )
    if checkpoint:
        check_early(checkpoint)
    check_report(report)
    data = read_data(
        path, options, file, None if recipe.scheduler else Budget.of(recipe.max_memory)
    )
    training: NetworkTraining | EnsembleTraining
    if isinstance(recipe, NetworkOptions):
        training = NetworkTraining(data, recipe)
    else:
        training = EnsembleTraining(data, recipe)
    try:
        training.fit()
    except KeyboardInterrupt:
        if training.has_model:
            _finish(training, data, out, None, as_json)
        saved = "the model so far is saved" if training.has_model else "there was no model to save"
        note(f"interrupted: {saved}")
        raise
    except SystemExit:
        note(f"terminated: the same command resumes from {checkpoint}")
        raise
    _finish(training, data, out, report, as_json)


def _finish(
    training: NetworkTraining | EnsembleTraining,
    data: Data,
    out: Path,
    report: Path | None,
    as_json: bool,
) -> None:
    """The scores are those of the file as it was saved."""
    training.save(out)
    model = open_model(out)
    title, scores = training.scores(model)
    result: dict[str, Any] = {"model": str(out), "task": model.task, "target": data.name}
    result[title.lower().replace("-", "_")] = scores._asdict()
    if not as_json:
        show_lines([f"Saved {out}", *scores.lines(title)])
    try:
        known = data.test(model) if data.test else None
        tested = score(model, known) if known else None
    except ValueError as error:
        error.add_note(f"{out} is saved, but the test rows cannot be scored")
        raise
    if as_json:
        show_json(result | ({"test": tested._asdict()} if tested else {}))
    elif tested:
        show_lines(tested.lines("Test"))
    if report and known:
        write_report(report, out, model, known, "test rows")
    elif report:
        training.report(report, out, model)
