"""The story of a fit on a cluster: survey the chunks, deal the rows out, and run the epochs."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ranvier.dask.checkpoints import keeper_for
from ranvier.dask.dealing import Dealer, Holding, Holdout
from ranvier.dask.rounds import Setting
from ranvier.dask.survey import Survey, survey
from ranvier.dask.team import Team
from ranvier.dask.trainer import ClusterTrainer
from ranvier.dask.validation import scorer
from ranvier.engines.interface import Array
from ranvier.estimators import design, fitting, holdout
from ranvier.estimators.fitting import Call
from ranvier.estimators.inputs import rows_to_learn
from ranvier.training.loop import TrainingConfig
from ranvier.training.state import Snapshot, TrainingState

if TYPE_CHECKING:
    from ranvier.dask.mlp import DaskMLP

FEWEST_ROWS = 100
"""In a shard. A smaller table is dealt into fewer."""
MOST_SCORED_TOGETHER = 10_000
"""One worker scores this many held-out rows. More are shared out, and the scores averaged."""


def learn(model: DaskMLP, call: Call, resuming: bool) -> KeyboardInterrupt | None:
    arguments = fitting.check_checkpoint(model)
    with Team(model._client()) as team:
        data = survey(team, model._LOCAL, call.X, call.y, call.sample_weight)
        X = rows_to_learn(model, data.X, reset=not resuming)
        model._task = task = model._design_task(data.y, call, model._task if resuming else None)
        by_class = model._class_weights(task.encode(data.y), data.totals, call.incremental)
        validation = _survey_validation(model, team, call)
        checkpointer = keeper_for(model, team, arguments, data, validation, resuming)
        saved = checkpointer.saved["network"] if checkpointer and checkpointer.resumes else None

        run = fitting.set_up_run(
            model,
            X,
            resuming,
            call.incremental,
            checkpointer.seed_for(model.random_state) if checkpointer else None,
        )
        shards = saved["shards"] if saved else int(model.n_shards or team.size)
        holdings, held_out = _deal(model, team, shards, data, validation, by_class)
        del data, validation  # The workers then keep only their shards.

        rows = sum(each.rows for each in holdings)
        mean_weight = run.mean_weight(sum(each.weight for each in holdings), rows)
        plan = design.design_plan(model, task, rows, run.dropout_seed or 0, call.incremental)
        run.use(plan.recipe.optimizer)
        network = run.state.parameters.network
        setting = Setting(network, plan.recipe, mean_weight, model.engine, model.n_jobs)
        in_round = None if model.rows_per_round == "auto" else int(model.rows_per_round)
        trainer = ClusterTrainer(team, shards, holdings, run, setting, plan.shuffle, in_round)
        _set_factor(model, trainer, plan, saved, carries_on=call.incremental and resuming)
        model.rate_factor_, model.n_shards_ = trainer.factor, len(holdings)

        score = scorer(model, team, held_out) if held_out else None
        interrupt = fitting.train(model, call, plan, trainer, score, checkpointer)
        model.rate_factor_ = trainer.factor
        return interrupt


def _survey_validation(model: DaskMLP, team: Team, call: Call) -> Survey | None:
    if call.X_val is None:
        return None
    with _naming_validation():
        data = survey(team, model._LOCAL, call.X_val, call.y_val, call.sample_weight_val, "_val")
        rows_to_learn(model, data.X, reset=False)
        model._task.encode(data.y)
        return data


def _deal(
    model: DaskMLP,
    team: Team,
    shards: int,
    data: Survey,
    validation: Survey | None,
    by_class: Array | None,
) -> tuple[list[Holding], list[Holding]]:
    """The shards to train on, and those to score."""
    run, picks, held = model._run, None, 0
    shards = max(min(shards, data.rows // FEWEST_ROWS), 1)

    def scorers(rows: int) -> int:
        return min(shards, math.ceil(rows / MOST_SCORED_TOGETHER))

    if model.early_stopping and validation is None:
        fraction = float(model.validation_fraction)
        held = scorers(holdout.count_held_out(data.rows, fraction, 1))
        picks = Holdout(fraction, _split_seed(run))
    dealer = Dealer(model._task, by_class, int(run.random.randint(2**31 - 1)), bool(model.shuffle))
    holdings, held_out = dealer.deal(team, data, shards, picks, held)
    _check_any(holdings)
    if picks and not held_out:
        raise ValueError("The validation set is too small: every row in it has a weight of zero.")
    if validation:
        with _naming_validation():
            held_out, _ = dealer.deal(team, validation, scorers(validation.rows))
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


def _split_seed(run: TrainingState) -> int:
    run.split_random = run.split_random or copy.deepcopy(run.random)
    return int(copy.deepcopy(run.split_random).randint(2**31 - 1))


def _set_factor(
    model: DaskMLP,
    trainer: ClusterTrainer,
    plan: TrainingConfig,
    saved: Snapshot | None,
    carries_on: bool,
) -> None:
    run = model._run
    if model.rate_factor != "auto":
        trainer.factor, trainer.may_retreat = float(model.rate_factor), False
    elif saved:
        trainer.factor = saved["factor"]
    elif carries_on and hasattr(model, "rate_factor_"):
        trainer.factor = min(model.rate_factor_, trainer.largest_factor)
    else:
        rate = plan.schedule.rate(run.epoch, run.rows_seen, run.cuts)
        trainer.factor = trainer.choose_factor(rate)
