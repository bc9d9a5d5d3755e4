"""A descent at one of its pauses, as plain data, and the way back to it."""

from __future__ import annotations

import copy
from dataclasses import fields
from typing import Any, TypeAlias

from ranvier.engines.interface import Array, Cost, Order, State
from ranvier.training.referee import Place, Referee
from ranvier.training.state import TrainingState

Snapshot: TypeAlias = dict[str, Any]
"""Arrays, numbers, lists of numbers and generators. It shares nothing with the training."""

_COUNTERS = [
    field.name
    for field in fields(TrainingState)
    if field.name not in ("state", "random", "split_random", "history")
]


def snapshot_of(referee: Referee, order: Order) -> Snapshot:
    """The run's state must be up to date: `Trainer.store` makes it so."""
    run, (rows, cost, seconds) = referee.run, referee.place
    return {
        **snapshot_of_state(run.state, "state"),
        **{name: getattr(run, name) for name in _COUNTERS},
        **{f"history.{name}": column.copy() for name, column in vars(run.history).items()},
        "random": copy.deepcopy(run.random),
        "order": order.copy(),
        "place": [rows, *cost, seconds],
        "best_weights": referee.best_weights.copy() if referee.plan.early_stopping else None,
    }


def restore(snapshot: Snapshot, referee: Referee, order: Order) -> None:
    """Into the arrays of a descent that has been set up afresh, in the same way."""
    run = referee.run
    restore_state(snapshot, run.state, "state")
    vars(run).update({name: snapshot[name] for name in _COUNTERS})
    for name, column in vars(run.history).items():
        column[:] = snapshot[f"history.{name}"]
    run.random.set_state(snapshot["random"].get_state())
    order[:] = snapshot["order"]
    rows, loss, penalty, seconds = snapshot["place"]
    referee.place = Place(rows, Cost(loss, penalty), seconds)
    if referee.plan.early_stopping:
        referee.best_weights[:] = snapshot["best_weights"]
    referee.trainer.load()


def snapshot_of_state(state: State, prefix: str) -> Snapshot:
    arrays = {name: array.copy() for name, array in _arrays(state, prefix).items()}
    return {**arrays, f"{prefix}.steps": state.steps}


def restore_state(snapshot: Snapshot, state: State, prefix: str) -> None:
    for name, array in _arrays(state, prefix).items():
        array[:] = snapshot[name]
    state.steps = snapshot[f"{prefix}.steps"]


def _arrays(state: State, prefix: str) -> dict[str, Array]:
    return {f"{prefix}.{i}": each.flat for i, each in enumerate((state.parameters, *state.moments))}
