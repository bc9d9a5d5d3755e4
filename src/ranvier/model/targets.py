"""What a model predicts: how y becomes a network's targets, and logits become predictions.

    y  --y_true-->  indices of classes, or numbers  --encode-->  what the loss is given
    logits  --activate-->  outputs  --decode-->  labels, or numbers in y's units

`y` and `y_true` have a column for each target. The exports trace `activate` and what follows it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from ranvier.data.dataset import stack_columns
from ranvier.data.target_columns import find_class, find_classes, nearest_class
from ranvier.engines.interface import Array
from ranvier.features.inputs import mean_and_scale
from ranvier.formulas import Loss
from ranvier.formulas.decisions import competing, gives_probabilities, logistic_shares, threshold_of
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.outputs import OUTPUTS, Output, softmax
from ranvier.formulas.vocabulary import Element
from ranvier.messages import Argument, InvalidArgumentError, Message, quote, quote_some


@dataclass(frozen=True, eq=False)
class Prediction:
    """All that a model says of some rows."""

    values: Array
    """Indices of classes, or numbers, with a column for each target."""
    scores: Sequence[Array] = ()
    """For each target, the probabilities of its classes, or else their margins."""
    bounds: Mapping[str, Array] = field(default_factory=dict)
    """An interval's ends, or quantiles, each by its name and in the shape of `values`."""
    positives: Sequence[int | None] = ()
    """For each target of classes, the index of the positive one if there are two."""


@dataclass(frozen=True)
class Decision:
    """How the scores of one target's classes become a class. By default the highest wins."""

    shares: tuple[float, ...] = ()
    """Of each class among the training rows, if they are known."""
    positive: int | None = None
    """The index of one of two classes."""
    threshold: float | None = None
    """The positive class is predicted where its score is at least this."""
    balance: float = 0.0
    """Among more classes, each probability is first divided by its class's share to this power."""

    def choose(self, scores: Element) -> Element:
        if self.threshold is not None and self.positive is not None:
            flagged = scores[:, self.positive : self.positive + 1] >= self.threshold
            return (flagged if self.positive else ~flagged).astype(int)
        if self.balance:
            scores = scores * np.maximum(self.shares, 1e-12) ** -self.balance
        return scores.argmax(1, keepdims=True)

    def suits(self, classes: int) -> bool:
        return (
            self.positive in ((0, 1) if classes == 2 else (None,))
            and len(self.shares) in ((classes,) if self.balance else (0, classes))
            and all(0 <= each <= 1 for each in (*self.shares, self.balance))
            and math.isfinite(self.threshold or 0)
        )


@dataclass(frozen=True, eq=False)
class _Target:
    names: tuple[str, ...]
    loss: Loss
    output_name: str = field(default="", kw_only=True)
    """A built-in output function that a user has put in place of the loss's own."""

    @cached_property
    def activation_name(self) -> str:
        return self.output_name or self.loss.output.name

    @cached_property
    def _loss_output(self) -> Output:
        if self.output_name in ("", self.loss.output.name):
            return self.loss.output
        if self.output_name not in OUTPUTS:
            names = ", ".join(OUTPUTS)
            raise ValueError(f"out_activation_ must be one of {names}; got {self.output_name!r}.")
        return OUTPUTS[self.output_name]

    def _check_columns(self, y: Array) -> None:
        if y.shape[1] != len(self.names):
            raise ValueError(f"y has {y.shape[1]} columns, but the model has {len(self.names)}.")


@dataclass(frozen=True, eq=False)
class ClassificationTarget(_Target):
    classes: tuple[Array, ...]
    """For each target, in sorted order."""
    one_logit: bool = False
    """Whether each target has one logit, for its second class, rather than one for each class."""
    sparse: bool = False
    """Whether the labels came as a sparse matrix, and so are predicted as one."""
    decisions: tuple[Decision, ...] = ()
    """One for each target, or none."""

    task: Literal["classification"] = field(default="classification", init=False)

    def __post_init__(self) -> None:
        sizes = {len(each) for each in self.classes}
        if len(self.names) != len(self.classes) or min(sizes, default=0) < 1:
            raise ValueError("each target needs a name and classes")
        if self.one_logit and not sizes <= ({2} if self.multilabel else {1, 2}):
            raise ValueError("one logit can only decide between two classes")
        if self.decisions and not (
            len(self.decisions) == len(self.classes)
            and all(map(Decision.suits, self.decisions, map(len, self.classes)))
        ):
            raise ValueError("the decisions do not suit the classes")

    @classmethod
    def fit(cls, names: tuple[str, ...], y: Array) -> ClassificationTarget:
        """Several columns that hold only 0 and 1 are multilabel."""
        classes = tuple(distinct_labels(column, allow_fractions=True) for column in y.T)
        if len(classes) == len(classes[0]) == 1:
            only = f"only 1 class, {quote(classes[0][0])}"
            raise ValueError(f"{quote(names[0])} has {only}, so there is nothing to learn.")
        if multilabel := len(classes) > 1 and all({*each.tolist()} <= {0, 1} for each in classes):
            classes = tuple(np.array([0, 1], each.dtype) for each in classes)
        return cls.for_log_loss(names, classes, multilabel)

    @classmethod
    def for_log_loss(
        cls, names: tuple[str, ...], classes: tuple[Array, ...], multilabel: bool
    ) -> ClassificationTarget:
        """One column gets a softmax, even for two classes. Several get logistic outputs."""
        loss = LOSSES["softmax_log_loss" if len(names) == 1 else "binary_log_loss"]
        return cls(names, loss, classes, multilabel)

    def with_shares(
        self, y_true: Array, weights: Array | None, pos_label: object = None
    ) -> ClassificationTarget:
        """Of two classes, the positive one is `pos_label`, or else the rarer in these rows."""
        decisions = []
        for column, classes in zip(y_true.T, self.classes, strict=True):
            totals = np.bincount(column, weights, len(classes)).tolist()
            shares = tuple(each / total for each in totals) if (total := sum(totals)) else ()
            positive = int(self.multilabel or totals[0] >= totals[-1])
            decisions.append(Decision(shares, positive if len(classes) == 2 else None))
        if pos_label is not None:
            if not self.is_binary:
                problem = " is for one target of two classes"
                raise InvalidArgumentError(Message(Argument("pos_label"), problem))
            named = find_class(pos_label, self.classes[0], "pos_label")
            decisions = [replace(decisions[0], positive=named)]
        return replace(self, decisions=tuple(decisions))

    def with_threshold(self, threshold: Any) -> ClassificationTarget:
        """One number, or one for each target."""
        name, count = Argument("threshold", text="threshold_"), len(self.classes)
        if None in self.positives:
            raise ValueError(Message(name, " is for a model of two classes"))
        given = np.asarray(threshold)
        low, high = (0, 1) if self.gives_probabilities else (-1e300, 1e300)
        is_numeric = given.dtype.kind in "iuf" and given.shape in ((), (count,))
        if not (is_numeric and np.all((low <= given) & (given <= high))):
            wanted = "from 0 to 1" if self.gives_probabilities else "a finite number"
            raise ValueError(Message(name, f" must be {wanted}; got {threshold!r}"))
        each = np.broadcast_to(given, count).astype(float).tolist()
        pairs = zip(self._decisions, each, strict=True)
        return replace(self, decisions=tuple(replace(d, threshold=t) for d, t in pairs))

    @cached_property
    def is_binary(self) -> bool:
        return len(self.classes) == 1 and len(self.classes[0]) == 2

    @cached_property
    def positives(self) -> tuple[int | None, ...]:
        return tuple(each.positive for each in self._decisions)

    @property
    def thresholds(self) -> list[float]:
        """For targets of two classes: the positive one's score from which it is predicted."""
        usual = 0.5 if self.gives_probabilities else 0.0
        return [usual if each.threshold is None else each.threshold for each in self._decisions]

    @cached_property
    def is_tuned(self) -> bool:
        """Whether a class may be predicted though another has a higher score."""
        return any(each.threshold is not None or each.balance for each in self.decisions)

    @cached_property
    def _decisions(self) -> tuple[Decision, ...]:
        usual = (Decision(positive=1 if len(each) == 2 else None) for each in self.classes)
        return self.decisions or tuple(usual)

    @cached_property
    def multilabel(self) -> bool:
        return self.one_logit and len(self.names) > 1

    @cached_property
    def outputs(self) -> int:
        return len(self.classes) if self.one_logit else sum(map(len, self.classes))

    @cached_property
    def output(self) -> Output | None:
        """`activate` as one formula, for an engine to fuse. None for several sets of classes."""
        if self.one_logit:
            return self._loss_output
        return competing(self._loss_output) if len(self.classes) == 1 else None

    @cached_property
    def _midpoint(self) -> float:
        """The output above which a lone logit stands for the second class."""
        return threshold_of(self.loss)

    @cached_property
    def gives_probabilities(self) -> bool:
        return gives_probabilities(self.loss)

    @property
    def loss_scale(self) -> float:
        return 1.0

    def y_true(self, y: Array, allow_unseen: bool = False) -> Array:
        """With `allow_unseen`, a label that is no class gets the index after the last."""
        self._check_columns(y)
        if self._indicator_type is not None:
            labels: Array = y == 1
            if np.array_equal(labels, y):
                return labels.view(np.uint8)
            if not allow_unseen:
                raise ValueError(
                    "Multioutput target data is not supported: a y of several columns is "
                    "multilabel, and must hold only 0 and 1."
                )
        columns = zip(y.T, self.classes, strict=True)
        return stack_columns([_indices(*pair, allow_unseen) for pair in columns])

    def encode(self, y_true: Array) -> Array:
        if self.multilabel:
            return y_true.astype(bool)
        if len(self.classes) == 1:
            return y_true if self.one_logit else y_true[:, 0]
        columns = zip(y_true.T, self.classes, strict=True)
        return np.hstack([column[:, None] == np.arange(len(each)) for column, each in columns])

    def class_weights(self, class_weight: str | Mapping[Any, float], totals: Array) -> Array:
        """From each class's total weight. With "balanced", those that occur get equal totals."""
        if len(self.classes) > 1:
            raise InvalidArgumentError(
                "class_weight needs one class a row, but y is multilabel or has several columns: "
                "use sample_weight."
            )
        labels = self.classes[0].tolist()
        if isinstance(class_weight, str):
            totals = np.pad(totals, (0, len(labels)))[: len(labels)]
            fair_share = totals.sum() / max(np.count_nonzero(totals), 1)
            return np.asarray(fair_share / np.where(totals > 0, totals, np.inf))
        # A fold of a cross-validation may lack a class, so spare keys alone are no mistake.
        if (spare := class_weight.keys() - labels) and labels - class_weight.keys():
            raise ValueError(
                f"class_weight names {spare}, which are not among the classes {labels}."
            )
        return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)

    def activate(self, logits: Element) -> Element:
        if self.output is None:
            return np.hstack([logistic_shares(logits[:, own]) for own in self._spans])
        # The function itself takes half as long for a lone row as its recorded steps do.
        return softmax(logits) if self.output is OUTPUTS["softmax"] else self.output.value(logits)

    def choose(self, outputs: Element) -> Element:
        """The index of each row's class, with a column for each target."""
        if self.is_tuned and self.multilabel:
            scores = outputs if self.gives_probabilities else self.margins(outputs)
            return scores >= np.array(self.thresholds)
        if self.is_tuned:
            return np.hstack(list(map(Decision.choose, self.decisions, self.scores(outputs))))
        if self.one_logit:
            return outputs > (self._midpoint if len(self.classes[0]) > 1 else np.inf)
        if len(self.classes) == 1:
            return outputs.argmax(1, keepdims=True)
        return np.hstack([outputs[:, own].argmax(1, keepdims=True) for own in self._spans])

    def labels(self, indices: Array) -> Any:
        """In scikit-learn's forms: a vector for one target, and otherwise a matrix."""
        if len(self.classes) == 1:
            return self.classes[0].take(indices.ravel())
        if self.sparse:
            from scipy.sparse import csr_matrix  # Slow to import, and few models need it.

            return csr_matrix(indices, dtype=int)
        if self._indicator_type is not None:
            return indices.astype(self._indicator_type)
        return stack_columns(list(map(np.take, self.classes, indices.T)))

    def decode(self, outputs: Array) -> Any:
        return self.labels(self.choose(outputs))

    def scores(self, outputs: Element) -> list[Element]:
        """For each target, a column for each class: probabilities, or else margins."""
        if not self.one_logit:
            return [outputs[:, own] for own in self._spans] if self.output is None else [outputs]
        if len(self.classes[0]) == 1:
            return [0 * outputs + 1]
        if self.gives_probabilities:
            second, first = outputs, 1.0 - outputs
        else:
            second, first = outputs - self._midpoint, self._midpoint - outputs
        if not self.multilabel:
            return [np.concatenate([first, second], axis=1)]
        return list(np.stack([first.T, second.T], axis=2))

    def probabilities(self, outputs: Element) -> Element:
        """As `predict_proba`: a matrix, or for several columns of classes a list of them."""
        if self.multilabel or (self.output and not self.one_logit):
            return outputs
        scores = self.scores(outputs)
        return scores[0] if len(scores) == 1 else scores

    def margins(self, outputs: Element) -> Element:
        """As `decision_function`, but with one column, for the second class, if there are two."""
        if self.one_logit:
            return outputs - self._midpoint
        return outputs if self.outputs > 2 else outputs[:, 1:2] - outputs[:, 0:1]

    def prediction(self, outputs: Array) -> Prediction:
        values = self.choose(outputs).astype(int)
        return Prediction(values, self.scores(outputs), positives=self.positives)

    def encoded(self) -> ClassificationTarget:
        """The target of a network that is given `y_true` as its y."""
        classes = tuple(np.arange(len(each)) for each in self.classes)
        return replace(self, classes=classes, decisions=())

    @cached_property
    def _spans(self) -> list[slice]:
        ends = np.cumsum([len(each) for each in self.classes]).tolist()
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def _indicator_type(self) -> np.dtype[Any] | None:
        """The type of multilabel targets, of which there may be thousands, if all are 0 and 1."""
        if self.multilabel and all(each.tolist() == [0, 1] for each in self.classes):
            types = {each.dtype for each in self.classes}
            return types.pop() if len(types) == 1 else None
        return None


def distinct_labels(labels: Array, name: str = "y", allow_fractions: bool = False) -> Array:
    """In sorted order. Fractions that are allowed must still be few, and repeat."""
    labels = _typed(labels)
    if labels.dtype.kind not in "biuf":
        cells = labels.tolist()
        if not all(issubclass(kind, str) for kind in set(map(type, cells))):
            raise ValueError(
                f"Unknown label type: {name} must be all whole numbers or all strings."
            )
        return np.array(sorted(set(cells)))
    classes = np.unique(labels)
    are_few = allow_fractions and len(classes) <= max(len(labels) / 3, 2)
    if classes.dtype.kind == "f" and not are_few and np.any(classes % 1):
        raise ValueError(
            f"Unknown label type: continuous. {name} holds fractions, which suit a regressor."
        )
    return classes


def _typed(labels: Array) -> Array:
    """A matrix with any text in it holds its numbers and booleans as objects too."""
    if labels.dtype == object and not any(isinstance(label, str) for label in labels):
        return np.array(labels.tolist())
    return labels


def _indices(labels: Array, classes: Array, allow_unseen: bool) -> Array:
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        indices = classes.searchsorted(labels).astype(np.int32)
        unseen = classes.take(indices, mode="clip") != labels
    else:  # Hashing strings is much quicker than comparing them.
        index_of = {label: index for index, label in enumerate(classes.tolist())}
        indices = np.array([index_of.get(label, -1) for label in labels.tolist()], np.int32)
        unseen = indices < 0
    if unseen.any():  # They may only be written otherwise, as "2" is for 2.
        indices[unseen] = find_classes(labels[unseen], classes)
        unseen = indices < 0
    if not unseen.any():
        return indices
    first, known = labels[unseen.argmax()], classes.tolist()
    is_other_kind = isinstance(first, str) != isinstance(classes[0], str) and unseen.all()
    if is_other_kind or not allow_unseen:
        raise ValueError(
            f"`y` has classes not in `self.classes_`: it has {quote(first)}"
            f"{nearest_class(first, known)}, and the model has {quote_some(known)}."
        )
    return np.where(unseen, len(classes), indices)


@dataclass(frozen=True, eq=False)
class RegressionTarget(_Target):
    quantiles: tuple[float, ...] = ()
    """When several are asked for, each target has an output for each."""
    means: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    """If there are any, the network learns (y - mean) / scale, so that units do not matter."""
    lows: tuple[float, ...] = ()
    highs: tuple[float, ...] = ()
    """If there are any, predictions stay between them."""
    units: tuple[str, ...] = ()
    """What a training file wrote beside each target's numbers, such as kg, if it was from one."""

    task: Literal["regression"] = field(default="regression", init=False)

    def __post_init__(self) -> None:
        if not self.names or {len(self.means), len(self.scales)} not in ({0}, {len(self.names)}):
            raise ValueError("each target needs a name, and a mean and a scale if any has")
        if not np.isfinite(self.means + self.scales).all() or min(self.scales, default=1) <= 0:
            raise ValueError("a target's mean must be finite, and its scale positive")
        if not all(low <= high for low, high in zip(self.lows, self.highs, strict=True)):
            raise ValueError("a target's lowest prediction cannot be above its highest")
        if len(self.units) not in (0, len(self.names)):
            raise ValueError("each target needs a unit if any has")

    def standardised(self, y_true: Array) -> RegressionTarget:
        # A constant gets next to no scale, and so is predicted exactly.
        means, scales = zip(
            *(
                mean_and_scale(column) if column.min() < column.max() else (column[0], 1e-300)
                for column in y_true.T.astype(np.float64)
            ),
            strict=True,
        )
        return replace(self, means=tuple(map(float, means)), scales=scales)

    @property
    def outputs(self) -> int:
        return len(self.names) * (len(self.quantiles) or 1)

    @property
    def output(self) -> Output:
        return self._loss_output

    @property
    def loss_scale(self) -> float:
        """As in scikit-learn, the reported loss is a mean over outputs, but Poisson's is a sum."""
        return 1.0 if self.loss.name == "poisson" else 1 / self.outputs

    def y_true(self, y: Array, allow_unseen: bool = False) -> Array:
        self._check_columns(y)
        if y.dtype.kind in "biuf" and y.dtype.isnative and y.itemsize <= 8:
            return y
        try:
            return np.asarray_chkfinite(y, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"y must hold finite numbers: {error}") from None

    def encode(self, y_true: Array) -> Array:
        if self.loss.name == "poisson" and y_true.min() < 0:
            raise ValueError(f"loss='poisson' needs y without negative values; got {y_true.min()}.")
        y = np.repeat(y_true, len(self.quantiles), axis=1) if self.quantiles else y_true
        if not self.scales:
            return y
        return np.asarray(((y - self._means) / self._scales).clip(-1e15, 1e15), np.float32)

    def activate(self, logits: Element) -> Element:
        return logits if self.output.name == "identity" else self.output.value(logits)

    def unscale(self, outputs: Element) -> Element:
        """The outputs in the units of y. Quantiles are put in order, so that they never cross."""
        if (levels := len(self.quantiles)) > 1:
            ranks = np.argsort(np.argsort(self.quantiles))
            in_order = np.sort(outputs.reshape(-1, len(self.names), levels))
            outputs = in_order[:, :, ranks].reshape(-1, self.outputs)
        if not self.scales:
            return outputs
        y = outputs.astype(np.float64) * self._scales + self._means
        return np.minimum(np.maximum(y, self._bounds[0]), self._bounds[1]) if self.lows else y

    @cached_property
    def row_shape(self) -> tuple[int, ...]:
        """Of a prediction: an axis for the targets if there are several, and one for quantiles."""
        targets, levels = len(self.names), len(self.quantiles)
        return (targets,) * (targets > 1) + (levels,) * (levels > 0)

    def decode(self, outputs: Array) -> Array:
        values: Array = self.unscale(outputs)
        return values.reshape(len(values), *self.row_shape) if self.row_shape else values[:, 0]

    def prediction(self, outputs: Array) -> Prediction:
        """Of several quantiles, the one nearest to the median gives the values."""
        values = self.unscale(outputs)
        if not (levels := self.quantiles):
            return Prediction(values)
        by_level = [values[:, place :: len(levels)] for place in range(len(levels))]
        names = map("quantile_{:g}".format, levels)
        middle = by_level[np.argmin(abs(np.array(levels) - 0.5))]
        return Prediction(middle, bounds=dict(zip(names, by_level, strict=True)))

    def encoded(self) -> RegressionTarget:
        """The target of a network that is given y already standardised."""
        return replace(self, means=(), scales=())

    @cached_property
    def _bounds(self) -> Array:
        return np.array([self.lows, self.highs])

    @cached_property
    def _means(self) -> Array:
        return np.repeat(self.means, len(self.quantiles) or 1)

    @cached_property
    def _scales(self) -> Array:
        return np.repeat(self.scales, len(self.quantiles) or 1)


Target: TypeAlias = ClassificationTarget | RegressionTarget
