"""Regression targets as they come: positive, skewed, with a wild value, or unevenly noisy."""

import numpy as np
import pytest
from scipy.stats import expon

from ranvier import MLPRegressor, load


def test_a_positive_target_with_a_long_tail(regressor, new_X, tmp_path):
    y = np.exp(3 * new_X[:, 0])
    regressor().fit(new_X[:600], y[:600]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.predict(new_X[600:]).min() > 0
    assert np.median(abs(model.predict(new_X[600:]) / y[600:] - 1)) < 1
    assert model.predict_interval(new_X[600:]).min() >= 0


@pytest.mark.parametrize("seed", range(4))
def test_the_link_does_not_hang_on_one_extreme_row(regressor, seed, use_portfolio, tiny):
    use_portfolio([tiny(epochs=1)], folds_used=1)
    X = np.random.default_rng(seed).normal(size=(600, 3))
    assert regressor().fit(X, np.exp(3 * X[:, 0])).model_.target.output.name == "exp"


def test_with_a_log_link_the_prediction_is_still_the_mean(regressor):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 2))
    model = regressor().fit(X, np.exp(X[:, 0]) * random.exponential(size=4000))
    assert model.model_.target.output.name == "exp"
    assert np.median(model.predict(X) / np.exp(X[:, 0])) == pytest.approx(1, abs=0.08)


def test_counts_get_no_negative_prediction_or_bound(regressor, X, new_X):
    model = regressor().fit(X, np.maximum(2 + 2 * X[:, 0], 0).round())
    assert model.predict(new_X).min() == model.predict_interval(new_X).min() == 0


def test_one_wild_value_is_named_and_does_no_harm(regressor, new_X):
    y = new_X[:600, 0].copy()
    y[16] = 1000
    model = regressor().fit(new_X[:600], y)
    assert model.score(new_X[600:], new_X[600:, 0]) > 0.9
    assert "1000 in data row 17" in model.notes_[0]


def test_each_segment_is_covered_at_its_own_width(regressor, tmp_path):
    random = np.random.default_rng(0)
    X = np.c_[random.integers(2, size=6000), random.normal(size=6000)]
    y = 10 * X[:, 1] + np.where(X[:, 0], 20, 1) * random.normal(size=6000)
    regressor().fit(X[:2000], y[:2000]).save(tmp_path / "model")
    low, high = load(tmp_path / "model").predict_interval(X[2000:]).T
    for segment, noise in enumerate([1, 20]):
        own = X[2000:, 0] == segment
        assert ((low <= y[2000:]) & (y[2000:] <= high))[own].mean() == pytest.approx(0.9, abs=0.05)
        assert np.mean((high - low)[own]) == pytest.approx(3.29 * noise, rel=0.3)


def test_one_heavy_row_does_not_narrow_the_intervals(regressor, new_X):
    y = new_X[:, 0] + np.random.default_rng(2).normal(size=1000)
    model = regressor().fit(new_X[:600], y[:600], np.where(np.arange(600) == 3, 10_000, 1))
    low, high = model.predict_interval(new_X[600:]).T
    assert np.mean((low <= y[600:]) & (y[600:] <= high)) == pytest.approx(0.9, abs=0.06)


def test_quantiles_follow_skewed_noise(regressor):
    random = np.random.default_rng(0)
    X, levels = random.normal(size=(3000, 2)), [0.05, 0.5, 0.95]
    y = 3 * X + random.exponential(size=X.shape)
    found = regressor().fit(X, y).predict_quantiles(X, levels)
    assert found.shape == (3000, 2, 3)
    assert np.median(found - 3 * X[..., None], axis=(0, 1)) == pytest.approx(
        expon.ppf(levels), abs=0.15
    )


def test_a_networks_quantiles_never_cross(X, new_X):
    model = MLPRegressor(loss="quantile", quantile=[0.6, 0.4, 0.5], max_iter=1, random_state=0)
    high, low, middle = model.partial_fit(X, X[:, 0]).predict(new_X).T
    assert np.all((low <= middle) & (middle <= high))
