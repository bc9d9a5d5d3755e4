"""Inputs on which untuned networks are known to go wrong."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, recall_score, roc_auc_score

from ranvier.estimators.auto import KnownValuesWarning


@pytest.mark.parametrize(("factor", "shift"), [(1e-4, 0), (1e4, 3e5), (1e200, 0)])
def test_the_units_of_the_target_do_not_matter(regressor, X, new_X, factor, shift):
    plain = regressor().fit(X, 2 * X[:, 0]).score(new_X, 2 * new_X[:, 0])
    predicted = regressor().fit(X, 2 * X[:, 0] * factor + shift).predict(new_X)
    assert plain > 0.97
    assert r2_score(2 * new_X[:, 0], (predicted - shift) / factor) == pytest.approx(plain, abs=2e-3)


def test_a_huge_column_of_noise_does_no_harm(classifier, X, new_X):
    plain = classifier().fit(X, X[:, 0] > 0).score(new_X, new_X[:, 0] > 0)
    scale = [1, 1, 1e5]
    huge = classifier().fit(X * scale, X[:, 0] > 0).score(new_X * scale, new_X[:, 0] > 0)
    assert plain > 0.96
    assert huge == pytest.approx(plain, abs=0.005)


def test_rare_positives_are_ranked_and_predicted(classifier, new_X):
    cut = np.sort(new_X[:, 0])[-30]
    model = classifier().fit(new_X, new_X[:, 0] > cut)
    fresh = np.random.default_rng(2).normal(size=(5000, 3))
    assert roc_auc_score(fresh[:, 0] > cut, model.predict_proba(fresh)[:, 1]) > 0.99
    assert recall_score(fresh[:, 0] > cut, model.predict(fresh)) > 0.6
    for curve in model.history_:
        assert curve["best_epoch"] == np.argmin(curve["validation_loss"]) + 1


def test_a_new_category_is_unknown(classifier, X):
    frame = pd.DataFrame({"x": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")})
    frame.loc[0, "colour"] = "seen once"
    model = classifier().fit(frame, X[:, :2].sum(1) > 0)
    new, other, once, red = model.predict_proba(
        {"x": [0.0] * 4, "colour": ["green", "pink", "seen once", "red"]}
    )[:, 1]
    assert new == other == once < red


@pytest.mark.parametrize("odd", [[5.0] * 400, [5.0] * 399 + [np.nan], [np.nan] * 400])
def test_constant_and_empty_columns_fit_normally(classifier, X, new_X, odd):
    model = classifier().fit(np.c_[X, odd], X[:, 0] > 0)
    assert model.score(np.c_[new_X, np.full(1000, odd[0])], new_X[:, 0] > 0) > 0.96


def test_fifty_targets_of_any_scale_are_fitted_alike(regressor, X, new_X):
    mix, scales = np.random.default_rng(3).normal(size=(3, 50)), np.logspace(-6, 6, 50)
    alike, spread = (
        r2_score(
            new_X @ mix * s,
            regressor().fit(X, X @ mix * s).predict(new_X),
            multioutput="raw_values",
        )
        for s in (1, scales)
    )
    assert alike.min() > 0.9
    np.testing.assert_allclose(spread, alike, atol=2e-3)


@pytest.fixture(params=["text", "number"])
def customers(request):
    random = np.random.default_rng(0)
    who = random.integers(60, size=1500)
    names = [f"c{each}" for each in who] if request.param == "text" else who
    frame = pd.DataFrame({"customer": names, "noise": random.normal(size=1500)})
    return frame, random.permutation(60)[who] % 2


def test_without_groups_the_score_is_said_to_be_for_known_customers(classifier, customers):
    with pytest.warns(KnownValuesWarning, match="'customer'.*new rows of its known values"):
        model = classifier(metric="accuracy").fit(*customers)
    assert model.held_out_score_ > 0.95
    assert model.held_out_.identifying == ("customer",)


def test_with_groups_the_score_is_that_on_new_customers(classifier, customers):
    frame, y = customers
    with warnings.catch_warnings(action="error"):
        model = classifier(metric="accuracy").fit(frame, y, groups=frame["customer"])
    assert model.held_out_score_ < 0.7
    assert model.held_out_.split == "groups"


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_whole_number_that_measures_is_not_taken_for_a_customer(regressor, noise):
    random = np.random.default_rng(0)
    area = random.lognormal(4, 0.6, (3000, 1)).round()
    price = area[:, 0] ** 1.3 * random.lognormal(0, noise, 3000)
    rebate = np.where(area > 90, random.integers(1, 60, area.shape), 0)
    assert regressor().fit(np.c_[area, rebate], price).held_out_.identifying == ()


def test_a_class_with_one_row_keeps_its_column(classifier, X):
    y = np.where(X[:, 0] > 0, "yes", "no").astype(object)
    y[7] = "odd"
    model = classifier().fit(X, y)
    assert list(model.classes_) == ["no", "odd", "yes"]
    assert model.predict_proba(X).shape == (400, 3)
    assert 7 not in model.held_out_sample_.rows


def test_towns_that_explain_half_of_the_target_are_not_taken_for_customers(regressor, new_X):
    town = np.arange(1000) % 25
    effect = np.random.default_rng(2).normal(size=25)
    y = (effect / effect.std() * np.sqrt(0.55))[town] + np.sqrt(0.45) * new_X[:, 0]
    assert regressor().fit({"town": [f"t{each}" for each in town]}, y).notes_ == []


def test_a_whole_number_has_a_smooth_effect_unless_the_rows_show_otherwise(regressor):
    random = np.random.default_rng(0)
    months, noise = random.integers(73, size=(3000, 1)), random.normal(size=3000)
    grid, effects = np.arange(73.0)[:, None], random.normal(size=73)
    smooth = regressor().fit(months, np.sqrt(months[:, 0]) + noise)
    assert smooth.predict(grid + 0.001) == pytest.approx(smooth.predict(grid), abs=0.01)
    assert regressor().fit(months, effects[months[:, 0]] + noise).score(grid, effects) > 0.9
