import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning


@pytest.fixture(autouse=True)
def strict_warnings():
    """Any warning is a failure, except that short fits do not converge."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


@pytest.fixture
def X():
    return np.random.default_rng(0).standard_normal((200, 3))


@pytest.fixture
def targets(X):
    return {
        "binary": (X[:, 0] > 0).astype(int),
        "multiclass": np.digitize(X[:, 0], [-0.5, 0.5]),
        "multilabel": (X > 0).astype(int),
        "regression": 2 * X[:, 0],
        "multioutput": X[:, :2] * [2, -1],
        "counts": np.round(np.exp(X[:, 0])),
    }


@pytest.fixture
def flat():
    """All of a model's weights and biases, copied into one array."""
    return lambda model: np.concatenate([np.ravel(a) for a in (*model.coefs_, *model.intercepts_)])
