"""Predictions past the last date, and past the range of a column."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error

from ranvier import load

pytestmark = pytest.mark.filterwarnings("ignore::ranvier.DriftWarning")

DAYS = pd.date_range("2020-01-01", periods=1500)


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=1500)


def test_the_model_that_is_kept_has_learnt_the_latest_rows(regressor, noise):
    frame, y = (
        pd.DataFrame({"day": DAYS[:1000]}),
        100 + 50 * (np.arange(1000) >= 960) + noise[:1000],
    )
    model = regressor().fit(frame, y, times=frame["day"])
    assert model.predict(frame[970:]).mean() == pytest.approx(150, abs=4)
    assert model.held_out_.split == "times"
    assert model.held_out_score_ > 15  # No member of the backtest saw the jump coming.


@pytest.mark.parametrize("time", [DAYS, np.arange(1500)], ids=["dates", "a counter"])
def test_a_trend_goes_on_and_its_intervals_widen(regressor, noise, time, tmp_path):
    frame, y = pd.DataFrame({"index": time}), 100 + 0.2 * np.arange(1500) + 5 * noise
    regressor().fit(frame[:1095], y[:1095], times=time[:1095]).save(tmp_path / "model")
    model, soon = load(tmp_path / "model"), slice(1095, 1125)
    assert model.held_out_score_ < 6.5
    assert root_mean_squared_error(y[soon], model.predict(frame[soon])) < 6.5
    assert root_mean_squared_error(y[1095:], model.predict(frame[1095:])) < 8
    low, high = model.predict_interval(frame[1095:]).T
    assert np.mean((low <= y[1095:]) & (y[1095:] <= high)) > 0.85
    assert (high - low)[-1] > 1.3 * (high - low)[0]


def test_without_a_trend_a_forecast_stays_level(regressor, noise):
    frame = pd.DataFrame({"day": DAYS, "x": noise[::-1]})
    model = regressor().fit(frame[:900], (frame["x"] + noise)[:900], times=DAYS[:900])
    assert np.mean(model.predict(frame[1200:]) - frame["x"][1200:]) == pytest.approx(0, abs=0.3)


def test_a_streamed_forecast_learns_the_latest_rows_too(regressor, tmp_path):
    day = np.arange(40_000) // 40
    frame = pd.DataFrame({"day": day, "y": 50.0 * (day >= 960) + np.sin(np.arange(40_000))})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = regressor(max_memory="1MB").fit(tmp_path / "rows.csv", "y", times="day")
    assert "streamed" in model.notes_[0]
    assert model.held_out_.split == "times"
    assert model.predict({"day": [500, 990]}) == pytest.approx([0, 50], abs=4)


def test_a_line_goes_on_past_the_range_but_not_for_ever(regressor, noise):
    x = np.random.default_rng(1).uniform(0, 100, (1500, 1))
    model = regressor().fit(x, 3 * x[:, 0] + noise)
    far = np.array([[-40.0], [125], [195]])
    assert model.predict(far) == pytest.approx(3 * far[:, 0], rel=0.02)
    low, high = model.predict_interval(far).T
    assert np.all((low < 3 * far[:, 0]) & (3 * far[:, 0] < high))
    assert model.predict([[99_999]]) == pytest.approx(600, rel=0.03)
    assert model.explain(far).values[:, 0] + model.explain(far).base_values == pytest.approx(
        model.predict(far)
    )


def test_each_end_goes_on_only_if_its_extremes_do(regressor, noise):
    x, z = np.random.default_rng(1).uniform(0, 100, (2, 1500))
    y = 3 * np.minimum(x, 80) + 40 * np.cos(z / 8) + noise
    model = regressor().fit(np.c_[x, z], y)
    below, edge, above = model.predict([[-50, 50], [100, 50], [160, 50]]) - 40 * np.cos(50 / 8)
    assert below == pytest.approx(-150, abs=25)
    assert above == pytest.approx(edge, abs=30)


def test_dates_that_flatter_a_split_at_random_are_named(regressor, noise):
    frame = pd.DataFrame({"day": DAYS, "x": noise[::-1]})
    (note,) = regressor().fit(frame, noise.cumsum()).notes_
    assert "'day'" in note and "times" in note
    assert regressor().fit(frame, noise + frame["x"]).notes_ == []
