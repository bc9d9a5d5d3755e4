"""Small fitted models, which the tests only read."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning

from ranvier import AutoClassifier, MLPClassifier, MLPRegressor

QUICK = {"max_iter": 30, "learning_rate_init": 0.03, "random_state": 0}


@pytest.fixture(autouse=True)
def _only_convergence_warns():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="session")
def X():
    return np.random.default_rng(0).normal(size=(300, 4))


@pytest.fixture(scope="session")
def values(X):
    """From the third column, then the first, and some noise."""
    return 3 * X[:, 2] + X[:, 0] + np.random.default_rng(1).normal(size=len(X))


@pytest.fixture(scope="session")
def labels(values):
    return np.array(["a", "b", "c"])[np.digitize(values, [-1, 2])]


@pytest.fixture(scope="session")
def fit():
    def fit(X, y, kind=MLPClassifier, **arguments):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return kind(**{"hidden_layer_sizes": (8,)} | QUICK | arguments).fit(X, y)

    return fit


@pytest.fixture(scope="session")
def classifier(fit, X, labels):
    return fit(X, labels)


@pytest.fixture(scope="session")
def regressor(fit, X, values):
    return fit(X, values, MLPRegressor)


@pytest.fixture(scope="session")
def frame(X):
    days = pd.to_datetime(np.arange(len(X)) % 40, unit="D")
    towns = np.where(X[:, 1] > 0, "north", "south")
    return pd.DataFrame({"town": towns, "day": days, "a": X[:, 0], "b": X[:, 2]}).mask(X > 2)


@pytest.fixture(scope="session")
def auto(frame, labels):
    return AutoClassifier(effort="fast", random_state=0).fit(frame, pd.Series(labels, name="sort"))
