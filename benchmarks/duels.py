"""Cases that time ranvier beside one other thing, and the table that gathers them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from benchmarks.fits import our_fit
from benchmarks.options import Options
from benchmarks.peers import at_its_best
from benchmarks.tables import Row, Seconds, Table, Times, at_least, at_most, show_progress
from benchmarks.timing import Timing, interleaved
from benchmarks.workload import Workload

Case = Callable[[Options], Iterator[Row]]
COLUMNS = ("case", "what", "ranvier", "beside", "its figure", "measured", "target", "met")


class Duel(NamedTuple):
    ours: Timing
    theirs: Timing
    rival: str

    def per(self, ours: int, theirs: int | None = None) -> Duel:
        """The time of one of the calls or epochs in each run."""
        return Duel(
            self.ours._replace(seconds=self.ours.seconds / ours),
            self.theirs._replace(seconds=self.theirs.seconds / (theirs or ours)),
            self.rival,
        )

    @property
    def speedup(self) -> Times:
        return Times(self.theirs.seconds / self.ours.seconds)

    def row(self, what: str) -> Row:
        return beside(what, Seconds(self.ours.seconds), self.rival, Seconds(self.theirs.seconds))

    def faster(self, what: str, target: float) -> Row:
        return self.row(what) | at_least(target, self.speedup)

    def costs(self, what: str, limit: float) -> Row:
        return self.row(what) | at_most(limit, Times(1 / self.speedup))


def beside(what: str, ours: Any, rival: str, theirs: Any) -> Row:
    return {"what": what, "ranvier": ours, "beside": rival, "its figure": theirs}


def duel(ours: Callable, theirs: Callable, options: Options, rival: str = "scikit-learn") -> Duel:
    return Duel(*interleaved({"ours": ours, "theirs": theirs}, options.repeats).values(), rival)


def fit_duel(workload: Workload, options: Options) -> Duel:
    return duel(our_fit(workload), at_its_best("sklearn", workload)[0], options)


def tabulate(title: str, cases: Mapping[str, Case], options: Options) -> Iterator[Table]:
    rows = []
    for name in options.chosen(cases):
        for row in cases[name](options):
            show_progress(row)
            rows.append(dict.fromkeys(COLUMNS, "") | {"case": name} | row)
    note = "A ratio that must be at least its target is a speed; one that must be at most, a cost."
    yield Table(title, rows, note)
