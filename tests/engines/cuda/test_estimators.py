"""`device="cuda"` through the estimators and the command line, with a GPU and without one."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris

from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPRegressor, engines, load
from ranvier.auto import configurations
from ranvier.auto.configurations import MemberConfig
from ranvier.engines.cuda import driver, launching, uploading
from ranvier.engines.interface import DeviceError, DeviceMemoryError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = load_iris(return_X_y=True)
SMALL = {"hidden_layer_sizes": (9,), "max_iter": 4, "batch_size": 60, "random_state": 0}
NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}


def run_without_a_gpu(*arguments):
    return subprocess.run([sys.executable, *arguments], env=NO_GPU, capture_output=True, text=True)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"early_stopping": True, "alpha": 0.3},
        {"solver": "lbfgs"},
        {"learning_rate": "cosine", "shuffle": False},
    ],
)
def test_a_classifier_takes_the_processors_steps(gpu, changes):
    ours, expected = (
        MLPClassifier(**SMALL | changes, device=device).fit(X, Y) for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(ours.loss_curve_, expected.loss_curve_, rtol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), expected.predict_proba(X), rtol=1e-8)


def test_partial_fit_reads_a_buffer_that_was_refilled(gpu):
    ours, expected = (MLPRegressor(**SMALL, device=device) for device in ("cuda", "cpu"))
    rows = np.empty((50, 4))
    for start in (0, 50, 100):
        rows[:] = X[start : start + 50]
        for model in (ours, expected):
            model.partial_fit(rows, rows[:, 0])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), expected.predict(X))


def test_streamed_rows_give_the_processors_steps(gpu, tmp_path):
    np.save(tmp_path / "X.npy", np.tile(X, (15, 1)))
    rows, arguments = np.load(tmp_path / "X.npy", mmap_mode="r"), SMALL | {"max_iter": 1}
    streamed = arguments | {"max_memory": "66kB"}
    ours, expected, in_memory = (
        MLPClassifier(**given).fit(rows, np.tile(Y, 15)).loss_curve_
        for given in (streamed | {"device": "cuda"}, streamed, arguments)
    )
    np.testing.assert_allclose(ours, expected, rtol=1e-9)
    assert expected != in_memory


def test_a_checkpoint_carries_on_to_the_same_bits(gpu, tmp_path):
    failures = [RuntimeError("the power has failed")]

    def fail_once(model, epoch):
        epochs.append(epoch.number)
        if epoch.number == 3 and failures:
            raise failures.pop()

    epochs, saving = [], {"checkpoint": tmp_path / "fit.checkpoint", "checkpoint_interval": 1e-9}
    model = MLPClassifier(**SMALL, **saving, callbacks=fail_once, device="cuda")
    with pytest.raises(RuntimeError, match="power"):
        model.fit(X, Y)
    unbroken = MLPClassifier(**SMALL, device="cuda").fit(X, Y)
    np.testing.assert_array_equal(model.fit(X, Y).coefs_[0], unbroken.coefs_[0])
    assert epochs == [1, 2, 3, 3, 4]


def test_new_hyperparameters_compile_nothing(gpu):
    MLPClassifier(**SMALL, dropout=0.1, device="cuda").fit(X, Y)
    before = len(launching._compiled)
    changes = {"alpha": 2, "beta_1": 0.5, "learning_rate_init": 0.1, "batch_size": 55}
    MLPClassifier(**SMALL | changes, dropout=0.4, device="cuda").fit(X[:120], Y[:120])
    assert len(launching._compiled) == before


def test_large_predictions_go_to_the_gpu_and_are_checked_there(gpu, monkeypatch):
    model = MLPClassifier(**SMALL).fit(X, Y)
    expected, before = model.predict_proba(X), len(launching._compiled)
    monkeypatch.setattr(engines, "WORTH_A_GPU", 1000)
    monkeypatch.setattr("ranvier.engines.cuda.predictor.NUMBERS_AT_ONCE", 400)
    np.testing.assert_allclose(model.set_params(device="cuda").predict_proba(X), expected)
    assert len(launching._compiled) > before
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.vstack([X, np.full(4, np.nan)]))
    np.testing.assert_allclose(model.predict_proba(X), expected)


def test_divergence_is_reported(gpu):
    with pytest.raises(ValueError, match="diverged"):
        MLPRegressor(**SMALL, solver="sgd", learning_rate_init=1e30, device="cuda").fit(X, Y)


def test_a_small_ensemble_learns_what_the_processor_does(gpu, monkeypatch):
    design = MemberConfig(width=8, depth=1, epochs=2, batch_size=32, curve_units=2, curve_size=1)
    monkeypatch.setattr(
        configurations, "choose", lambda *_: configurations.Portfolio((design,), 3, 3)
    )
    frame = pd.DataFrame(X[:, :2]).assign(kind=Y.astype(str))
    ours, expected = (
        AutoRegressor(random_state=0, device=device).fit(frame, X[:, 2])
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(ours.predict(frame), expected.predict(frame), rtol=1e-3)


@pytest.mark.parametrize("arguments", [{}, {"augment": True}])
def test_an_ensemble_learns_pictures(real_gpu, digit_pictures, arguments):
    pictures, labels = digit_pictures
    model = AutoClassifier(random_state=0, device="cuda", **arguments)
    assert model.fit(pictures[:1400], labels[:1400]).score(pictures[1400:], labels[1400:]) > 0.92


def test_a_seed_gives_one_ensemble(real_gpu):
    rows, labels = load_digits(return_X_y=True)
    one, other = (
        AutoClassifier(random_state=0, device="cuda", n_jobs=n).fit(rows, labels) for n in (1, 4)
    )
    np.testing.assert_array_equal(one.predict_proba(rows), other.predict_proba(rows))
    assert one.held_out_.scores["accuracy"] > 0.96


def test_a_saved_model_predicts_without_a_gpu_and_says_why_it_cannot_train(gpu, tmp_path):
    model = MLPClassifier(**SMALL, device="cuda").fit(X, Y)
    model.save(path := tmp_path / "model.ranvier")
    assert load(path).device == "cuda"
    script = f"""
import ranvier.engines, sklearn.datasets
ranvier.engines.WORTH_A_GPU = 0
X, y = sklearn.datasets.load_iris(return_X_y=True)
model = ranvier.load({str(path)!r})
print(model.predict_proba(X)[77, 1])
model.fit(X, y)
"""
    done = run_without_a_gpu("-c", script)
    assert float(done.stdout) == pytest.approx(model.predict_proba(X)[77, 1])
    assert "DeviceError: no NVIDIA GPU with a working driver was found" in done.stderr


def test_the_extra_is_named_when_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.setattr(driver, "_cuda", driver._cuda.__wrapped__)
    for model in (MLPClassifier(device="cuda:7"), AutoClassifier(device="cuda:7")):
        with pytest.raises(DeviceError, match=r"pip install \"ranvier\[cuda\]\""):
            model.fit(X, Y)


def test_a_gpu_past_the_last_is_refused(real_gpu):
    with pytest.raises(DeviceError, match="there is no GPU cuda:999"):
        MLPClassifier(device="cuda:999").fit(X, Y)


def test_too_many_rows_for_the_gpu_are_refused_and_the_model_is_kept(gpu, monkeypatch):
    model = MLPClassifier(**SMALL, device="cuda", warm_start=True).fit(X, Y)
    before, upload = model.predict_proba(X), uploading.upload_array

    def upload_a_billion_times(share, queue, array, *rest):
        return upload(share, queue, np.broadcast_to(array, (10**9, *array.shape)), *rest)

    monkeypatch.setattr(uploading, "upload_array", upload_a_billion_times)
    with pytest.raises(DeviceMemoryError, match="the rows would take 4,577,636 MiB on "):
        model.fit(X, Y)
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    "arguments", [{"device": "gpu"}, {"device": "cuda", "engine": "reference"}]
)
def test_bad_devices_are_refused(arguments):
    with pytest.raises(ValueError, match="device"):
        MLPClassifier(**arguments).fit(X, Y)
