"""Race ranvier against the peers on some workloads, and tabulate the outcome."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from benchmarks import limits
from benchmarks.fits import our_fit
from benchmarks.options import Options
from benchmarks.peers import at_its_best
from benchmarks.tables import (
    Number,
    Row,
    Seconds,
    Share,
    Table,
    Times,
    at_least,
    at_most,
    show_progress,
)
from benchmarks.timing import interleaved
from benchmarks.workload import Workload

CAP = 10
LOSS_MARGIN = 1.02
"""With one seed we take scikit-learn's very steps, but rounding makes long fits drift apart."""


class Entry(NamedTuple):
    name: str
    workload: Workload
    floor: float
    in_mean: bool = True


def mean_row(column: str, ratios: list[float], goal: float) -> Row:
    mean = Times(statistics.geometric_mean(min(ratio, CAP) for ratio in ratios))
    return {column: f"geometric mean of {len(ratios)}, each capped at {CAP}"} | at_least(goal, mean)


def contest(title: str, entries: Iterable[Entry], goal: float, options: Options) -> Iterator[Table]:
    speeds, checks, ratios = [], [], []
    for entry in entries:
        speed, check = _heat(entry, options)
        show_progress(speed)
        speeds.append(speed)
        checks.append(check)
        if entry.in_mean:
            ratios.append(speed["measured"])
    if ratios:
        speeds.append(mean_row("case", ratios, goal))
    peak = Number(limits.peak_flops() / 1e9)
    note = f"Median time of a fit, and our speed over the fastest peer's. Peak: {peak} GFLOP/s."
    yield Table(title, speeds, f"{note} {limits.RULE}")
    note = "The last epoch's loss, ours over scikit-learn's, and the tweaks that sped each peer up."
    yield Table(f"{title}: what was learnt", checks, note)


def _heat(entry: Entry, options: Options) -> tuple[Row, Row]:
    workload = entry.workload
    fits, tweaks = {"ranvier": our_fit(workload)}, []
    for peer in options.peers:
        fits[peer], settings = at_its_best(peer, workload)
        tweaks += [f"{peer} {key}={value}" for key, value in settings.items()]
    timings = interleaved(fits, options.repeats)

    ours = timings["ranvier"].seconds
    fastest = min(timings[peer].seconds for peer in options.peers)
    speed = {
        "case": entry.name,
        **{name: Seconds(timing.seconds) for name, timing in timings.items()},
        **at_least(entry.floor, Times(fastest / ours)),
        "share of peak": Share(limits.share_of_peak(workload, ours)),
        "bound": limits.bound(workload, ours),
    }
    losses = {name: Number(getattr(end, "loss_", end)) for name, (_, end) in timings.items()}
    check = {"case": entry.name, "fit": str(workload), **losses}
    if "sklearn" in losses:
        check |= at_most(LOSS_MARGIN, Times(losses["ranvier"] / losses["sklearn"]))
    return speed, check | {"tweaks": ", ".join(tweaks)}
