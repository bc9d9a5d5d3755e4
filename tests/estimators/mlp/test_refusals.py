"""Bad arguments and arrays get an error that names them, and leave a fitted model as it was."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ranvier import MLPClassifier, MLPRegressor
from ranvier.formulas.losses import LOSSES

QUICK = {"hidden_layer_sizes": (4,), "max_iter": 2, "random_state": 0}


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("value", ["nonsense", np.nan, -1.5, [[1]], np.ones((2, 2)), 1j], ids=repr)
def test_every_argument_is_checked(X, targets, kind, value):
    allowed = {"'nonsense'": {"checkpoint", "pos_label"}, "-1.5": {"pos_label"}}
    for name in kind().get_params().keys() - allowed.get(repr(value), set()):
        with pytest.raises(ValueError, match=f"The '{name}' parameter of {kind.__name__} must be"):
            kind(**{name: value}).fit(X, targets["binary"])


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (MLPClassifier, {"hidden_layer_sizes": (3, 0)}),
        (MLPClassifier, {"activation": ("relu", "tanh")}),
        (MLPClassifier, {"dropout": (0.1, 0.1)}),
        (MLPClassifier, {"dropout": 0.1, "hidden_layer_sizes": ()}),
        (MLPClassifier, {"dropout": 0.1, "solver": "lbfgs"}),
        (MLPClassifier, {"fit_intercept": (True,)}),
        (MLPClassifier, {"max_gradient_norm": 1, "solver": "lbfgs"}),
        (MLPClassifier, {"learning_rate": "cosine", "solver": "lbfgs"}),
        (MLPClassifier, {"learning_rate": "adaptive", "solver": "rmsprop"}),
        (MLPClassifier, {"weight_decay": 0.1}),
        (MLPClassifier, {"rho": 0.5}),
        (MLPClassifier, {"stopping_metric": "loss"}),
        (MLPClassifier, {"label_smoothing": 0.1, "loss": "hinge"}),
        (MLPClassifier, {"focal_gamma": 1}),
        (MLPClassifier, {"output_activation": "tanh"}),
        (MLPClassifier, {"output_activation": "softmax", "loss": "hinge"}),
        (MLPClassifier, {"class_weight": {"cat": 2}}),
        (MLPClassifier, {"class_weight": {0: 0, 1: 0}}),
        (MLPClassifier, {"validation_fraction": 0, "early_stopping": True}),
        (MLPClassifier, {"validation_fraction": 0.999, "early_stopping": True}),
        (MLPRegressor, {"huber_delta": 2}),
        (MLPRegressor, {"loss": LOSSES["huber"].with_settings(delta=(1, 2))}),
        (MLPRegressor, {"quantile": (0.1, 0.9)}),
        (MLPRegressor, {"quantile": (), "loss": "quantile"}),
        (MLPRegressor, {"hidden_layer_sizes": (10**7, 10**7)}),
    ],
    ids=str,
)
def test_settings_that_cannot_take_effect(X, targets, kind, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        kind(**arguments).fit(X, targets["binary"])


@pytest.mark.parametrize(
    "arguments",
    [{"learning_rate": "cosine"}, {"class_weight": "balanced"}, {"early_stopping": True}],
    ids=str,
)
def test_settings_that_partial_fit_cannot_honour(X, targets, arguments):
    with pytest.raises(ValueError, match=f"partial_fit does not support {next(iter(arguments))}"):
        MLPClassifier(**arguments).partial_fit(X, targets["binary"], classes=[0, 1])


@pytest.mark.parametrize(
    "arguments", [{"class_weight": "balanced"}, {"output_activation": "softmax"}]
)
def test_settings_that_need_one_class_a_row(X, targets, arguments):
    with pytest.raises(ValueError, match="multilabel"):
        MLPClassifier(**arguments).fit(X, targets["multilabel"])


def fail(model, epoch):
    raise ValueError("from a callback")


ROWS, LABELS = np.arange(24.0).reshape(8, 3), np.arange(8) % 2
BAD_CALLS = {
    "X contains NaN": {"X": ROWS * np.nan},
    "X contains inf": {"X": sparse.csr_array(ROWS + np.inf)},
    "Expected 2D": {"X": ROWS[:, 0]},
    "0 sample": {"X": ROWS[:0]},
    "convert string": {"X": np.full((8, 3), "word")},
    "inconsistent numbers of samples": {"y": LABELS[1:]},
    "y contains NaN": {"y": LABELS * np.nan},
    "label type: continuous|classes not in": {"y": LABELS + 0.5},
    "all whole numbers or all strings|classes not in": {"y": np.array([1, "a"] * 4, object)},
    "only 0 and 1|y has 3 columns": {"y": ROWS},
    "sample_weight must have the shape": {"sample_weight": [1, 2]},
    "Negative values in sample_weight": {"sample_weight": -LABELS},
    "weight is zero": {"sample_weight": 0},
    "'alpha' parameter": {"arguments": {"alpha": -1}},
    "from a callback": {"arguments": {"callbacks": fail}},
    "diverged": {"arguments": {"solver": "sgd", "learning_rate_init": 1e300, "batch_size": 1}},
    "non-finite": {"arguments": {"learning_rate_init": 1e300, "batch_size": 1}},
}


@pytest.mark.parametrize("how", ["fit", "warm_start", "partial_fit"])
@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_failed_call_changes_nothing(X, targets, flat, how, message):
    y = targets["binary"]
    model = MLPClassifier(**QUICK, warm_start=how == "warm_start").fit(X, y).partial_fit(X, y)
    untouched, views = pickle.loads(pickle.dumps(model)), list(model.coefs_)
    call = {"X": ROWS, "y": LABELS} | BAD_CALLS[message]
    model.set_params(**call.pop("arguments", {}))
    with pytest.raises(ValueError, match=message):
        (model.partial_fit if how == "partial_fit" else model.fit)(**call)
    model.set_params(**untouched.get_params())
    assert all(view is coef for view, coef in zip(views, model.coefs_, strict=True))
    assert model.history_ == untouched.history_
    assert_array_equal(model.predict_proba(X), untouched.predict_proba(X))
    assert_array_equal(flat(model.partial_fit(X, y)), flat(untouched.partial_fit(X, y)))


def test_a_failed_fit_keeps_the_old_features_and_classes(X, targets):
    model = MLPClassifier(**QUICK).fit(pd.DataFrame(X, columns=list("abc")), targets["binary"])
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :2], targets["multiclass"], sample_weight=[1])
    assert model.n_features_in_ == 3
    assert list(model.feature_names_in_) == list("abc")
    assert list(model.classes_) == [0, 1]


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"X_val": ROWS}, "requires y_val"),
        ({"y_val": LABELS}, "need X_val"),
        ({"X_val": ROWS[:, :2], "y_val": LABELS}, "X_val.*2 features"),
        ({"X_val": ROWS * np.nan, "y_val": LABELS}, "X_val.*NaN"),
        ({"X_val": ROWS, "y_val": LABELS + 1}, "y_val.*classes not in"),
    ],
)
def test_bad_validation_rows(validation, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(**QUICK).fit(ROWS, LABELS, **validation)


def test_training_cannot_carry_on_in_another_shape(X, targets):
    model = MLPRegressor(**QUICK, warm_start=True).fit(X, targets["regression"])
    with pytest.raises(ValueError, match="y has 2 columns"):
        model.fit(X, targets["multioutput"])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.partial_fit(X[:, :2], targets["regression"])
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        model.set_params(hidden_layer_sizes=5).fit(X, targets["regression"])


@pytest.mark.parametrize("method", ["predict", "hidden_activations", "input_gradients"])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "inf"), (1e99, "large")])
def test_rows_to_predict_must_be_finite(X, targets, method, value, message):
    model = MLPRegressor(**QUICK, precision="float32").fit(X, targets["regression"])
    X[-1, -1] = value
    with pytest.raises(ValueError, match=f"Input X contains .*{message}"):
        getattr(model, method)(X)
