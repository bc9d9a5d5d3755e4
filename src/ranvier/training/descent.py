"""Gradient descent, an epoch at a time."""

from __future__ import annotations

from time import perf_counter

from ranvier.engines.interface import Examples, Order
from ranvier.training.plan import Outcome
from ranvier.training.referee import Referee


def descend(referee: Referee, examples: Examples, order: Order) -> Outcome:
    """Train on the rows in `order`, which is shuffled in place."""
    run, plan, trainer, rows = referee.run, referee.plan, referee.trainer, len(order)
    for _ in range(plan.epochs):
        started = perf_counter()
        if plan.shuffle:
            run.random.shuffle(order)
        rate = plan.schedule.rate(run.epoch, run.rows_seen, run.cuts)
        cost = trainer.train(examples, order, rate)
        run.epoch += 1
        run.rows_seen += rows
        outcome = referee.judge(referee.reported(cost, rows), rate, perf_counter() - started)
        if outcome is not None:
            return outcome
    return Outcome.EXHAUSTED
