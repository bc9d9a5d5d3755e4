"""Training members side by side in threads, within a time limit and under Ctrl-C."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, fields, replace
from time import perf_counter
from typing import NamedTuple, TypeAlias

import numpy as np

from ranvier.auto import networks
from ranvier.auto.configurations import MemberConfig
from ranvier.auto.members import Member, SnapshotSlot, train_member
from ranvier.auto.problem import Problem
from ranvier.data.splits import Fold
from ranvier.engines import choose_engine, networks_at_once
from ranvier.engines.interface import Array, Engine
from ranvier.network import Parameters
from ranvier.training.annealing import AnnealingTrainer, Deadline
from ranvier.training.checkpoint import Checkpointer
from ranvier.training.state import Snapshot

REPORT_INTERVAL = 0.1
"""Seconds between reports of progress."""


class Trial(NamedTuple):
    """One config, trained on one fold."""

    config: int
    fold: int
    share: float = 1.0
    """Of the config's epochs."""


@dataclass(frozen=True, eq=False)
class TrialContext:
    """All that a trial refers to."""

    problem: Problem
    configs: Sequence[MemberConfig]
    folds: Sequence[Fold]
    seed: int


def train_trial(
    context: TrialContext,
    trial: Trial,
    engine: Engine,
    deadline: Deadline,
    watch: Callable[[AnnealingTrainer], object] = lambda trainer: None,
    slot: SnapshotSlot | None = None,
) -> Member:
    """A member depends on its trial and the context alone, unless time runs short."""
    random, fold = (
        np.random.default_rng([context.seed, trial.config, trial.fold]),
        context.folds[trial.fold],
    )
    start = networks.start_of(context.configs[trial.config], context.problem, fold.training, random)
    start = replace(start, epochs=math.ceil(start.epochs * trial.share))
    return train_member(context.problem, fold, start, random, engine, deadline, watch, slot)


class EnsembleCheckpoint:
    """The finished members, and a snapshot of each that is under way.

    Members leave snapshots at their pauses and never wait. The thread of `fit` writes them.
    """

    def __init__(self, checkpointer: Checkpointer) -> None:
        self.checkpointer = checkpointer
        self._snapshots = dict(checkpointer.saved)
        self._slots: dict[Trial, SnapshotSlot] = {}
        self._asked: list[Trial] | None = None

    def finished(self, trial: Trial, context: TrialContext) -> Member | None:
        """The member, if an earlier attempt finished it."""
        saved = self.checkpointer.saved.get(f"member {_name(trial)}")
        if saved is None:
            return None
        config = context.configs[trial.config]
        parameters = Parameters(
            networks.network_of(config, context.problem, saved["columns"]), np.float32
        )
        parameters.flat[:] = saved["parameters"]
        return replace(Member(**saved), parameters=parameters)

    def slot(self, trial: Trial) -> SnapshotSlot:
        """For a member that is about to train."""
        slot = self._slots[trial] = SnapshotSlot(self.checkpointer.saved.get(_name(trial)))
        return slot

    def save_if_due(self, members: Mapping[Trial, Member]) -> None:
        """To be called often. A save that is due waits until each member has paused or ended."""
        if self._asked is None and self.checkpointer.is_due():
            self._asked = list(self._slots)
            for trial in self._asked:
                self._slots[trial].is_wanted = True
        if self._asked is not None and not any(
            self._slots[trial].is_wanted and trial not in members for trial in self._asked
        ):
            self._asked = None
            self.save(members)

    def save(self, members: Mapping[Trial, Member], finished: bool = False) -> None:
        def take() -> dict[str, Snapshot]:
            for trial, slot in list(self._slots.items()):
                if slot.snapshot:
                    self._snapshots[_name(trial)] = slot.snapshot
            for trial, member in list(members.items()):
                self._snapshots.pop(_name(trial), None)
                self._slots.pop(trial, None)
                values = {field.name: getattr(member, field.name) for field in fields(member)}
                values["parameters"] = member.parameters.flat
                self._snapshots[f"member {_name(trial)}"] = values
            return self._snapshots

        self.checkpointer.save(take, finished)


def _name(trial: Trial) -> str:
    return f"{trial.config} {trial.fold} {trial.share}"


@dataclass(eq=False)
class Executor:
    """A cluster's executor replaces `_at_once`, `_progress` and `_train`."""

    context: TrialContext
    threads: int = 1
    engine: str = "auto"

    members: dict[Trial, Member] = field(default_factory=dict)
    interrupt: KeyboardInterrupt | None = None
    checkpoint: EnsembleCheckpoint | None = None
    _stop: threading.Event = field(default_factory=threading.Event)
    _running: dict[Trial, AnnealingTrainer] = field(default_factory=dict)
    _seconds_for_work: list[float] = field(default_factory=list)

    def work(self, trial: Trial) -> float:
        return (
            networks.work_of(self.context.configs[trial.config], self.context.problem) * trial.share
        )

    def train(self, trials: Sequence[Trial], end: float, report: Callable[[float], object]) -> None:
        """Add to `members`, in about this order, those for which there is time before `end`.

        `report` is told the share of the work done. Ctrl-C is kept in `interrupt`, not raised.
        """
        if self.checkpoint:
            self._recall(self.checkpoint, trials)
            # Under a time limit, some trials of a finished fit may never have run.
            if self.checkpoint.checkpointer.is_finished:
                return
        # Finished trials keep their places: a member's share of a GPU shows in its last bits.
        works = [0.0 if trial in self.members else self.work(trial) for trial in trials]
        places, at_once = [place for place, work in enumerate(works) if work], self._at_once()
        if not places or self.interrupt:
            return
        waves = [works[at : at + at_once] for at in range(0, len(trials), at_once)]
        lengths = [max(wave) for wave in waves]

        def run(place: int) -> None:
            wave = place // at_once
            share_of_time, ways = lengths[wave] / sum(lengths[wave:]), len(waves[wave])
            self._run(trials[place], works[place], share_of_time, end, ways, place == places[0])

        def show() -> None:
            done = sum(
                work * self._progress(trial) for trial, work in zip(trials, works, strict=True)
            )
            report(done / sum(works))

        with ThreadPoolExecutor(at_once, "ranvier-member") as pool:
            try:
                pending = {pool.submit(run, place) for place in places}
                while pending:
                    finished, pending = wait(pending, REPORT_INTERVAL, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    show()
                    if self.checkpoint:
                        self.checkpoint.save_if_due(self.members)
            except BaseException as error:
                self._stop.set()
                if not isinstance(error, KeyboardInterrupt):
                    raise
                self.interrupt = error

    def finish(self) -> None:
        """Mark the checkpoint as that of a finished fit, unless this one was interrupted."""
        if self.checkpoint and not (self.interrupt or self.checkpoint.checkpointer.is_finished):
            self.checkpoint.save(self.members, finished=True)

    def _recall(self, checkpoint: EnsembleCheckpoint, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if member := checkpoint.finished(trial, self.context):
                self.members[trial] = member

    def _progress(self, trial: Trial) -> float:
        trainer = self._running.get(trial)
        return trainer.progress if trainer else float(trial in self.members)

    def _run(
        self, trial: Trial, work: float, share_of_time: float, end: float, ways: int, must: bool
    ) -> None:
        began = perf_counter()
        # A member with under half the time that others had would only hold the ensemble back.
        needed = min(self._seconds_for_work, default=0) * work / 2
        if (self._stop.is_set() or began + needed > end) and (self.members or not must):
            return
        deadline = Deadline(began + (end - began) * share_of_time, end, self._stop.is_set)
        self.members[trial] = self._train(trial, ways, deadline)
        self._running.pop(trial, None)
        self._seconds_for_work.append((perf_counter() - began) / work)

    def _at_once(self) -> int:
        return networks_at_once(self.engine, self.threads)

    def _train(self, trial: Trial, ways: int, deadline: Deadline) -> Member:
        """On a thread of its own, as one of `ways` members that train side by side."""
        engine = choose_engine(self.engine, self.threads, ways)

        def watch(trainer: AnnealingTrainer) -> None:
            self._running[trial] = trainer

        slot = self.checkpoint.slot(trial) if self.checkpoint else None
        return train_trial(self.context, trial, engine, deadline, watch, slot)


class CrossFitted(NamedTuple):
    members: list[Member]
    rows: Array
    z: Array
    """Out of fold, for `rows`."""


CrossFit: TypeAlias = Callable[[Problem, MemberConfig, int], CrossFitted]


def cross_fit(
    problem: Problem, config: MemberConfig, parts: int, threads: int, end: float
) -> CrossFitted:
    """A member for each fold, as a brief step of a fit: on this machine, and with no checkpoint.

    If time runs out, there may be fewer, but there is one.
    """
    folds = problem.folds(parts, parts, np.random.default_rng(0))
    executor = Executor(TrialContext(problem, [config], folds, 0), threads)
    executor.train([Trial(0, fold) for fold in range(len(folds))], end, lambda done: None)
    if executor.interrupt:
        raise executor.interrupt
    members = [executor.members[trial] for trial in sorted(executor.members)]
    rows, z = (np.concatenate([getattr(each, name) for each in members]) for name in ("rows", "z"))
    return CrossFitted(members, rows, z)
