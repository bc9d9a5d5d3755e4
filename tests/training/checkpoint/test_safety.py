"""What a checkpoint refuses, and what a full disk or a signal does to it."""

import errno
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ranvier import AutoClassifier, MLPClassifier, MLPRegressor, load
from ranvier.training.checkpoint import CheckpointError, CheckpointWarning

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PATH = Path("fit.checkpoint")


def network(kind=MLPClassifier, **changes):
    settings = {"hidden_layer_sizes": (8,), "max_iter": 4, "random_state": 0, "checkpoint": PATH}
    return kind(**settings | changes)


def nudged(array):
    array = array.copy()
    array.flat[-1] = array.flat[0]
    return array


OTHER_FITS = {
    "alpha was 0.0001 and is now 0.5": lambda X, y: network(alpha=0.5).fit(X, y),
    r"hidden_layer_sizes was \(8\) and is now \(8, 2\); max_iter was 4": lambda X, y: network(
        hidden_layer_sizes=[8, 2], max_iter=5
    ).fit(X, y),
    "random_state was 0 and is now None": lambda X, y: network(random_state=None).fit(X, y),
    "estimator was MLPClassifier and is now MLPR": lambda X, y: network(MLPRegressor).fit(X, y),
    "and is now AutoClassifier": lambda X, y: AutoClassifier(checkpoint=PATH).fit(X, y),
    "the number of rows was 603 and is now 602": lambda X, y: network().fit(X[1:], y[1:]),
    ": the values in X differ\\.": lambda X, y: network().fit(nudged(X), y),
    ": the targets in y differ\\.": lambda X, y: network().fit(X, np.roll(y, 1)),
    ": the rows' weights differ\\.": lambda X, y: network().fit(X, y, y + 1),
    ": the rows for validation differ\\.": lambda X, y: network().fit(X, y, X_val=X, y_val=y),
    ": the weights to start from differ": lambda X, y: (
        network(checkpoint=None).fit(X, y).set_params(warm_start=True, checkpoint=PATH).fit(X, y)
    ),
}


@pytest.mark.parametrize("difference", OTHER_FITS)
def test_another_fit_is_refused_with_the_difference(data, difference):
    network().fit(*data)
    before = PATH.read_bytes()
    with pytest.raises(CheckpointError, match=difference):
        OTHER_FITS[difference](*data)
    assert PATH.read_bytes() == before


def test_a_metric_is_known_by_its_code(data):
    def fit(factor):
        metric = lambda model, X, y: factor * model.score(X, y)  # noqa: E731
        return network(early_stopping=True, stopping_metric=metric).fit(*data)

    assert fit(1).history_ == fit(1).history_
    with pytest.raises(CheckpointError, match="stopping_metric was the function"):
        fit(-1)


def test_the_same_rows_in_another_layout_are_no_difference(data):
    first = network().fit(*data)
    again = network(hidden_layer_sizes=[np.int64(8)]).fit(np.asfortranarray(data[0]), list(data[1]))
    assert again.history_ == first.history_


@pytest.mark.parametrize("model", [network(), AutoClassifier(effort="fast", checkpoint=PATH)])
def test_one_changed_cell_among_streamed_rows_is_found(data, crashing, model):
    X, y = np.tile(data[0], (8, 1)), np.tile(data[1], 8)
    model.set_params(max_memory=70_000, checkpoint_interval=0)
    np.save("X.npy", X)
    crashing(model, np.load("X.npy", mmap_mode="r"), y, attempts=1)
    X[1234, 0] += 1
    np.save("other.npy", X)
    with pytest.raises(CheckpointError, match="the rows, their targets or their weights differ"):
        model.fit(np.load("other.npy", mmap_mode="r"), y)
    with pytest.raises(CheckpointError, match="max_memory decides, was in blocks"):
        model.fit(np.load("X.npy"), y)


def test_no_other_file_is_overwritten_and_no_damage_goes_unseen(data):
    network().fit(*data).save("model.ranvier")
    sound = PATH.read_bytes()
    with pytest.raises(ValueError, match="it is a checkpoint"):
        load(PATH)
    assert load("model.ranvier").checkpoint is None
    cases = [
        (b"my notes", "not a checkpoint"),
        (Path("model.ranvier").read_bytes(), "not a checkp"),
    ]
    for place in np.random.default_rng(0).integers(40, len(sound), 5):
        flipped = sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :]
        cases += [(flipped, "damaged"), (sound[:place], "damaged")]
    for content, cause in cases:
        PATH.write_bytes(content)
        with pytest.raises(CheckpointError, match=cause):
            network().fit(*data)
        assert PATH.read_bytes() == content


def test_a_fit_does_not_save_over_one_that_began_meanwhile(data):
    def rival(model, epoch):
        network(alpha=1).fit(*data)

    with pytest.raises(CheckpointError, match="alpha was 1"):
        network(callbacks=rival).fit(*data)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda X, y: network(solver="lbfgs").fit(X, y), ValueError, "checkpoint.*lbfgs"),
        (lambda X, y: network(MLPRegressor).partial_fit(X, y), ValueError, "partial_fit"),
        (lambda X, y: network(checkpoint="no/such").fit("unread.csv", "y"), OSError, "no/such"),
    ],
)
def test_what_cannot_be_saved_is_refused_at_once(data, call, error, cause):
    with pytest.raises(error, match=cause):
        call(*data)
    assert os.listdir() == []


def test_a_full_disk_leaves_the_last_good_one_and_training_goes_on(data, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.warns(CheckpointWarning, match="No space left"):

        def fill_disk(model, epoch):
            if epoch.number == 3:
                patch.setattr(os, "fsync", no_space)

        first = network(callbacks=fill_disk, checkpoint_interval=0).fit(*data)
    assert os.listdir() == [PATH.name]
    epochs = []
    again = network(callbacks=lambda model, epoch: epochs.append(epoch.number)).fit(*data)
    assert epochs == [3, 4]
    assert_array_equal(again.coefs_[0], first.coefs_[0])


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_saves_before_it_has_its_effect(data, number, ending):
    handler, epochs = signal.getsignal(number), []

    def send(model, epoch):
        epochs.append(epoch.number)
        if len(epochs) == 2:
            signal.raise_signal(number)

    with pytest.raises(ending):
        network(callbacks=send).fit(*data)
    assert signal.getsignal(number) == handler
    resumed = network(callbacks=send).fit(*data)
    assert epochs == [1, 2, 3, 4]
    assert_array_equal(resumed.coefs_[0], network(checkpoint=None).fit(*data).coefs_[0])


def test_a_programs_own_handler_is_called_after_the_save(data):
    saved = []
    before = signal.signal(signal.SIGTERM, lambda *_: saved.append(PATH.exists()))
    try:
        model = network(callbacks=lambda *_: signal.raise_signal(signal.SIGTERM)).fit(*data)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (saved, model.n_iter_) == ([True] * 4, 4)
