"""Scores, probabilities and intervals mean what they say, and weights do what repeats would."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as theirs

from ranvier.model.intervals import Intervals


def coin_flips(rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    chance = expit(2 * X[:, 0] - X[:, 1])
    return X, random.random(rows) < chance, chance


def test_the_held_out_score_foretells_the_test_score_and_probabilities_are_right(classifier):
    model = classifier().fit(*coin_flips(5000, 0)[:2])
    X, y, chance = coin_flips(20_000, 1)
    p = model.predict_proba(X)[:, 1]
    assert model.held_out_score_ == pytest.approx(theirs.log_loss(y, p), abs=0.03)
    assert model.baseline_score_ == pytest.approx(np.log(2), abs=0.002)
    assert np.mean(abs(p - chance)) < 0.03


def test_a_search_finds_nothing_in_noise(classifier, use_portfolio, tiny):
    candidates = [tiny(width=width) for width in range(8, 24)]
    use_portfolio([tiny()], candidates=candidates, rounds=[(0.5, 1, 6), (1, 2, 3)])
    random = np.random.default_rng(0)
    model = classifier(metric="roc_auc").fit(random.normal(size=(900, 10)), np.arange(900) % 2)
    assert model.held_out_score_ < 0.57


def test_the_sample_holds_the_rows_that_were_scored(regressor, X):
    weights = np.arange(400) % 2
    model = regressor().fit(X, X[:, 0], weights)
    sample = model.held_out_sample_
    np.testing.assert_array_equal(sample.truth, X[sample.rows, 0])
    rmse = theirs.root_mean_squared_error(sample.truth, sample.prediction)
    assert model.held_out_score_ == pytest.approx(rmse)


def test_given_rows_are_scored_by_the_model_itself(regressor, X, new_X):
    model = regressor(metric="r2").fit(X, X[:, 0], X_val=new_X, y_val=new_X[:, 0])
    assert model.held_out_score_ == pytest.approx(model.score(new_X, new_X[:, 0]))
    np.testing.assert_array_equal(model.held_out_sample_.rows, np.arange(1000))


def test_a_time_order_gives_the_score_on_the_future(regressor):
    random = np.random.default_rng(0)
    day = random.permutation(1000)
    X, y = np.c_[day, random.normal(size=1000)], np.sin(day / 60)
    shuffled = regressor().fit(X, y)
    in_order = regressor().fit(X, y, times=np.datetime64("2020-01-01") + day)
    assert day[in_order.held_out_sample_.rows].min() >= 740
    assert in_order.held_out_score_ > 2 * shuffled.held_out_score_


def test_intervals_cover_their_share_and_widen_with_the_noise(regressor):
    X = np.random.default_rng(0).uniform(1, 10, (24_000, 1))
    y = X[:, 0] * np.random.default_rng(1).normal(10, 1, 24_000)
    model = regressor().fit(X[:4000], y[:4000])
    X, y = X[4000:], y[4000:]
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X, coverage).T
        covered = (low <= y) & (y <= high)
        assert covered.mean() == pytest.approx(coverage, abs=0.03)
        for part in (X[:, 0] < 4, X[:, 0] > 7):
            assert covered[part].mean() == pytest.approx(coverage, abs=0.07)
    for coverage, message in ((90, "below 1"), (0.99999, "at most 0.99")):
        with pytest.raises(ValueError, match=message):
            model.predict_interval(X, coverage)


def test_with_few_rows_intervals_still_cover_on_average():
    errors = np.random.default_rng(0).standard_cauchy((20, 4000))
    intervals = Intervals.of_sizes(errors[:19], errors[:19] ** 2).calibrated(errors[:19], None)
    low, high = ([intervals.factor(level)] for level in intervals.levels(0.9))
    assert np.mean((low[0] <= errors[19]) & (errors[19] <= high[0])) == pytest.approx(0.9, 0.02)


def test_mae_gives_the_median(regressor, new_X):
    y = np.random.default_rng(0).exponential(size=1000)
    assert regressor(metric="mae").fit(new_X, y).predict(new_X).mean() == pytest.approx(0.69, 0.15)
    assert regressor().fit(new_X, y).predict(new_X).mean() == pytest.approx(1, 0.15)


def test_rows_of_weight_zero_have_no_effect_at_all(classifier, shop):
    frame, amount = shop(300)
    y, kept = np.where(amount > 10, "much", "some"), np.arange(300) % 3 > 0
    spoilt = frame.assign(
        price=frame["price"].where(kept, 1e30), town=frame["town"].where(kept, "nowhere")
    )
    weighted = classifier().fit(spoilt, np.where(kept, y, "none"), kept)
    without = classifier().fit(frame[kept], y[kept])
    np.testing.assert_array_equal(weighted.predict_proba(spoilt), without.predict_proba(spoilt))
    assert weighted.held_out_ == without.held_out_


def test_a_row_of_weight_zero_needs_no_target(regressor, X):
    y = np.where(X[:, 1] > 0, X[:, 0], np.nan)
    assert regressor().fit(X, y, X[:, 1] > 0).score(X, X[:, 0]) > 0.9


def test_weights_shift_predictions_as_repeats_do(classifier, regressor, new_X):
    y = np.arange(1000) % 2
    times = 1 + 3 * y
    repeated = classifier().fit(new_X.repeat(times, 0), y.repeat(times))
    models = [
        classifier().fit(new_X, y, times * 1e-9),
        classifier(class_weight={1: 4}).fit(new_X, y),
    ]
    for model in (repeated, *models):
        assert model.predict_proba(new_X)[:, 1].mean() == pytest.approx(0.8, abs=0.04)
    assert regressor().fit(new_X, y, times).predict(new_X).mean() == pytest.approx(0.8, abs=0.04)
    balanced = classifier(class_weight="balanced").fit(new_X, np.arange(1000) % 5 == 0)
    assert balanced.predict_proba(new_X)[:, 1].mean() == pytest.approx(0.5, abs=0.06)


def test_copies_of_a_row_share_a_fold(classifier, X):
    flips = np.random.default_rng(5).random(400) < 0.5
    once = classifier(metric="accuracy").fit(X, flips)
    model = classifier(metric="accuracy").fit(np.tile(X, (4, 1)), np.tile(flips, 4))
    assert model.held_out_score_ < 0.58
    assert "1,200 rows" in model.notes_[0]
    for each in (once, model):  # Copies are no further evidence.
        assert each.held_out_.standard_error == pytest.approx(0.5 / 20, rel=0.35)


def test_rows_that_are_alike_by_chance_are_no_copies(classifier):
    X = np.random.default_rng(0).integers(5, size=(1500, 3))
    model = classifier(metric="accuracy").fit(X, X.sum(axis=1) > 6)
    assert model.notes_ == []


@pytest.mark.parametrize(("name", "step"), [("customerid", 7), ("n", 1), ("Invoice No", 3)])
def test_a_number_that_rises_with_the_rows_is_left_out(classifier, X, name, step):
    rows = {name: 1001 + np.arange(400) * step, "x": X[:, 0]}
    model = classifier(metric="accuracy").fit(rows, np.arange(400) < 200)
    assert model.held_out_score_ < 0.6
    assert repr(name) in model.notes_[0]


@pytest.mark.parametrize(("name", "step"), [("weight", 7), ("paid", 7), ("day", 1)])
def test_a_measurement_by_which_the_rows_are_sorted_stays(regressor, X, name, step):
    rows = {name: np.arange(400) * step, "x": X[:, 0]}
    assert regressor(metric="r2").fit(rows, np.arange(400) + 50 * X[:, 0]).held_out_score_ > 0.95


@pytest.mark.parametrize("leak", ["refund", "closed on", "status"])
def test_a_column_that_gives_the_target_away_is_named(classifier, X, leak):
    y = X[:, 0] + X[:, 1] > 0
    columns = {
        "refund": np.where(y, 1 + abs(X[:, 2]), 0),
        "closed on": np.where(y, X[:, 2], np.nan),
        "status": np.where(y, "left", "here"),
    }
    (note,) = classifier().fit({"x": X[:, 0], leak: columns[leak]}, y).notes_
    assert repr(leak) in note and "leak" in note
    assert classifier().fit({"x": X[:, 0], "other": X[:, 1]}, y).notes_ == []
