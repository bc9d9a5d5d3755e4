"""A fit that is stopped and called again ends as one that had no checkpoint at all."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPRegressor
from ranvier.auto import configurations, executor
from ranvier.auto.configurations import MemberConfig, Portfolio, Round
from ranvier.training.loop import Monitor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SAVING = {"checkpoint": "fit.checkpoint", "checkpoint_interval": 0}
SMALL = {"hidden_layer_sizes": (8,), "batch_size": 16, "max_iter": 4, "random_state": 0}
SETTINGS = {
    "dropout": {"dropout": 0.3, "learning_rate": "cosine", "solver": "adamw"},
    "early stopping": {"early_stopping": True, "n_iter_no_change": 1, "tol": 0.2, "max_iter": 9},
    "adaptive": {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "n_iter_no_change": 1},
    "invscaling": {"solver": "sgd", "learning_rate": "invscaling", "shuffle": False},
    "clipping": {"max_gradient_norm": 0.1, "precision": "float64", "engine": "reference"},
    "generator": {"random_state": np.random.RandomState(3), "early_stopping": True},
}


def assert_same_network(one, other):
    for ours, theirs in zip(
        one.coefs_ + one.intercepts_, other.coefs_ + other.intercepts_, strict=True
    ):
        assert_array_equal(ours, theirs)
    assert (one.n_iter_, one.t_) == (other.n_iter_, other.t_)
    assert one.validation_scores_ == other.validation_scores_
    assert one.loss_curve_ == pytest.approx(other.loss_curve_, rel=1e-6)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", SETTINGS)
def test_a_network_resumes_from_within_an_epoch(data, crashing, name, streamed):
    (X, y), kind = data, MLPRegressor if name in ("adaptive", "clipping") else MLPClassifier
    if streamed:
        np.save("X.npy", np.tile(X, 6))
        X = np.load("X.npy", mmap_mode="r")
    model, weights = kind(**SMALL | SETTINGS[name], max_memory=70_000), 1.0 + y % 2
    resumed, crashes = crashing(clone(model).set_params(**SAVING), X, y, weights, every=3)
    assert crashes > resumed.n_iter_
    assert_same_network(resumed, model.fit(X, y, weights))


def test_batch_size_one_ends_as_the_same_call_never_stopped(data, crashing):
    X, y = np.tile(data[0][:99], 4), data[1][:99]
    model = MLPClassifier(**SMALL | {"batch_size": 1, "solver": "sgd"}, **SAVING)
    resumed, crashes = crashing(model, X, y, every=7)
    assert crashes > 4
    assert_same_network(resumed, model.set_params(checkpoint="other").fit(X, y))


@pytest.mark.parametrize("kind", [MLPClassifier, AutoClassifier])
def test_without_a_seed_the_first_attempt_settles_it(data, crashing, kind, small_portfolio):
    settings = SMALL | {"early_stopping": True, "dropout": 0.2} if kind is MLPClassifier else {}
    model = kind(**settings | {"random_state": None}, **SAVING)
    np.random.seed(0)  # noqa: NPY002
    resumed, crashes = crashing(model, *data, every=3)
    np.random.seed(0)  # noqa: NPY002
    unstopped = model.set_params(checkpoint="other").fit(*data)
    assert crashes > 1
    assert_array_equal(resumed.predict_proba(data[0]), unstopped.predict_proba(data[0]))


def test_a_warm_start_resumes_too(data):
    def trained(**saving):
        model = MLPClassifier(**SMALL, warm_start=True, dropout=0.1).fit(*data)
        return model.set_params(**saving).fit(*data)

    with pytest.raises(ZeroDivisionError):
        trained(**SAVING, callbacks=lambda model, epoch: 1 / (epoch.number - 3))
    epochs = []
    resumed = trained(**SAVING, callbacks=lambda model, epoch: epochs.append(epoch.number))
    assert epochs == [3, 4]
    assert_same_network(resumed, trained())


@pytest.fixture
def small_portfolio(monkeypatch):
    """With a search, averaged weights, and members that stop early."""
    design = MemberConfig(width=8, depth=1, epochs=4, batch_size=16, ema_decay=0.5, curve_units=2)
    impatient = MemberConfig(
        width=8, depth=1, epochs=6, batch_size=32, patience=0, learning_rate=0.5
    )
    chosen = Portfolio((design,), 3, 2, (impatient, design), (Round(0.5, 1, 1),))
    monkeypatch.setattr(configurations, "choose", lambda effort, problem, random: chosen)
    monkeypatch.setattr(executor, "REPORT_INTERVAL", 0.001)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", [AutoClassifier, AutoRegressor])
def test_an_ensemble_resumes(data, crashing, small_portfolio, kind, streamed):
    frame = pd.DataFrame(data[0], columns=list("abcde")).assign(f=np.arange(603) % 4, y=data[1])
    frame.astype({"f": str}).to_parquet("t.parquet")
    model = kind(random_state=0, max_memory=70_000 if streamed else None)
    resumed, crashes = crashing(clone(model).set_params(**SAVING), "t.parquet", "y", every=2)
    model.set_params(n_jobs=1).fit("t.parquet", "y")
    assert crashes > 1
    assert any("streamed" in note for note in model.notes_) == streamed
    for ours, theirs in zip(
        resumed.model_.ensemble.members, model.model_.ensemble.members, strict=True
    ):
        assert_array_equal(ours.flat, theirs.flat)
    assert resumed.model_.ensemble.weights == model.model_.ensemble.weights
    assert resumed.held_out_ == model.held_out_
    assert_array_equal(resumed.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize(
    "model", [MLPClassifier(**SMALL, early_stopping=True), AutoClassifier(time_limit=60)]
)
def test_a_finished_fit_is_not_trained_again(data, monkeypatch, small_portfolio, model):
    first = clone(model).set_params(**SAVING).fit(*data)
    monkeypatch.setattr(Monitor, "end_epoch", None)
    again = clone(first).set_params(n_jobs=1, checkpoint_interval=5).fit(*data)
    assert_array_equal(again.predict_proba(data[0]), first.predict_proba(data[0]))


def test_in_a_folder_each_fit_of_a_search_keeps_its_own(data, monkeypatch):
    def search(**saving):
        model, grid = MLPClassifier(**SMALL, **saving), {"alpha": [0, 1]}
        found = GridSearchCV(model, grid, cv=2, error_score="raise").fit(*data)
        return found.cv_results_["mean_test_score"].tolist()

    expected = search()
    assert search(checkpoint="fits/") == expected
    assert len(os.listdir("fits")) == 5
    monkeypatch.setattr(Monitor, "end_epoch", None)
    assert search(checkpoint="fits") == expected
