"""`MLPPipeline`: one plain network, with the preprocessing of a raw table or images around it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if

from ranvier.data.dataset import ALL_WEIGHTS_ZERO, Dataset, Task, raw_rows
from ranvier.data.loading import as_dataset, as_file
from ranvier.data.splits import Fold, Splitter, training_blocks
from ranvier.engines.interface import Array, Rows
from ranvier.estimators import rules
from ranvier.estimators.base import Classifier, Estimator
from ranvier.estimators.mlp.base import MLP, FitOptions
from ranvier.estimators.validation import checked_cells
from ranvier.features import Hints, ImageInputs, Table, TableInputs, infer_schema
from ranvier.features.containers import has_names
from ranvier.features.drift import Profile
from ranvier.features.encoders import Encoder, MatrixInputs
from ranvier.features.inputs import encode_complete
from ranvier.features.schema import Encoded
from ranvier.formulas import Loss
from ranvier.formulas.losses import LOSSES
from ranvier.messages import Argument, InvalidArgumentError, Message, Note, counted, quote
from ranvier.model import ClassificationTarget, Model, RegressionTarget, Target
from ranvier.model.evaluation import judge_held_out
from ranvier.model.thresholds import GAINS, tune_decisions
from ranvier.resources import Budget
from ranvier.training.progress import Listener

USUAL_HOLDOUT, MOST_HELD_OUT = 0.2, 5_000


def _estimator_has(name: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "network", self.estimator), name))


@dataclass(eq=False, repr=False)
class MLPPipeline(Estimator):
    """One network of your own design on a raw table or images, as `ranvier train --hidden` trains.

    Numbers and regression targets are standardised, categories are one-hot encoded, and pixels are
    scaled. Some rows are held out, to stop early by and to be scored on.

    Parameters
    ----------
    estimator : MLPClassifier or MLPRegressor
        A copy of it is trained, and becomes `network`. Where it says "auto", `precision` is
        float32, `stopping_metric` is the loss, and `batch_size` suits the number of rows.
    holdout : float, optional
        The share of the rows to hold out. By default a fifth, but at most 5,000 rows.
    metric : {"auto", "f1", "precision", "recall", "balanced_accuracy"}, default="auto"
        For a classifier, what the held-out rows choose `threshold_` for. "auto" leaves it at 0.5.
    time_limit : float, optional
        Seconds after which training stops.
    align_images : bool, default=True
        If the training images are each one centred object on a plain background, bring new
        images to the same form.
    """

    estimator: MLP
    _: KW_ONLY
    holdout: float | None = None
    metric: str = "auto"
    time_limit: float | None = None
    align_images: bool = True

    _RULES: ClassVar = {
        "estimator": rules.Rule("an MLPClassifier or MLPRegressor", lambda x: isinstance(x, MLP)),
        "holdout": rules.NONE | rules.SHARE,
        "metric": rules.one_of("auto", *GAINS),
        "time_limit": rules.NONE | rules.POSITIVE,
        "align_images": rules.BOOLEAN,
    }

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        hints: Hints | None = None,
        listener: Listener | None = None,
    ) -> Self:
        """The arguments are those of `AutoClassifier.fit`. A failure leaves the model as it was."""
        self._check_arguments()
        started, heard, notes = perf_counter(), listener or Listener(), list[str]()

        def note(remark: str) -> None:
            notes.append(remark)
            heard.note(remark)

        network = clone(self.estimator)
        task: Task = "classification" if is_classifier(network) else "regression"
        if not (isinstance(X, Dataset) or as_file(X) or has_names(X)):
            X = checked_cells(self, X)
        options = {"groups": groups, "times": times, "hints": hints}
        budget = Budget.of(network.max_memory)
        data = as_dataset(X, y, sample_weight, task=task, budget=budget, note=note, **options)
        if not (data := replace(data, X=raw_rows(data.X)).counted()):
            raise ValueError(ALL_WEIGHTS_ZERO)
        data.check_targets()
        random = np.random.default_rng(_seed(network))
        target, fold = _split(data, network, self.holdout, random)
        inputs, matrices = _fit_inputs(data, fold, note)
        if isinstance(inputs, ImageInputs) and self.align_images:
            inputs = inputs.aligning(data.X, target.encode(target.y_true(data.y)), note)
        heard.inputs(inputs)

        training: Any
        weights = data.weights
        training, validation = (
            (X, _network_y(target, data.y[rows]), None if weights is None else weights[rows])
            for X, rows in zip(matrices, fold, strict=True)
        )
        if data.blocks:
            training = _streamed(data, fold, inputs, target), None, None
        _adapt(network, target, data.blocks.rows if data.blocks else len(fold.training), fold)
        left = self.time_limit and self.time_limit - (perf_counter() - started)
        classes = target.encoded().classes[0] if isinstance(target, ClassificationTarget) else None
        fit = FitOptions(classes, listener=replace(heard, note=note), time_limit=left)
        try:
            network._fit(training, validation if len(fold.validation) else None, fit)
            if network.best_validation_score_ == -math.inf:
                raise ValueError(notes[-1])  # It diverged before any epoch was worth keeping.
        except KeyboardInterrupt:
            if hasattr(network, "coefs_"):
                self._finish(network, inputs, target, data, fold, matrices[1], random, notes)
            raise
        self._finish(network, inputs, target, data, fold, matrices[1], random, notes)
        return self

    predict_proba = _estimator_has("predict_proba")(Classifier.predict_proba)
    pos_label_, threshold_ = Classifier.pos_label_, Classifier.threshold_

    @_estimator_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """As `MLPClassifier.decision_function`."""
        return self._by_block(X, self.network.decision_function)

    @property
    def inputs(self) -> Encoder:
        """Its `transform` gives the rows as `network` sees them."""
        return self._fitted().inputs

    @property
    def history_(self) -> dict[str, list[Any]]:
        return self.network.history_

    @property
    def model_(self) -> Model:
        """The fitted model, as plain data, with the weights that `network` now has."""
        model, inner = self._fitted(), self.network.model_
        return replace(model, ensemble=inner.ensemble, state=inner.state)

    @classmethod
    def around(cls, network: Any, model: Model) -> Self:
        """A fitted pipeline, from its model and an estimator with the arguments that trained it."""
        pipeline = cls(clone(network))
        if model.held_out and model.held_out.metric in GAINS:
            pipeline.metric = model.held_out.metric
        network._publish(_network_model(model))
        pipeline.network = network
        pipeline._publish(model)
        return pipeline

    def _finish(
        self,
        network: MLP,
        inputs: Encoder,
        outer: Target,
        data: Dataset,
        fold: Fold,
        X_val: Rows,
        random: np.random.Generator,
        notes: list[str],
    ) -> None:
        inner = network.model_
        own = (
            ("classes", "decisions")
            if isinstance(outer, ClassificationTarget)
            else ("means", "scales", "units")
        )
        target = replace(inner.target, **{name: getattr(outer, name) for name in ("names", *own)})
        model = replace(inner, inputs=inputs, target=target, named=data.named, notes=tuple(notes))
        if data.blocks:  # The network has had no sample of its own.
            model = model.with_averages(inputs.transform(data.take(fold.training).X))
        model = replace(model, profile=Profile.fit(inputs, data.X, fold.training))
        if len(fold.validation):
            usual = "rmse" if isinstance(target, RegressionTarget) else "accuracy"
            metric = usual if self.metric == "auto" else self.metric
            split = next(
                (way for way in ("groups", "times") if getattr(data, way) is not None), "rows"
            )
            outputs = network._outputs_of(X_val)
            target = tune_decisions(target, metric, data, fold.validation, outputs)
            judged = judge_held_out(target, split, metric, data, fold.validation, outputs, random)  # type: ignore[arg-type]
            model = replace(model, target=target, held_out=judged[0], sample=judged[1])
        self.network = network
        self._publish(model)

    def _publish(self, model: Model) -> None:
        super()._publish(model)
        self.held_out_ = model.held_out

    def _twin(self, model: Model) -> Self:
        return self.around(self.network._twin(_network_model(model)), model)

    def _outputs_of(self, X: Rows) -> Array:
        return self.network._outputs_of(X)

    @property
    def _target(self) -> Target:
        return self._model.target

    def _check_arguments(self) -> None:
        super()._check_arguments()
        self.estimator._check_arguments()
        if self.metric != "auto" and not is_classifier(self.estimator):
            raise InvalidArgumentError(Message(Argument("metric", self.metric), " is for classes"))
        if self.metric != "auto" and self.holdout == 0:
            rules.refuse(self, "metric", "holdout")

    def _threads(self) -> int:
        return self.network._threads()

    def _settings(self) -> dict[str, Any]:
        settings = self.network._settings()
        if "class_weight" in settings:  # The network's names classes by their indices.
            settings |= {
                name: getattr(self.estimator, name) for name in ("class_weight", "pos_label")
            }
        return settings

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = get_tags(self.estimator)
        tags.input_tags.sparse, tags.input_tags.three_d_array = False, True
        tags.target_tags.multi_output = True
        return tags


def _network_model(model: Model) -> Model:
    """A pipeline's model without its preprocessing, as its network holds it."""
    inputs = MatrixInputs(model.inputs.width)
    return Model(inputs, model.ensemble, model.target.encoded(), state=model.state)


def _seed(network: MLP) -> int:
    """A fit that resumes from a checkpoint must hold out the same rows."""
    if isinstance(network.random_state, int | np.integer):
        return int(network.random_state)
    return 0 if network.checkpoint else check_random_state(network.random_state).randint(2**31 - 1)


def _split(
    data: Dataset, network: MLP, share: float | None, random: np.random.Generator
) -> tuple[Target, Fold]:
    """The target has the names, and the classes or the scales. Its loss is not the network's."""
    target: Target = RegressionTarget(
        data.target_names, LOSSES["squared_error"], units=data.target_units
    )
    if is_classifier(network):
        target = ClassificationTarget.fit(data.target_names, data.y)
        if len(target.names) > 1 and (
            others := [n for n, c in zip(target.names, target.classes, strict=True) if len(c) != 2]
        ):
            raise ValueError(
                f"one network can learn several targets only if each has two classes, which "
                f"{quote(others[0])} has not: train the ensemble, which can"
            )
    share = min(USUAL_HOLDOUT, MOST_HELD_OUT / len(data)) if share is None else share
    y_true = target.y_true(data.y)
    if isinstance(target, ClassificationTarget):
        # The network has one logit for each of several targets.
        target = replace(target, one_logit=len(target.names) > 1)
        target = target.with_shares(y_true, data.weights, network.pos_label)
    fold = Splitter.of(data, y_true, is_classifier(network)).holdout(share, random)
    if share and len(fold.validation) < 2:
        problem = f"{counted(len(data), 'row')} are too few to hold {share:.0%} out: pass a larger "
        advice = Message(Argument("holdout"), ", or ", Argument("holdout", 0))
        raise ValueError(Message(problem, advice, " to train on all of them"))
    if share and len(fold.training) < 2:
        problem = f" leaves {counted(len(fold.training), 'row')} to learn from"
        raise ValueError(Message(Argument("holdout", share), problem))
    if isinstance(target, RegressionTarget):
        loss = network.loss if isinstance(network.loss, Loss) else LOSSES[network.loss]
        if loss.output.name == "identity":
            return target.standardised(y_true[fold.training]), fold
        count = len(target.names)  # An output such as Poisson's needs y on its own scale.
        target = replace(target, means=(0.0,) * count, scales=(1.0,) * count)
    return target, fold


def _fit_inputs(data: Dataset, fold: Fold, note: Note) -> tuple[Encoder, list[Rows]]:
    """Fitted to the training rows alone, and then both sides of the fold as matrices."""
    if not isinstance(data.X, Table):
        pixels = ImageInputs.fit(data.X[fold.training])
        return pixels, [pixels.transform(data.X[rows]) for rows in fold]
    schema = infer_schema(data.X, data.hints, fold.training, note)
    numbers, codes, _ = encode_complete(schema, data.X, training=True)
    encoded = [Encoded(numbers[rows], codes[rows]) for rows in fold]
    inputs = TableInputs.fit(schema, encoded[0], note)
    return inputs, list(map(inputs.expand, encoded))


def _network_y(target: Target, y: Array) -> Array:
    """The indices of classes, or standardised numbers."""
    y = target.y_true(y)
    y = target.encode(y) if isinstance(target, RegressionTarget) else y
    return y[:, 0] if y.shape[1] == 1 else y


def _streamed(data: Dataset, fold: Fold, inputs: Encoder, target: Target) -> Dataset:
    """The network needs no more of the sample than its width."""

    def encoded(block: Dataset) -> Dataset:
        y = _network_y(target, block.y).reshape(len(block), -1)
        return replace(block, X=inputs.transform(block.X), y=y)

    blocks = training_blocks(data, fold.validation).map(lambda block: encoded(block.counted()))
    return replace(encoded(data.take(fold.training[:1])), blocks=blocks)


def _adapt(network: MLP, target: Target, rows: int, fold: Fold) -> None:
    network.early_stopping = len(fold.validation) > 0
    if not network.early_stopping:
        network.stopping_metric = "auto"
    elif network.stopping_metric == "auto":
        # Accuracy moves in steps on few rows, and hardly at all when one class is rare.
        network.stopping_metric = "loss"
    if network.precision == "auto":
        network.precision = "float32"
    if network.batch_size == "auto":
        # A small table needs small batches, or its patience would run out within a few steps.
        network.batch_size = min(max(rows // 32, 16), 256)
    if not isinstance(network.batch_size, str):
        network.batch_size = min(network.batch_size, rows)
    if isinstance(target, ClassificationTarget):
        network.pos_label = target.positives[0] if target.is_binary else None
    if isinstance(target, ClassificationTarget) and isinstance(network.class_weight, Mapping):
        network.class_weight = dict(
            enumerate(target.class_weights(network.class_weight, np.ones(0)))
        )
