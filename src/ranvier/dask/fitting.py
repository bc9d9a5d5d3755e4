"""The story of a fit on a cluster: survey the chunks, deal the rows out, and run the epochs."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from ranvier.dask.dealing import Dealer, Holding, Holdout, Shard, rehouse
from ranvier.dask.rounds import Setting
from ranvier.dask.survey import named, survey
from ranvier.dask.team import Errand, Team
from ranvier.dask.trainer import ClusterTrainer
from ranvier.engines.interface import Examples, Order
from ranvier.estimators import design, fitting, holdout
from ranvier.estimators.base import MLP
from ranvier.estimators.fitting import Call
from ranvier.estimators.inputs import rows_to_learn
from ranvier.training.plan import Plan
from ranvier.training.run import Run

if TYPE_CHECKING:
    from ranvier.dask.mlp import DaskMLP

FEWEST_ROWS = 100
"""In a shard. Fewer rows than this for each worker are dealt to fewer workers."""
MOST_SCORED_TOGETHER = 10_000
"""One worker scores this many held-out rows. More are shared out, and the scores averaged."""


def learn(model: DaskMLP, call: Call, resuming: bool) -> KeyboardInterrupt | None:
    with Team(model._client()) as team:
        holdings, held_out = _deal(model, team, call, resuming)
        run, rows = model._run, sum(each.rows for each in holdings)
        mean_weight = run.mean_weight(sum(each.weight for each in holdings), rows)
        plan = design.design_plan(model, model._task, rows, run.dropout_seed or 0, call.incremental)
        run.use(plan.recipe.optimizer)
        network = run.state.parameters.network
        trainer = ClusterTrainer(
            team,
            holdings,
            run,
            Setting(network, plan.recipe, mean_weight, model.engine, model.n_jobs),
            plan.shuffle,
            None if model.rows_per_round == "auto" else int(model.rows_per_round),
        )
        _set_factor(model, trainer, plan, carries_on=call.incremental and resuming)
        model.rate_factor_, model.n_workers_ = trainer.factor, len(holdings)
        score = _scorer(model, team, held_out) if held_out else None
        # The workers have the rows, and shuffle them. The loop only counts them.
        plan, order = replace(plan, shuffle=False), cast(Order, range(rows))
        nothing = Examples(None, np.zeros(0))
        interrupt = fitting.train(model, plan, trainer, nothing, order, score, call.incremental)
        model.rate_factor_ = trainer.factor
        return interrupt


def _deal(
    model: DaskMLP, team: Team, call: Call, resuming: bool
) -> tuple[list[Holding], list[Holding]]:
    """Set up the task and the run. Gives the shards to train on, and those to score."""
    kind = cast(type[MLP], model._LOCAL)
    data = survey(team, kind, call.X, call.y, call.sample_weight)
    X = rows_to_learn(model, data.X, reset=not resuming)
    model._task = task = model._design_task(data.y, call, model._task if resuming else None)
    by_class = model._class_weights(task.encode(data.y), data.totals, call.incremental)
    run = fitting.set_up_run(model, X, resuming, call.incremental)

    workers, fraction = team.size, float(model.validation_fraction)
    splits = model.early_stopping and call.X_val is None
    picks = Holdout(fraction, _split_seed(run)) if splits and fraction else None
    dealer = Dealer(task, by_class, int(run.random.randint(2**31 - 1)), bool(model.shuffle))

    def scorers(rows: float) -> int:
        return max(min(workers, math.ceil(rows / MOST_SCORED_TOGETHER)), 1)

    shards = max(min(workers, data.rows // FEWEST_ROWS), 1)
    held = scorers(fraction * data.rows) if picks else 0
    holdings, held_out = dealer.deal(team, data, shards, picks, held)
    _check_any(holdings + held_out)
    held_rows, rows = (sum(each.rows for each in some) for some in (held_out, holdings))
    if splits and (held_rows < 2 or not rows):
        raise ValueError(
            f"The validation set is too {'small' if rows else 'large'}: "
            f"validation_fraction={fraction} holds out {held_rows} of {held_rows + rows} rows."
        )
    if call.X_val is not None:
        with _naming_validation():
            data = survey(team, kind, call.X_val, call.y_val, call.sample_weight_val, "_val")
            rows_to_learn(model, data.X, reset=False)
            held_out, _ = dealer.deal(team, data, scorers(data.rows))
            _check_any(held_out)
    return holdings, held_out


@contextmanager
def _naming_validation() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None


def _check_any(holdings: Sequence[Holding]) -> None:
    if not holdings:
        raise ValueError("Every row's weight is zero, from sample_weight or class_weight.")


def _split_seed(run: Run) -> int:
    run.split_random = run.split_random or copy.deepcopy(run.random)
    return int(copy.deepcopy(run.split_random).randint(2**31 - 1))


def _set_factor(model: DaskMLP, trainer: ClusterTrainer, plan: Plan, carries_on: bool) -> None:
    run = model._run
    if model.rate_factor != "auto":
        trainer.factor, trainer.may_retreat = float(model.rate_factor), False
    elif carries_on and hasattr(model, "rate_factor_"):
        trainer.factor = min(model.rate_factor_, trainer.largest_factor)
    else:
        trainer.factor = trainer.choose_factor(
            plan.schedule.rate(run.epoch, run.rows_seen, run.cuts)
        )


def _scorer(model: DaskMLP, team: Team, held_out: Sequence[Holding]) -> Callable[[], float]:
    total = sum(each.weight for each in held_out)

    def score() -> float:
        rehouse(team, held_out)
        errands = [Errand(each.worker, (each.shard, each.weight / total)) for each in held_out]
        return float(team.add_up(_score, model._for_workers(), errands)[0])

    return score


def _score(model: MLP, shard: Shard, share: float) -> tuple[float]:
    X = named(shard.X, getattr(model, "feature_names_in_", None))
    examples = Examples(shard.X, shard.targets, shard.weights)
    data = holdout.Dataset(examples, np.arange(len(shard.y)), X, shard.y)
    return (share * holdout.scorer(model, data)(),)
