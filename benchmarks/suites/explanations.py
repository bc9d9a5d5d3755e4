"""Contributions beside exact Shapley values, and their speed beside shap's general explainer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import shap

from benchmarks.options import Options
from benchmarks.tables import Number, Row, Seconds, Table, Times, at_least
from benchmarks.timing import interleaved, timed
from ranvier import AutoClassifier, AutoRegressor

SMALL_TABLES = {"abalone": AutoRegressor, "electricity": AutoClassifier, "phoneme": AutoClassifier}
EXACT_ROWS, TIMED_ROWS, SHAP_TIMED_ROWS = 50, 1000, 10


def _fit(options: Options, name: str, kind: type):
    """Gives the estimator, test rows, the same as indices, and what makes one of shap's explainers.

    shap cannot take text, so it gets each column's cells as indices. The function that it explains
    looks up what they were encoded to, which spares it the time of reading them.
    """
    X = pd.read_csv(options.data_path(f"tabular/{name}.csv.gz")).sample(frac=1, random_state=0)
    y, split = X.pop(X.columns[-1]), len(X) * 3 // 4
    training = slice(options.rows(split))
    estimator = kind(effort=options.efforts[0], random_state=0).fit(X[training], y[training])
    model = estimator.model_
    encoded = model.inputs.transform(X)
    origins = X.columns.get_indexer(model.inputs.origins)
    # Equal cells get equal indices, since shap saves work where a row matches the background.
    codes = (pd.factorize(X[name], use_na_sentinel=False)[0] for name in X)
    indices = np.column_stack([np.unique(each, return_index=True)[1][each] for each in codes])

    def explained(rows: np.ndarray) -> np.ndarray:
        inputs = encoded[rows.astype(int)[:, origins], np.arange(len(origins))]
        logits = model.ensemble.logits(inputs, estimator._threads())
        return logits @ [-1, 1] if kind is AutoClassifier else model.target.decode(logits)

    background = shap.maskers.Independent(indices[training][:100])  # shap's default size.
    return estimator, X[split:], indices[split:], partial(shap.Explainer, explained, background)


def shapley(options: Options) -> Iterator[Row]:
    for name, kind in SMALL_TABLES.items():
        estimator, X, indices, explainer = _fit(options, name, kind)
        exact = explainer(algorithm="exact")(indices[:EXACT_ROWS], silent=True).values
        correlation = np.corrcoef(exact.ravel(), estimator.explain(X[:EXACT_ROWS]).values.ravel())
        what = f"correlation with exact Shapley values on {name}"
        yield {"what": what} | at_least(0.95, Number(correlation[0, 1]))


def speed(options: Options) -> Iterator[Row]:
    """shap explains one row after another, so its time for a few is scaled up."""
    estimator, X, indices, explainer = _fit(options, "adult", AutoClassifier)
    theirs = partial(explainer(algorithm="permutation", seed=0), silent=True)
    theirs(indices[:1])  # It compiles on its first call.
    ours = interleaved({"": lambda: estimator.explain(X[:TIMED_ROWS])}, options.repeats)[""].seconds
    seconds = (
        timed(lambda: theirs(indices[:SHAP_TIMED_ROWS])).seconds / SHAP_TIMED_ROWS * TIMED_ROWS
    )
    row = {
        "what": f"{TIMED_ROWS:,} rows of adult",
        "ranvier": Seconds(ours),
        "shap": Seconds(seconds),
    }
    yield row | at_least(50, Times(seconds / ours))


CASES = {"shapley": shapley, "speed": speed}


def run(options: Options) -> Iterator[Table]:
    for name in options.chosen(CASES):
        yield Table(f"Explanations: {name}", list(CASES[name](options)))
