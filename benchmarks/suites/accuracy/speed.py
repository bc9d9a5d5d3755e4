"""How long the Auto estimators take beside boosted trees, and what the time buys."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchmarks.duels import duel
from benchmarks.options import Options
from benchmarks.suites.accuracy.contenders import CONTENDERS, geometric_mean, measured
from benchmarks.suites.accuracy.splits import Split, chosen_splits
from benchmarks.tables import Number, Row, Seconds, Table, Times, at_least, show_progress

TABLES = ("credit_g", "abalone", "phoneme", "california_housing")
"""Of 1,000 to 20,000 rows."""
CURVES = {
    "ranvier": ("fast", "default", "best"),
    "CatBoost": ("catboost, 100 trees", "catboost, 300 trees", "catboost"),
    "LightGBM": ("lightgbm", "lightgbm, 1,000 trees"),
}


def _splits(options: Options) -> list[Split]:
    return [each for each in chosen_splits(options) if options.tables or each.table in TABLES]


def speed(options: Options) -> Iterator[Row]:
    """CatBoost's text is filled in beforehand."""
    fit_ratios, predict_ratios = [], []
    for split in _splits(options):
        rows = split.X_test.sample(options.rows(100_000), replace=True, random_state=0)
        fits, predictions = [], []
        for model, prepare in (CONTENDERS[name](split) for name in ("default", "catboost")):
            fits.append(partial(model.fit, prepare(split.X), split.y))
            method = model.predict if split.is_regression else model.predict_proba
            predictions.append(partial(method, prepare(rows)))
        for what, runs, ratios in (
            ("fit", fits, fit_ratios),
            (f"predict {len(rows):,} raw rows", predictions, predict_ratios),
        ):
            result = duel(*runs, options, "CatBoost")
            ratios.append(result.speedup)
            yield result.row(f"{split.table}: {what}") | {"measured": result.speedup}
    for what, ratios, target in (("fit", fit_ratios, 1), ("predict", predict_ratios, 0.2)):
        yield {"what": f"{what}, geometric mean"} | at_least(target, Times(geometric_mean(ratios)))


def frontier(options: Options) -> Iterator[Table]:
    splits, rows = _splits(options), []
    for library, names in CURVES.items():
        for name in names:
            measured.__wrapped__(name, splits[0])  # Imports and compiles.
            results = [measured(name, split) for split in splits]
            peers = [measured("catboost", split) for split in splits]
            ratios = [ours.error / peer.error for ours, peer in zip(results, peers, strict=True)]
            rows.append(
                {
                    "library": library,
                    "setting": name.rpartition(", ")[2].replace(library.lower(), "default"),
                    "time to fit": Seconds(geometric_mean([each.seconds for each in results])),
                    "error": Number(geometric_mean(ratios, clipped=True)),
                }
            )
            show_progress(rows[-1])
    note = f"Geometric means of {len(splits)} fits. The error is over default CatBoost's."
    yield Table("Error against time", rows, note)
