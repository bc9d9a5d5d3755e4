"""What an MLP estimator does at the pauses of its descent: save checkpoints, and tell a watcher."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from ranvier.data.stream import Stream
from ranvier.engines.interface import Examples, Order
from ranvier.training.descent import Pauses, descend
from ranvier.training.keeper import Keeper
from ranvier.training.plan import StopReason
from ranvier.training.referee import Referee
from ranvier.training.remote import Remote
from ranvier.training.snapshots import Snapshot, restore, snapshot_of

if TYPE_CHECKING:
    from ranvier.estimators.base import MLP


class Watch(NamedTuple):
    resuming: Callable[[str, float], object]
    """Told of a checkpoint that is taken up: in words, and the seconds that went into it."""
    within_epoch: Callable[[float], bool]
    """Told how many epochs of a stream are done. Returns whether to end this one now."""


def descend_with_pauses(
    model: MLP,
    referee: Referee,
    examples: Examples | Stream | Remote,
    order: Order,
    keeper: Keeper | None,
    watch: Watch | None,
) -> StopReason:
    if keeper is None and not (watch and isinstance(examples, Stream | Remote)):
        return descend(referee, examples, order)

    def take(outcome: StopReason | None = None) -> dict[str, Snapshot]:
        referee.trainer.store()
        own = {"network": snapshot_of(referee, order) | {"outcome": outcome and outcome.name}}
        return own | ({"remote": examples.snapshot()} if isinstance(examples, Remote) else {})

    def pause() -> bool:
        if keeper and keeper.is_due():
            keeper.save(take)
        if watch and isinstance(examples, Stream | Remote) and referee.place.rows:
            return watch.within_epoch(referee.run.iterations + referee.place.rows / len(examples))
        return False

    if keeper and keeper.resumes:
        saved, words = keeper.saved["network"], keeper.resuming_words(model.checkpoint)
        restore(saved, referee, order)
        model._publish()
        if watch:
            watch.resuming(words, keeper.seconds_before)
        if model.verbose:
            print(f"Note: {words}", flush=True)
        if keeper.is_finished:
            return StopReason[saved["outcome"]]
    with keeper or nullcontext():
        outcome = descend(referee, examples, order, Pauses(pause))
        if keeper:
            keeper.save(lambda: take(outcome), finished=True)
    return outcome
