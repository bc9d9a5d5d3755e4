"""A large array is checked in pieces, on several threads."""

import numpy as np
import pytest

from ranvier import MLPRegressor
from ranvier.estimators import validation


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_value_is_found_in_any_place(monkeypatch, order, bad):
    monkeypatch.setattr(validation, "PIECE_BYTES", 32)
    X = np.ones((11, 5), order=order)
    validation.check_finite(MLPRegressor(), X, "X")
    for place in np.ndindex(X.shape):
        spoilt = X.copy(order)
        spoilt[place] = bad
        with pytest.raises(ValueError, match="Input X contains"):
            MLPRegressor().fit(spoilt, X[:, 0])
