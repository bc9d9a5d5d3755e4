"""The arguments and methods that scikit-learn's MLP lacks."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

from ranvier import Activation, Loss, MLPClassifier, MLPRegressor, PrecisionWarning
from ranvier.formulas import exp, log1p, maximum, where

QUICK = {"hidden_layer_sizes": (8,), "learning_rate_init": 0.03, "random_state": 0, "max_iter": 40}
STILL = QUICK | {"learning_rate_init": 1e-300, "max_iter": 1, "alpha": 0}
"""Leaves the first weights as they are, so that `loss_` is the loss of the predictions."""


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize(
    "loss", ["log_loss", "focal", "squared_error", "hinge", "squared_hinge", "crammer_singer"]
)
def test_every_classification_loss_learns(X, targets, task, loss):
    model = MLPClassifier(**QUICK, loss=loss, batch_size=50)
    margins = "hinge" in loss or loss == "crammer_singer"
    for _ in ("before fit", "after fit"):
        assert hasattr(model, "decision_function") == margins
        assert hasattr(model, "predict_proba") == hasattr(model, "predict_log_proba") != margins
        model.fit(X, targets[task])
    assert model.score(X, targets[task]) > 0.9
    scores = model.decision_function(X) if margins else model.predict_proba(X) - 0.5
    chosen = scores > 0 if scores.ndim == 1 or task == "multilabel" else scores.argmax(axis=1)
    assert_array_equal(chosen, model.predict(X))


def test_classification_losses_have_their_known_values(X, targets):
    y = targets["multiclass"]
    hot = np.eye(3)[y]

    def fitted(**arguments):
        return MLPClassifier(**STILL, **arguments).fit(X, y)

    z, p = fitted(loss="hinge").decision_function(X), fitted().predict_proba(X)
    right = p[hot == 1]
    assert fitted(loss="crammer_singer").loss_ == pytest.approx(metrics.hinge_loss(y, z))
    smoothed = -np.sum((0.7 * hot + 0.1) * np.log(p)) / 200
    assert fitted(label_smoothing=0.3).loss_ == pytest.approx(smoothed)
    focal = -np.mean((1 - right) ** 3 * np.log(right))
    assert fitted(loss="focal", focal_gamma=3).loss_ == pytest.approx(focal)
    classic, a = fitted(loss="squared_error", output_activation="logistic"), 1 / (1 + np.exp(-z))
    assert classic.loss_ == pytest.approx(np.sum((a - hot) ** 2) / 400)
    assert_allclose(classic.predict_proba(X), a / a.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("output", ["softmax", "identity", "tanh"])
def test_other_outputs_for_two_classes(X, targets, output):
    model = MLPClassifier(**QUICK, loss="squared_error", output_activation=output)
    assert model.fit(X, targets["binary"]).score(X, targets["binary"]) > 0.9
    if output == "softmax":
        assert model.n_outputs_ == model.predict_proba(X).shape[1] == 2
    else:
        assert_array_equal(model.decision_function(X) > 0, model.predict(X))


def test_regression_losses_have_their_known_values(X, targets):
    y = targets["multioutput"]
    p = MLPRegressor(**STILL).fit(X, y).predict(X)
    error = abs(p - y)
    for arguments, expected in [
        ({"loss": "absolute_error"}, metrics.mean_absolute_error(y, p)),
        ({"loss": "quantile", "quantile": 0.8}, metrics.mean_pinball_loss(y, p, alpha=0.8)),
        ({"loss": "huber", "huber_delta": 2}, np.where(error < 2, error**2 / 2, 2 * error - 2)),
    ]:
        assert MLPRegressor(**STILL, **arguments).fit(X, y).loss_ == pytest.approx(
            np.mean(expected)
        )


@pytest.mark.parametrize("shape", [(1000,), (1000, 2)])
def test_several_quantiles_cover_their_shares(shape):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 1))
    y = (X * [2, -2] + random.normal(size=(1000, 2)))[:, : len(shape)].reshape(shape)
    levels = (0.1, 0.5, 0.9)
    model = MLPRegressor("quantile", quantile=levels, **QUICK, early_stopping=True).fit(X, y)
    prediction = model.predict(X)
    assert prediction.shape == (*shape, 3)
    coverage = np.mean(y[..., None] < prediction, axis=0)
    assert_allclose(coverage, np.broadcast_to(levels, coverage.shape), atol=0.06)
    assert 0.4 < model.score(X, y) < 0.7


@pytest.mark.parametrize("solver", ["sgd", "adam", "adamw", "adagrad", "rmsprop"])
@pytest.mark.parametrize(("batch_size", "epochs"), [("full", 100), (20, 20), (1, 3)])
def test_every_solver_learns_at_every_batch_size(X, targets, solver, batch_size, epochs):
    rate = 0.1 if solver == "adagrad" else 0.01
    model = MLPRegressor(**QUICK, solver=solver, batch_size=batch_size)
    model.set_params(max_iter=epochs, learning_rate_init=rate)
    assert model.fit(X, targets["regression"]).score(X, targets["regression"]) > 0.9


def test_adamw_shrinks_weights_apart_from_the_gradient(X, targets):
    def one_step(**arguments):
        return MLPRegressor(**QUICK | {"max_iter": 1} | arguments).fit(X, targets["regression"])

    start, adam = one_step(learning_rate_init=1e-300), one_step()
    adamw = one_step(solver="adamw", weight_decay=0.5)
    assert_allclose(adam.coefs_[0] - adamw.coefs_[0], 0.03 * 0.5 * start.coefs_[0])
    assert_allclose(adam.intercepts_[0], adamw.intercepts_[0])


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize(
    ("schedule", "shares"), [("harmonic", [1, 1 / 2, 1 / 3]), ("cosine", [1, 0.75, 0.25])]
)
def test_schedules_restart_at_each_fit(X, targets, solver, schedule, shares):
    model = MLPRegressor(**QUICK | {"max_iter": 3}, solver=solver, learning_rate=schedule)
    model.set_params(warm_start=True).fit(X, targets["regression"]).fit(X, targets["regression"])
    assert_allclose(model.history_["learning_rate"], 0.03 * np.tile(shares, 2))


@pytest.mark.parametrize(
    ("init", "deviation"),
    [("glorot", (2 / 500) ** 0.5), ("he", 0.1), ("normal", 1), ("uniform", 3**-0.5)],
)
def test_initial_weights_have_their_spread(init, deviation):
    model = MLPRegressor(**STILL | {"hidden_layer_sizes": 300}, init=init, init_scale=0.5)
    model.fit(np.eye(200), np.ones(200))
    assert model.coefs_[0].std() == pytest.approx(0.5 * deviation, rel=0.02)


def test_settings_for_each_layer(X, targets):
    model = MLPRegressor(**QUICK | {"hidden_layer_sizes": (6, 4)}, activation=["tanh", "relu"])
    model.set_params(fit_intercept=(True, False, True), dropout=(0.2, 0))
    model.fit(X, targets["regression"])
    assert [bias.any() for bias in model.intercepts_] == [True, False, True]
    first = np.tanh(X @ model.coefs_[0] + model.intercepts_[0])
    second = np.maximum(first @ model.coefs_[1], 0)
    assert_allclose(model.hidden_activations(X, 0), first, atol=1e-12)
    assert_allclose(model.hidden_activations(X), second, atol=1e-12)
    assert_allclose(model.predict(X), second @ model.coefs_[2][:, 0] + model.intercepts_[2])
    with pytest.raises(ValueError, match="2 hidden layers"):
        model.hidden_activations(X, 2)


def test_dropout_makes_training_harder(X, targets):
    plain, dropped = (
        MLPRegressor(**QUICK, dropout=p).fit(X, targets["regression"]) for p in (0, 0.5)
    )
    assert dropped.loss_ > 3 * plain.loss_


@pytest.mark.parametrize(("features", "width"), [(2, 16), (40, 60), (900, 1024)])
def test_automatic_width(features, width):
    model = MLPRegressor(hidden_layer_sizes="auto", max_iter=1).fit(np.eye(2, features), [0, 1])
    assert model.coefs_[0].shape == (features, width)


@pytest.mark.parametrize(
    ("dtype", "precision", "expected"),
    [
        *((dtype, "auto", "float32") for dtype in ("bool", "uint8", "int16", "float16")),
        *((dtype, "auto", "float64") for dtype in ("int32", "longdouble", ">f8", "object")),
        ("float64", "float32", "float32"),
        ("float64", "bfloat16", "float32"),
        ("uint8", "float64", "float64"),
    ],
)
def test_precision(X, targets, dtype, precision, expected):
    warnings.simplefilter("ignore", PrecisionWarning)  # Whether it comes depends on the processor.
    X = abs(X).astype(dtype)
    model = MLPRegressor(**STILL, precision=precision).fit(X, targets["regression"])
    assert model.coefs_[0].dtype == model.predict(X).dtype == expected


@pytest.mark.parametrize("class_weight", ["balanced", {2: 5.0}])
def test_class_weights_are_sample_weights(X, targets, flat, class_weight):
    y = np.digitize(X[:, 0], [-1, 1.5])
    by_class = MLPClassifier(**QUICK, class_weight=class_weight).fit(X, y)
    by_row = MLPClassifier(**QUICK).fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(flat(by_class), flat(by_row), atol=1e-9)


@pytest.mark.parametrize(
    ("task", "metric", "scorer"),
    [
        ("multiclass", "auto", "accuracy"),
        ("multilabel", "auto", "accuracy"),
        ("multioutput", "auto", "r2"),
        ("multiclass", "loss", "neg_log_loss"),
        ("binary", "loss", "neg_log_loss"),
        ("binary", "roc_auc", "roc_auc"),
        ("multioutput", metrics.get_scorer("neg_mean_squared_error"), "neg_mean_squared_error"),
    ],
)
def test_early_stopping_on_given_rows_keeps_the_best_score(X, targets, task, metric, scorer):
    y, weights = targets[task], np.arange(50.0)
    kind = MLPRegressor if task == "multioutput" else MLPClassifier
    model = kind(**QUICK, early_stopping=True, stopping_metric=metric)
    model.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:], sample_weight_val=weights)
    assert model.t_ == 150 * model.n_iter_
    expected = metrics.get_scorer(scorer)(model, X[150:], y[150:], sample_weight=weights)
    assert max(model.validation_scores_) == model.best_validation_score_ == pytest.approx(expected)


def test_given_rows_are_only_watched_without_early_stopping(X, targets, flat):
    y = targets["regression"]
    watched = MLPRegressor(**QUICK).fit(X, y, X_val=X[:20], y_val=-y[:20])
    assert_allclose(flat(watched), flat(MLPRegressor(**QUICK).fit(X, y)))
    assert watched.validation_scores_[-1] == pytest.approx(watched.score(X[:20], -y[:20]))


def test_held_out_rows_score_the_same_in_slices(X, targets, monkeypatch):
    model = MLPRegressor(**QUICK, early_stopping=True, validation_fraction=0.3)
    whole = model.fit(X, targets["regression"]).validation_scores_
    monkeypatch.setattr("ranvier.estimators.mlp.scoring.SLICE_VALUES", 20)
    assert_allclose(model.fit(X, targets["regression"]).validation_scores_, whole)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_callbacks_see_the_model_as_it_is_and_can_stop_it(X, targets, solver):
    y, epochs, scores = targets["regression"], [], []
    callbacks = [
        lambda model, epoch: epoch.number == 3,
        lambda model, epoch: (epochs.append(epoch), scores.append(model.score(X, y))),
    ]
    model = MLPRegressor(**QUICK, solver=solver, callbacks=callbacks).fit(X, y, X_val=X, y_val=y)
    assert model.n_iter_ == 3
    assert scores[0] < scores[1] < scores[2] == pytest.approx(model.score(X, y))
    assert_allclose(model.validation_scores_, scores)
    assert model.history_ == {
        name: [getattr(epoch, name) for epoch in epochs]
        for name in ("loss", "learning_rate", "seconds", "validation_score")
    }


@pytest.mark.parametrize("in_place", [True, False])
def test_a_callbacks_edits_are_trained_on(X, targets, in_place):
    def edit(model, epoch):
        if epoch.number == 1 and in_place:
            model.coefs_[0][:] = 7
        elif epoch.number == 1:
            model.coefs_[0] = np.full((3, 8), 7)

    model = MLPRegressor(**QUICK | {"max_iter": 2}, callbacks=edit).fit(X, targets["regression"])
    assert 0 < abs(model.coefs_[0] - 7).max() < 0.1


def test_verbose_prints_a_line_an_epoch_off_a_terminal(X, targets, capsys):
    model = MLPRegressor(**QUICK, verbose=True).fit(X, targets["regression"])
    lines = [f"Iteration {i}, loss = {loss:.8f}" for i, loss in enumerate(model.loss_curve_, 1)]
    assert capsys.readouterr().out.splitlines() == lines


@pytest.mark.parametrize(
    ("task", "arguments", "method", "output", "column"),
    [
        ("binary", {}, "predict_proba", None, 1),
        ("binary", {}, "predict_proba", 0, 0),
        ("multiclass", {}, "predict_proba", None, "predicted"),
        ("multiclass", {"output_activation": "logistic"}, "predict_proba", 2, 2),
        ("multiclass", {"loss": "hinge"}, "decision_function", np.arange(200) % 3, "each"),
        ("multilabel", {}, "predict_proba", 1, 1),
        ("counts", {"loss": "poisson"}, "predict", None, 0),
        ("multioutput", {}, "predict", 1, 1),
    ],
)
def test_input_gradients_match_finite_differences(
    X, targets, task, arguments, method, output, column
):
    kind = MLPRegressor if method == "predict" else MLPClassifier
    model = kind(**QUICK, activation="tanh", **arguments).fit(X, targets[task])
    column = {"predicted": model.predict(X), "each": output}.get(column, column)

    def value(rows):
        return getattr(model, method)(rows).reshape(200, -1)[np.arange(200), column]

    expected = [(value(X + step) - value(X - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert_allclose(model.input_gradients(X, output), np.transpose(expected), atol=1e-6)


@pytest.mark.parametrize("output", [None, -1, 2, 0.5, [0, 1]])
def test_input_gradients_need_an_output_that_exists(X, targets, output):
    model = MLPRegressor(**STILL).fit(X, targets["multioutput"])
    with pytest.raises(ValueError, match="output must be an index from 0 to 1"):
        model.input_gradients(X, output)


def test_a_users_formulas_train_like_ours_and_pickle_without_their_code(X, targets, flat):
    activation = Activation(lambda z: maximum(z, 0), lambda z, a: where(z > 0, 1, 0))
    loss = Loss(
        lambda z, y: log1p(exp(z)) - y * z, lambda z, y: 1 / (1 + exp(-z)) - y, output="logistic"
    )
    own = MLPClassifier(**QUICK, activation=activation, loss=loss).fit(X, targets["binary"])
    built_in = MLPClassifier(**QUICK).fit(X, targets["binary"])
    assert_allclose(flat(own), flat(built_in), atol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(own)).predict_proba(X), built_in.predict_proba(X))
