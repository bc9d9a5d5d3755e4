"""`ranvier train`: check, read, train, save, score."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import ranvier.report
from ranvier.cli import descriptions
from ranvier.cli.cluster import connected, estimator_class
from ranvier.cli.console import Terminated, note, say, show_json, show_lines
from ranvier.cli.options import EnsembleOptions, MachineOptions, NetworkOptions, Train
from ranvier.cli.outputs import CHECKPOINT, MODEL, REPORT, check_outputs, free_name, may_replace
from ranvier.data.dataset import Dataset, Task
from ranvier.data.loading import as_dataset
from ranvier.data.target_columns import find_class
from ranvier.engines import choose_engine, is_gpu
from ranvier.estimators.base import Estimator
from ranvier.estimators.pipeline import MLPPipeline
from ranvier.features import ImageInputs
from ranvier.features.encoders import Encoder
from ranvier.messages import Argument, Message, counted
from ranvier.model import ClassificationTarget, Model, Target
from ranvier.model.evaluation import evaluate, read_test
from ranvier.model.metrics import Scores, has_rare_class
from ranvier.model.model import HeldOut
from ranvier.resources import Budget, allowed_threads
from ranvier.training.checkpoint import check_early, is_folder
from ranvier.training.progress import Listener, ProgressDisplay

_NETWORK_DEFAULTS = {"max_iter": 500, "n_iter_no_change": 20}
_TIME_FOR_THE_TEACHER = 0.6


def run(options: Train) -> None:
    began, student, options = perf_counter(), options, _for_the_teacher(options)
    _check(options)
    file = replace(
        options.file(options.data, options.categorical),
        drop=tuple(options.drop or ()),
        image_size=options.image_size(),
    )
    budget = None if options.scheduler else Budget.of(options.max_memory)
    announcer = _Announcer(options)
    with connected(options.scheduler):
        roles: dict[str, Any] = {"groups": options.group, "times": options.time}
        data = as_dataset(
            file,
            options.target,
            options.weight,
            **roles,
            task=options.task,
            budget=budget,
            note=announcer.note,
        )
        test_file = options.file(options.test) if options.test else None
        test = read_test(data, test_file, options.weight, budget, announcer.note)
        estimator = _estimator(options, data.task, _class_arguments(options, data))
        saved = None
        try:
            with ProgressDisplay(sys.stderr, descriptions.of_epoch) as display:
                listener = Listener(announcer.note, lambda inputs: announcer(data, inputs), display)
                estimator.fit(data, None, listener=listener)
            if options.distill:
                estimator = _distilled(estimator, data, student, perf_counter() - began)
            saved = options.out
            saved = _save(estimator, saved)
        except KeyboardInterrupt as interrupt:
            if isinstance(interrupt, Terminated) and options.checkpoint and not saved:
                note(f"terminated: the same command resumes from {options.checkpoint}")
            elif not hasattr(estimator, "model_"):
                note("interrupted: there was no model to save")
            else:
                # An unfinished model must not take the place of a finished one.
                saved = _save(estimator, saved or free_name(options.out, "unfinished"))
                note(f"interrupted: the model so far is saved as {saved}")
                _finish(estimator.model_, saved, data, test, replace(options, report=None))
            raise
    _finish(estimator.model_, saved, data, test, options)


def _for_the_teacher(options: Train) -> Train:
    """With --distill, --hidden and some of the time are for the small network."""
    if not options.distill:
        return options
    options.widths()
    time_limit = options.time_limit and options.time_limit * _TIME_FOR_THE_TEACHER
    options = replace(options, hidden=None, time_limit=time_limit)
    if network := options.arguments(NetworkOptions):
        problem = " is for training one network directly, but --distill trains the ensemble first"
        raise ValueError(Message(Argument(next(iter(network))), problem))
    return options


def _distilled(teacher: Estimator, data: Dataset, options: Train, seconds: float) -> Estimator:
    say("Distilling it into one network")
    limit = options.time_limit
    student = teacher.distill(
        data.X,
        hidden_layer_sizes=None if options.hidden is None else options.widths(),
        time_limit=limit and max(limit - seconds, limit / 10),
    )
    note(student.notes_[-1])
    return student


def _check(options: Train) -> None:
    """All that can be refused before any data is read."""
    if options.max_memory and options.scheduler:
        raise ValueError("--max-memory is for one machine: --scheduler reads the whole table")
    if options.checkpoint_interval is not None and not options.checkpoint:
        raise ValueError("--checkpoint-interval needs --checkpoint")
    # Only the data can show the task, and so which metrics there are.
    _estimator(replace(options, metric=None), options.task, {})._check_arguments()
    options.class_weights()
    if is_gpu(options.device) and not options.scheduler:
        choose_engine(options.device)
    checkpoint = options.checkpoint
    own_file = Path(checkpoint) if checkpoint and not is_folder(checkpoint) else None
    outputs = {"--out": (options.out, MODEL), "--report": (options.report, REPORT)}
    check_outputs(outputs | {"--checkpoint": (own_file, CHECKPOINT)}, [options.data, options.test])
    if checkpoint:
        check_early(checkpoint)
    if options.report:
        ranvier.report.check_installed()


def _class_arguments(options: Train, data: Dataset) -> dict[str, Any]:
    """Those that only a classifier takes, with its own labels in place of the options' text."""
    weights = options.class_weights()
    arguments = {"class_weight": weights, "pos_label": options.positive}
    given: dict[str, Any] = {name: each for name, each in arguments.items() if each is not None}
    if given and data.task != "classification":
        raise ValueError(
            Message(Argument(min(given)), " is for classes, but the target is numbers")
        )
    if given:
        classes = np.unique(data.y[:, 0])

        def label(text: str, argument: str) -> Any:
            return classes.tolist()[find_class(text, classes, argument)]

        if isinstance(weights, dict):
            given["class_weight"] = {label(k, "class_weight"): w for k, w in weights.items()}
        if options.positive is not None:
            given["pos_label"] = label(options.positive, "pos_label")
    return given


def _estimator(options: Train, task: Task | None, for_classes: dict[str, Any]) -> Estimator:
    """An ensemble, unless some option describes a network."""
    network, ensemble = options.arguments(NetworkOptions), options.arguments(EnsembleOptions)
    if network and ensemble:
        one, other = (Argument(next(iter(given))) for given in (network, ensemble))
        raise ValueError(
            Message(one, " describes one network, but ", other, " is for the ensemble")
        )
    common = options.arguments(MachineOptions) | for_classes | {"random_state": options.seed}
    name = ("MLP" if network else "Auto") + ("Regressor" if task == "regression" else "Classifier")
    kind = estimator_class(name, options.scheduler)
    shared: dict[str, Any] = {
        "metric": options.metric or "auto",
        "time_limit": options.time_limit,
        "align_images": not options.no_align,
    }
    if not network:
        return kind(**common, **ensemble, **shared)
    network.pop("holdout", None)
    arguments = _NETWORK_DEFAULTS | network | {"hidden_layer_sizes": options.widths()}
    mlp: Any = kind(**common, **arguments)
    return MLPPipeline(mlp, holdout=options.holdout, **shared)


class _Announcer:
    """Says how the data is read. Notes wait until then, so that an error is the only line."""

    def __init__(self, options: Train) -> None:
        self._options = options
        self._waiting: list[str] | None = []

    def note(self, remark: str) -> None:
        if self._waiting is None:
            note(remark)
        else:
            self._waiting.append(remark)

    def __call__(self, data: Dataset, inputs: Encoder) -> None:
        options, source = self._options, self._options.file(self._options.data)
        rows = data.blocks.rows if data.blocks else len(data)
        if isinstance(inputs, ImageInputs):
            tests = None if options.test else data.test_images
            more = f", and {len(tests.labels):,} more to test on," if tests else ""
            size = descriptions.of_shape(inputs.shape)
            say(f"Read {counted(rows, 'image')} of {size}{more} from {source}")
        else:
            say(f"Read {counted(rows, 'row')} from {source}")
            set_aside = dict.fromkeys(options.drop or (), "dropped")
            set_aside |= {options.group: "groups, each held out whole"} if options.group else {}
            for line in descriptions.of_columns(inputs.schema.columns, set_aside):
                say(line)
        classes = list(map(np.unique, data.y.T)) if data.task == "classification" else None
        for line in descriptions.of_targets(data.target_names, classes):
            say(line)
        if classes and len(classes) == 1:
            for line in descriptions.of_class_counts(data.y[:, 0], is_sample=bool(data.blocks)):
                say(line)
        waiting, self._waiting = self._waiting or [], None
        for remark in waiting:
            note(remark)
        if options.arguments(NetworkOptions):
            hidden = ", ".join(map(str, options.widths())) or "none"
            say(f"Training one network: {counted(inputs.width, 'input')}, hidden layers {hidden}")
        else:
            say(f"Training an ensemble, at effort {options.effort or 'default'}")


def _save(estimator: Estimator, out: Path) -> Path:
    """Hours may have passed since `out` was checked. If it fails now, the model goes elsewhere."""
    try:
        out = out if may_replace(out, MODEL) else free_name(out, "new")
        estimator.save(out)
    except OSError as error:
        with suppress(OSError):
            estimator.save(spare := Path(tempfile.mkdtemp(prefix="ranvier-"), out.name))
            error.add_note(f"the model is saved as {spare} instead")
        raise
    return out


def _finish(
    model: Model,
    saved: Path,
    data: Dataset,
    test: Callable[[Model], Dataset] | None,
    options: Train,
) -> None:
    """Score and report. The results come last, since their reader may have left."""
    threads, held_out = allowed_threads(options.threads), model.held_out
    results: dict[str, Scores | HeldOut] = {}
    if held_out:
        results["Held-out"] = held_out
        if advice := _advice_on_threshold(model.target, held_out):
            note(advice)
    else:
        results["Training"] = evaluate(model, data, threads)
    try:
        if test:
            data, check = test(model), model.drift_check()
            results["Test"] = evaluate(model, data, threads, check)
            if warning := check.warning():
                note(f"in the test set, {warning}")
        if options.report:
            is_held_out = bool(model.sample) and not test
            rows = f"{'test' if test else 'held-out' if is_held_out else 'training'} rows"
            ranvier.report.write_report(
                options.report, model, data, rows=rows, held_out=is_held_out, threads=threads
            )
            say(f"Wrote {options.report}")
    except ValueError as error:
        error.add_note(f"{saved} is saved, but the test rows cannot be scored")
        raise
    finally:
        _show(model, saved, results, options.json)


def _advice_on_threshold(target: Target, held_out: HeldOut) -> str | None:
    is_usual = isinstance(target, ClassificationTarget) and target.is_binary and not target.is_tuned
    if is_usual and has_rare_class(target, held_out.baseline) and held_out.scores["recall"] < 0.5:
        return (
            f"the model finds {held_out.scores['recall']:.0%} of the positive rows: to find more, "
            "train with --metric f1, or predict with a lower --threshold"
        )
    return None


def _show(model: Model, saved: Path, results: dict[str, Scores | HeldOut], as_json: bool) -> None:
    if as_json:
        target = model.target
        names = target.names if len(target.names) > 1 else target.names[0]
        record: dict[str, Any] = {"model": str(saved), "task": target.task, "target": names}
        for title, each in results.items():
            record[title.lower().replace("-", "_")] = {k: getattr(each, k) for k in Scores._fields}
        show_json(record | descriptions.decision_keys(target))
        return
    show_lines([f"Saved {saved}"])
    for title, each in results.items():
        show_lines(descriptions.of_scores(title, model.target, each))
    show_lines(descriptions.of_decision(model.target))
