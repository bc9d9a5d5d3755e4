"""The estimators among the tools and kinds of data that they are used with."""

import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ranvier import MLPClassifier, MLPRegressor

QUICK = {"hidden_layer_sizes": (8,), "learning_rate_init": 0.03, "random_state": 0, "max_iter": 40}


def test_importing_the_package_imports_nothing_slow():
    script = "import sys, ranvier; ranvier.Loss; print({'sklearn', 'llvmlite'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_parallel_grid_search_over_a_pipeline(X, targets):
    def search(model, n_jobs):
        grid = {"mlpclassifier__alpha": [1e-4, 100]}
        search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2, n_jobs=n_jobs)
        return search.fit(X, targets["multiclass"]).cv_results_["mean_test_score"]

    expected = search(neural_network.MLPClassifier(**QUICK), 1)
    assert_allclose(search(MLPClassifier(**QUICK), -1), expected)


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_calibration(X, targets, loss):
    calibrated = CalibratedClassifierCV(MLPClassifier(**QUICK, loss=loss), cv=2)
    assert calibrated.fit(X, targets["binary"]).score(X, targets["binary"]) > 0.9


def test_inspection_finds_the_one_feature_that_matters(X, targets):
    model = MLPRegressor(**QUICK, batch_size=50).fit(X, targets["regression"])
    found = permutation_importance(model, X, targets["regression"], random_state=0)
    assert_allclose(found.importances_mean, [2, 0, 0], atol=0.3)
    dependence = partial_dependence(model, X, [0], grid_resolution=5)
    assert_allclose(dependence["average"][0], 2 * dependence["grid_values"][0], atol=0.2)


def test_metadata_routing(X, targets, flat):
    y, scaled = targets["regression"], StandardScaler().fit_transform(X)
    metadata = {"sample_weight": np.exp(X[:, 1]), "y_val": y[:30]}
    with sklearn.config_context(enable_metadata_routing=True):
        model = MLPRegressor(**QUICK).set_fit_request(sample_weight=True, X_val=True, y_val=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        make_pipeline(scaler, model, transform_input=["X_val"]).fit(X, y, X_val=X[:30], **metadata)
    direct = MLPRegressor(**QUICK).fit(scaled, y, X_val=scaled[:30], **metadata)
    assert_allclose(flat(model), flat(direct))
    assert_allclose(model.validation_scores_, direct.validation_scores_)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames_and_their_names(X, targets, flat, library):
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    y = np.array(["no", "yes"])[targets["binary"]]
    arguments = QUICK | {"early_stopping": True, "stopping_metric": "roc_auc"}
    model = MLPClassifier(**arguments).fit(frame, library.Series(y))
    plain = MLPClassifier(**arguments).fit(X, y)
    assert_allclose(flat(model), flat(plain))
    assert_array_equal(model.predict(frame), plain.predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a", "c"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_threads_fit_apart_and_predict_together(X, targets, flat):
    def fit(_):
        return MLPClassifier(**QUICK).fit(X, targets["multiclass"])

    expected = fit(0).predict_proba(X)
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(fit, range(4)))
        answers = list(pool.map(models[0].predict_proba, [X[:rows] for rows in range(1, 201)]))
    for model in models:
        assert_array_equal(flat(model), flat(models[0]))
    for answer in answers:
        assert_allclose(answer, expected[: len(answer)])


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_carries_on(X, targets):
    y = targets["regression"]
    model = MLPRegressor(hidden_layer_sizes=(300, 300), random_state=0).partial_fit(X, y)
    model.predict(X)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(
        target=lambda: results.put(model.partial_fit(X, y).predict(X)), daemon=True
    )
    child.start()
    assert_array_equal(results.get(timeout=60), model.partial_fit(X, y).predict(X))
    child.join()


@pytest.mark.parametrize("form", ["uint8", "float32", "strided", "memmap", "sparse"])
def test_fit_never_copies_the_rows(form, tmp_path):
    X = np.random.default_rng(0).integers(0, 2, (20_000, 1000), np.uint8)
    if form == "float32":
        X = X[:5000].astype(np.float32)
    elif form == "strided":
        X = X[::-1, ::-1]
    elif form == "memmap":
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif form == "sparse":
        X = sparse.eye_array(20_000, format="csr")
    y = np.arange(X.shape[0]) % 3
    model = MLPClassifier((2,), max_iter=1, early_stopping=True, random_state=0)
    model.fit(X[:100], y[:100])  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000  # Half of the smallest X.
