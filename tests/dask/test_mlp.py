"""The cluster's MLP estimators, held to the ordinary ones and to scikit-learn's metrics."""

import copy
import os
import pickle
import re
import runpy
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from ranvier import Activation, MLPClassifier, MLPPipeline, MLPRegressor, load
from ranvier.dask import DaskMLPClassifier, DaskMLPRegressor, mlp
from ranvier.dask.local_sgd import LocalSGD
from ranvier.engines.codegen.target import host_targets

SMALL = {"hidden_layer_sizes": (16,), "random_state": 0, "max_iter": 3}
EXACT = SMALL | {"solver": "lbfgs", "alpha": 3.0, "max_iter": 4, "precision": "float64"}


def weights_of(model):
    return np.concatenate([each.ravel() for each in model.coefs_ + model.intercepts_])


def assert_alike(one, other):
    assert_allclose(weights_of(one), weights_of(other), rtol=1e-6, atol=1e-9)


def test_rows_sorted_by_label_learn_as_well_as_on_one_machine(client, digits, chunked):
    X, y, new_X, new_y = digits
    settings = {"max_iter": 20, "batch_size": 20, "random_state": 0}
    model = DaskMLPClassifier(**settings).fit(*chunked(X, y, rows=175))
    local = MLPClassifier(**settings).fit(X, y)
    assert (model.n_shards_, model.rate_factor_, model.t_) == (2, 2, local.t_)
    assert model.score(new_X, new_y) > local.score(new_X, new_y) - 0.015
    assert model.loss_ == pytest.approx(local.loss_, rel=0.25)


def test_the_example(client, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/cluster.py"))["main"](client)
    assert float(re.search(r"([\d.]+)% of 450 unseen", capsys.readouterr().out)[1]) > 95


def test_lbfgs_takes_the_steps_of_one_machine_from_awkward_chunks(client, digits):
    """Empty chunks, unknown sizes, split columns, and other chunks for y and for the weights."""
    X, y, _, _ = digits
    labels = np.array(list("abcdefghij"))[y]
    labels[701] = "only one"
    weights, kept = np.arange(1400) % 4.0, (np.arange(1400) >= 200) & (np.arange(1400) % 7 > 0)
    rows = da.from_array(X, ((200, 0, 700, 500), 40))
    rows = rows[da.from_array(kept, rows.chunks[:1])]
    assert np.isnan(rows.shape[0])
    settings = EXACT | {"class_weight": "balanced"}
    model = DaskMLPClassifier(**settings).fit(rows, da.from_array(labels[kept], 333), weights[kept])
    local = MLPClassifier(**settings).fit(X[kept], labels[kept], weights[kept])
    assert_alike(model, local)
    assert model.loss_curve_ == pytest.approx(local.loss_curve_)
    assert_array_equal(model.predict(rows).compute(), local.predict(X[kept]))


def test_frames_with_an_empty_partition_and_several_targets(client, digits):
    X, y, _, _ = digits
    table = pd.DataFrame(X[:, 20:24], columns=list("abcd")).assign(u=y, v=X[:, 40])
    frame = dd.from_pandas(table, 4)
    frame, table = frame[frame.u > 2], table[table.u > 2]
    model = DaskMLPRegressor(**EXACT).fit(frame[list("abcd")], frame[["u", "v"]])
    local = MLPRegressor(**EXACT).fit(table[list("abcd")], table[["u", "v"]])
    assert_alike(model, local)
    assert model.feature_names_in_.tolist() == list("abcd")
    predicted = model.predict(frame[list("abcd")]).compute()
    assert_allclose(predicted, local.predict(table[list("abcd")]), rtol=1e-5)
    score = model.score(frame[list("abcd")], frame[["u", "v"]], frame.u)
    assert score == pytest.approx(r2_score(table[["u", "v"]], predicted, sample_weight=table.u))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("badc")])


def test_full_batches_of_sparse_rows_are_plain_gradient_descent(client, digits, chunked):
    X, y, _, _ = digits
    labels = np.c_[y % 2, y > 4]
    own = Activation(lambda z: z / (1 + abs(z)), lambda z, a: (1 - abs(a)) ** 2)
    settings = EXACT | {"solver": "sgd", "batch_size": "full", "learning_rate_init": 0.3}
    settings |= {"learning_rate": "cosine", "activation": own}
    rows, targets = chunked(X, labels)
    model = DaskMLPClassifier(**settings).fit(rows.map_blocks(sparse.csr_matrix), targets)
    assert_alike(model, MLPClassifier(**settings).fit(X, labels))


def test_a_tree_of_many_shards_adds_up_right(client, digits, chunked):
    X, y, _, _ = digits
    model = DaskMLPClassifier(n_shards=6, **EXACT).fit(*chunked(X, y))
    assert model.n_shards_ == 6
    assert_alike(model, MLPClassifier(**EXACT).fit(X, y))


def test_rounds_and_calls_carry_the_whole_state(client, digits, chunked):
    """So few rows go to one worker, which unshuffled must match one machine to the bit."""
    X, y = digits[0][::8], digits[1][::8]
    settings = SMALL | {"shuffle": False, "batch_size": 16, "learning_rate": "harmonic"}
    model = DaskMLPClassifier(rows_per_round=50, **settings)
    local = MLPClassifier(**settings)
    for each, data in ((model, chunked(X, y, rows=60)), (local, (X, y))):
        each.partial_fit(*data, classes=range(12)).partial_fit(*data)
        each.set_params(learning_rate_init=0.01).partial_fit(*data)
    assert_array_equal(weights_of(model), weights_of(local))
    assert model.loss_curve_ == pytest.approx(local.loss_curve_)


def test_a_warm_start_resumes_and_a_failed_one_changes_nothing(client, digits, chunked):
    X, y, _, _ = digits
    model = DaskMLPClassifier(warm_start=True, dropout=0.1, **SMALL).fit(*chunked(X, y))
    model.fit(*chunked(X, y))
    assert model.loss_curve_ == sorted(model.loss_curve_, reverse=True)
    before = weights_of(model)
    with pytest.raises(ValueError, match=r"In X_val.*classes not in"):
        model.fit(*chunked(X, y), X_val=X[:5], y_val=y[:5] + 20)
    assert_array_equal(weights_of(model), before)
    assert len(model.loss_curve_) == 6


@pytest.mark.parametrize("most_together", [10_000, 100])
def test_validation_rows_are_scored_on_the_workers(
    client, digits, chunked, monkeypatch, most_together
):
    X, y, new_X, new_y = digits
    monkeypatch.setattr(mlp, "MOST_SCORED_TOGETHER", most_together)
    weights, expected = 1 + np.arange(len(new_y)) % 3, []

    def score(model, epoch):
        expected.append(accuracy_score(new_y, model.predict(new_X), sample_weight=weights))

    held_out = dict(zip(("X_val", "y_val"), chunked(new_X, new_y), strict=True))
    model = DaskMLPClassifier(callbacks=score, **SMALL)
    model.fit(X, y, sample_weight_val=weights, **held_out)
    assert model.validation_scores_ == pytest.approx(expected)


def test_early_stopping_by_a_scorer_keeps_the_best_epoch_and_learns_no_held_out_row(client):
    """The labels are noise, which the network learns by heart."""
    random = np.random.default_rng(0)
    X, y = (
        pd.DataFrame(random.normal(size=(600, 100))).add_prefix("x"),
        random.integers(2, size=600),
    )
    seen = []

    def metric(model, X, y):
        assert len(X["x0"]) == 300
        return roc_auc_score(y, model.predict_proba(X)[:, 1])

    model = DaskMLPClassifier(early_stopping=True, validation_fraction=0.5, stopping_metric=metric)
    model.set_params(batch_size=10, learning_rate_init=0.01, n_iter_no_change=3, random_state=0)
    model.set_params(callbacks=lambda model, epoch: seen.append(weights_of(model)))
    model.fit(dd.from_pandas(X, 3), y)
    assert model.n_iter_ < 30
    assert model.loss_ < 0.1
    assert model.best_validation_score_ < 0.62
    assert_array_equal(weights_of(model), seen[np.argmax(model.validation_scores_)])


def test_a_callback_may_edit_the_weights_and_interrupt(client, digits, chunked):
    def callback(model, epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt
        model.intercepts_[-1][3] = 50

    model = DaskMLPClassifier(callbacks=callback, **SMALL)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*chunked(*digits[:2]))
    assert model.n_iter_ == 2
    assert set(model.predict(digits[2])) == {3}


def test_a_rate_that_cannot_be_doubled_is_not(client, monkeypatch):
    """With a curvature of 1, descent is stable below a rate of 2."""
    X = np.resize([[1.0], [-1.0]], (4000, 1))
    y = 3 * X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 4000)
    model = DaskMLPRegressor(hidden_layer_sizes=(), solver="sgd", momentum=0, max_iter=3)
    model.set_params(learning_rate_init=1.5, random_state=0)
    assert model.fit(X, y).rate_factor_ == 1
    monkeypatch.setattr(LocalSGD, "choose_factor", lambda self, rate: 2.0)
    assert model.fit(X, y).rate_factor_ == 1
    assert model.coefs_[0].item() == pytest.approx(3, abs=0.05)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(rate_factor=1000, precision="float32").fit(X, y)


def test_predictions_are_lazy_and_of_the_model_as_it_was(client, digits, chunked):
    X, y, _, _ = digits
    (rows,) = chunked(X)
    model = DaskMLPClassifier(**SMALL).fit(X, y)
    local = model.to_local()
    assert type(local) is MLPClassifier
    assert model.predict(rows.map_blocks(lambda _: 1 / 0, meta=X)).shape == (1400,)
    names = ("predict", "predict_proba", "predict_log_proba", "hidden_activations")
    results = {name: getattr(model, name)(rows) for name in (*names, "input_gradients")}
    model.coefs_[0][:] = 0
    for name, result in results.items():
        expected = getattr(local, name)(X)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert_allclose(result.compute(), expected, rtol=1e-5, atol=1e-7)
    assert not hasattr(model, "decision_function")
    assert not hasattr(DaskMLPClassifier(loss="hinge"), "predict_proba")


def test_copies_and_files(client, digits, tmp_path):
    X, y, new_X, _ = digits
    model = DaskMLPClassifier(client=client, **SMALL).fit(X, y)
    model.save(tmp_path / "m")
    pickled, twin = pickle.loads(pickle.dumps(model)), copy.deepcopy(model)
    assert (pickled.client, twin.client, model.client) == (None, client, client)
    assert type(load(tmp_path / "m")) is MLPClassifier
    for other in (pickled, twin, load(tmp_path / "m"), model.to_sklearn(), clone(model).fit(X, y)):
        assert_allclose(other.predict_proba(new_X), model.predict_proba(new_X), atol=1e-6)
    assert clone(model).client is client
    assert model.to_local().get_params() == MLPClassifier(**SMALL).get_params()


def test_no_rows_reach_the_client_and_they_move_only_once(client, monkeypatch):
    def traffic(epochs):
        """Bytes to the client, and bytes between the workers."""
        X = da.random.default_rng(epochs).random((40_000, 50), chunks=(10_000, 50))
        before, gathered = moved(), []
        monkeypatch.setattr(client, "gather", lambda tasks: noted(gather(tasks), gathered))
        DaskMLPRegressor(**SMALL | {"max_iter": epochs}).fit(X, X[:, 0])
        return max(gathered), moved() - before

    def noted(results, sizes):
        sizes.append(len(pickle.dumps(results)))
        return results

    def moved():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    gather = client.gather
    to_client, between = traffic(8)
    assert to_client < 100_000
    assert "update-graph" not in str(client.scheduler_comm.recent_message_log)
    assert 0 < between < 1.6 * 16e6  # Dask's count varies widely between identical fits.


def test_a_checkpoint_resumes_within_an_epoch_and_on_fewer_workers(
    client, in_threads, digits, chunked, tmp_path, monkeypatch
):
    X, y = chunked(*digits[:2])
    settings = SMALL | {"early_stopping": True, "dropout": 0.2, "rows_per_round": 300}
    whole = DaskMLPClassifier(**settings).fit(X, y)
    model = DaskMLPClassifier(checkpoint=tmp_path / "c", checkpoint_interval=1e-9, **settings)
    train, rounds = LocalSGD._train_round, []

    def fail_at_the_fourth(*arguments):
        rounds.append(None)
        if len(rounds) == 4:
            raise ConnectionError
        return train(*arguments)

    monkeypatch.setattr(LocalSGD, "_train_round", fail_at_the_fourth)
    with pytest.raises(ConnectionError):
        model.fit(X, y)
    with pytest.raises(ValueError, match="the chunks of X, y or their weights"):
        model.fit(X / 2, y)
    with in_threads(1) as other:
        model.set_params(client=other).fit(X, y)
    assert len(rounds) == 4 + 3
    assert (model.loss_curve_, model.rate_factor_) == (whole.loss_curve_, whole.rate_factor_)
    assert_array_equal(weights_of(model), weights_of(whole))


def test_workers_may_have_different_processors(client, digits, chunked):
    lesser = list(host_targets())[-1]
    one = [min(client.nthreads())]
    client.run(lambda: os.environ.update(RANVIER_ISA=lesser), workers=one)
    try:
        model = DaskMLPClassifier(**EXACT).fit(*chunked(*digits[:2]))
    finally:
        client.run(lambda: os.environ.pop("RANVIER_ISA"), workers=one)
    assert_alike(model, MLPClassifier(**EXACT).fit(*digits[:2]))


def test_a_killed_worker_changes_no_bit(client, digits, chunked, kill_a_worker):
    data, settings = chunked(*digits[:2]), SMALL | {"early_stopping": True, "max_iter": 6}
    whole = DaskMLPClassifier(**settings).fit(*data)
    hurt = DaskMLPClassifier(**settings, callbacks=lambda _, at: at.number == 2 and kill_a_worker())
    assert_array_equal(weights_of(hurt.fit(*data)), weights_of(whole))


@pytest.mark.parametrize(
    ("changes", "spoil", "message"),
    [
        ({}, lambda X, y: (da.where(X > 0.9, np.nan, X), y), "X contains NaN"),
        ({}, lambda X, y: (X, y[:-1]), r"inconsistent numbers of samples: \[1400, 1399\]"),
        ({}, lambda X, y: (X[y > 99], y[y > 99]), "X has no rows"),
        ({}, lambda X, y: (X, pd.array(["a", None] * 700)), "y contains NaN or no value"),
        ({}, lambda X, y: (X, np.where(np.arange(1400) == 999, np.nan, 1)), "in data row 1000"),
        ({}, lambda X, y: (X, None), "requires y"),
        ({}, lambda X, y: (X, y / 2), "continuous"),
        ({}, lambda X, y: (X, y, -y), "Negative values in sample_weight"),
        ({}, lambda X, y: (X, y, 0), "weight is zero"),
        ({}, lambda X, y: ("rows.parquet", y), "open files with dask.dataframe"),
        ({}, lambda X, y: (dd.from_array(X), dd.from_array(y).rename(lambda i: -i)), "indexes"),
        ({"early_stopping": True, "validation_fraction": 0}, None, "validation set is too small"),
        ({"client": "tcp://127.0.0.1:8786"}, None, "must be None, or a Dask Client"),
        ({"device": "cuda"}, None, "'cpu', on a cluster"),
        ({"rate_factor": 0}, None, "'rate_factor' parameter"),
        ({"rows_per_round": 5, "solver": "lbfgs"}, None, "cannot take effect"),
    ],
)
def test_refusals(client, digits, chunked, changes, spoil, message):
    model, data = DaskMLPClassifier(**changes), chunked(*digits[:2])
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*(spoil(*data) if spoil else data))
    assert not hasattr(model, "n_features_in_")


def test_a_fit_needs_a_client_and_a_worker(in_threads, digits):
    with pytest.raises(ValueError, match="needs a cluster"):
        DaskMLPClassifier().fit(*digits[:2])
    with in_threads(0) as client, pytest.raises(ValueError, match="has no workers"):
        DaskMLPClassifier(client=client).fit(*digits[:2])


def test_targets_are_matched_by_name(client, digits):
    X, y = digits[0], pd.DataFrame({"u": digits[1], "v": digits[0][:, 40]})
    rows, swapped = da.from_array(X, (350, 64)), dd.from_pandas(y[["v", "u"]], 3)
    model = DaskMLPRegressor(**EXACT, warm_start=True).fit(rows, y).fit(rows, swapped)
    local = MLPRegressor(**EXACT, warm_start=True).fit(X, y).fit(X, y)
    assert_alike(model, local)
    assert model.score(rows, swapped) == pytest.approx(r2_score(y, local.predict(X)), abs=1e-5)


def test_a_pipeline_refuses_rows_that_it_would_stream(client, tmp_path):
    rows = np.random.default_rng(0).normal(size=(40_000, 9))
    pd.DataFrame(rows).add_prefix("x").to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="cannot be sent to the cluster"):
        MLPPipeline(DaskMLPRegressor(max_memory="4MB")).fit(tmp_path / "t.parquet", "x0")
