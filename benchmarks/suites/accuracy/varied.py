"""Tables of six kinds on which a simple model often wins, against the better of two peers."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import mean

import pandas as pd

from benchmarks.options import Options
from benchmarks.suites.accuracy.contenders import geometric_mean, measured
from benchmarks.suites.accuracy.splits import chosen_splits
from benchmarks.tables import Number, Seconds, Table, at_most, show_progress

TARGET, TARGET_FOR_A_KIND, TARGET_FOR_A_TABLE = 0.97, 1.02, 1.15


def varied(options: Options) -> Iterator[Table]:
    folder = options.data_path("varied")
    kinds = pd.read_csv(folder / "index.csv", index_col="name").kind
    peers = pd.read_csv(folder / "peers.csv").query("split in @options.splits")
    best = peers.groupby(["table", "model"]).error.mean().groupby("table").min()
    splits = chosen_splits(options, collections=["varied"])
    for effort in options.efforts if splits else ():
        rows = []
        for table in dict.fromkeys(split.table for split in splits):
            results = [measured(effort, split) for split in splits if split.table == table]
            error, seconds = (mean(each) for each in list(zip(*results, strict=True))[:2])
            row = {"table": table, "kind": kinds[table], "error": Number(error)}
            row |= {"time": Seconds(seconds)}
            rows.append(row | at_most(TARGET_FOR_A_TABLE, Number(error / best[table])))
            show_progress(rows[-1])
        note = "`measured` is our error over that of CatBoost or a linear model, whichever is less."
        yield Table(f"Varied tables, {effort}", rows, note)
        summary = [
            {"kind": kind}
            | at_most(TARGET_FOR_A_KIND, _mean([r for r in rows if r["kind"] == kind]))
            for kind in dict.fromkeys(row["kind"] for row in rows)
        ]
        summary.append({"kind": "all"} | at_most(TARGET, _mean(rows)))
        yield Table(f"Varied tables, {effort}: summary", summary)


def _mean(rows: list[dict]) -> Number:
    return Number(geometric_mean([row["measured"] for row in rows], clipped=True))
