"""Users read, edit, assign and move `coefs_`, and every call sees what is there."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ranvier import MLPClassifier, MLPRegressor


def by_hand(model, X):
    hidden = np.maximum(X @ model.coefs_[0] + model.intercepts_[0], 0)
    return np.squeeze(hidden @ model.coefs_[1] + model.intercepts_[1])


@pytest.fixture
def model(X, targets):
    model = MLPRegressor(hidden_layer_sizes=6, random_state=0).partial_fit(X, targets["regression"])
    model.predict(X)
    return model


def through_a_read_only_map(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


@pytest.mark.parametrize(
    "move",
    [
        lambda model, path: model,
        lambda model, path: copy.deepcopy(model),
        lambda model, path: pickle.loads(pickle.dumps(model)),
        through_a_read_only_map,
    ],
    ids=["itself", "deepcopy", "pickle", "memmap"],
)
def test_edits_in_place_reach_the_next_call(model, X, targets, tmp_path, move):
    model = move(model, tmp_path / "model.joblib")
    model.predict(X)
    view = model.coefs_[0]
    view[:] = 3
    assert_allclose(model.predict(X), by_hand(model, X))
    model.partial_fit(X, targets["regression"])
    assert model.coefs_[0] is view
    assert 0 < abs(view - 3).max() < 0.01


def test_an_edit_reaches_a_float32_model_asked_in_float64(X, targets):
    model = MLPRegressor(max_iter=1, random_state=0).fit(np.float32(X), targets["regression"])
    model.predict(X)
    model.intercepts_[1] += 5
    assert_allclose(model.predict(X), by_hand(model, X), rtol=1e-12)


def test_assigned_arrays_stay_live(model, X, targets):
    mine = model.coefs_[1] = np.ones((6, 1), int)
    assert_allclose(model.predict(X), by_hand(model, X))
    mine *= 2
    assert_allclose(model.predict(X), by_hand(model, X))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert_allclose(model.partial_fit(X, targets["regression"]).coefs_[1], 2, atol=0.01)


def test_swapping_two_layers_views(X, targets):
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=1, random_state=0).fit(X, X)
    model.coefs_.reverse()
    expected = by_hand(model, X)
    assert_allclose(model.predict(X), expected)
    assert_allclose(
        model.set_params(learning_rate_init=1e-99).partial_fit(X, X).predict(X), expected
    )


def test_hidden_units_can_be_pruned(model, X, targets):
    model.coefs_ = [model.coefs_[0][:, :4], model.coefs_[1][:4]]
    model.intercepts_[0] = model.intercepts_[0][:4]
    assert_allclose(model.predict(X), by_hand(model, X))
    model.set_params(hidden_layer_sizes=4).partial_fit(X, targets["regression"])
    assert model.coefs_[0].shape == (3, 4)


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("coefs_", []),
        ("coefs_", [np.ones((3, 6))]),
        ("coefs_", [np.ones((2, 6)), np.ones((6, 1))]),
        ("coefs_", [np.ones((3, 6)), np.ones((5, 1))]),
        ("coefs_", [np.ones((3, 6)), np.ones(6)]),
        ("coefs_", [np.ones((3, 6)), None]),
        ("intercepts_", [np.ones(1), np.ones(1)]),
    ],
)
def test_arrays_that_do_not_fit_are_refused(model, X, targets, name, arrays):
    setattr(model, name, arrays)
    with pytest.raises((ValueError, TypeError), match=name):
        model.predict(X)
    with pytest.raises((ValueError, TypeError), match=name):
        model.partial_fit(X, targets["regression"])


def test_a_model_can_be_built_from_its_attributes(model, X):
    built = MLPRegressor()
    built.coefs_, built.intercepts_ = model.coefs_, model.intercepts_
    assert_allclose(built.predict(X), by_hand(model, X))


def test_naming_another_output_gives_the_logits(X, targets):
    model = MLPClassifier(max_iter=1, random_state=0).fit(X, targets["multiclass"])
    model.out_activation_ = "identity"
    assert_allclose(model.predict_proba(X), by_hand(model, X))
