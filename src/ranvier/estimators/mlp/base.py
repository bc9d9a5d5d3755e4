"""The story of `fit` and `partial_fit`: check, set up, train, publish; or else change nothing."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from ranvier.data.dataset import ALL_WEIGHTS_ZERO, Dataset
from ranvier.data.stream import DiskCache, Stream
from ranvier.data.streaming import stream_of
from ranvier.engines import choose_engine
from ranvier.engines.interface import (
    Array,
    Examples,
    Order,
    State,
    StepConfig,
    Trainer,
)
from ranvier.estimators.base import (
    naming_validation,
    validation_arguments,
    warn,
)
from ranvier.estimators.mlp import config, scoring, weights
from ranvier.estimators.mlp.arguments import Arguments, check_incremental
from ranvier.estimators.mlp.datasets import read_dataset, read_validation
from ranvier.estimators.mlp.fitted import FittedMLP
from ranvier.estimators.mlp.online import OnlineTraining
from ranvier.estimators.rules import as_list
from ranvier.estimators.validation import (
    FLOAT64,
    NAMED_PRECISIONS,
    PRECISION_FOR,
    check_finite,
)
from ranvier.messages import Argument, InvalidArgumentError, Message
from ranvier.model import Model, RegressionTarget, Target
from ranvier.model.ensemble import rows_to_average
from ranvier.resources import Budget
from ranvier.training import loop
from ranvier.training.checkpoint import (
    Checkpointer,
    Fingerprint,
    NamedArrays,
    named_arrays,
    open_checkpoint,
)
from ranvier.training.loop import StopReason, TrainingConfig
from ranvier.training.progress import Listener, ProgressDisplay
from ranvier.training.sources import ArraySource, RowSource, StreamSource
from ranvier.training.state import Epoch, TrainingState


class FitOptions(NamedTuple):
    classes: Any = None
    """All the labels, if y may lack some."""
    incremental: bool = False
    """Whether this is `partial_fit`."""
    listener: Listener | None = None
    time_limit: float | None = None


def learns_in_steps(estimator: Arguments) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs a stochastic solver, which lbfgs is not.")
    return True


class MLP(FittedMLP):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on the rows of X. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
            Or the path of a data file or a folder of them, a list of paths, or a `DataFile`. Then y
            and `sample_weight` name columns. Files and memory maps may be larger than memory.
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Rows of weight zero count as absent.
        X_val, y_val, sample_weight_val : optional
            Rows to score after each epoch. Early stopping uses them, and holds out no others.
        """
        validation = validation_arguments(X, y, X_val, y_val, sample_weight_val)
        return self._fit((X, y, sample_weight), validation, FitOptions())

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        online = self._cache.online if "_cache" in self.__dict__ else None
        if (
            online
            and sample_weight is None
            and online.model is self._fitted()
            and weights.are_views(self.coefs_, self.intercepts_, online.model.ensemble.members[0])
            and online.train(self.__dict__, X, y, classes)
        ):
            self._publish_progress()
            return self
        return self._fit((X, y, sample_weight), None, FitOptions(classes, incremental=True))

    def _fit(self, given: Any, validation: Any, options: FitOptions) -> Self:
        """`given` and `validation` are X, y and the weights, not yet checked."""
        self._check_arguments()
        if options.incremental:
            check_incremental(self)
        elif self.stopping_metric != "auto" and not (self.early_stopping or validation):
            raise InvalidArgumentError("stopping_metric needs early_stopping=True, or X_val.")
        resumes = (options.incremental or self.warm_start) and hasattr(self, "coefs_")
        if previous := self._fitted() if resumes else None:
            self._cache.online = None
        attributes, undo = vars(self).copy(), self._training.undo_point() if resumes else None
        try:
            interrupt = self._learn(given, validation, options, previous)
        except BaseException:
            if undo:
                undo()
            self.__dict__ = attributes
            raise
        if interrupt:
            raise interrupt
        return self

    def _learn(
        self, given: Any, given_validation: Any, options: FitOptions, previous: Model | None
    ) -> KeyboardInterrupt | None:
        """Gives back an interrupt that came during training, once the model is fit to use."""
        fingerprint, checkpointer, stream = self._fingerprint(), None, None
        notes: list[str] = []

        def note(remark: str) -> None:
            notes.append(remark)
            warn(remark)

        data = read_dataset(self, given, previous.target if previous else None, note)
        target = self._target_for(data, given[1], options, previous)
        targets = target.encode(target.y_true(data.y))
        by_class = self._class_weights(target, targets, data.weights, options.incremental)
        examples, order = _weighted(Examples(data.X, targets, data.weights), by_class)
        validation, frame = None, given[0]
        if given_validation:
            with naming_validation():
                other = read_validation(self, given_validation, target)
                encoded = target.encode(target.y_true(other.y))
                validation = _weighted(Examples(other.X, encoded, other.weights), by_class)
            frame = given_validation[0]

        with ExitStack() as files:
            if data.blocks:
                cache = DiskCache(Budget.of(self.max_memory).block_bytes, bool(self.shuffle))
                stream = self._stream(data, target, files.enter_context(cache))
            if fingerprint:
                arrays = named_arrays(None if stream else examples, validation and validation[0])
                rows = len(stream or data)
                checkpointer = self._open_checkpoint(fingerprint, rows, arrays, previous, stream)
            training = self._start(target, data.X.dtype, options, previous, checkpointer)
            self.notes_ = notes

            if self.early_stopping and not validation and stream:
                stream = scoring.split_stream(stream, self.validation_fraction)
                validation = stream.validation_rows(), np.arange(stream.n_validation)
                frame = None
            elif self.early_stopping and not validation:
                order, held = scoring.split(
                    training, target, targets, order, self.validation_fraction
                )
                validation = examples, held
            rows = len(order if stream is None else stream)
            settings = self._training_config(rows, options)
            trainer = self._trainer(settings.step_config, keep=options.incremental)
            source: RowSource
            if stream:
                mean = training.mean_weight(stream.mean_weight * rows, rows)
                source = StreamSource(trainer, replace(stream, mean_weight=mean))
            else:
                total = rows if examples.weights is None else examples.weights[order].sum()
                mean = float(training.mean_weight(total, rows))
                source = ArraySource(trainer, replace(examples, mean_weight=mean), order)
            score = self._scorer(*validation, frame) if validation else None
            interrupt = self._train(settings, source, score, checkpointer, options)
        if not (options.incremental and self._model.averages):
            self._to_average = rows_to_average(examples.X, order)
        if options.incremental and isinstance(source, ArraySource) and not interrupt:
            self._keep_online(options.classes, settings, source)
        return interrupt

    def _keep_online(self, classes: Any, settings: TrainingConfig, source: ArraySource) -> None:
        model = self._model
        arguments = {each.name: getattr(self, each.name) for each in fields(self)}
        is_silent = not (self.verbose or self.callbacks or model.named or self.device != "cpu")
        if is_silent and OnlineTraining.suits(source.examples, arguments):
            self._cache.online = OnlineTraining(model, arguments, classes, settings, source)

    def _target_for(
        self, data: Dataset, y: Any, options: FitOptions, previous: Model | None
    ) -> Target:
        """The target that the arguments and the data call for. `y` is as it was given."""
        raise NotImplementedError

    def _class_weights(
        self, target: Target, targets: Array, weights: Array | None, incremental: bool
    ) -> Array | None:
        return None

    def _stream(self, data: Dataset, target: Target, cache: DiskCache) -> Stream:
        def encode(block: Dataset) -> Examples:
            check_finite(self, block.X, "X")
            targets = target.encode(target.y_true(block.y))
            # A block whose numbers happen to be whole must not set the type for the rest.
            is_regression = isinstance(target, RegressionTarget)
            return Examples(block.X, targets.astype(FLOAT64) if is_regression else targets)

        def weigh_classes(totals: Array) -> Any:
            return self._class_weights(target, np.arange(len(totals)), totals, False)

        assert data.blocks is not None
        weighs = is_classifier(self) and self.class_weight is not None
        return stream_of(
            data.blocks, cache, encode, target.outputs, weigh_classes if weighs else None
        )

    def _open_checkpoint(
        self,
        fingerprint: Fingerprint,
        rows: int,
        arrays: NamedArrays,
        previous: Model | None,
        stream: Stream | None = None,
    ) -> Checkpointer:
        assert self.checkpoint is not None
        start = [self.model_.ensemble.members[0].flat] if previous else []
        arrays, shape = {**arrays, "the weights to start from": start}, (rows, self.n_features_in_)
        return open_checkpoint(
            self.checkpoint, self.checkpoint_interval, fingerprint, shape, arrays, stream
        )

    def _start(
        self,
        target: Target,
        X_dtype: np.dtype[Any],
        options: FitOptions,
        previous: Model | None,
        checkpointer: Checkpointer | None,
    ) -> TrainingState:
        """Publish a model of new weights, or of those to resume from."""
        network = config.network(self, self.n_features_in_, target.outputs)
        dtype = self._training.state.parameters.dtype if previous else PRECISION_FOR[X_dtype]
        dtype = NAMED_PRECISIONS.get(self.precision, dtype)
        config.check_memory(self, network, dtype)
        seed = checkpointer.seed_for(self.random_state) if checkpointer else None
        random = self.random_state if seed is None else seed
        if previous:
            training = self._training
            weights.resume_from(training, self.model_.ensemble.members[0], network, dtype)
            is_generator = isinstance(random, np.random.RandomState)
            if training.seed != self._seed() or is_generator or seed is not None:
                training.random, training.seed = check_random_state(random), self._seed()
            if not options.incremental:
                training.restart()
        else:
            random = check_random_state(random)
            first = config.first_weights(self, network, dtype, random)
            training = TrainingState(State(first), random, self._seed())
        if training.dropout_seed is None and any(layer.dropout for layer in network.layers):
            training.dropout_seed = int(training.random.randint(2**31 - 1))
        training.use(config.optimizer(self))
        self._publish(self._model_of(training, target, previous))
        return training

    def _training_config(self, rows: int, options: FitOptions) -> TrainingConfig:
        seed = self._training.dropout_seed or 0
        return config.training_config(self, self._model.target, rows, seed, options.incremental)

    def _trainer(self, step_config: StepConfig, keep: bool) -> Trainer:
        """`partial_fit` keeps its trainer, since making one takes longer than a small step does."""
        state, cache = self._training.state, self._cache
        key = (state, step_config, self._engine_name(), self._threads())
        if cache.trainer and cache.trainer[0] == key:
            trainer = cache.trainer[1]
            trainer.load()
        else:
            trainer = choose_engine(*key[2:]).trainer(state, step_config)
        cache.trainer = (key, trainer) if keep else None
        return trainer

    def _scorer(self, examples: Examples, order: Order, frame: Any) -> Callable[[], float]:
        """`frame` is the rows as they were given, which a scorer expects if they have names."""
        metric, model = self.stopping_metric, self._model
        if metric not in ("auto", "loss"):
            metric = partial(check_scoring(self, metric), self)
            if model.named and not hasattr(frame, "shape"):
                import pyarrow  # Only a scorer needs it.

                frame = pyarrow.table(list(examples.X.T), list(self.feature_names_in_))
        forward = partial(self._run, model.ensemble)
        frame = frame if model.named else None
        return scoring.scorer(forward, model.target, examples, order, metric, frame)

    def _train(
        self,
        settings: TrainingConfig,
        source: RowSource,
        score: Callable[[], float] | None,
        checkpointer: Checkpointer | None,
        options: FitOptions,
    ) -> KeyboardInterrupt | None:
        """Run the epochs, wherever the rows are, and publish what they leave."""
        with ProgressDisplay(line_per_epoch=True) if self.verbose else nullcontext() as display:
            listener = options.listener
            if display is not None:
                listener = Listener(partial(print, "Note:", flush=True), progress=display)
            reason, interrupt = loop.train(
                self._training,
                settings,
                source,
                score=score,
                callback=None if self.callbacks is None else self._call_back,
                checkpointer=checkpointer,
                time_limit=options.time_limit,
                note=listener.note if listener else None,
                progress=listener.progress if listener else None,
            )
        self._publish_training()
        if interrupt and reason is StopReason.DIVERGED and not self.early_stopping:
            raise interrupt
        if not interrupt and (doubt := self._judge_ending(reason, options.incremental)):
            if options.listener:
                options.listener.note(doubt)
            else:
                warnings.warn(doubt, ConvergenceWarning, stacklevel=5)
        return interrupt

    def _call_back(self, epoch: Epoch) -> bool:
        self._publish_training()
        answers = [callback(self, epoch) for callback in as_list(self.callbacks)]
        own, now = self._training.state.parameters, self.model_.ensemble.members[0]
        if now is not own:
            if now.network != own.network:
                raise ValueError("A callback may change the values in coefs_, but not the shapes.")
            own.flat[:] = now.flat
            self._publish_training()
        # Only True stops, so that a callback may end in a call that returns something else.
        return any(answer is True or answer is np.True_ for answer in answers)

    def _judge_ending(self, reason: StopReason, incremental: bool) -> str | None:
        """Gives what to warn of, in the words of scikit-learn, by which scripts filter it."""
        epochs, is_lbfgs = self.n_iter_, self.solver == "lbfgs"
        if reason is StopReason.DIVERGED:
            cause = Message(f"Training diverged at iteration {epochs}.")
            if not is_lbfgs:
                rate = Argument(
                    "learning_rate_init", text="learning_rate_init, or max_gradient_norm,"
                )
                cause = Message(cause, " A lower ", rate, " may prevent the divergence.")
            if self.early_stopping:
                return Message(cause, " The best weights so far are restored.")
            raise ValueError(
                Message(
                    "Solver produced non-finite parameter weights. The input data may contain "
                    "large values and need to be preprocessed. ",
                    cause,
                )
            )
        if incremental:
            return None
        if is_lbfgs and reason in (StopReason.EXHAUSTED, StopReason.STUCK):
            return Message(
                f"lbfgs failed to converge after {epochs} iterations: {reason.value}. "
                "Scale the data, or raise ",
                Argument("max_iter", text="max_iter and max_fun"),
                ".",
            )
        if reason is StopReason.EXHAUSTED and self.learning_rate != "cosine":
            text = f"Stochastic Optimizer: Maximum iterations ({epochs})"
            return Message(Argument("max_iter", epochs, text), " reached before converging.")
        if self.verbose:
            print(f"Stopping: {reason.value}.")
        return None


def _weighted(examples: Examples, by_class: Array | None) -> tuple[Examples, Order]:
    """With the classes' weights in the rows', and the rows whose weight is above zero."""
    rows, weights = len(examples.targets), examples.weights
    order: Array = np.arange(rows, dtype=np.int32 if rows < 2**31 else np.int64)
    if by_class is not None:
        weights = by_class[examples.targets.ravel()] * (1.0 if weights is None else weights)
    if weights is None:
        return examples, order
    if not len(order := order[weights > 0]):
        raise ValueError(ALL_WEIGHTS_ZERO)
    return replace(examples, weights=weights), order
