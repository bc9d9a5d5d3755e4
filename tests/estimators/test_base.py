"""What all estimators do alike with y and with their arguments."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ranvier
from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPPipeline, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(120, 2))
Y = pd.DataFrame({"small": X[:, 0], "large": X[:, 1] + 5})
QUICK = {"hidden_layer_sizes": 8, "max_iter": 60, "learning_rate_init": 0.05, "random_state": 0}
FAST = {"effort": "fast", "random_state": 0}
CONTAINERS = {
    "nullable": lambda y: pd.Series(y, dtype="Int64"),
    "nullable frame": lambda y: pd.DataFrame({"y": y}, dtype="Int64"),
    "arrow-backed": lambda y: pd.Series(y, dtype="int64[pyarrow]"),
    "categorical": lambda y: pd.Series(y, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "list": np.ndarray.tolist,
}


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("container", CONTAINERS)
def test_large_whole_labels_stay_apart(container):
    y = 2**60 + (X[:, 0] > 0)
    for model in (MLPClassifier(**QUICK), MLPPipeline(MLPClassifier(**QUICK))):
        model.fit(X, CONTAINERS[container](y))
        assert model.classes_.tolist() == [2**60, 2**60 + 1]
        assert model.score(X, CONTAINERS[container](y)) == np.mean(model.predict(X) == y) > 0.9


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
@pytest.mark.parametrize("model", [MLPClassifier(), AutoClassifier(), MLPRegressor()])
def test_a_missing_target_is_named(model, missing):
    with pytest.raises(ValueError, match=r"NaN.*data row 120"):
        model.fit(X, pd.Series([*range(2)] * 59 + [1, missing], dtype=object))


@pytest.mark.parametrize(
    "model", [MLPRegressor(**QUICK), MLPPipeline(MLPRegressor(**QUICK)), AutoRegressor(**FAST)]
)
def test_the_names_of_targets_win_over_their_positions(model, tmp_path):
    model.fit(X, Y).save(tmp_path / "model.ranvier")
    for each in (model, ranvier.load(tmp_path / "model.ranvier")):
        assert each.score(X, Y[["large", "small"]]) == each.score(X, Y) > 0.9
    with pytest.raises(ValueError, match="no column 'large'"):
        model.score(X, Y.rename(columns={"large": "other"}))


def test_they_do_in_validation_and_in_further_training_too():
    swapped = Y[["large", "small"]]
    one, other = (MLPRegressor(**QUICK).fit(X, Y, X_val=X, y_val=y) for y in (Y, swapped))
    assert one.validation_scores_ == other.validation_scores_
    assert one.partial_fit(X, Y).loss_ == other.partial_fit(X, swapped).loss_
    one, other = (AutoRegressor(**FAST).fit(X, Y, X_val=X, y_val=y) for y in (Y, swapped))
    assert one.held_out_score_ == other.held_out_score_


@pytest.mark.parametrize(
    ("model", "ours"),
    [
        (MLPClassifier(activation=("relu", "sigmoid")), "logistic"),
        (MLPClassifier(loss="cross_entropy"), "log_loss"),
        (MLPRegressor(loss="mse"), "squared_error"),
        (AutoClassifier(metric="auc"), "roc_auc"),
    ],
)
def test_another_library_s_name_points_to_ours(model, ours):
    with pytest.raises(ranvier.InvalidArgumentError, match=f"is '{ours}' here"):
        model.fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(
    "model", [MLPRegressor(**QUICK), MLPPipeline(MLPRegressor(**QUICK)), AutoRegressor(**FAST)]
)
def test_a_target_keeps_the_unit_of_its_training_file(model, tmp_path):
    def file(unit):
        mass = [f"{each:.2f}{unit}" for each in Y.large]
        pd.DataFrame({"x": X[:, 1], "mass": mass}).to_csv(tmp_path / "t.csv", index=False)
        return tmp_path / "t.csv"

    model.fit(file(" kg"), "mass").save(tmp_path / "model.ranvier")
    model = ranvier.load(tmp_path / "model.ranvier")
    assert model.score(file(" kg")) == model.score(file("")) > 0.9
    with pytest.raises(ranvier.ColumnError, match=r"'mass' has '\S+ lb'"):
        model.score(file(" lb"))


def test_named_tuples_are_read_by_name():
    model = MLPPipeline(MLPRegressor(**QUICK)).fit(Y, X[:, 0])
    for count in (1, 5):
        rows = list(Y[["large", "small"]][:count].itertuples())
        np.testing.assert_allclose(model.predict(rows), model.predict(Y[:count]))
