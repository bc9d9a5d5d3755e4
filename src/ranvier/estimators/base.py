"""What every estimator does with its `Model`: predict, score, save, export and report."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, estimator_html_repr

from ranvier.data.dataset import Dataset, from_arrays
from ranvier.data.loading import as_file
from ranvier.data.matching import all_to_predict, blocks_to_predict, match_frame
from ranvier.engines.interface import Array, Rows
from ranvier.estimators.rules import NONE, POSITIVE, RULES, Rule, as_list, check_values
from ranvier.estimators.validation import checked_cells
from ranvier.features import EmbeddedInputs, ImageInputs, TableInputs, as_table
from ranvier.features.containers import has_names
from ranvier.features.drift import DriftWarning
from ranvier.features.encoders import MatrixInputs
from ranvier.messages import Message
from ranvier.model import ClassificationTarget, Model
from ranvier.model.backpropagation import Backpropagation, backpropagate
from ranvier.model.evaluation import read_labelled
from ranvier.model.explanation import Explanation, explain
from ranvier.model.metrics import default_score
from ranvier.resources import Budget, allowed_threads
from ranvier.training.checkpoint import Fingerprint, check_early

FEW_ROWS = 16
"""Up to this many go on one thread: asking how many are allowed would take longer than they do."""

UNSAVED = ("checkpoint", "checkpoint_interval", "max_memory", "callbacks")
"""A model file holds no code, and must not name a place for `fit` to write to."""

_ENGINE_RULES = {name: RULES[name] for name in ("device", "n_jobs")}
_DISTILLING_RULES = {
    "hidden_layer_sizes": NONE | RULES["hidden_layer_sizes"],
    "time_limit": NONE | POSITIVE,
}


def warn(note: str) -> None:
    """A `Note` for a call that has no `notes_` to keep it in."""
    warnings.warn(note, stacklevel=2)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """All that is learnt lies in one `Model`, from which `_publish` sets the fitted attributes."""

    _RULES: ClassVar[Mapping[str, Rule]]
    _model: Model

    @property
    def model_(self) -> Model:
        """The fitted model, as plain data."""
        return self._fitted()

    def predict(self, X: Any) -> Array:
        """The class, the labels or the target values of each row."""
        outputs = self._outputs(X)
        prediction: Array = self._model.target.decode(outputs)
        return prediction

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy, or R². With several labels a row, a row counts when all of them are right.

        For a sequence of quantiles, it is the mean share of the pinball loss explained (D²).
        With a file for X, the other arguments name its columns.
        """
        if not (data := self._labelled(X, y, sample_weight)):
            raise ValueError("X has no rows to score, or none with a weight above zero.")
        outputs, target = self._watching([data.X], self._outputs_of), self._model.target
        return default_score(target, target.y_true(data.y, True), outputs, data.weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `ranvier.load` opens. A failure leaves the path as it was.

        It holds no code, so callbacks and a `stopping_metric` that is a function are left out.
        """
        from ranvier.model.file import write_model  # Slow to import, and few fits are saved.

        write_model(replace(self.model_, settings=self._settings()), path)

    def distill(
        self,
        X: Any,
        *,
        hidden_layer_sizes: int | Sequence[int] | None = None,
        time_limit: float | None = None,
    ) -> Self:
        """A new fitted estimator of one small network, which predicts nearly as this one does.

        Parameters
        ----------
        X : anything that `predict` takes
            The rows to imitate it on: the training rows, or others like them. No y is needed.
        hidden_layer_sizes : int or sequence of int, optional
            By default three layers, with at most about 30,000 weights.
        time_limit : float, optional
            Seconds. Training is shortened to end in time.
        """
        from ranvier.auto.distillation import distill  # Slow to import.

        given = {"hidden_layer_sizes": hidden_layer_sizes, "time_limit": time_limit}
        check_values(type("distill", (), given)(), _DISTILLING_RULES)
        hidden = None if hidden_layer_sizes is None else as_list(hidden_layer_sizes)
        rows = self._indexable(X)
        return self._twin(distill(self.model_, rows, hidden, self._threads(), time_limit))

    def _twin(self, model: Model) -> Self:
        """An estimator with the same arguments, as far as they suit this other model."""
        twin: Self = clone(self)
        twin._publish(model)
        return twin

    def to_onnx(self, path: str | os.PathLike[str], *, coverage: float | None = None) -> None:
        """Write the model, with its preprocessing, as an ONNX file.

        `coverage` is that of its prediction intervals, if it has any: 0.9 by default.
        """
        from ranvier.export import export

        export(self.model_, path, "onnx", coverage)

    def explain(self, X: Any, output: Any = None, *, background: Any = None) -> Explanation:
        """Each column's, or pixel's, contribution to each row's prediction.

        `base_values` plus the sum of a row's `values` is its prediction, or for classes its logit.

        Parameters
        ----------
        output : int, or one for each row, optional
            The index of the class or the target to explain. By default all are, on a last axis,
            but of two classes only the positive one, `pos_label_`.
        background : rows in the form of X, optional
            What the rows are compared with, in place of the training rows.
        """
        background = None if background is None else self._indexable(background)
        return explain(self.model_, self._indexable(X), output, background, self._threads())

    def backpropagate(self, X: Any, y: Any, *, member: int = 0) -> Backpropagation:
        """Each layer's sums, activations, deltas and gradients for these rows. No weight changes.

        Of an ensemble, `member` picks the network.
        """
        return backpropagate(self.model_, self._labelled(X, y), member)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any,
        y: Any,
        *,
        rows: str | None = None,
        held_out: bool = False,
        image_shape: Sequence[int] | None = None,
    ) -> None:
        """Write one HTML page on how the model was trained, and how it does on these rows.

        Parameters
        ----------
        rows : str, optional
            What the page calls the rows, such as "rows of test.csv". Without it, the page warns
            that the model may have been trained on them.
        held_out : bool, default=False
            For an Auto estimator that has just been fitted on X and y (or with them as `X_val` and
            `y_val`): show what was predicted for each row by the networks that held it out.
        image_shape : sequence of int, optional
            For an MLP estimator whose rows are flat images: their height, width and any channels.
        """
        from ranvier.report import write_report

        write_report(
            path,
            self.model_,
            self._labelled(X, y),
            rows=rows,
            held_out=held_out,
            image_shape=image_shape,
            name=repr(self),
            threads=self._threads(),
        )

    def _repr_html_(self) -> str:
        from ranvier.report.summary import notebook_card

        if not self.__sklearn_is_fitted__():
            return str(estimator_html_repr(self))
        return notebook_card(self.model_, repr(self))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _fitted(self) -> Model:
        if "_model" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit.")
        return self._model

    def to_c(self, path: str | os.PathLike[str], *, coverage: float | None = None) -> None:
        """Write the model, with its preprocessing, as a C99 file, and its header beside it."""
        from ranvier.export import export

        export(self.model_, path, "c", coverage)

    def _outputs(self, X: Any) -> Array:
        """The output function of the logits, for anything that `predict` takes."""
        return self._by_block(X, self._outputs_of)

    def _by_block(self, X: Any, function: Callable[[Rows], Array]) -> Array:
        """`function` of the encoded rows. Those of a file are never all in memory at once."""
        model = self._fitted()
        if not (file := as_file(X)):
            return self._watching([self._rows(X)], function)
        blocks = blocks_to_predict(model.inputs, model.target.names, file, warn)
        return self._watching((block.X for block in blocks), function)

    def _watching(self, blocks: Iterable[Any], function: Callable[[Rows], Array]) -> Array:
        """The same for blocks of raw rows, with a warning if they are unlike the training rows."""
        check = self._model.drift_check()
        results = [function(check.transform(rows)) for rows in blocks]
        if warning := check.warning():
            warnings.warn(warning, DriftWarning, stacklevel=5)
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _outputs_of(self, X: Rows) -> Array:
        """The same, for rows that are already encoded."""
        if X.shape[0] <= FEW_ROWS:
            return self._model.outputs_of(X)
        return self._model.outputs_of(X, self._threads(), self._engine_name())

    def _rows(self, X: Any) -> Any:
        """Rows in memory, as the encoder takes them. Names win over positions."""
        inputs = self._fitted().inputs
        if isinstance(inputs, ImageInputs):
            return X
        if has_names(X):
            return match_frame(inputs, X)
        X = checked_cells(self, X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X

    def _indexable(self, X: Any) -> Any:
        """Anything that `predict` takes, as a `Table` or an array in the fitted model's terms."""
        model = self._fitted()
        if file := as_file(X):
            return all_to_predict(model.inputs, model.target.names, file, warn)
        rows = self._rows(X)
        if isinstance(model.inputs, ImageInputs):
            return model.inputs.flatten(rows).reshape(-1, *model.inputs.shape)
        return as_table(rows, model.inputs.schema.names) if has_names(rows) else rows

    def _labelled(
        self, X: Any, y: Any, weights: Any = None, budget: Budget | None = None, suffix: str = ""
    ) -> Dataset:
        """Rows and their true values, in the fitted model's terms."""
        model = self._fitted()
        if isinstance(X, Dataset):
            return X
        if file := as_file(X):
            return read_labelled(model.inputs, model.target, file, y, weights, budget, warn)
        data = from_arrays(self._indexable(X), y, weights, suffix=suffix)
        data = data.with_targets(model.target.names)
        if data.weights is not None and not data.weights.all():  # As in `fit`, they are absent.
            if isinstance(model.inputs, TableInputs | EmbeddedInputs):  # Errors name its rows.
                data = replace(data, X=as_table(data.X, model.inputs.schema.names))
            data = data.counted()
        data.check_targets(f"y{suffix}")
        return data

    def _publish(self, model: Model) -> None:
        self._model, self.notes_ = model, list(model.notes)
        is_matrix = isinstance(model.inputs, ImageInputs | MatrixInputs)
        self.n_features_in_ = model.inputs.width if is_matrix else len(model.columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.named:
            self.feature_names_in_ = np.array([each.name for each in model.columns], object)
        if isinstance(target := model.target, ClassificationTarget):
            self.classes_ = target.classes[0] if len(target.classes) == 1 else list(target.classes)
            if target.multilabel:
                self.classes_ = np.arange(len(target.classes))

    def _check_arguments(self) -> None:
        check_values(self, self._RULES)

    def _threads(self) -> int:
        check_values(self, _ENGINE_RULES)
        return allowed_threads(self.n_jobs)

    def _engine_name(self) -> str:
        return "auto" if self.device == "cpu" else str(self.device)

    def _own_class(self) -> Any:
        """The class of ours that this one is, or that it derives from."""
        return next(each for each in type(self).__mro__ if "ranvier.estimators" in each.__module__)

    def _settings(self) -> dict[str, Any]:
        """For the model file. A subclass's own arguments stay behind with its code."""
        names = [each.name for each in fields(self._own_class()) if each.name not in UNSAVED]
        return {name: getattr(self, name) for name in names}

    def _fingerprint(self) -> Fingerprint | None:
        """Of the arguments, once the checkpoint, if there is one, is found to agree with it."""
        if self.checkpoint is None:
            return None
        arguments = {each.name: getattr(self, each.name) for each in fields(self)}
        fingerprint = Fingerprint.of(self._own_class().__name__, arguments)
        check_early(self.checkpoint, fingerprint)
        return fingerprint

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    score = Estimator.score

    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`. Several columns of classes give a list of matrices."""
        outputs = self._outputs(X)
        return self._target.probabilities(outputs)

    @property
    def pos_label_(self) -> Any:
        """The positive one of two classes. For several targets, a list."""
        target = _of_two_classes(self, "pos_label_")
        labels = [each[i] for each, i in zip(target.classes, target.positives, strict=True)]
        return labels if len(labels) > 1 else labels[0]

    @property
    def threshold_(self) -> Any:
        """`predict` gives `pos_label_` where its probability, or margin, is at least this.

        It may be assigned. For several targets, it is an array.
        """
        thresholds = _of_two_classes(self, "threshold_").thresholds
        return np.array(thresholds) if len(thresholds) > 1 else thresholds[0]

    @threshold_.setter
    def threshold_(self, threshold: Any) -> None:
        self._model = self._fitted().with_threshold(threshold)

    @property
    def _target(self) -> ClassificationTarget:
        assert isinstance(self._model.target, ClassificationTarget)
        return self._model.target

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _of_two_classes(estimator: Estimator, attribute: str) -> ClassificationTarget:
    target = estimator._fitted().target
    if not isinstance(target, ClassificationTarget) or None in target.positives:
        raise AttributeError(f"Only a model of two classes has {attribute}.")
    return target


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    score = Estimator.score


@contextmanager
def naming_validation() -> Iterator[None]:
    """Says of an error that it is about the validation rows."""
    try:
        yield
    except ValueError as error:
        raise ValueError(Message("In X_val, y_val or sample_weight_val: ", error)) from None


def validation_arguments(X: Any, y: Any, X_val: Any, y_val: Any, weights: Any) -> Any:
    """The three for validation, or None. A second file's targets are named as the first's are."""
    if X_val is not None:
        return X_val, y if y_val is None and as_file(X) and as_file(X_val) else y_val, weights
    if y_val is not None or weights is not None:
        raise ValueError("y_val and sample_weight_val need X_val.")
    return None
