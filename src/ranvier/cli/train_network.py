"""Training the one network that the options describe."""

from __future__ import annotations

import math
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.cli.cluster import placed
from ranvier.cli.data import Data
from ranvier.cli.holdout import split
from ranvier.cli.mistakes import DIVERGED
from ranvier.cli.models import Model
from ranvier.cli.options import NetworkOptions
from ranvier.cli.reports import write_report
from ranvier.cli.scores import Scores, error_of, score
from ranvier.cli.terminal import note, say
from ranvier.cli.truth import Known
from ranvier.engines.interface import Array
from ranvier.estimators import fitting
from ranvier.estimators.base import MLP
from ranvier.estimators.classifier import MLPClassifier
from ranvier.estimators.fitting import Call
from ranvier.estimators.parts import Part
from ranvier.estimators.raw import RawDataModel
from ranvier.estimators.regressor import MLPRegressor
from ranvier.features import ImageInputs, Table, TableInputs, infer_schema
from ranvier.features.inputs import encode_complete
from ranvier.features.schema import Encoded
from ranvier.features.targets import Amount
from ranvier.messages import counted
from ranvier.training.checkpoint import CheckpointWarning
from ranvier.training.progress import Listener, ProgressDisplay
from ranvier.training.state import Epoch


class NetworkTraining:
    def __init__(self, data: Data, options: NetworkOptions) -> None:
        self.data, self.time_limit = data, options.time_limit or math.inf
        self.training, self.held_out = split(data, options.holdout, options.seed)
        values, classes = data.target.values, data.target.classes
        self.target = classes or Amount.fit(data.name, values[self.training])
        self.y = self._encoded(values)
        self.inputs, (self.X, self.X_held_out) = _fit_inputs(data, self.training, self.held_out)
        kind = placed(MLPClassifier if classes else MLPRegressor, options.scheduler)
        rows = data.whole.rows if data.whole else len(self.training)
        self.network: MLP = kind(**options.arguments(rows, len(self.held_out) > 0))

    def _encoded(self, values: Array) -> Array:
        return self.target.encode(values) if isinstance(self.target, Amount) else values

    def _call(self) -> Call:
        held_out = {"X_val": self.X_held_out, "y_val": self.y[self.held_out]}
        call = Call(self.X, self.y[self.training], **(held_out if len(self.held_out) else {}))
        if not (whole := self.data.whole):
            return call
        # The network needs no more of the sample than its width and its classes.
        few = np.unique(self.y, return_index=True)[1] if self.data.target.classes else np.arange(1)
        whole = replace(
            whole.without(self.held_out, self.data.hints), sample=whole.sample.take(few)
        )
        encoded = whole.map(
            lambda part: Part(
                part.row_numbers, self.inputs.transform(part.X), self._encoded(part.y)
            )
        )
        return replace(call, whole=encoded)

    @property
    def has_model(self) -> bool:
        return hasattr(self.network, "coefs_")

    def fit(self) -> None:
        network, started = self.network, time.perf_counter()
        self.data.announce(
            self.inputs.schema.columns if isinstance(self.inputs, TableInputs) else ()
        )
        rows = "the streamed rows" if self.data.whole else counted(len(self.training), "row")
        say(
            f"Training on {rows}, with {len(self.held_out):,} held "
            f"out: {counted(self.inputs.width, 'input')}, hidden layers "
            f"{network.hidden_layer_sizes}, {network.activation}, {network.solver}"
        )

        def hear_warning(message: Warning | str, *place: object) -> None:
            (note if isinstance(message, CheckpointWarning) else remarks.append)(str(message))

        remarks: list[str] = []
        with ProgressDisplay(sys.stderr, self._figures) as display, warnings.catch_warnings():
            warnings.showwarning = hear_warning  # type: ignore[assignment]
            call, listener = self._call(), Listener(note, progress=display)
            left = self.time_limit - (time.perf_counter() - started)
            fitting.fit(network, replace(call, listener=listener, time_limit=left))
        self._explain_ending(remarks)

    def _figures(self, epoch: Epoch) -> str:
        figures = f"epoch {epoch.number}  loss {epoch.loss:.4g}"
        if not len(self.held_out):
            return figures
        predicted, truth = self.network.predict(self.X_held_out), self.y[self.held_out]
        if isinstance(self.target, Amount):
            error = self.target.scale * math.sqrt(np.mean((predicted - truth) ** 2))
            return f"{figures}  held-out RMSE {error_of('rmse', error)}"
        return f"{figures}  held-out error {error_of('accuracy', np.mean(predicted == truth))}"

    def _explain_ending(self, remarks: list[str]) -> None:
        network = self.network
        if not math.isfinite(network.loss_):
            if network.best_validation_score_ == -math.inf:
                raise ValueError(DIVERGED)
            remarks = [f"{DIVERGED}. The best earlier weights are kept"]
        elif network.n_iter_ == network.max_iter:
            remarks = [
                f"stopped at the limit of {counted(network.n_iter_, 'epoch')}: more may do better"
            ]
        for remark in remarks:
            note(remark)
        if network.best_validation_score_ in (scores := network.validation_scores_ or []):
            best = scores.index(network.best_validation_score_) + 1
            say(f"Kept epoch {best} of {network.n_iter_}, which had the least held-out loss")

    def save(self, path: Path) -> None:
        RawDataModel(self.inputs, self.network, self.target).save(path)

    def _judged(self) -> tuple[str, Known]:
        title, rows = (
            ("Held-out", self.held_out) if len(self.held_out) else ("Training", self.training)
        )
        return title, Known(self.data.take(rows), [self.data.target.values[rows]])

    def scores(self, model: Model) -> tuple[str, Scores]:
        title, known = self._judged()
        return title, score(model, known)

    def report(self, path: Path, model_path: Path, model: Model) -> None:
        title, known = self._judged()
        write_report(path, model_path, model, known, f"{title.lower()} rows")


def _fit_inputs(data: Data, *parts: Array) -> tuple[TableInputs | ImageInputs, list[Any]]:
    """Fitted to the first part of the rows alone, and then each part as the network takes it."""
    if not isinstance(data.rows, Table):
        pixels = ImageInputs.fit(data.rows[parts[0]])
        return pixels, [pixels.transform(data.rows[rows]) for rows in parts]
    schema = infer_schema(data.rows, data.hints, parts[0], data.remarks.append)
    numbers, codes = encode_complete(schema, data.rows, training=True)
    encoded = [Encoded(numbers[rows], codes[rows]) for rows in parts]
    inputs = TableInputs.fit(schema, encoded[0])
    return inputs, list(map(inputs.expand, encoded))
