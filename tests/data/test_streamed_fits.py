"""The estimators on files, folders and memory maps, beside the same rows in memory."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPRegressor
from ranvier.auto import configurations
from ranvier.data import loading, stream
from ranvier.data.stream import DiskCache
from ranvier.storage import parquet

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LITTLE = "300kB"
NETWORK = {"hidden_layer_sizes": (16,), "max_iter": 3, "batch_size": 50, "random_state": 0}
NETWORK |= {"learning_rate_init": 0.01, "max_memory": LITTLE}
ENSEMBLE = {"effort": "fast", "random_state": 0, "max_memory": LITTLE}


@pytest.fixture(autouse=True)
def small_blocks_and_few_epochs(monkeypatch):
    monkeypatch.setattr(parquet, "CELLS_IN_A_BLOCK", 10_000)
    monkeypatch.setattr(loading, "BYTES_IN_A_MAPPED_BLOCK", 50_000)
    monkeypatch.setattr(configurations, "QUICK_ROWS", 0)


@pytest.fixture
def spilled(monkeypatch):
    """The rows that each fit has written to disk."""
    fill, fits = DiskCache.fill, []

    def recorded(cache, blocks):
        fill(cache, blocks)
        fits.append(cache.read(np.array([0]), np.array([cache.rows])))

    monkeypatch.setattr(DiskCache, "fill", recorded)
    return fits


def as_map(array):
    np.save("X.npy", array)
    return np.load("X.npy", mmap_mode="r")


def write(frame, form):
    if form == "t.parquet":
        frame.to_parquet(form)
    elif form == "t.csv":
        frame.to_csv(form, index=False)
    elif form == "partitioned":
        frame.to_parquet(form, partition_cols=["label"])
    else:
        Path(form).mkdir()
        for number, start in enumerate(range(0, len(frame), 4000), 9):
            part = frame[start : start + 4000]
            part[part.columns[:: 1 if start == 0 else -1]].to_csv(
                f"{form}/{number}.csv.gz", index=False
            )
        Path(form, "_SUCCESS").touch()
        Path(form, "0.csv").touch()
    return form


@pytest.mark.parametrize("form", ["t.parquet", "t.csv", "folder", "partitioned"])
def test_every_form_gives_the_weights_of_the_frame(frame, form, spilled):
    """Whole, with any settings; streamed, when neither is shuffled."""
    X, path = frame.drop(columns="label"), write(frame, form)
    for settings in ({"max_memory": None, "early_stopping": True}, {"shuffle": False}):
        model = MLPClassifier(**NETWORK | settings, class_weight="balanced")
        ours, theirs = clone(model).fit(path, "label"), model.fit(X, frame.label)
        assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-9)
        assert ours.loss_curve_ == pytest.approx(theirs.loss_curve_)
    assert len(spilled) == 1
    assert ours.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(ours.predict(path), theirs.predict(X))


@pytest.mark.parametrize("task", ["two classes", "labels", "amounts", "quantiles"])
def test_a_map_gives_the_weights_of_the_array(frame, task, spilled):
    X = np.asfortranarray(frame[list("abcd")])
    y = {"two classes": X[:, 0] > 0, "labels": X[:, :3] > 0}.get(task, X[:, :2] ** 2)
    kind = MLPClassifier if y.dtype == bool else MLPRegressor
    settings = {"loss": "quantile", "quantile": [0.1, 0.9]} if task == "quantiles" else {}
    model, weights = kind(**NETWORK, **settings, shuffle=False), np.arange(len(X)) % 3
    ours, theirs = clone(model).fit(as_map(X), y.tolist(), weights), model.fit(X, y, weights)
    assert len(spilled[0].X) == 8_000
    assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-9)
    stopping = {
        "early_stopping": True,
        "stopping_metric": "loss" if settings else lambda m, X, y: m.score(X, y),
    }
    ours.set_params(**stopping).fit(as_map(X), y)
    assert len(ours.validation_scores_) == 3
    assert settings or ours.best_validation_score_ == pytest.approx(ours.score(X, y), abs=0.03)


def test_a_sorted_file_learns_as_well_as_shuffled_rows(frame):
    model = MLPClassifier(**NETWORK, early_stopping=True, stopping_metric="accuracy")
    X, y = frame.drop(columns="label"), frame.label
    streamed = clone(model).fit(write(frame, "t.parquet"), "label")
    assert streamed.score(X, y) > model.fit(X, y).score(X, y) - 0.01 > 0.9
    assert (
        model.set_params(shuffle=False, early_stopping=False, stopping_metric="auto")
        .fit(X, y)
        .score(X, y)
        < 0.7
    )


@pytest.mark.parametrize("kind", [AutoClassifier, AutoRegressor])
def test_an_ensemble_learns_as_well_and_scores_honestly(frame, kind, spilled):
    table = frame.assign(shop=np.where(frame.c > 0, "north", "south"), c=frame.c.where(frame.d < 1))
    y = table.pop("label") if kind is AutoClassifier else table.a * 3 + (frame.c > 0) + 50
    path = write(table.assign(y=y), "t.csv")
    streamed, whole = kind(**ENSEMBLE).fit(path, "y"), kind(**ENSEMBLE).fit(table, y)
    assert len(spilled[0].X) + streamed.held_out_.rows == len(table)
    assert streamed.score(table, y) > whole.score(table, y) - 0.01 > 0.9
    sample = streamed.held_out_sample_
    assert sample.truth == pytest.approx(y.to_numpy()[sample.rows].tolist())
    held_out = streamed.model_.inputs.transform(table.iloc[sample.rows])
    assert not set(map(bytes, held_out)) & set(map(bytes, np.ascontiguousarray(spilled[0].X)))
    assert_array_equal(streamed.predict(path), streamed.predict(table))
    assert kind(**ENSEMBLE | {"max_memory": None}).fit(path, "y").held_out_ == whole.held_out_


def test_no_row_of_a_held_out_group_is_trained_on(frame, spilled):
    key = np.random.default_rng(0).integers(0, 300, len(frame))
    path = write(frame.assign(key=key, y=key.astype(float)), "t.parquet")
    model = AutoRegressor(**ENSEMBLE).fit(path, "y", groups="key")
    trained = set(model.model_.target.decode(spilled[0].targets).round().tolist())
    held = set(key[model.held_out_sample_.rows].tolist())
    assert model.held_out_.split == "groups"
    assert not held & trained
    assert len(spilled[0].X) == np.isin(key, list(trained)).sum() > 0.9 * len(frame)
    assert "key" not in model.feature_names_in_


@pytest.mark.parametrize("model", [MLPClassifier(**NETWORK), AutoClassifier(**ENSEMBLE)])
def test_weights_rare_classes_and_a_file_for_validation(frame, model, spilled):
    table = frame.assign(weight=np.arange(len(frame)) % 4)
    table.loc[[4, 7001, 9000], "label"] = "rare", "rare", "never counted"
    table[1::50].to_csv("val.csv", index=False)
    model.fit(
        write(table, "t.parquet"), "label", "weight", X_val="val.csv", sample_weight_val="weight"
    )
    assert model.classes_.tolist() == ["p", "q", "r", "rare", "s", "t", "u"]
    assert np.bincount(spilled[0].weights.astype(int)).tolist() == [0, 3000, 3000, 3000]
    assert model.feature_names_in_.tolist() == list("abcd")


def test_labels_that_look_alike_are_pointed_out(frame):
    path = write(frame.assign(label=frame.label.mask(frame.index == 77, "P")), "t.parquet")
    with pytest.warns(UserWarning, match="both 'P' and 'p'"):
        MLPClassifier(**NETWORK | {"max_iter": 1}).fit(path, "label")


def test_pictures_in_a_map_stay_bytes(digit_pictures, spilled):
    images, labels = (np.concatenate([each] * 2) for each in digit_pictures)
    model = AutoClassifier(**ENSEMBLE | {"max_memory": "200kB"}).fit(as_map(images), labels)
    assert spilled[0].X.dtype == np.uint8
    assert model.score(images, labels) > 0.95


def test_partial_fit_and_a_warm_start_find_columns_by_name(frame):
    frame[frame.columns[::-1]].to_parquet("reversed.parquet")
    model, path = MLPClassifier(**NETWORK), write(frame, "t.parquet")
    one, other = (
        clone(model).fit(path, "label").partial_fit(second, "label")
        for second in (path, "reversed.parquet")
    )
    assert one.t_ == 4 * len(frame)
    assert_array_equal(one.coefs_[0], other.coefs_[0])


@pytest.mark.parametrize("kind", [MLPRegressor, AutoRegressor])
def test_memory_does_not_grow_with_the_rows(kind, monkeypatch):
    monkeypatch.setattr(configurations, "FEWEST_EPOCHS", 1)
    monkeypatch.setattr(stream, "FEWEST_STRIPES", 8)

    def peak(rows):
        table = pd.DataFrame(np.random.default_rng(0).random((rows, 3)), columns=list("aby"))
        table.to_parquet("t.parquet")
        settings = (
            NETWORK | {"max_iter": 1, "early_stopping": True} if kind is MLPRegressor else ENSEMBLE
        )
        tracemalloc.start()
        kind(**settings | {"max_memory": "500kB", "n_jobs": 1}).fit("t.parquet", "y")
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(9_000)  # For what is imported and compiled.
    assert peak(250_000) < peak(50_000) + 600_000  # An index for each row would take 800,000.


MISTAKES = {
    "column 'b' has nan in data row 9001.*AutoClassifier": {"b": np.nan},
    "column 'w' has -1.0 in data row 9001": {"w": -1.0},
    "column 'd' has 'tall' in data row 9001, where a number is expected": {"d": "tall"},
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_bad_cell_far_into_a_file_is_named_and_the_model_stays(frame, cause):
    table, ((column, cell),) = frame.assign(w=1.0, d=frame.d.astype(str)), MISTAKES[cause].items()
    table.loc[9000, column] = cell
    model = MLPClassifier(**NETWORK)
    with pytest.raises(ValueError, match=cause):
        model.fit(write(table, "t.parquet"), "label", "w")
    assert not hasattr(model, "n_features_in_")


def test_a_row_without_a_target_is_left_out_and_counted(frame):
    table = frame.assign(label=frame.label.mask(frame.index == 9000))
    with pytest.warns(UserWarning, match="left out 1 row without a target"):
        model = MLPClassifier(**NETWORK).fit(write(table, "t.parquet"), "label")
    assert model.t_ == model.n_iter_ * (len(frame) - 1)
    assert model.notes_ == ["left out 1 row without a target"]


def test_other_mistakes_are_named(frame):
    path, model = write(frame, "t.parquet"), MLPClassifier(**NETWORK)
    X = frame[list("abcd")].to_numpy().copy()
    X[9000, 1] = np.inf
    for cause, fit in {
        "y must be the name of one of its columns": lambda: model.fit(path, frame.label),
        "did you mean 'label'": lambda: model.fit(path, "lable"),
        "raise max_memory": lambda: clone(model).set_params(solver="lbfgs").fit(path, "label"),
        r"Among rows 7,816 to 9,378: Input X contains inf": lambda: model.fit(
            as_map(X), frame.label
        ),
        "inconsistent numbers of samples": lambda: model.fit(as_map(X), frame.label[1:]),
        "No such file": lambda: model.fit("absent.csv", "label"),
    }.items():
        with pytest.raises((ValueError, TypeError, OSError), match=cause):
            fit()


@pytest.mark.parametrize("source", ["file", "memory map"])
def test_a_flag_in_a_dozen_rows_is_learnt(source):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=40_000), np.zeros(40_000)])
    X[1000:1012, 1] = 1
    y = X[:, 0] + 20 * X[:, 1]
    if source == "file":
        town = np.where(
            np.arange(40_000) % 4000 == 7, "Ely", random.choice(["a", "b", "c"], 40_000)
        )
        pd.DataFrame({"x": X[:, 0], "flag": X[:, 1], "town": town, "y": y}).to_csv(
            "t.csv", index=False
        )
        given, rows = ("t.csv", "y"), [[0, 0, "a"], [0, 1, "a"]]
    else:
        np.save("X.npy", X)
        given, rows = (np.load("X.npy", mmap_mode="r"), y), [[0, 0], [0, 1]]
    model = AutoRegressor(effort="fast", max_memory="1MB", random_state=0).fit(*given)
    assert "streamed" in model.notes_[0]
    np.testing.assert_allclose(model.predict(rows), [0, 20], atol=5)
    assert source != "file" or "Ely" in model.model_.columns[2].categories
