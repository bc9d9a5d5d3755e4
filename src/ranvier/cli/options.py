"""What the options of `ranvier train` mean."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ranvier.features import Hints
from ranvier.features.dates import DateOrder
from ranvier.features.numbers import DecimalMark
from ranvier.features.targets import Task

OPTION_FOR = {
    "activation": "--activation",
    "solver": "--solver",
    "learning_rate_init": "--learning-rate",
}
"""The options that are left to the estimator to check, by its names for them."""

_DECIMAL_MARKS: dict[str | None, DecimalMark] = {"point": ".", "comma": ","}
_DATE_ORDERS: dict[str | None, DateOrder] = {"day-first": "day_first", "month-first": "month_first"}


@dataclass(frozen=True)
class TableOptions:
    target: str | None = None
    task: Task | None = None
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    decimal: str | None = None
    dates: str | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding} is not a known encoding") from None

    @property
    def hints(self) -> Hints:
        decimal, date_order = _DECIMAL_MARKS.get(self.decimal), _DATE_ORDERS.get(self.dates)
        return Hints(self.categorical, decimal, date_order)


@dataclass(frozen=True)
class NetworkOptions:
    hidden: str
    activation: str
    solver: str
    epochs: int
    patience: int
    batch_size: int | None
    learning_rate: float
    seed: int
    threads: int | None

    def __post_init__(self) -> None:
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
            "random_state": self.seed,
            "n_jobs": self.threads,
            "precision": "float32",
            "early_stopping": stops_early,
            # Accuracy moves in steps on few rows, and hardly at all when one class is rare.
            "stopping_metric": "loss" if stops_early else "auto",
        }
