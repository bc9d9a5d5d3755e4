"""Repeated `partial_fit` calls take a short path, which must change nothing but the time."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import neural_network

from ranvier import MLPClassifier, MLPRegressor
from ranvier.estimators.mlp.online import OnlineTraining

X = np.random.default_rng(0).normal(size=(400, 3))
FITTED = ("coefs_", "intercepts_", "loss_curve_", "loss_", "best_loss_", "t_", "n_iter_")


def scale_in_place(model):
    model.coefs_[0] *= 0.5


def assign(model):
    model.intercepts_ = [each + 0.1 for each in model.intercepts_]


def fail(model, rows, y):
    with pytest.raises(ValueError, match=r"NaN|diverged"):
        model.partial_fit(rows, y)


EDITS = {
    "nothing": lambda model: None,
    "scale": scale_in_place,
    "assign": assign,
    "rate": lambda model: model.set_params(learning_rate_init=model.learning_rate_init * 1.1),
    "solver": lambda model: model.set_params(solver={"adam": "sgd", "sgd": "adam"}[model.solver]),
}


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.sampled_from([*EDITS, "nan", "weigh"]), st.sampled_from([1, 1, 5]))),
    st.sampled_from([MLPClassifier, MLPRegressor]),
    st.sampled_from(["harmonic", "adaptive", "invscaling"]),
)
def test_any_calls_give_the_bits_of_a_model_that_keeps_nothing_between_them(calls, kind, schedule):
    y = X.argmax(1) if kind is MLPClassifier else X.sum(1)
    kept = kind(hidden_layer_sizes=(4,), solver="sgd", dropout=0.1, random_state=0)
    kept.set_params(learning_rate=schedule, n_iter_no_change=1, tol=10.0)
    first = {"classes": range(3)} if kind is MLPClassifier else {}
    fresh = copy.deepcopy(kept.partial_fit(X[:1], y[:1], **first))
    for place, (edit, count) in enumerate(calls):
        rows, fresh = slice(place, place + count), copy.deepcopy(fresh)
        for model in (kept, fresh):
            if edit == "nan":
                fail(model, X[rows] * np.nan, y[rows])
            EDITS.get(edit, EDITS["nothing"])(model)
            model.partial_fit(X[rows], y[rows], np.full(count, 2.0) if edit == "weigh" else None)
    np.testing.assert_equal(*([getattr(each, name) for name in FITTED] for each in (kept, fresh)))


def test_row_by_row_it_learns_what_scikit_learn_does(monkeypatch):
    taken, train = [], OnlineTraining.train
    monkeypatch.setattr(OnlineTraining, "train", lambda *a: taken.append(train(*a)) or taken[-1])
    ours, theirs = (kind(random_state=0) for kind in (MLPRegressor, neural_network.MLPRegressor))
    for row in X[:150]:
        for model in (ours, theirs):
            model.partial_fit([row.tolist()], [row.sum()])
    assert taken == [True] * 149
    np.testing.assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-10)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_call_that_diverges_changes_nothing(rows):
    model = MLPRegressor(solver="sgd", precision="float32", random_state=0)
    twin = copy.deepcopy(model.partial_fit(X[:rows], X[:rows, 0]))
    fail(model, X[:rows] * 1e30, X[:rows, 0])
    for each in (model, twin):
        each.partial_fit(X[-rows:], X[-rows:, 0])
    np.testing.assert_equal(*([getattr(each, name) for name in FITTED] for each in (model, twin)))
