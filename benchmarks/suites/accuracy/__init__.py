"""The errors of `AutoClassifier` and `AutoRegressor` beside their peers', and what they cost."""

from collections.abc import Iterator

from benchmarks.duels import tabulate
from benchmarks.options import Options
from benchmarks.suites.accuracy import comparisons, honesty, others, speed, varied
from benchmarks.tables import Table

BY_TABLE = {
    "tables": comparisons.whole_tables,
    "varied": varied.varied,
    "samples": comparisons.samples,
    "bagged": comparisons.bagged,
    "estimate": honesty.estimate,
    "doubled": honesty.doubled,
    "coverage": honesty.coverage,
    "frontier": speed.frontier,
}
SINGLE = {
    "speed": speed.speed,
    "smooth": others.smooth,
    "mnist": others.mnist,
    "mnist_augmented": others.mnist_augmented,
    "mnist_best": others.mnist_best,
    "fashion_mnist": others.fashion_mnist,
    "large_table": others.large_table,
    "raw_row": others.raw_row,
}
CASES = BY_TABLE | SINGLE


def run(options: Options) -> Iterator[Table]:
    for name in options.chosen(BY_TABLE):
        yield from BY_TABLE[name](options)
    for name in options.chosen(SINGLE):
        yield from tabulate(f"Accuracy: {name}", {name: SINGLE[name]}, options)
