"""The command line's arguments."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.environment import ISA_LIMITS

if TYPE_CHECKING:
    from benchmarks.workload import Workload

SUITES = ("race", "shapes", "basics", "features", "waiting", "accuracy", "command_line")
SUITES += ("large_data", "checkpoints", "explanations", "shipping", "gpu", "cluster")
PEERS = ("sklearn", "torch", "jax")
TABLE_PEERS = ("catboost", "lightgbm", "realmlp", "sklearn")


class Options(argparse.Namespace):
    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]

    def epochs(self, in_full: int) -> int:
        return math.ceil(in_full * self.epochs_scale)

    def rows(self, in_full: int) -> int:
        return math.ceil(in_full * self.rows_scale)

    def scaled(self, in_full: Workload) -> Workload:
        return replace(in_full, epochs=self.epochs(in_full.epochs)).head(self.rows(in_full.rows))

    def data_path(self, name: str) -> Path:
        if self.data is None or not (self.data / name).exists():
            raise SystemExit(f"--data must be a folder that holds {name}")
        return self.data / name

    def fashion_path(self) -> Path:
        if not self.fashion.is_dir():
            raise SystemExit(f"--fashion must be Fashion-MNIST's folder; {self.fashion} is none")
        return self.fashion

    def shortcuts(self) -> list[str]:
        """The ways in which this run is less than the real benchmark."""
        scales = {"epochs": self.epochs_scale, "rows": self.rows_scale}
        taken = [f"{name} times {scale:g}" for name, scale in scales.items() if scale != 1]
        return taken + [f"without {peer}" for peer in PEERS if peer not in self.peers]


def _positive(kind: type):
    def positive_number(text: str):
        if (number := kind(text)) <= 0:
            raise ValueError(text)
        return number

    return positive_number


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Time ranvier beside its peers, in Markdown tables."
    )
    add = parser.add_argument
    add("suites", nargs="+", choices=SUITES, metavar="SUITE", help=", ".join(SUITES))
    add("--data", type=Path, help="a folder that holds mnist/ and tabular/letter.csv.gz")
    add(
        "--fashion",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="Fashion-MNIST's IDX files (default: where Debian puts them)",
    )
    add("--only", nargs="+", metavar="NAME", help="the cases to run, as the tables name them")
    add("--repeats", type=_positive(int), default=3, help="runs to take a median of (default: 3)")
    add("--seed", type=int, default=0, help="draws the shapes of `shapes` (default: 0)")
    add("--isa", choices=ISA_LIMITS, help="limit ranvier and the peers to this instruction set")
    add("--json", type=Path, help="also write the figures to this file")
    add = parser.add_argument_group("for `accuracy`").add_argument
    add("--tables", nargs="+", metavar="NAME", help="from tabular/index.csv (default: all)")
    add("--splits", nargs="+", type=int, default=[0], help="the splits' seeds (default: 0)")
    add("--efforts", nargs="+", choices=("fast", "default", "best"), default=["default"])
    add(
        "--run-peers",
        nargs="+",
        choices=TABLE_PEERS,
        default=(),
        help="run and time these, in place of taking their errors from tabular/peers.csv",
    )
    add = parser.add_argument_group("for a quick look, which the output says it is").add_argument
    add("--epochs-scale", type=_positive(float), default=1, help="multiplies each fit's epochs")
    add("--rows-scale", type=_positive(float), default=1, help="multiplies each data set's rows")
    add("--peers", nargs="+", choices=PEERS, default=PEERS, help="the peers to race")
    return parser
