"""A `Trainer` whose rows lie on a cluster. In each round every worker trains a copy of the network
on its own shard, and the copies are averaged."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import cycle, pairwise

import numpy as np

from ranvier.dask import rounds
from ranvier.dask.dealing import Holding, rehouse
from ranvier.dask.rounds import Setting, Start, Turn
from ranvier.dask.team import Errand, Team, large_tasks
from ranvier.engines.interface import Cost
from ranvier.network import Parameters
from ranvier.training.sources import Pauses, RowSource, Stretches
from ranvier.training.state import Snapshot, TrainingState

WORK_IN_A_ROUND, MOST_STEPS, FEWEST_ROWS = 10**10, 1250, 30_000
"""For each shard. The work is in parameters times rows: some tenths of a second. Over more steps
the copies drift apart, and over fewer rows they would spend their time on the way."""

TRIAL_SLACK = 0.02
"""A higher rate may have this much more loss in its trial, since averaging will take noise out."""


class ClusterTrainer(RowSource):
    """The mean of N copies has taken only one in N of the epoch's steps. So the rate is multiplied
    by `factor`, which is N if the network can bear that. Unless it is given, trials choose it, and
    a round that doubles the least loss so far is taken again at half.
    """

    def __init__(
        self,
        team: Team,
        shards: int,
        holdings: Sequence[Holding],
        run: TrainingState,
        setting: Setting,
        shuffles: bool,
        rows_per_round: int | None,
    ) -> None:
        super().__init__()
        self._team, self._holdings, self._run, self._setting = team, holdings, run, setting
        self._shards, self._shuffles = shards, shuffles
        batch_size, sizes = setting.recipe.batch_size, [each.rows for each in holdings]
        self._rows, self._batches = sum(sizes), [-(-rows // batch_size) for rows in sizes]
        usual = min(WORK_IN_A_ROUND // setting.network.n_parameters, MOST_STEPS * batch_size)
        wanted = round(max(sizes) / (rows_per_round or max(usual, FEWEST_ROWS)))
        self._rounds = min(max(wanted, 1), max(self._batches))
        self.largest_factor = -(-self._rows // batch_size) / max(self._batches)
        self.factor, self.may_retreat = 1.0, True
        self._least_loss = math.inf

    def load(self) -> None:
        """Nothing to do: each round starts from the state, and ends in it."""

    store = load

    def choose_factor(self, rate: float) -> float:
        """Double it for as long as a short trial, beside one at half the rate, does no worse."""
        doublings = max(math.ceil(math.log2(self.largest_factor) - 0.25), 0)
        factors = [self.largest_factor ** (n / doublings) for n in range(1, doublings + 1)]
        start, seed, chosen = self._start(), int(self._run.random.randint(2**31 - 1)), 1.0
        with large_tasks():
            trials = [
                self._team.submit(
                    each.worker, rounds.try_rates, start, each.shard, seed, rate * low, rate * high
                )
                for (low, high), each in zip(pairwise([1.0, *factors]), cycle(self._holdings))
            ]
        for factor, (slower, faster) in zip(factors, self._team.gather(trials), strict=True):
            if not faster <= slower + TRIAL_SLACK * abs(slower):
                break
            chosen = factor
        return chosen

    def __len__(self) -> int:
        return self._rows

    def train_stretches(self, rate: float, done: int, pauses: Pauses) -> Stretches:
        """A stretch is a round."""
        for number in range(self._rounds):
            turns = self._turns(tuple(self.order.tolist()), number)
            rows = sum(turn.rows for turn in turns)
            if (done := done - rows) < 0:
                yield rows, self._train_round(turns, rows, rate)

    def snapshot(self) -> Snapshot:
        own = {"shards": self._shards, "factor": self.factor, "least_loss": self._least_loss}
        return super().snapshot() | own

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self.factor, self._least_loss = snapshot["factor"], snapshot["least_loss"]

    def _train_round(self, turns: Sequence[Turn], rows: int, rate: float) -> Cost:
        start, least = self._start(), self._least_loss
        while True:
            rehouse(self._team, self._holdings)
            errands = [
                Errand(each.worker, (each.shard, place, turn, rate * self.factor, turn.rows / rows))
                for place, (each, turn) in enumerate(zip(self._holdings, turns, strict=True))
                if turn.rows
            ]
            arrays, loss, penalty = self._team.add_up(rounds.train, start, errands)
            is_sound = loss / rows < least + abs(least) and np.isfinite(arrays).all()
            if is_sound or self.factor <= 1 or not self.may_retreat:
                break
            self.factor = max(self.factor / 2, 1.0)
        state, self._least_loss = self._run.state, min(least, loss / rows)
        for each, row in zip((state.parameters, *state.moments), arrays, strict=True):
            each.flat[:] = row
        state.steps += -(-max(turn.rows for turn in turns) // self._setting.recipe.batch_size)
        return Cost(loss, penalty)

    def gradient(self, out: Parameters) -> Cost:
        rehouse(self._team, self._holdings)
        errands = [Errand(e.worker, (e.shard, e.rows / self._rows)) for e in self._holdings]
        out.flat[:], *cost = self._team.add_up(rounds.gradient, self._start(), errands)
        return Cost(*cost)

    def _turns(self, key: tuple[int, ...], number: int) -> list[Turn]:
        # Each epoch cuts the shards in a new place, so that its rounds hold other rows.
        shift = np.random.default_rng(key).random() if self._shuffles else 0.0
        batch_size, turns = self._setting.recipe.batch_size, []
        for place, (each, batches) in enumerate(zip(self._holdings, self._batches, strict=True)):
            first, stop = (
                min(batches * at // self._rounds * batch_size, each.rows)
                for at in (number, number + 1)
            )
            shuffle_seed = (number, place, *key) if self._shuffles else None
            turns.append(Turn(first + int(shift * each.rows), stop - first, shuffle_seed))
        return turns

    def _start(self) -> Start:
        state = self._run.state
        return Start(self._setting, rounds.arrays_of(state), state.steps)
