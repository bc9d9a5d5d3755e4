"""`AutoClassifier` and `AutoRegressor`: scikit-learn's conventions around `ranvier.auto`."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import Tags, check_array

from ranvier.auto.configurations import Effort
from ranvier.auto.executor import Executor, TrialContext
from ranvier.auto.fitting import fit_ensemble, known_values
from ranvier.auto.preparation import AutoConfig
from ranvier.data.dataset import Dataset, Task
from ranvier.data.loading import as_dataset, as_file
from ranvier.data.splits import check_one_split
from ranvier.engines.interface import Array
from ranvier.estimators import rules
from ranvier.estimators.base import Classifier, Estimator, Regressor, validation_arguments
from ranvier.estimators.validation import checked_cells, checked_matrix
from ranvier.features import Hints
from ranvier.features.containers import has_names
from ranvier.features.encoders import Encoder, MatrixInputs
from ranvier.messages import Note
from ranvier.model import Model, Target
from ranvier.model.evaluation import read_labelled
from ranvier.model.metrics import metric_names
from ranvier.resources import Budget
from ranvier.training.progress import Listener, Progress, ProgressDisplay

_COLUMN = rules.Rule("a column's name or position", lambda x: isinstance(x, str | int | np.integer))
_RULES = {
    "effort": rules.one_of("fast", "default", "best"),
    "time_limit": rules.NONE | rules.POSITIVE,
    "augment": rules.BOOLEAN,
    "align_images": rules.BOOLEAN,
    "categorical_features": rules.NONE | rules.one_or_several(_COLUMN | rules.BOOLEAN),
    **{name: rules.RULES[name] for name in ("random_state", "n_jobs", "device", "verbose")},
    **{name: rules.RULES[name] for name in ("max_memory", "checkpoint", "checkpoint_interval")},
}


class KnownValuesWarning(UserWarning):
    """A column like a customer's name makes the held-out score one for known customers."""


@dataclass(eq=False, repr=False, kw_only=True)
class Auto(Estimator):
    """
    effort : {"fast", "default", "best"}, default="default"
        "best" searches settings, and blends what it finds.
    time_limit : float, optional
        Seconds. Training is shortened to end in time, and so depends on the machine's speed.
    augment : bool, default=False
        Shift, turn and warp images at random while training.
    align_images : bool, default=True
        If the training images are each one centred object on a plain background, bring new
        images to the same form.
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
        A file to save training in, from which the same call resumes. In a folder, each fit
        keeps a file of its own.
    checkpoint_interval : float or None, default=None
        Seconds between checkpoints. None is 30, or more where that would cost over 1% of the time.
    verbose : bool, default=False
        Show notes, progress and the held-out score.
    """

    effort: Effort = "default"
    time_limit: float | None = None
    augment: bool = False
    align_images: bool = True
    metric: str = "auto"
    categorical_features: str | int | Sequence[str] | Sequence[int] | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    device: str = "cpu"
    max_memory: int | str | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_interval: float | None = None
    verbose: bool = False

    _TASK: ClassVar[Task]

    def fit(
        self,
        X: Any,
        y: Any = None,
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
        """Train on raw rows or images. If this fails, the model stays as it was.

        Ctrl-C during training leaves a model of the members so far, and reaches the caller.

        Parameters
        ----------
        X : data frame, dict of columns, 2-D array, or images of shape (n, height, width)
            Or a path, a list of paths or a `DataFile`. For a table, y, `sample_weight`, `groups`
            and `times` then name columns. Files and memory maps may be larger than memory.
        y : array of shape (rows,) or (rows, targets), or a dict from names to columns
        sample_weight : array of shape (rows,), optional
            Rows of weight zero count as absent.
        groups : array of shape (rows,), optional
            Groups are held out whole, so that the score is that on new groups.
        times : numbers or dates of shape (rows,), optional
            The latest rows are held out, so that the score is that on the future.
        X_val, y_val, sample_weight_val : optional
            The rows to hold out. All of X is then trained on.
        hints : Hints, optional
            How text spells numbers and dates, where the cells leave it open.
        listener : Listener, optional
            Functions to tell of notes and progress.
        """
        config, heard = self._config(), listener or Listener()
        check_one_split(groups=groups, times=times, X_val=X_val)
        given = validation_arguments(X, y, X_val, y_val, sample_weight_val)
        with ProgressDisplay() if self.verbose else nullcontext() as display:
            notes: list[str] = []

            def note(remark: str) -> None:
                notes.append(remark)
                heard.note(remark)
                if self.verbose:
                    print(f"Note: {remark}", flush=True)

            def progress(news: Progress) -> None:
                heard.progress(news)
                if display:
                    display(news)

            def validation(inputs: Encoder, target: Target) -> Dataset:
                _, y, weights = given
                if file := as_file(X_val):
                    file = file.with_hints(hints)
                    return read_labelled(inputs, target, file, y, weights, config.budget, note)
                return as_dataset(self._cells(X_val), y, weights)

            # The dataset has no name here, so that its copy of the columns can be freed.
            model, interrupt = fit_ensemble(
                self._dataset(config, note, hints, X, y, sample_weight, groups=groups, times=times),
                given and validation,
                config,
                replace(heard, note=note, progress=progress),
                self._executor,
            )
        self._publish(replace(model, notes=tuple(notes)))
        if interrupt:
            raise interrupt
        for name in () if listener else self.held_out_.identifying:
            warnings.warn(known_values(name), KnownValuesWarning, stacklevel=2)
        if self.verbose:
            print(
                f"Held-out {config.metric} {self.held_out_score_:.4g}, against a trivial "
                f"baseline's {self.baseline_score_:.4g}"
            )
        return self

    def _config(self) -> AutoConfig:
        self._check_arguments()
        picks = self.categorical_features
        return AutoConfig(
            task=self._TASK,
            metric=metric_names(self._TASK)[0] if self.metric == "auto" else self.metric,
            effort=self.effort,
            augment=bool(self.augment),
            align_images=bool(self.align_images),
            categorical_features=[] if picks is None else rules.as_list(picks),
            class_weight=getattr(self, "class_weight", None),
            pos_label=getattr(self, "pos_label", None),
            random_state=self.random_state,
            threads=self._threads(),
            end=perf_counter() + (self.time_limit or math.inf),
            budget=Budget.of(self.max_memory),
            checkpoint=self.checkpoint,
            checkpoint_interval=self.checkpoint_interval,
            fingerprint=self._fingerprint(),
        )

    def _dataset(
        self, config: AutoConfig, note: Note, hints: Hints | None, X: Any, *args: Any, **roles: Any
    ) -> Dataset:
        if file := as_file(X):  # Its reader must keep these columns as text.
            named = [pick for pick in config.categorical_features if isinstance(pick, str)]
            X = file.with_hints(Hints(named))
        roles |= {"task": config.task, "budget": config.budget, "note": note, "hints": hints}
        return as_dataset(self._cells(X), *args, **roles)

    def _rows(self, X: Any) -> Any:
        if not issparse(X):
            return super()._rows(X)
        X = checked_matrix(self, X)
        return X if isinstance(self._fitted().inputs, MatrixInputs) else X.toarray()

    def _cells(self, X: Any) -> Any:
        if issparse(X):
            return check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=self)
        is_plain = not (isinstance(X, Dataset) or as_file(X) or has_names(X))
        return checked_cells(self, X) if is_plain else X

    def _executor(self, context: TrialContext) -> Executor:
        return Executor(context, self._threads(), self._engine_name())

    def _publish(self, model: Model) -> None:
        super()._publish(model)
        assert model.held_out is not None
        self.n_outputs_ = len(model.target.names)
        self.__dict__.pop("feature_importances_", None)
        if model.importances is not None:
            self.feature_importances_ = np.array(model.importances)
        self.held_out_ = held_out = model.held_out
        self.held_out_score_ = held_out.scores[held_out.metric]
        self.baseline_score_ = held_out.baseline[held_out.metric]
        self.held_out_sample_ = model.sample
        self.history_ = [asdict(curve) for curve in model.curves]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class AutoClassifier(Classifier, Auto):
    """A calibrated ensemble of dense networks that classifies raw tables or images, untuned.

    Parameters
    ----------
    metric : str, default="auto"
        What the blend of networks is chosen for, and `held_out_score_` gives: "log_loss" (which
        "auto" means), "brier", "accuracy", "roc_auc" or "average_precision". With "f1",
        "precision", "recall" or "balanced_accuracy", held-out rows choose `threshold_`.
    class_weight : dict, "balanced" or None, default=None
    pos_label : optional
        Of two classes, the positive one. By default it is the rarer.
    """

    class_weight: str | Mapping[Any, float] | None = None
    pos_label: str | int | float | None = None

    _TASK = "classification"
    _RULES = _RULES | {
        "metric": rules.one_of("auto", *metric_names("classification")),
        "class_weight": rules.CLASS_WEIGHT,
        "pos_label": rules.NONE | rules.LABEL,
    }


@dataclass(eq=False, repr=False, kw_only=True)
class AutoRegressor(Regressor, Auto):
    """An ensemble of dense networks for regression on raw tables or images, untuned.

    Parameters
    ----------
    metric : str, default="auto"
        What the networks are trained for, and `held_out_score_` gives: "rmse" (which "auto"
        means), "r2", or "mae", which predicts the median and not the mean.
    """

    _TASK = "regression"
    _RULES = _RULES | {"metric": rules.one_of("auto", *metric_names("regression"))}

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds that hold the truth for about a share `coverage` of rows like those held out.

        The lower and the upper lie on a last axis, after those of `predict`.
        """
        intervals = self.model_.intervals
        assert intervals is not None
        return self.predict_quantiles(X, intervals.levels(coverage))

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = (0.1, 0.5, 0.9)) -> Array:
        """For each of the `quantiles`, the value that so great a share of true ones lie below.

        They lie on a last axis, after those of `predict`, and never cross.
        """
        model, levels = self.model_, rules.as_list(quantiles)

        def of_block(rows: Array) -> Array:
            return np.stack(model.quantiles(rows, self._outputs_of(rows), levels), axis=-1)

        found = self._by_block(X, of_block)
        return found if len(model.target.names) > 1 else found[:, 0]


for _kind in (AutoClassifier, AutoRegressor):
    _kind.__doc__ = f"{_kind.__doc__}".rstrip() + f"{Auto.__doc__}"
