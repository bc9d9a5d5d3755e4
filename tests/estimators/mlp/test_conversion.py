"""`to_sklearn` and `from_sklearn`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network

import ranvier
from ranvier import Activation, MLPClassifier, MLPRegressor

QUICK = {"max_iter": 3, "random_state": 0}


@pytest.mark.parametrize("source", [ranvier, neural_network], ids=["to", "from"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "multioutput", "counts"])
def test_the_copy_predicts_the_same_and_trains_on(X, targets, flat, source, task):
    X, y = pd.DataFrame(X, columns=list("abc")), targets[task]
    name = "MLPRegressor" if task in ("multioutput", "counts") else "MLPClassifier"
    arguments = {"loss": "poisson"} if task == "counts" else {}
    original = getattr(source, name)(**QUICK, **arguments, activation="tanh").fit(X, y)
    if source is ranvier:
        copy = original.to_sklearn()
        assert type(copy) is getattr(neural_network, name)
    else:
        copy = getattr(ranvier, name).from_sklearn(original)
    assert_allclose(copy.predict(X), original.predict(X), atol=1e-12, strict=True)
    assert copy.loss_curve_ == original.loss_curve_
    before = flat(original)
    assert copy.partial_fit(X, y).loss_ < original.loss_
    assert_array_equal(flat(original), before)


@pytest.mark.parametrize("arguments", [{"solver": "lbfgs"}, {"early_stopping": True}], ids=str)
def test_a_round_trip(X, targets, arguments):
    y = np.array(["a", "b", "c"])[targets["multiclass"]]
    theirs = neural_network.MLPClassifier((5, 4), **QUICK, **arguments).fit(np.float32(X), y)
    back = MLPClassifier.from_sklearn(theirs).to_sklearn()
    assert back.get_params() == theirs.get_params()
    assert_array_equal(back.predict(X), theirs.predict(X))


def test_unfitted_models_carry_their_arguments():
    assert MLPRegressor(alpha=3, n_jobs=1).to_sklearn().alpha == 3
    assert MLPRegressor.from_sklearn(neural_network.MLPRegressor(alpha=3)).alpha == 3
    with pytest.raises(ValueError, match=r"cannot train with dropout=0.5"):
        MLPRegressor(dropout=0.5).to_sklearn()


@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(activation="gelu"),
        MLPClassifier(activation=Activation(lambda z: z, lambda z, a: 1, "relu")),
        MLPClassifier((3, 3), ("relu", "tanh")),
        MLPClassifier(loss="hinge"),
        MLPClassifier(output_activation="logistic"),
        MLPRegressor("quantile", quantile=(0.1, 0.9)),
    ],
    ids=repr,
)
def test_what_would_predict_differently_is_refused(X, targets, model):
    with pytest.raises(ValueError, match="scikit-learn's MLP"):
        model.set_params(**QUICK).fit(X, targets["multiclass"]).to_sklearn()


def test_what_would_only_train_differently_gets_a_warning(X, targets):
    model = MLPRegressor("huber", "auto", **QUICK, dropout=0.1, solver="adamw", batch_size="full")
    model.fit(X, targets["regression"])
    with pytest.warns(UserWarning, match="batch_size='full', dropout=0.1, loss='huber', solver="):
        copy = model.to_sklearn()
    assert_allclose(copy.predict(X), model.predict(X), atol=1e-12)
    assert copy.partial_fit(X, targets["regression"]).t_ == 800


def test_only_the_same_kind_of_estimator_is_taken():
    with pytest.raises(TypeError, match="scikit-learn's MLPClassifier"):
        MLPClassifier.from_sklearn(neural_network.MLPRegressor())
