"""A loaded model is the model that was saved."""

import json
import os
import pickle
import stat
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from ranvier import Activation, Loss, MLPClassifier, MLPRegressor, load
from ranvier.formulas import maximum, where

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(60, 3))
WORDS = np.array(["ant", "bee", "çat"])[X.argmax(1)]
CAPPED = Activation(
    lambda z: where(z < np.inf, maximum(z, 0), 6), lambda z, a: (z > 0) & (a < 6), "capped"
)
SCALED = Loss(
    lambda z, y, k: k * (z - y) ** 2, lambda z, y, k: 2 * k * (z - y), settings={"k": (1.0, 3.0)}
)
CASES = {
    "text classes": (MLPClassifier, {"class_weight": {"ant": 2}, "dropout": 0.2}, WORDS),
    "booleans": (MLPClassifier, {"precision": "float32", "solver": "sgd"}, X[:, 0] > 0),
    "bytes": (MLPClassifier, {"loss": "hinge", "solver": "rmsprop"}, X.argmax(1).astype("u1")),
    "whole floats": (MLPClassifier, {"learning_rate": "harmonic"}, X.argmax(1).astype("f4")),
    "multilabel": (MLPClassifier, {"fit_intercept": [True, False]}, X > 0),
    "quantiles": (MLPRegressor, {"loss": "quantile", "quantile": (0.1, 0.9)}, X[:, 0]),
    "own formulas": (MLPRegressor, {"loss": SCALED, "activation": [CAPPED]}, X[:, :2]),
    "endless patience": (MLPRegressor, {"n_iter_no_change": np.inf}, X[:, 0]),
}


def small(kind=MLPRegressor, **arguments):
    usual = {"hidden_layer_sizes": (5,), "max_iter": 3, "batch_size": 16, "random_state": 0}
    return kind(**usual | arguments)


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(model):
        model.save(tmp_path / "model.ranvier")
        return load(tmp_path / "model.ranvier")

    return reloaded


def assert_same_weights(one, other):
    np.testing.assert_equal([one.coefs_, one.intercepts_], [other.coefs_, other.intercepts_])


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_predicts_and_learns_as_if_never_saved(reloaded, case):
    kind, arguments, y = CASES[case]
    model = small(kind, **arguments).fit(X, y, sample_weight=np.arange(60) % 3 + 1.0)
    copy = reloaded(model)
    assert type(copy) is kind
    assert copy.get_params() == model.get_params()
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    np.testing.assert_equal({name: getattr(copy, name) for name in fitted}, fitted)
    np.testing.assert_array_equal(copy.predict(X), model.predict(X), strict=True)
    for each in (model, copy):
        each.partial_fit(X[:40], y[:40]).partial_fit(X[20:], y[20:])
    assert_same_weights(copy, model)
    assert copy.loss_curve_ == model.loss_curve_


def test_no_part_of_a_run_is_forgotten(reloaded):
    """Fails when `TrainingState` gains a field that the file does not store."""
    model = small(early_stopping=True).fit(X, X[:, 0])
    run = model.model_.state
    plain = [f.name for f in fields(run) if f.name not in ("state", "optimizer", "history")]
    plain = [name for name in plain if "random" not in name]
    for number, name in enumerate(plain, 7):
        setattr(run, name, number)
    copy = reloaded(model).model_.state
    assert [getattr(copy, name) for name in plain] == [getattr(run, name) for name in plain]
    assert copy.history == run.history


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("seed", [lambda: 3, lambda: np.random.RandomState(3)])
def test_a_warm_start_holds_the_same_rows_out(reloaded, solver, seed):
    model = small(solver=solver, early_stopping=True, warm_start=True, random_state=seed())
    copy = reloaded(model.fit(X, X[:, 0]))
    assert_same_weights(copy.fit(X, X[:, 0]), model.fit(X, X[:, 0]))
    assert copy.validation_scores_ == model.validation_scores_


def test_feature_names_and_sparse_labels(reloaded):
    frame = pd.DataFrame(X, columns=["a", "ü", "c"])
    copy = reloaded(small(MLPClassifier).fit(frame, sparse.csr_array(X > 0)))
    assert sparse.issparse(copy.predict(frame))
    with pytest.raises(ValueError, match="order"):
        copy.predict(frame[["c", "ü", "a"]])


def test_weights_that_a_user_assigned_or_pruned_are_the_ones_saved(reloaded):
    model = small().fit(X, X[:, 0])
    model.coefs_ = [2 * each for each in model.coefs_]
    assert_same_weights(reloaded(model), model)
    model.coefs_ = [model.coefs_[0][:, :2], model.coefs_[1][:2]]
    model.intercepts_[0] = model.intercepts_[0][:2]
    model.out_activation_ = "exp"
    np.testing.assert_array_equal(reloaded(model).predict(X), model.predict(X))


def test_code_is_left_out(reloaded):
    model = small(early_stopping=True, callbacks=lambda *_: None, stopping_metric=lambda *_: 1.0)
    with pytest.warns(UserWarning, match="stopping_metric is left out"):
        copy = reloaded(model.fit(X, X[:, 0]))
    assert (copy.callbacks, copy.stopping_metric) == (None, "auto")


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    (path := tmp_path / "model.ranvier").write_bytes(b"old")
    with pytest.raises(NotFittedError):
        small().save(path)

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space left.*model\.ranvier"):
        small().fit(X, X[:, 0]).save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_saving_keeps_a_link_and_permissions(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    small().fit(X, X[:, 0]).save(link)
    assert link.is_symlink()
    assert (stat.S_IMODE(real.stat().st_mode), load(real).n_iter_) == (0o600, 3)


KEPT = sorted(Path(__file__).parent.glob("models/*/*.ranvier"))


@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_files_of_earlier_releases_still_open(path, reloaded):
    answers = json.loads(path.with_suffix(".json").read_text())
    rows = answers.pop("rows")
    for model in (load(path), reloaded(load(path)), pickle.loads(pickle.dumps(load(path)))):
        for method, expected in answers.items():
            found = getattr(model, method)(rows)
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
            else:
                assert found.tolist() == expected


def test_classes_beyond_int64_come_back(tmp_path):
    y = np.array([1, 2**64 - 1], np.uint64)[np.arange(len(X)) % 2]
    MLPClassifier(max_iter=1).fit(X, y).save(tmp_path / "model.ranvier")
    classes = load(tmp_path / "model.ranvier").classes_
    assert (classes.dtype, classes.tolist()) == (np.uint64, [1, 2**64 - 1])
