"""Our error over each peer's, table by table and in sum."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from statistics import median
from typing import NamedTuple

from benchmarks.options import Options
from benchmarks.suites.accuracy.contenders import Result, geometric_mean, measured, peer_results
from benchmarks.suites.accuracy.splits import Split, chosen_splits
from benchmarks.tables import Number, Row, Seconds, Table, at_most, show_progress

ERROR_TARGETS = {
    "fast": {"lightgbm": 1.0},
    "default": {"catboost": 0.91, "realmlp": 0.95},
    "best": {"catboost": 0.9, "realmlp": 0.9},
}
TIME_TARGETS = {"fast": ("lightgbm", 5), "default": ("realmlp", 0.2), "best": ("realmlp", 1)}
ALWAYS_SOON_ENOUGH = 1.0
"""Seconds, for `fast`."""
SAMPLE_ROWS, SMALL_TABLE = 2000, 7000
NOTE = "Errors are 1 - ROC AUC, log loss or RMSE. A peer's column is our error over its own."


class Match(NamedTuple):
    split: Split
    ours: Result
    peers: dict[str, Result]

    @classmethod
    def play(cls, split: Split, effort: str, peers: dict[str, Result]) -> Match:
        match = cls(split, measured(effort, split), peers)
        show_progress({"effort": effort} | match.row())
        return match

    def ratio(self, peer: str) -> float:
        return self.ours.error / self.peers[peer].error

    def row(self) -> Row:
        split, timed = self.split, {k: v for k, v in self.peers.items() if v.seconds is not None}
        return {
            "table": split.table,
            "split": split.number,
            "error": Number(self.ours.error),
            **{peer: Number(self.ratio(peer)) for peer in self.peers},
            "our time": Seconds(self.ours.seconds),
            **{f"{peer}'s time": Seconds(result.seconds) for peer, result in timed.items()},
        }


def whole_tables(options: Options) -> Iterator[Table]:
    for effort in options.efforts:
        needed = ("lightgbm",) if effort == "fast" else ("catboost",)
        matches = [
            Match.play(split, effort, peer_results(split, options, needed))
            for split in chosen_splits(options)
        ]
        yield from _tables(f"Whole tables, {effort}", matches, ERROR_TARGETS[effort], effort)


def samples(options: Options) -> Iterator[Table]:
    for effort in options.efforts:
        matches = [
            Match.play(split, effort, peer_results(split, options, ("catboost",)))
            for split in chosen_splits(options, SAMPLE_ROWS)
        ]
        targets = {"catboost": 1.0} if effort == "default" else {}
        yield from _tables(f"Samples of {SAMPLE_ROWS:,} rows, {effort}", matches, targets)


def bagged(options: Options) -> Iterator[Table]:
    """Unless tables are named, it runs on the small ones."""
    splits = chosen_splits(options)
    small = [s for s in splits if options.tables or len(s.y) + len(s.y_test) <= SMALL_TABLE]
    for effort in options.efforts:
        matches = [
            Match.play(split, effort, {"bagged_realmlp": measured("bagged_realmlp", split)})
            for split in small
        ]
        yield from _tables(f"Five-fold bagged RealMLP, {effort}", matches, {})


def _tables(
    title: str, matches: list[Match], targets: Mapping[str, float], effort: str | None = None
) -> Iterator[Table]:
    yield Table(title, [match.row() for match in matches], NOTE)
    rows = []
    for peer in dict.fromkeys(peer for match in matches for peer in match.peers):
        played = [match for match in matches if peer in match.peers]
        ratios = [(match.split.table, match.ratio(peer)) for match in played]
        rows.append(_summary(f"error over {peer}'s", ratios, targets.get(peer)))
        if timed := [match for match in played if match.peers[peer].seconds is not None]:
            rows.append(_time_summary(peer, timed, effort))
    yield Table(f"{title}: summary", rows, "`measured` is the geometric mean over the tables.")


def _time_summary(peer: str, matches: list[Match], effort: str | None) -> Row:
    rival, target = TIME_TARGETS.get(effort, (None, None))
    least = ALWAYS_SOON_ENOUGH / target if effort == "fast" and peer == rival else 0
    ratios = [(m.split.table, m.ours.seconds / max(m.peers[peer].seconds, least)) for m in matches]
    what = f"time over {peer}'s" + (f", or over {least:g} s if that is more" if least else "")
    return _summary(what, ratios, target if peer == rival else None)


def _summary(what: str, ratios: list[tuple[str, float]], target: float | None) -> Row:
    by_table = {
        table: geometric_mean([ratio for other, ratio in ratios if other == table])
        for table, _ in ratios
    }
    worst, mean = (
        max(by_table, key=by_table.get),
        Number(geometric_mean([*by_table.values()], "error" in what)),
    )
    row = {"what": what, "tables": len(by_table), "fits": len(ratios)}
    row |= {"median": Number(median(by_table.values()))}
    row |= {"worst table": worst, "its ratio": Number(by_table[worst])}
    return row | ({"measured": mean} if target is None else at_most(target, mean))
