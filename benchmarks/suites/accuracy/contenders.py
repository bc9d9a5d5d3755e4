"""Our estimators and their peers, by default with no tuning, fitted once to a split."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.options import Options
from benchmarks.suites.accuracy.splits import Split
from benchmarks.timing import settle, timed
from ranvier import AutoClassifier, AutoRegressor
from ranvier.resources import allowed_threads

Prepare = Callable[[pd.DataFrame], pd.DataFrame]
Contender = tuple[Any, Prepare]
"""An estimator, and what it needs done to a raw frame. That is not timed."""


class Result(NamedTuple):
    error: float
    seconds: float | None = None
    """None for a recorded result, whose time was another machine's."""
    model: Any = None


def ours(effort: str, split: Split) -> Contender:
    kind = AutoRegressor if split.is_regression else AutoClassifier
    return kind(effort=effort, random_state=split.number), lambda X: X


def catboost(split: Split, **settings: Any) -> Contender:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if split.is_regression else CatBoostClassifier
    settings |= {"verbose": 0, "allow_writing_files": False}
    model = kind(cat_features=split.text_columns, thread_count=allowed_threads(None), **settings)
    return model, partial(_with_filled_text, split)


def lightgbm(split: Split, **settings: Any) -> Contender:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if split.is_regression else LGBMClassifier
    types = dict.fromkeys(split.text_columns, "category")
    return kind(verbose=-1, n_jobs=allowed_threads(None), **settings), lambda X: X.astype(types)


def realmlp(split: Split, folds: int = 1) -> Contender:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    settings = {"n_cv": folds, "n_threads": allowed_threads(None), "random_state": split.number}
    if split.is_regression:
        model = RealMLP_TD_Regressor(**settings)
    else:
        model = RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **settings)
    medians = split.X.drop(columns=split.text_columns).median().fillna(0)
    return model, lambda X: _with_filled_text(split, X).fillna(medians)


def sklearn(split: Split) -> Contender:
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), split.text_columns),
        remainder=make_pipeline(
            SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
        ),
    )
    network = MLPClassifier(random_state=split.number)
    if split.is_regression:
        inner = MLPRegressor(random_state=split.number)
        network = TransformedTargetRegressor(inner, transformer=StandardScaler())
    return make_pipeline(columns, network), partial(_with_filled_text, split)


def _with_filled_text(split: Split, X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(**{name: X[name].fillna("?").astype(object) for name in split.text_columns})


PEERS = {peer.__name__: peer for peer in (catboost, lightgbm, realmlp, sklearn)}
CONTENDERS = PEERS | {"bagged_realmlp": partial(realmlp, folds=5)}
CONTENDERS |= {f"catboost, {n} trees": partial(catboost, iterations=n) for n in (100, 300)}
CONTENDERS["lightgbm, 1,000 trees"] = partial(lightgbm, n_estimators=1000, learning_rate=0.02)
CONTENDERS |= {effort: partial(ours, effort) for effort in ("fast", "default", "best")}


@cache
def measured(name: str, split: Split) -> Result:
    """`name` is a peer's, or one of our efforts."""
    model, prepare = CONTENDERS[name](split)
    X = prepare(split.X)
    times = {"times": X["date"]} if split.is_future and name not in PEERS else {}
    settle()
    seconds = timed(partial(model.fit, X, split.y, **times)).seconds
    return Result(split.error_of(model, prepare(split.X_test)), seconds, model)


def peer_results(split: Split, options: Options, needed: tuple[str, ...]) -> dict[str, Result]:
    """Peers that are asked for or `needed` run now. Others count if their error is recorded."""
    records = pd.read_csv(options.data_path("tabular") / "peers.csv")
    records = records[(records.table == split.table) & (records.split == split.number)]
    errors = dict(zip(records.model, records.error, strict=True)) if split.is_whole else {}
    results = {}
    for name in PEERS:
        if name in options.run_peers or (name in needed and name not in errors):
            results[name] = measured(name, split)
        elif name in errors:
            results[name] = Result(errors[name])
    return results


def geometric_mean(ratios: list[float], clipped: bool = False) -> float:
    """If the ratios are `clipped` to between 0.5 and 2, no table can carry the mean."""
    return float(np.exp(np.mean(np.log(np.clip(ratios, 0.5, 2) if clipped else ratios))))
