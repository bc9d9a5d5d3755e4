"""`AutoClassifier` and `AutoRegressor`: scikit-learn's conventions around `ranvier.auto`."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, replace
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from ranvier.auto import fitting
from ranvier.auto.crew import Brief, Crew
from ranvier.auto.identities import identifying_columns
from ranvier.auto.metrics import AMOUNT_METRICS, CLASS_METRICS, Metric
from ranvier.auto.model import AutoModel, matrix_of
from ranvier.auto.portfolio import Effort
from ranvier.auto.problem import Problem
from ranvier.auto.targets import AmountTarget, ClassTarget, Target
from ranvier.data.stream import DiskCache
from ranvier.engines.interface import Array, Examples
from ranvier.estimators import auto_data, auto_files, auto_rows, rules
from ranvier.estimators.auto_data import Call, Given
from ranvier.estimators.fitting import check_checkpoint
from ranvier.estimators.inputs import is_path
from ranvier.estimators.labels import class_indices, distinct_labels, weight_of_each_class
from ranvier.estimators.prediction import FEW_ROWS
from ranvier.estimators.presenting import Presenting
from ranvier.estimators.tasks import finite_numbers
from ranvier.features import EmbeddedInputs, Hints, Table
from ranvier.messages import quote
from ranvier.resources import Budget, allowed_threads
from ranvier.training.checkpoint import Checkpointer, Fingerprint, named_arrays, open_checkpoint
from ranvier.training.progress import Listener, Progress, ProgressDisplay

_COLUMN = rules.Rule("a column's name or position", lambda x: isinstance(x, str | int | np.integer))
_RULES = {
    "effort": rules.one_of("fast", "default", "best"),
    "time_limit": rules.NONE | rules.POSITIVE,
    "augment": rules.BOOLEAN,
    "categorical_features": rules.NONE | rules.one_or_several(_COLUMN | rules.BOOLEAN),
    **{name: rules.RULES[name] for name in ("random_state", "n_jobs", "device", "verbose")},
    **{name: rules.RULES[name] for name in ("max_memory", "checkpoint", "checkpoint_interval")},
}


class KnownValuesWarning(UserWarning):
    """A column like a customer's name makes the held-out score one for known customers."""


@dataclass(eq=False, repr=False, kw_only=True)
class Auto(Presenting, BaseEstimator):  # type: ignore[misc]
    """
    effort : {"fast", "default", "best"}, default="default"
        "best" searches settings, and blends what it finds.
    time_limit : float, optional
        Seconds. Training is shortened to end in time, and so depends on the machine's speed.
    augment : bool, default=False
        Shift, turn and warp pictures at random while training.
    categorical_features : names, positions or a mask, optional
        Columns to read as categories, besides those that hold text or are declared so.
    random_state : int, RandomState or None, default=None
        Without a time limit, a seed gives the same model for any `n_jobs`.
    n_jobs : int, optional
        The most threads. None and -1 are all that are allowed.
    device : {"cpu", "cuda", "cuda:N"}, default="cpu"
        Where to train. The model also predicts on a machine without that GPU.
    max_memory : int, str or None, default=None
        The most memory for rows from files or memory maps, in bytes or like "2GB". More are
        streamed from disk. None is half of the machine's, or of the container's.
    checkpoint : path or None, default=None
        A file to save training in, from which the same call carries on. In a folder, each fit
        keeps a file of its own.
    checkpoint_interval : float or None, default=None
        Seconds between checkpoints. None is 30, or more where that would cost over 1% of the time.
    verbose : bool, default=False
        Show notes, progress and the held-out score.
    """

    effort: Effort = "default"
    time_limit: float | None = None
    augment: bool = False
    metric: str = "auto"
    categorical_features: str | int | Sequence[str] | Sequence[int] | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    device: str = "cpu"
    max_memory: int | str | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_interval: float | None = None
    verbose: bool = False

    _METRICS: ClassVar[Mapping[str, Metric]]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        hints: Hints | None = None,
        listener: Listener | None = None,
    ) -> Self:
        """Train on raw rows or pictures. If this fails, the model stays as it was.

        Ctrl-C during training leaves a model of the members so far, and reaches the caller.

        Parameters
        ----------
        X : data frame, dict of columns, 2-D array, or pictures of shape (n, height, width)
            Or the path of a Parquet or CSV file, of a folder of them, or a list of paths. Then y,
            `sample_weight`, `groups` and `times` name columns. Files and memory maps may be larger
            than memory.
        y : array of shape (rows,) or (rows, targets), or a dict from names to columns
        sample_weight : array of shape (rows,), optional
            Rows of weight zero count as absent.
        groups : array of shape (rows,), optional
            Groups are held out whole, so that the score is that on new groups.
        times : numbers or dates of shape (rows,), optional
            The latest rows are held out, so that the score is that on the future.
        X_val, y_val, sample_weight_val : optional
            The rows to hold out. All of X is then trained on.
        hints : ranvier.features.Hints, optional
            How text spells numbers and dates, where the cells leave it open.
        listener : ranvier.auto.listening.Listener, optional
            Functions to tell of notes and progress.
        """
        self._check_arguments()
        end = perf_counter() + (self.time_limit or math.inf)
        heard, notes = listener or Listener(), []

        def note(remark: str) -> None:
            notes.append(remark)
            heard.note(remark)
            if self.verbose:
                print(f"Note: {remark}", flush=True)

        call = Call(X, y, sample_weight, groups, times, X_val, y_val, sample_weight_val, hints)
        arguments = check_checkpoint(self)
        call, whole = auto_files.open_rows(self, call, note)
        problem, parts = auto_data.pose(self, call, note)
        heard.inputs(problem.inputs)
        rows = parts[0].rows
        identifying = identifying_columns(problem, rows) if isinstance(rows, Table) else ()
        for name in identifying:
            note(_known_values(name))
            if listener is None:
                warnings.warn(_known_values(name), KnownValuesWarning, stacklevel=2)
        positions = np.concatenate([part.positions for part in parts])
        del parts, rows, call  # A table may hold a copy of the user's columns.

        with ExitStack() as files:
            if whole:
                was_sampled_here, whole = whole is not X, whole.with_bare_sample()
                cache = files.enter_context(DiskCache(Budget.of(self.max_memory).block_bytes, True))
                problem = auto_files.stream_rows(self, problem, positions, whole, hints, cache)
                if was_sampled_here and problem.split != "given":
                    positions = whole.sample.row_numbers[positions] - 1
                del whole
            checkpointer = self._checkpointer(arguments, problem)
            model, interrupt = self._train(problem, end, note, heard, checkpointer)
        assert model.sample is not None
        self._publish(
            replace(
                model,
                held_out=replace(model.held_out, identifying=identifying),
                notes=tuple(notes),
                sample=replace(model.sample, rows=positions[model.sample.rows]),
            )
        )
        if interrupt:
            raise interrupt
        if self.verbose:
            print(
                f"Held-out {problem.metric} {self.held_out_score_:.4g}, against a trivial "
                f"baseline's {self.baseline_score_:.4g}"
            )
        return self

    def _checkpointer(
        self, fingerprint: Fingerprint | None, problem: Problem
    ) -> Checkpointer | None:
        if not (fingerprint and self.checkpoint):
            return None
        X, y, weights = problem.X, problem.truth, problem.weights
        training, validation = (
            Examples(X[rows], y[rows], None if weights is None else weights[rows])
            for rows in (slice(problem.n_rows), slice(problem.n_rows, None))
        )
        arrays = named_arrays(training, validation)
        arrays["the groups or the times"] = problem.groups, problem.times
        stream = problem.streamed.stream if problem.streamed else None
        shape, interval = (problem.size, X.shape[1]), self.checkpoint_interval
        return open_checkpoint(self.checkpoint, interval, fingerprint, shape, arrays, stream)

    def _train(
        self,
        problem: Problem,
        end: float,
        note: Callable[[str], None],
        heard: Listener,
        checkpointer: Checkpointer | None,
    ) -> tuple[AutoModel, KeyboardInterrupt | None]:
        kept = checkpointer.seed_for(self.random_state) if checkpointer else None
        state = self.random_state if kept is None else kept
        seed = int(check_random_state(state).randint(2**31 - 1))
        if checkpointer and checkpointer.resumes:
            note(checkpointer.resume_note)
            end -= checkpointer.seconds_before
        with ProgressDisplay() if self.verbose else nullcontext() as show:

            def progress(news: Progress) -> None:
                heard.progress(news)
                if show:
                    show(news)

            relay = Listener(note=note, progress=progress)
            return fitting.fit(problem, self.effort, seed, end, relay, self._crew, checkpointer)

    def predict(self, X: Any) -> Array:
        """The class, the labels or the amounts of each row."""
        z = self._scores(X)
        return self.model_.target.decode(z)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `ranvier.load` opens."""
        from ranvier.estimators.saving import save  # It imports the estimators.

        save(self, path)

    def _fitted_model(self) -> AutoModel:
        if "model_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit.")
        return self.model_

    def _scores(self, X: Any) -> Array:
        model = self._fitted_model()
        if type(X) is not np.ndarray and is_path(X):
            return np.concatenate(list(map(self._scores, auto_files.rows_in_files(model, X))))
        X = auto_rows.rows_to_predict(self, model.inputs, model.named, X)
        rows = matrix_of(model.inputs, X)
        if len(rows) <= FEW_ROWS:
            return model.ensemble.scores(rows)
        return model.ensemble.scores(rows, self._threads(), self._engine_name())

    def _crew(self, brief: Brief) -> Crew:
        return Crew(brief, self._threads(), self._engine_name())

    def _engine_name(self) -> str:
        rules.check_values(self, {"device": _RULES["device"]})
        return "auto" if self.device == "cpu" else self.device

    def _threads(self) -> int:
        rules.check_values(self, {"n_jobs": _RULES["n_jobs"]})
        return allowed_threads(self.n_jobs)

    def _check_arguments(self) -> None:
        rules.check_values(self, _RULES | {"metric": rules.one_of("auto", *self._METRICS)})

    def _metric(self) -> str:
        return next(iter(self._METRICS)) if self.metric == "auto" else self.metric

    def _target_of(self, names: tuple[str, ...], y: Array) -> Target:
        raise NotImplementedError

    def _truth(self, target: Target, y: Array) -> Array:
        """`y` as amounts, or as indices of classes."""
        raise NotImplementedError

    def _class_weights(self, target: Target, data: Given) -> Array | None:
        return None

    def _publish(self, model: AutoModel) -> None:
        inputs, held_out = model.inputs, model.held_out
        self.model_ = model
        self.n_features_in_, self.n_outputs_ = inputs.width, len(model.target.names)
        for name in ("feature_names_in_", "feature_importances_"):
            self.__dict__.pop(name, None)
        if isinstance(inputs, EmbeddedInputs):
            self.n_features_in_ = len(inputs.schema.names)
            self.feature_importances_ = np.array(model.importances)
            if model.named:
                self.feature_names_in_ = np.array(inputs.schema.names, dtype=object)
        self.held_out_ = held_out
        self.held_out_score_ = held_out.scores[held_out.metric]
        self.baseline_score_ = held_out.baseline[held_out.metric]
        self.held_out_sample_ = model.sample
        self.history_ = [asdict(curve) for curve in model.curves]
        self.notes_ = list(model.notes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = True
        return tags


def _known_values(name: str) -> str:
    return (
        f"column {quote(name)} nearly settles the target, as a customer's name might: the held-out "
        "score is for new rows of its known values. For the score on new ones, give it as groups"
    )


@dataclass(eq=False, repr=False, kw_only=True)
class AutoClassifier(ClassifierMixin, Auto):  # type: ignore[misc]
    """A calibrated ensemble of dense networks that classifies raw tables or pictures, untuned.

    Parameters
    ----------
    metric : str, default="auto"
        What the blend of networks is chosen for, and `held_out_score_` gives: "log_loss" (which
        "auto" means), "brier", "accuracy", "balanced_accuracy" or "roc_auc".
    class_weight : dict, "balanced" or None, default=None
    """

    class_weight: str | Mapping[Any, float] | None = None

    _METRICS: ClassVar[Mapping[str, Metric]] = CLASS_METRICS

    def predict_proba(self, X: Any) -> Array | list[Array]:
        """A column for each of `classes_`. Several columns of classes give a list of matrices."""
        z, target = self._scores(X), self.model_.target
        assert isinstance(target, ClassTarget)
        return target.probabilities(z)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. With several columns in y, a row counts when all of them are right."""
        if not isinstance(getattr(self, "classes_", None), list):
            return float(super().score(X, y, sample_weight))
        right = (self.predict(X) == np.asarray(y)).all(axis=1)
        return float(np.average(right, weights=sample_weight))

    def _check_arguments(self) -> None:
        super()._check_arguments()
        rules.check_values(self, {"class_weight": rules.CLASS_WEIGHT})

    def _target_of(self, names: tuple[str, ...], y: Array) -> ClassTarget:
        columns = [_typed(column) for column in y.T]
        classes = tuple(map(distinct_labels, columns))
        if len(classes) == 1 and len(classes[0]) == 1:
            raise ValueError(
                f"y has only 1 class, {quote(classes[0][0])}, so there is nothing to learn."
            )
        if len(classes) > 1 and all(set(each.tolist()) <= {0, 1} for each in classes):
            return ClassTarget(names, tuple(np.array([0, 1], each.dtype) for each in classes), True)
        return ClassTarget(names, classes)

    def _truth(self, target: Target, y: Array) -> Array:
        assert isinstance(target, ClassTarget)
        auto_data.check_columns_of_y(target, y)
        return np.stack(list(map(class_indices, map(_typed, y.T), target.classes)), axis=1)

    def _class_weights(self, target: Target, data: Given) -> Array | None:
        assert isinstance(target, ClassTarget)
        if self.class_weight is None:
            return None
        if len(target.classes) > 1:
            raise rules.InvalidArgumentError(
                "class_weight needs one class a row, but y has several columns: use sample_weight."
            )
        indices = self._truth(target, data.y)[:, 0]
        return weight_of_each_class(self.class_weight, target.classes[0], indices, data.weights)

    def _publish(self, model: AutoModel) -> None:
        super()._publish(model)
        assert isinstance(model.target, ClassTarget)
        classes = model.target.classes
        self.classes_: Array | list[Array] = classes[0] if len(classes) == 1 else list(classes)
        if model.target.multilabel:
            self.classes_ = np.arange(len(classes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _typed(labels: Array) -> Array:
    """A frame with any text in it gives its numbers and booleans as objects too."""
    if labels.dtype == object and not any(isinstance(label, str) for label in labels):
        return np.array(labels.tolist())
    return labels


@dataclass(eq=False, repr=False, kw_only=True)
class AutoRegressor(RegressorMixin, Auto):  # type: ignore[misc]
    """An ensemble of dense networks that predicts amounts from raw tables or pictures, untuned.

    Parameters
    ----------
    metric : str, default="auto"
        What the networks are trained for, and `held_out_score_` gives: "rmse" (which "auto"
        means), "r2", or "mae", which predicts the median and not the mean.
    """

    _METRICS: ClassVar[Mapping[str, Metric]] = AMOUNT_METRICS

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds that hold the truth for about a share `coverage` of rows like those held out.

        The lower and the upper lie on a last axis, after those of `predict`.
        """
        z, model = self._scores(X), self.model_
        assert model.intervals is not None
        return model.target.decode(model.intervals.around(z, coverage))

    def _target_of(self, names: tuple[str, ...], y: Array) -> AmountTarget:
        return AmountTarget.fit(names, finite_numbers(y))

    def _truth(self, target: Target, y: Array) -> Array:
        auto_data.check_columns_of_y(target, y)
        return finite_numbers(y)


for _kind in (AutoClassifier, AutoRegressor):
    _kind.__doc__ = f"{_kind.__doc__}".rstrip() + f"{Auto.__doc__}"
