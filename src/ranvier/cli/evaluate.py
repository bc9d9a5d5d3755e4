"""`ranvier evaluate`: a saved model's scores on labelled rows."""

from __future__ import annotations

import ranvier.report
from ranvier.cli import descriptions
from ranvier.cli.console import note, say, show_json, show_lines
from ranvier.cli.options import Evaluate
from ranvier.cli.outputs import REPORT, check_outputs
from ranvier.model.evaluation import evaluate, read_labelled
from ranvier.model.file import read_model
from ranvier.resources import allowed_threads


def run(options: Evaluate) -> None:
    file, report, threads = options.file(options.data), options.report, allowed_threads(None)
    check_outputs({"--report": (report, REPORT)}, [options.model, options.data])
    if report:
        ranvier.report.check_installed()
    model, notes = read_model(options.model), list[str]()
    if options.threshold is not None:
        model = model.with_threshold(options.threshold)
    columns = options.target, options.weight
    data = read_labelled(model.inputs, model.target, file, *columns, note=notes.append)
    scores = evaluate(model, data, threads, check := model.drift_check())
    notes += filter(None, [check.warning()])
    for remark in notes:  # They have waited, so that an error gets one line and no more.
        note(remark)
    if report:
        ranvier.report.write_report(report, model, data, rows=f"rows of {file}", threads=threads)
        say(f"Wrote {report}")
    if options.json:
        drift = [each._asdict() for each in check.changes()]
        show_json(scores._asdict() | descriptions.decision_keys(model.target) | {"drift": drift})
    else:
        show_lines(descriptions.of_scores("Test", model.target, scores))
        show_lines(descriptions.of_decision(model.target))
        show_lines(descriptions.of_drift(check.changes()))
