"""`DaskMLPClassifier` and `DaskMLPRegressor`: scan the chunks, shard the rows, run local SGD."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.dataframe.utils import meta_nonempty
from distributed import Client

from ranvier.dask.base import TOO_LARGE_TO_SEND, DaskEstimator, lazily
from ranvier.dask.chunks import is_frame
from ranvier.dask.local_sgd import LocalSGD, WorkerConfig
from ranvier.dask.pool import Task, WorkerPool
from ranvier.dask.scan import ScannedChunks, scan, with_names
from ranvier.dask.sharding import (
    Partitioner,
    PlacedShard,
    Shard,
    ValidationSplit,
    encode,
    rebalance,
)
from ranvier.data.dataset import Dataset
from ranvier.data.stream import digest_of
from ranvier.engines.interface import Array, State
from ranvier.estimators import rules
from ranvier.estimators.base import naming_validation
from ranvier.estimators.mlp.base import MLP, FitOptions
from ranvier.estimators.mlp.classifier import MLPClassifier
from ranvier.estimators.mlp.regressor import MLPRegressor
from ranvier.estimators.mlp.scoring import count_validation_rows
from ranvier.estimators.validation import checked_matrix
from ranvier.model import ClassificationTarget, Ensemble, Model, Target
from ranvier.training.checkpoint import NamedArrays
from ranvier.training.state import History

if TYPE_CHECKING:
    _Network = MLP
else:  # As a base, MLP would put its own fields in place of the classifier's.
    _Network = object

FEWEST_ROWS = 100
"""In a shard. A smaller table gets fewer shards."""
MOST_SCORED_TOGETHER = 10_000
"""One worker scores this many validation rows. More are sharded, and the scores averaged."""

_RULES = {
    "n_shards": rules.NONE | rules.COUNT,
    "rate_factor": rules.one_of("auto") | rules.POSITIVE,
    "rows_per_round": rules.one_of("auto") | rules.COUNT,
}


class DaskMLP(DaskEstimator, _Network):
    """
    client : distributed.Client, optional
        By default, the current one.
    n_shards : int, optional
        Into how many shards the rows are split. By default, one for each worker. The weights depend
        on this, and not on the workers.
    rate_factor : float or "auto", default="auto"
        Multiplies the learning rate, to make up for the fewer steps that each worker takes. "auto"
        is as near to the number of shards as short probes show that the network can bear.
    rows_per_round : int or "auto", default="auto"
        About how many rows a worker learns from before the workers' weights are averaged.
    """

    n_shards: int | None
    rate_factor: float | str
    rows_per_round: int | str
    rate_factor_: float
    n_shards_: int

    predict = lazily(MLP, "predict")
    hidden_activations = lazily(MLP, "hidden_activations")

    def to_sklearn(self) -> Any:
        """scikit-learn's estimator of the same name, with these arguments and weights."""
        return self.to_local().to_sklearn()

    def _check_arguments(self) -> None:
        super()._check_arguments()
        rules.check_values(self, _RULES)
        for name in ("rate_factor", "rows_per_round"):
            if self.solver == "lbfgs" and getattr(self, name) != "auto":
                rules.refuse(self, name, "solver")

    def _learn(
        self, given: Any, given_validation: Any, options: FitOptions, previous: Model | None
    ) -> KeyboardInterrupt | None:
        """The steps of `MLP._learn`, with the rows left on the workers."""
        if isinstance(given[0], Dataset) and given[0].blocks:  # From an `MLPPipeline`.
            raise ValueError(TOO_LARGE_TO_SEND)
        fingerprint, validation, checkpointer = self._fingerprint(), None, None
        with self._worker_pool() as pool:
            data = scan(pool, self._own_class(), given)
            dtype = checked_matrix(self, data.sample.X, reset=not previous).dtype
            target = self._target_for(data.sample, None, options, previous)
            classes = encode(target, data.sample)
            by_class = self._class_weights(
                target, classes.targets, classes.weights, options.incremental
            )
            if given_validation:
                with naming_validation():
                    validation = scan(pool, self._own_class(), given_validation, "_val")
                    checked_matrix(self, validation.sample.X)
                    encode(target, validation.sample)
            if fingerprint:
                arrays: NamedArrays = {
                    "the chunks of X, y or their weights": _digests(pool, target, data),
                    "the rows for validation": _digests(pool, target, validation),
                }
                checkpointer = self._open_checkpoint(fingerprint, data.rows, arrays, previous)
            saved = checkpointer.saved.get("network") if checkpointer else None
            training = self._start(target, dtype, options, previous, checkpointer)

            n_shards = saved["shards"] if saved else int(self.n_shards or pool.size)
            shards, validation_shards = self._shard(pool, n_shards, data, validation, by_class)
            del data, validation  # The workers then keep only their shards.

            rows = sum(each.rows for each in shards)
            settings = self._training_config(rows, options)
            mean_weight = training.mean_weight(sum(each.weight for each in shards), rows)
            network = training.state.parameters.network
            config = WorkerConfig(
                network, settings.step_config, mean_weight, self.engine, self.n_jobs
            )
            per_round = None if self.rows_per_round == "auto" else int(self.rows_per_round)
            source = LocalSGD(pool, n_shards, shards, training, config, settings.shuffle, per_round)
            if self.rate_factor != "auto":
                source.factor, source.may_back_off = float(self.rate_factor), False
            elif saved:
                source.factor = saved["factor"]
            elif options.incremental and previous and hasattr(self, "rate_factor_"):
                source.factor = min(self.rate_factor_, source.largest_factor)
            else:
                rate = settings.schedule.rate(training.epoch, training.rows_seen, training.cuts)
                source.factor = source.choose_factor(rate)
            self.rate_factor_, self.n_shards_ = source.factor, len(shards)

            score = partial(self._validate, pool, validation_shards) if validation_shards else None
            interrupt = self._train(settings, source, score, checkpointer, options)
            self.rate_factor_ = source.factor
            return interrupt

    def _shard(
        self,
        pool: WorkerPool,
        n_shards: int,
        data: ScannedChunks,
        validation: ScannedChunks | None,
        by_class: Array | None,
    ) -> tuple[list[PlacedShard], list[PlacedShard]]:
        """The shards to train on, and those to score."""
        training, split, n_validation = self._training, None, 0
        n_shards = max(min(n_shards, data.rows // FEWEST_ROWS), 1)

        def shards_to_score(rows: int) -> int:
            return min(n_shards, math.ceil(rows / MOST_SCORED_TOGETHER))

        if self.early_stopping and validation is None:
            fraction = float(self.validation_fraction)
            n_validation = shards_to_score(count_validation_rows(data.rows, fraction, 1))
            training.split_random = training.split_random or copy.deepcopy(training.random)
            split = ValidationSplit(fraction, _draw_seed(copy.deepcopy(training.split_random)))
        seed = _draw_seed(training.random)
        partitioner = Partitioner(self._model.target, by_class, seed, bool(self.shuffle))
        shards, scored = partitioner.repartition(pool, data, n_shards, split, n_validation)
        if validation:
            with naming_validation():
                n_validation = shards_to_score(validation.rows)
                scored, _ = partitioner.repartition(pool, validation, n_validation)
        return shards, scored

    def _validate(self, pool: WorkerPool, shards: Sequence[PlacedShard]) -> float:
        rebalance(pool, shards)
        total = sum(each.weight for each in shards)
        tasks = [Task(each.worker, (each.future, each.weight / total)) for each in shards]
        return float(pool.tree_sum(_score_shard, self._for_workers(), tasks)[0])

    def _as_local(self) -> MLP:
        local: MLP = super()._as_local()
        for name in ("rate_factor_", "n_shards_"):
            local.__dict__.pop(name, None)
        return local

    def _for_workers(self) -> MLP:
        """Without the moments and the history, which would be most of its bytes."""
        model, local = self.model_, self._as_local()
        parameters, target = model.ensemble.members[0].copy(), model.target
        if isinstance(target, ClassificationTarget):
            target = replace(target, sparse=False)  # Dask's arrays are dense.
        state = replace(self._training, state=State(parameters), history=History())
        local._publish(replace(model, ensemble=Ensemble((parameters,)), target=target, state=state))
        local.n_jobs, local.callbacks = 1, None
        return local

    def _one_result(self, call: Callable[[Any, Any], Any], X: Any) -> Any:
        """From a row in the form of X's, so that X's columns are checked at once."""
        if is_frame(X):
            return call(self._for_workers(), meta_nonempty(X._meta).iloc[:1])
        if not X.ndim or np.isnan(X.shape[1:]).any():
            raise ValueError(f"X needs columns of a known number; its shape is {X.shape}.")
        return call(self._for_workers(), np.zeros((1, *X.shape[1:]), X.dtype))


@dataclass(eq=False, repr=False, kw_only=True)
class DaskMLPClassifier(DaskMLP, MLPClassifier):
    """An `MLPClassifier` that learns from Dask's arrays and frames, on the workers that hold them.

    Parameters
    ----------
    """

    client: Client | None = None
    n_shards: int | None = None
    rate_factor: float | str = "auto"
    rows_per_round: int | str = "auto"

    predict_proba = lazily(MLPClassifier, "predict_proba")
    predict_log_proba = lazily(MLPClassifier, "predict_log_proba")
    decision_function = lazily(MLPClassifier, "decision_function")
    input_gradients = lazily(MLPClassifier, "input_gradients")


@dataclass(eq=False, repr=False, kw_only=True)
class DaskMLPRegressor(DaskMLP, MLPRegressor):
    """An `MLPRegressor` that learns from Dask's arrays and frames, on the workers that hold them.

    Parameters
    ----------
    """

    client: Client | None = None
    n_shards: int | None = None
    rate_factor: float | str = "auto"
    rows_per_round: int | str = "auto"

    input_gradients = lazily(MLPRegressor, "input_gradients")


for _kind in (DaskMLPClassifier, DaskMLPRegressor):
    _kind.__doc__ = f"{_kind.__doc__}".rstrip() + f"{DaskMLP.__doc__}"


def _draw_seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**31 - 1))


def _digests(pool: WorkerPool, target: Target, data: ScannedChunks | None) -> list[Array]:
    """For a checkpoint's fingerprint. The workers hash their own rows."""
    if data is None:
        return []
    return [np.array(pool.gather(pool.map(None, partial(_digest, target), data.datasets)))]


def _digest(target: Target, data: Dataset) -> str:
    return digest_of(data.X, encode(target, data).targets, data.weights)


def _score_shard(estimator: MLP, shard: Shard, weight: float) -> tuple[float]:
    frame = with_names(shard.examples.X, getattr(estimator, "feature_names_in_", None))
    return (weight * estimator._scorer(shard.examples, np.arange(len(shard.order)), frame)(),)
