"""From the same seed, in float64, we learn what scikit-learn learns."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network

import ranvier

CLASSIFICATIONS = ["binary", "multiclass", "multilabel"]
TASKS = [*CLASSIFICATIONS, "regression", "multioutput", "counts"]


def pair(task, **arguments):
    name = "MLPClassifier" if task in CLASSIFICATIONS else "MLPRegressor"
    arguments = {"hidden_layer_sizes": (7, 5), "max_iter": 4, "random_state": 0} | arguments
    if task == "counts":
        arguments["loss"] = "poisson"
    return [getattr(package, name)(**arguments) for package in (ranvier, neural_network)]


@pytest.fixture
def agree(X, targets, flat):
    def check(task, X=X, sample_weight=None, **arguments):
        ours, theirs = (m.fit(X, targets[task], sample_weight) for m in pair(task, **arguments))
        assert_allclose(flat(ours), flat(theirs), rtol=0, atol=1e-8)
        for name in (name for name in vars(theirs) if name.endswith("_") and name[0] != "_"):
            mine, expected = getattr(ours, name), getattr(theirs, name)
            if expected is None or isinstance(expected, str):
                assert mine == expected, name
            elif name not in ("coefs_", "intercepts_"):
                assert_allclose(mine, expected, atol=1e-8, err_msg=name)
        for method in ("predict", "predict_proba"):
            if hasattr(theirs, method):
                expected = getattr(theirs, method)(X)
                assert_allclose(getattr(ours, method)(X), expected, atol=1e-8, strict=True)
        return ours

    return check


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_every_argument_has_its_place_and_default(name):
    ours, theirs = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(it, name)).parameters.values()
        ]
        for it in (ranvier, neural_network)
    )
    assert set(theirs) <= set(ours)
    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    assert [p for p in ours if p[1] == positional] == [p for p in theirs if p[1] == positional]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_solvers_and_activations(agree, task, solver, activation):
    agree(task, solver=solver, activation=activation, batch_size=32, alpha=0.1)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_every_kind_of_target_stops_at_the_same_epoch(agree, task, early_stopping):
    arguments = {"learning_rate_init": 0.02, "tol": 0.01, "n_iter_no_change": 2, "max_iter": 99}
    assert agree(task, early_stopping=early_stopping, batch_size=50, **arguments).n_iter_ < 99


@pytest.mark.parametrize(
    "arguments",
    [
        {"momentum": 0},
        {"nesterovs_momentum": False},
        {"learning_rate": "invscaling", "power_t": 0.3},
        {"learning_rate": "adaptive", "tol": 1, "n_iter_no_change": 1, "max_iter": 50},
        {"learning_rate": "adaptive", "solver": "adam", "tol": 1, "n_iter_no_change": 1},
        {"shuffle": False},
        {"batch_size": 1, "max_iter": 2},
        {"hidden_layer_sizes": (), "activation": "logistic"},
        {"hidden_layer_sizes": 3},
    ],
    ids=str,
)
def test_variants_of_sgd(agree, arguments):
    agree("multiclass", **{"solver": "sgd", "batch_size": 64} | arguments)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression", "counts"])
def test_lbfgs(agree, task):
    agree(task, solver="lbfgs", activation="tanh")


@pytest.mark.parametrize("task", ["multiclass", "multioutput"])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_sample_weights_on_a_full_batch(agree, X, task, early_stopping):
    agree(task, sample_weight=np.exp(X[:, 1]), alpha=0.5, early_stopping=early_stopping)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_sparse_rows(agree, X, kind):
    agree("multiclass", X=kind(np.maximum(X, 0)), batch_size=30, early_stopping=True)


def test_sparse_labels_are_predicted_as_sparse(X, targets):
    y = sparse.csr_matrix(targets["multilabel"])
    ours, theirs = (model.fit(X, y).predict(X) for model in pair("multilabel"))
    assert_array_equal(ours.toarray(), theirs.toarray())


def test_partial_fit_and_warm_start(X, targets, flat):
    y = targets["regression"]
    models = pair("regression", solver="sgd", learning_rate="invscaling", shuffle=False)
    for model in models:
        model.set_params(warm_start=True).fit(X, y).fit(X, y)
        model.partial_fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    ours, theirs = models
    assert_allclose(flat(ours), flat(theirs), atol=1e-8)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_)
    assert (ours.t_, ours.n_iter_) == (theirs.t_, theirs.n_iter_) == (1800, 1)


def test_no_seed_follows_numpys_global_generator(X, targets, flat):
    weights = []
    for model in pair("binary", random_state=None):
        np.random.seed(3)  # noqa: NPY002
        weights.append(flat(model.fit(X, targets["binary"])))
    assert_allclose(*weights, atol=1e-8)


@pytest.mark.parametrize("fitted", ["float32", "float64", "int64"])
@pytest.mark.parametrize("asked", ["float32", "float64", "int64", "uint8"])
def test_types_of_results(X, targets, fitted, asked):
    X = abs(X)
    ours, theirs = (m.fit(X.astype(fitted), targets["multiclass"]) for m in pair("multiclass"))
    assert ours.coefs_[0].dtype == theirs.coefs_[0].dtype
    expected = theirs.predict_proba(X.astype(asked))
    assert_allclose(ours.predict_proba(X.astype(asked)), expected, rtol=1e-4, strict=True)


@pytest.mark.parametrize(
    "labels",
    [["a", "b"], np.array(["a", "b"], object), [False, True], [2.0, 5.0], np.int8([-1, 1])],
)
def test_types_of_labels(X, targets, labels):
    y = np.asarray(labels)[targets["binary"]]
    ours, theirs = (model.fit(X, y) for model in pair("binary"))
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
