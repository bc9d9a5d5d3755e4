"""Faults of scikit-learn's MLP and its peers, each with the right behaviour."""

import _thread
import pickle
import threading

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from ranvier import MLPClassifier, MLPRegressor
from ranvier.engines.reference import ReferenceEngine

QUICK = {"hidden_layer_sizes": (8,), "learning_rate_init": 0.03, "random_state": 0, "max_iter": 20}
DIVERGING = {"solver": "sgd", "learning_rate_init": 1, "activation": "identity", "random_state": 0}


def test_string_labels_with_early_stopping(X, targets):
    y = np.array(["low", "middle", "high"], object)[targets["multiclass"]]
    model = MLPClassifier(**QUICK, early_stopping=True, batch_size=10).fit(X, y)
    assert np.mean(model.predict(X) == y) > 0.85


def test_partial_fit_carries_on_after_early_stopping(X, targets):
    y = targets["regression"]
    model = MLPRegressor(**QUICK, early_stopping=True).fit(X, y)
    epochs = model.n_iter_
    model.set_params(early_stopping=False).partial_fit(X, y)
    assert len(model.loss_curve_) == epochs + 1
    assert model.best_loss_ == model.loss_


def test_warm_start_can_turn_early_stopping_on(X, targets):
    y = targets["regression"]
    model = MLPRegressor(**QUICK, warm_start=True).fit(X, y)
    before = model.score(X, y)
    model.set_params(early_stopping=True).fit(X, y)
    assert len(model.validation_scores_) == model.n_iter_
    assert model.score(X, y) > before


def test_partial_fit_takes_any_subset_of_the_classes_under_warm_start(X, targets):
    y = targets["multiclass"]
    model = MLPClassifier(**QUICK, warm_start=True).partial_fit(X, y, classes=[0, 1, 2])
    assert model.partial_fit(X[:1], y[:1]).t_ == 201


@pytest.mark.parametrize("arguments", [{}, {"solver": "sgd", "dropout": 0.2}], ids=str)
def test_a_pickled_model_trains_on_as_if_never_saved(X, targets, flat, arguments):
    y = targets["binary"]
    model = MLPClassifier(**QUICK, **arguments, batch_size=16).fit(X, y).partial_fit(X, y)
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(flat(restored.partial_fit(X, y)), flat(model.partial_fit(X, y)))


@pytest.mark.parametrize(
    "arguments", [{}, {"dropout": 0.3}, {"solver": "sgd", "learning_rate": "harmonic"}], ids=str
)
def test_five_partial_fits_are_a_fit_of_five_epochs(X, targets, flat, arguments):
    y = targets["regression"]
    arguments = QUICK | arguments | {"max_iter": 5, "shuffle": False, "batch_size": 32}
    stepped = MLPRegressor(**arguments)
    for _ in range(5):
        stepped.partial_fit(X, y)
    assert_allclose(flat(stepped), flat(MLPRegressor(**arguments).fit(X, y)), rtol=1e-12)


@pytest.fixture
def seen(monkeypatch):
    """The order of each epoch, and the threads that each trainer was allowed."""
    seen = {"orders": [], "threads": []}

    class Watched(ReferenceEngine):
        def trainer(self, state, step_config):
            trainer = super().trainer(state, step_config)
            train = trainer.train

            def watched(examples, order, rate):
                seen["orders"].append(tuple(order))
                return train(examples, order, rate)

            trainer.train = watched
            return trainer

    def choose(name, threads):
        seen["threads"].append(threads)
        return Watched()

    monkeypatch.setattr("ranvier.estimators.mlp.base.choose_engine", choose)
    return seen


def test_each_call_draws_a_new_order(X, targets, seen):
    model = MLPRegressor(**QUICK | {"max_iter": 1}, warm_start=True)
    for _ in range(3):
        model.partial_fit(X, targets["regression"]).fit(X, targets["regression"])
    assert len(set(seen["orders"])) == 6


def test_a_warm_start_holds_out_the_same_rows(X, targets, seen):
    model = MLPRegressor(**QUICK | {"max_iter": 1}, warm_start=True, early_stopping=True)
    model.fit(X, targets["regression"]).fit(X, targets["regression"])
    first, second = seen["orders"]
    assert first != second
    assert sorted(first) == sorted(second)


def test_a_fitted_model_keeps_nothing_for_each_row(X, targets):
    def size(copies):
        rows, y = np.tile(X, (copies, 1)), np.tile(targets["binary"], copies)
        model = MLPClassifier(**QUICK | {"max_iter": 2}, early_stopping=True)
        return len(pickle.dumps(model.fit(rows, y, np.ones(len(y)))))

    assert size(200) - size(20) < 50  # From 256 rows on, there are as many average rows as ever.


def test_divergence_stops_at_once_with_an_error(X, targets):
    losses = []
    model = MLPRegressor(**DIVERGING, callbacks=lambda model, epoch: losses.append(epoch.loss))
    with pytest.raises(ValueError, match=r"non-finite parameter weights.*diverged") as error:
        model.fit(100 * X, targets["regression"])
    assert np.isfinite(losses).all()
    assert f"at iteration {len(losses) + 1}." in str(error.value)
    assert not hasattr(model, "coefs_")


@pytest.mark.parametrize("metric", ["auto", "loss", "neg_mean_absolute_error"])
@pytest.mark.parametrize("batch_size", ["auto", 2])
def test_divergence_under_early_stopping_restores_the_best(X, targets, flat, metric, batch_size):
    model = MLPRegressor(
        **DIVERGING, early_stopping=True, stopping_metric=metric, batch_size=batch_size
    )
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model.fit(100 * X, targets["regression"])
    assert np.isnan(model.validation_scores_[-1])
    assert np.isfinite(model.loss_curve_[:-1]).all()
    assert np.isfinite(flat(model)).all()
    model.set_params(early_stopping=False, learning_rate_init=1e-200, batch_size="auto")
    assert np.isfinite(model.partial_fit(X, targets["regression"]).loss_)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_rows_of_weight_zero_count_as_absent(X, targets, flat, early_stopping):
    y, kept = targets["binary"], np.arange(200) % 2 == 0
    arguments = QUICK | {"batch_size": 2, "max_iter": 2, "early_stopping": early_stopping}
    weighted = MLPClassifier(**arguments).fit(X, y, sample_weight=kept)
    assert_allclose(flat(weighted), flat(MLPClassifier(**arguments).fit(X[kept], y[kept])))


@pytest.mark.parametrize("incremental", [False, True])
def test_weights_take_effect_a_row_at_a_time(incremental):
    X, y = np.zeros((200, 1)), np.arange(200) % 2
    weights = np.where(y, 100.0, 1.0)
    model = MLPClassifier((), solver="sgd", momentum=0, batch_size=1, shuffle=False, random_state=0)
    model.set_params(learning_rate_init=0.5, max_iter=3)
    if incremental:
        for i in 3 * list(range(200)):
            model.partial_fit(X[[i]], y[[i]], weights[[i]], classes=[0, 1])
    else:
        model.fit(X, y, weights)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(100 / 101, abs=0.003)


def test_the_scale_of_the_weights_matters_only_to_the_penalty(X, targets, flat):
    y, weights = targets["regression"], np.exp(X[:, 1])
    one = MLPRegressor(**QUICK, batch_size=7, alpha=0.1).fit(X, y, weights)
    other = MLPRegressor(**QUICK, batch_size=7, alpha=0.8).fit(X, y, 8 * weights)
    assert_allclose(flat(one), flat(other))


def test_poisson_loss_refuses_negative_targets(X, targets):
    with pytest.raises(ValueError, match=r"poisson.*negative"):
        MLPRegressor(loss="poisson").fit(X, targets["regression"])


def test_long_adam_runs_leave_no_subnormal_numbers():
    """They are what slows later epochs on images, whose blank pixels give no gradient."""
    X = np.random.default_rng(0).random((400, 20), np.float32)
    X[:, :10] = 0
    model = MLPClassifier((8,), batch_size=2, max_iter=30, n_iter_no_change=np.inf, random_state=0)
    state = model.fit(X, X[:, 10] > 0.5).model_.state.state
    for numbers in (state.parameters, *state.moments):
        sizes = abs(numbers.flat)
        assert not np.any((sizes > 0) & (sizes < np.finfo(np.float32).tiny))


def test_threads_keep_within_the_limits_around_them(X, targets, seen, monkeypatch):
    def fit(**arguments):
        MLPRegressor(**QUICK | {"max_iter": 1}, **arguments).fit(X, targets["regression"])

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    fit()
    fit(n_jobs=1)
    joblib.Parallel(2, backend="threading")([joblib.delayed(fit)()])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    fit(n_jobs=-1)
    assert seen["threads"] == [joblib.cpu_count(), 1, 1, 1]


@pytest.mark.parametrize("arguments", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
def test_ctrl_c_reaches_the_caller_and_leaves_a_usable_model(X, targets, arguments):
    def press_soon(model, epoch):
        if epoch.number == 10:
            presser.start()
            presser.join()

    presser = threading.Thread(target=_thread.interrupt_main)
    endless = {"max_iter": 10**9, "n_iter_no_change": np.inf, "tol": 0, "batch_size": 20}
    model = MLPClassifier(**QUICK | endless | arguments, callbacks=press_soon)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, targets["binary"])
    assert model.n_iter_ == len(model.loss_curve_) == 10
    assert model.score(X, targets["binary"]) > 0.9


def test_ctrl_c_in_the_midst_of_training(X, targets):
    y = targets["binary"]
    model = MLPClassifier(**QUICK, warm_start=True).fit(X, y)
    model.set_params(max_iter=10**9, n_iter_no_change=np.inf)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.partial_fit(X, y).score(X, y) > 0.9


def test_seed_zero_is_a_seed_and_leaves_numpy_alone(X, targets, flat):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    arguments = QUICK | {"dropout": 0.1, "early_stopping": True}
    one, other = (MLPClassifier(**arguments).fit(X, targets["binary"]) for _ in range(2))
    assert_array_equal(flat(one), flat(other))
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(
    ("task", "output"),
    [
        ("binary", "auto"),
        ("multiclass", "auto"),
        ("multilabel", "auto"),
        ("multiclass", "logistic"),
    ],
)
def test_huge_logits_give_finite_losses_and_probabilities(X, targets, task, output):
    model = MLPClassifier(**QUICK, output_activation=output).fit(X, targets[task])
    model.coefs_[-1] *= -1e4
    model.intercepts_[-1] -= 1e4
    p, log_p = model.predict_proba(X), model.predict_log_proba(X)
    assert np.isfinite(log_p).all()
    assert log_p.min() < -1000
    assert_allclose(np.exp(log_p), p, atol=1e-12)
    assert task == "multilabel" or np.allclose(p.sum(axis=1), 1)
    assert 1000 < model.partial_fit(X, targets[task]).loss_ < np.inf


def test_one_class_has_one_column_of_probabilities(X):
    model = MLPClassifier(**QUICK).fit(X, ["only"] * 200)
    assert_array_equal(model.predict_proba(X), np.ones((200, 1)))
    assert set(model.predict(X)) == {"only"}


def test_a_class_too_small_to_split_is_named_by_its_label():
    with pytest.raises(ValueError, match=r"only 1 member.*\['rare'\]"):
        MLPClassifier(early_stopping=True).fit(np.eye(4), ["usual"] * 3 + ["rare"])


def test_changed_arguments_reach_the_next_partial_fit(X, targets, flat):
    y = targets["regression"]
    model = MLPRegressor(**QUICK).partial_fit(X, y)
    before = flat(model)
    model.set_params(learning_rate_init=1e-12).partial_fit(X, y)
    assert_allclose(flat(model), before, atol=1e-10)
    model.set_params(solver="sgd", learning_rate_init=0.1, max_gradient_norm=1e-3, momentum=0)
    assert np.linalg.norm(flat(model.partial_fit(X, y)) - before) == pytest.approx(1e-4, rel=1e-4)
    model.set_params(fit_intercept=False, precision="float32").partial_fit(X, y)
    assert model.coefs_[0].dtype == np.float32
    assert not any(bias.any() for bias in model.intercepts_)


def test_changed_arguments_leave_predictions_alone_until_the_next_fit(X, targets):
    model = MLPRegressor(**QUICK).fit(X, targets["regression"])
    before = model.predict(X)
    assert_array_equal(model.set_params(activation="tanh").predict(X), before)


def test_a_warm_start_on_new_targets_forgets_the_old_best(X, targets):
    y = targets["regression"]
    arguments = QUICK | {"max_iter": 300, "warm_start": True, "early_stopping": True}
    model = MLPRegressor(**arguments).fit(X, y)
    assert model.fit(X, X[:, 2] - y).score(X, X[:, 2] - y) > 0.9


def test_lbfgs_gets_a_value_that_matches_its_gradient(X, targets):
    y = targets["multioutput"] + np.sin(7 * X[:, 1:])
    model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=50, tol=1e-10, random_state=0)
    centred = X - X.mean(axis=0)
    ridge = np.linalg.solve(centred.T @ centred + 50 * np.eye(3), centred.T @ y)
    assert_allclose(model.fit(X, y).coefs_[0], ridge, atol=1e-4)


def test_lbfgs_honours_early_stopping(X, targets):
    arguments = QUICK | {"solver": "lbfgs", "max_iter": 500, "n_iter_no_change": 2, "tol": 1e-9}
    model = MLPClassifier(**arguments, early_stopping=True).fit(X, targets["binary"])
    assert np.argmax(model.validation_scores_) <= model.n_iter_ - 4 < 10
