"""Small problems with known answers, and a portfolio whose size the tests decide."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ranvier import AutoClassifier, AutoRegressor
from ranvier.auto import configurations
from ranvier.auto.configurations import MemberConfig


@pytest.fixture(scope="session")
def classifier():
    return lambda **changes: AutoClassifier(**{"effort": "fast", "random_state": 0} | changes)


@pytest.fixture(scope="session")
def regressor():
    return lambda **changes: AutoRegressor(**{"effort": "fast", "random_state": 0} | changes)


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(400, 3))


@pytest.fixture
def new_X():
    return np.random.default_rng(1).normal(size=(1000, 3))


@pytest.fixture(scope="session")
def shop():
    """Rows of every kind of column, and an amount that four of the columns settle."""

    def shop(rows, seed=0):
        random = np.random.default_rng(seed)
        price, town = random.lognormal(8, 1, rows), random.integers(12, size=rows)
        day = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=rows), "D")
        age = np.where(random.random(rows) < 0.3, np.nan, random.normal(40, 10, rows))
        frame = pd.DataFrame(
            {
                "id": np.arange(rows) * 7,
                "price": price,
                "town": [f"town {each}" for each in town],
                "day": day,
                "age": age,
                "member": random.random(rows) < 0.5,
                "shelf": random.integers(5, size=rows),
                "ratio": np.where(random.random(rows) < 0.05, np.inf, random.random(rows)),
                "country": "here",
            }
        )
        amount = np.log(price) + town % 3 + 2 * (day.day_of_week >= 5) + 2 * np.isnan(age)
        return frame, pd.Series(amount, name="spend")

    return shop


@pytest.fixture(scope="session")
def tiny():
    return lambda **changes: replace(
        MemberConfig(width=16, depth=1, epochs=8, batch_size=32), **changes
    )


@pytest.fixture
def use_portfolio(monkeypatch):
    def use(designs, folds=3, folds_used=3, candidates=(), rounds=()):
        rounds = tuple(configurations.Round(*each) for each in rounds)
        chosen = configurations.Portfolio(
            tuple(designs), folds, folds_used, tuple(candidates), rounds
        )
        monkeypatch.setattr(configurations, "choose", lambda *arguments: chosen)

    return use
