"""Training with `AutoClassifier` or `AutoRegressor`, as `ranvier train` does by default."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.cli.cluster import placed
from ranvier.cli.data import Data
from ranvier.cli.models import Model
from ranvier.cli.options import EnsembleOptions
from ranvier.cli.scores import Scores, held_out_scores
from ranvier.cli.terminal import note, say
from ranvier.engines.interface import Array
from ranvier.estimators.auto import Auto, AutoClassifier, AutoRegressor
from ranvier.features import EmbeddedInputs
from ranvier.training.progress import Listener, ProgressDisplay


class EnsembleTraining:
    def __init__(self, data: Data, options: EnsembleOptions) -> None:
        self.data, classes = data, data.target.classes
        kind = placed(AutoClassifier if classes else AutoRegressor, options.scheduler)
        self.estimator: Auto = kind(**options.arguments())
        self.y = self._labelled(data.target.values)

    def _labelled(self, values: Array) -> Array:
        if not (classes := self.data.target.classes):
            return values
        labels = np.array(classes.labels)
        # The classifier would take labels such as 0.5 for amounts.
        return np.asarray((labels.astype(str) if labels.dtype.kind == "f" else labels)[values])

    @property
    def has_model(self) -> bool:
        return hasattr(self.estimator, "model_")

    def fit(self) -> None:
        data, is_announced = self.data, False

        def hear_inputs(inputs: Any) -> None:
            nonlocal is_announced
            data.announce(inputs.schema.columns if isinstance(inputs, EmbeddedInputs) else ())
            say(f"Training an ensemble, at effort {self.estimator.effort}")
            is_announced = True

        def hear_note(remark: str) -> None:
            remark = remark.replace("give it as groups", "pass it as --group")
            (note if is_announced else data.remarks.append)(remark)

        with ProgressDisplay(sys.stderr) as display:
            listener = Listener(hear_note, hear_inputs, display)
            fit = partial(self.estimator.fit, hints=data.hints, listener=listener)
            if data.whole:
                fit(data.whole.map(lambda p: p._replace(y={data.name: self._labelled(p.y)})), None)
            else:
                fit(data.rows, {data.name: self.y}, **data.order)

    def save(self, path: Path) -> None:
        self.estimator.save(path)

    def scores(self, model: Model) -> tuple[str, Scores]:
        scores = held_out_scores(model)
        assert scores is not None
        return "Held-out", scores

    def report(self, path: Path, model_path: Path, model: Model) -> None:
        self.estimator.report(path, self.data.rows, self.y, held_out=True)
        say(f"Wrote {path}")
