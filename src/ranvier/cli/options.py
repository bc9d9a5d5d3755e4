"""What the commands' options mean."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ranvier.features import Hints
from ranvier.features.dates import DateOrder
from ranvier.features.numbers import DecimalMark
from ranvier.features.task_choice import Task
from ranvier.resources import LEAST_MEMORY, bytes_in
from ranvier.storage.source import ReadOptions

OPTION_FOR = {
    "activation": "--activation",
    "solver": "--solver",
    "learning_rate_init": "--learning-rate",
    "metric": "--metric",
    "augment": "--augment",
    "batch_size": "--batch-size",
    "checkpoint": "--checkpoint",
    "checkpoint_interval": "--checkpoint-interval",
    "device": "--device",
    "effort": "--effort",
    "hidden_layer_sizes": "--hidden",
    "max_iter": "--epochs",
    "max_memory": "--max-memory",
    "n_iter_no_change": "--patience",
    "random_state": "--seed",
    "time_limit": "--time-limit",
}
"""By an estimator's names for them, which its errors use."""

_DECIMAL_MARKS: dict[str | None, DecimalMark] = {"point": ".", "comma": ","}
_DATE_ORDERS: dict[str | None, DateOrder] = {"day-first": "day_first", "month-first": "month_first"}


@dataclass(frozen=True)
class FileOptions:
    """How a table is written."""

    decimal: str | None = None
    dates: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    no_header: bool = False

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding} is not a known encoding") from None

    def reading(self, note: Callable[[str], object]) -> ReadOptions:
        return ReadOptions(self.encoding, not self.no_header, self.sheet, note=note)

    def hints(self, categorical: Sequence[str] = ()) -> Hints:
        return Hints(categorical, _DECIMAL_MARKS.get(self.decimal), _DATE_ORDERS.get(self.dates))


@dataclass(frozen=True)
class DataOptions:
    """What to learn from."""

    target: str | None = None
    task: Task | None = None
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    group: str | None = None
    time: str | None = None
    test: Path | None = None
    picture_size: str | None = None

    def __post_init__(self) -> None:
        if self.group and self.time:
            raise ValueError("--group and --time each say which rows to hold out: give only one")
        if self.picture_size and not re.fullmatch(r"[1-9]\d*(x[1-9]\d*)?", self.picture_size):
            raise ValueError(f"--picture-size takes 32 or 48x32, and not {self.picture_size!r}")

    @property
    def size(self) -> tuple[int, int] | None:
        sides = [int(side) for side in re.findall(r"\d+", self.picture_size or "")]
        return (sides[0], sides[-1]) if sides else None


@dataclass(frozen=True)
class Recipe:
    seed: int
    threads: int | None
    time_limit: float | None
    device: str
    scheduler: str | None
    max_memory: str | None
    checkpoint: str | None
    checkpoint_interval: float | None

    def __post_init__(self) -> None:
        if self.time_limit is not None and not self.time_limit > 0:
            raise ValueError(f"--time-limit must be above 0, not {self.time_limit:g}")
        if self.max_memory is not None and (bytes_in(self.max_memory) or 0) < LEAST_MEMORY:
            raise ValueError(f"--max-memory takes a size such as 2GB, and not {self.max_memory!r}")
        if self.max_memory and self.scheduler:
            raise ValueError("--max-memory is for one machine: --scheduler reads the whole table")
        if self.checkpoint_interval is not None and not self.checkpoint:
            raise ValueError("--checkpoint-interval needs --checkpoint")

    def _common_arguments(self) -> dict[str, Any]:
        shared = ("device", "max_memory", "checkpoint", "checkpoint_interval")
        named = {name: getattr(self, name) for name in shared}
        return {"random_state": self.seed, "n_jobs": self.threads, **named}


@dataclass(frozen=True)
class EnsembleOptions(Recipe):
    effort: str = "default"
    metric: str = "auto"
    augment: bool = False

    def arguments(self) -> dict[str, Any]:
        return {
            "effort": self.effort,
            "time_limit": self.time_limit,
            "augment": self.augment,
            "metric": self.metric,
            **self._common_arguments(),
        }


@dataclass(frozen=True)
class NetworkOptions(Recipe):
    hidden: str = "128,128"
    activation: str = "relu"
    solver: str = "adam"
    epochs: int = 500
    patience: int = 20
    batch_size: int | None = None
    learning_rate: float = 0.001
    holdout: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.holdout is not None and not 0 <= self.holdout < 1:
            raise ValueError(f"--holdout must be at least 0 and below 1, not {self.holdout:g}")
        if not re.fullmatch(r"none|[1-9]\d*(, ?[1-9]\d*)*", self.hidden):
            raise ValueError(f"--hidden takes widths such as 256,64, or none; not {self.hidden!r}")

    def arguments(self, rows: int, stops_early: bool) -> dict[str, Any]:
        """For an estimator that will learn from so many rows."""
        # A small table needs small batches, or its patience would run out within a few steps.
        batch_size = self.batch_size or min(max(rows // 32, 16), 256)
        return {
            "hidden_layer_sizes": tuple(map(int, re.findall(r"\d+", self.hidden))),
            "activation": self.activation,
            "solver": self.solver,
            "max_iter": self.epochs,
            "n_iter_no_change": self.patience,
            "batch_size": min(batch_size, rows),
            "learning_rate_init": self.learning_rate,
            **self._common_arguments(),
            "precision": "float32",
            "early_stopping": stops_early,
            # Accuracy moves in steps on few rows, and hardly at all when one class is rare.
            "stopping_metric": "loss" if stops_early else "auto",
        }


def choose_recipe(
    common: Recipe, for_ensemble: dict[str, Any], for_network: dict[str, Any]
) -> EnsembleOptions | NetworkOptions:
    """An ensemble, unless some option describes a network. None stands for an option not given."""
    ensemble, network = (
        {name: value for name, value in options.items() if value is not None}
        for options in (for_ensemble, for_network)
    )
    if ensemble and network:
        one, other = (next(iter(given)).replace("_", "-") for given in (network, ensemble))
        raise ValueError(f"--{one} describes one network, but --{other} is for the ensemble")
    if network:
        return NetworkOptions(**vars(common), **network)
    return EnsembleOptions(**vars(common), **ensemble)
