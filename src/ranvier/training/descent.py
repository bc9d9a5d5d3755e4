"""Gradient descent, an epoch at a time."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing
from itertools import count, islice, repeat, tee
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ranvier.data.stream import Stream, spans_of
from ranvier.engines.interface import Cost, Examples, Order, TrainsEpochs
from ranvier.engines.shuffling import shuffle
from ranvier.training.plan import StopReason
from ranvier.training.referee import Place, Referee
from ranvier.training.remote import Remote

WORK_BETWEEN_PAUSES, LEAST_WORK_IN_A_ROW, FEWEST_STEPS = 10**10, 5_000, 8
"""In parameters times rows: some tenths of a second."""


class Pauses(NamedTuple):
    """Moments at which the referee, the trainer and the order say all there is to carry on from:
    between epochs, and at fixed rows of a long one."""

    take: Callable[[], bool]
    """Returns whether to end the epoch where it stands."""
    step_multiple: int = 1
    """They fall after a multiple of this many steps."""


def descend(
    referee: Referee,
    examples: Examples | Stream | Remote,
    order: Order,
    pauses: Pauses | None = None,
) -> StopReason:
    """Train on the rows in `order`, which is shuffled in place, from where the referee stands."""
    run, plan, trainer = referee.run, referee.plan, referee.trainer
    if (
        isinstance(examples, Examples)
        and not pauses
        and isinstance(trainer, TrainsEpochs)
        and plan.epochs > 1
        and not referee.place.rows
    ):
        return _several_at_once(referee, trainer, examples, order)
    for _ in range(plan.epochs - run.iterations):
        started = perf_counter()
        if plan.shuffle and not referee.place.rows:
            shuffle(order, run.random)
        rate = plan.schedule.rate(run.epoch, run.rows_seen, run.cuts)
        if pauses or not isinstance(examples, Examples):
            rows, cost, seconds = _in_stretches(referee, examples, order, rate, pauses, started)
        else:  # On tiny data an epoch takes microseconds, and stretches would add as many.
            rows, cost = len(order), trainer.train(examples, order, rate)
            seconds = perf_counter() - started
        run.epoch += 1
        run.rows_seen += rows
        outcome = referee.judge(referee.reported(cost, rows), rate, seconds)
        if outcome is not None:
            return outcome
        if pauses:
            pauses.take()
    return StopReason.EXHAUSTED


def _several_at_once(
    referee: Referee, trainer: TrainsEpochs, examples: Examples, order: Order
) -> StopReason:
    run, plan, rows = referee.run, referee.plan, len(order)
    while run.iterations < plan.epochs:
        started, epochs = (
            perf_counter(),
            range(run.epoch, run.epoch + referee.epochs_before_a_say()),
        )
        rates = map(plan.schedule.rate, epochs, count(run.rows_seen, rows), repeat(run.cuts))
        offered, taken = tee(rates)
        costs = trainer.train_epochs(examples, order, offered, run.random if plan.shuffle else None)
        seconds = (perf_counter() - started) / len(costs)
        with np.errstate(all="ignore"):
            losses = referee.reported(np.transpose(costs), rows)
        finite = np.isfinite(losses)
        *passed, last = losses[: None if finite.all() else finite.argmin() + 1].tolist()
        run.epoch += len(passed) + 1
        run.rows_seen += (len(passed) + 1) * rows
        if passed:
            referee.record(passed, islice(taken, len(passed)), seconds)
        if outcome := referee.judge(last, next(taken), seconds):
            return outcome
    return StopReason.EXHAUSTED


def _in_stretches(
    referee: Referee,
    examples: Examples | Stream | Remote,
    order: Order,
    rate: float,
    pauses: Pauses | None,
    started: float,
) -> Place:
    """The rest of an epoch. Gives its totals."""
    total = len(order if isinstance(examples, Examples) else examples)
    with closing(_stretches(referee, examples, order, pauses)) as stretches:
        for block, rows in stretches:
            (loss, penalty), before = referee.trainer.train(block, rows, rate), referee.place
            referee.place = Place(
                before.rows + len(rows),
                Cost(before.cost.loss + loss, before.cost.penalty + penalty),
                before.seconds + perf_counter() - started,
            )
            if pauses and referee.place.rows < total and pauses.take():
                break
            started = perf_counter()
    totals, referee.place = referee.place, Place()
    return totals


def _stretches(
    referee: Referee, examples: Examples | Stream | Remote, order: Order, pauses: Pauses | None
) -> Generator[tuple[Examples, Order], None, None]:
    """They depend on sizes alone, and never on the clock: so sums round alike in every run."""
    batch_size, done = referee.plan.recipe.batch_size, referee.place.rows
    step_work = max(len(referee.run.state.parameters.flat), LEAST_WORK_IN_A_ROW) * max(
        batch_size, 8
    )
    steps = max(WORK_BETWEEN_PAUSES // step_work, FEWEST_STEPS)
    steps += -steps % (pauses.step_multiple if pauses else 1)

    def cut(block: Examples, rows: Order) -> Generator[tuple[Examples, Order], None, None]:
        for first, stop in spans_of(len(rows), steps * batch_size, batch_size):
            yield block, rows if stop - first == len(rows) else rows[first:stop]

    if isinstance(examples, Remote):
        yield from examples.stretches(order, done)
    elif isinstance(examples, Stream):
        with closing(examples.blocks(order, batch_size, done)) as blocks:
            for block, rows in blocks:
                yield from cut(block, rows)
    else:
        yield from cut(examples, order[done:] if done else order)
