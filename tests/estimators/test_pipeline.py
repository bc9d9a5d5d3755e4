"""`MLPPipeline`: one plain network on raw rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV

from ranvier import MLPClassifier, MLPPipeline, MLPRegressor, load

random = np.random.default_rng(0)
FRAME = pd.DataFrame({"size": random.normal(500, 90, 400), "town": random.choice(list("ab"), 400)})
PRICE = (1000 * FRAME["size"] + 2e5 * (FRAME.town == "a")).rename("price")
KIND = pd.Series(np.where(PRICE > 6e5, "dear", "cheap"), name="kind")
QUICK = {"hidden_layer_sizes": 16, "max_iter": 30, "learning_rate_init": 0.02, "random_state": 0}


def regressor(holdout=None, **arguments):
    return MLPPipeline(MLPRegressor(**QUICK | arguments), holdout=holdout)


def classifier(**arguments):
    return MLPPipeline(MLPClassifier(**QUICK | arguments))


CASES = {
    "regression": (regressor(), PRICE),
    "two targets": (regressor(), pd.DataFrame({"price": PRICE, "small": -PRICE / 1e9})),
    "quantiles": (regressor(loss="quantile", quantile=(0.2, 0.8)), PRICE),
    "poisson": (regressor(loss="poisson"), (PRICE / 1e5).round()),
    "all rows": (regressor(holdout=0), PRICE),
    "classes": (classifier(class_weight={"dear": 1.5}), KIND),
    "margins": (classifier(loss="hinge"), KIND),
    "fractions": (classifier(), (KIND == "dear") + 0.5),
    "two labels": (classifier(), pd.DataFrame({"kind": KIND, "town": FRAME.town == "a"})),
}


@pytest.mark.parametrize("case", CASES)
def test_it_learns_in_the_units_of_y_and_survives_saving(case, tmp_path):
    model, y = clone(CASES[case][0]), CASES[case][1]
    assert model.fit(FRAME, y).score(FRAME, y) > 0.85
    assert not hasattr(model.estimator, "coefs_")
    model.save(tmp_path / "model.ranvier")
    for copy in (load(tmp_path / "model.ranvier"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(FRAME), model.predict(FRAME))
        assert copy.held_out_ == model.held_out_
        assert clone(copy).fit(FRAME, y).score(FRAME, y) > 0.85


def test_its_scores_are_scikit_learn_s_on_the_rows_that_it_held_out():
    for model, y, name, metric in [
        (regressor(), PRICE, "r2", r2_score),
        (classifier(max_iter=1), KIND, "accuracy", accuracy_score),
    ]:
        rows = model.fit(FRAME, y).model_.sample.rows
        assert model.network.t_ == model.network.n_iter_ * (len(FRAME) - len(rows))
        expected = metric(y[rows], model.predict(FRAME.iloc[rows]))
        assert model.held_out_.scores[name] == pytest.approx(expected)


def test_groups_are_held_out_whole_and_times_from_the_end():
    groups, times = np.arange(400) // 10, np.arange(400)[::-1]
    rows = regressor().fit(FRAME, PRICE, groups=groups).model_.sample.rows
    assert set(np.bincount(groups[rows])) == {0, 10}
    assert regressor().fit(FRAME, PRICE, times=times).model_.sample.rows.tolist() == [*range(80)]


def test_it_is_an_estimator_of_its_network_s_kind():
    assert is_regressor(regressor()) and is_classifier(classifier())
    assert not hasattr(regressor(), "predict_proba") and hasattr(classifier(), "predict_proba")
    search = GridSearchCV(classifier(), {"estimator__learning_rate_init": [1e-9, 0.02]}, cv=2)
    assert search.fit(FRAME, KIND).best_params_ == {"estimator__learning_rate_init": 0.02}


def test_edits_of_the_network_reach_predictions_and_the_file(tmp_path):
    model = regressor().fit(FRAME, PRICE)
    model.network.coefs_[-1] = np.zeros((16, 1))
    model.save(tmp_path / "model.ranvier")
    assert (
        np.ptp(model.predict(FRAME)) == np.ptp(load(tmp_path / "model.ranvier").predict(FRAME)) == 0
    )


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = regressor().fit(FRAME, PRICE)
    before = model.predict(FRAME)
    with pytest.raises(ValueError, match="'size' has nan in data row 3"):
        model.fit(FRAME.assign(size=FRAME["size"].mask(FRAME.index == 2)), PRICE)
    np.testing.assert_array_equal(model.predict(FRAME), before)
