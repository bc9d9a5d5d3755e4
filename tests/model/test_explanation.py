"""Contributions add up, and agree with known functions and with exact Shapley values."""

import itertools
import math
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.datasets import load_diabetes

from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPPipeline, MLPRegressor, load
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.model.explanation import explain

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4))
SIGNAL = X[:, 0] * X[:, 1] + X[:, 2]
CLASSES = np.digitize(SIGNAL, [-0.5, 0.5])
QUICK = {
    "hidden_layer_sizes": (8, 6),
    "max_iter": 10,
    "learning_rate_init": 0.03,
    "random_state": 0,
}
FAST = {"effort": "fast", "random_state": 0}


def totals(explanation):
    """The base values take up any rounding, so they must also be the same for every row."""
    base, values = explanation.base_values, explanation.values
    assert np.ptp(base, axis=0).max() <= 1e-4 * abs(values).max()
    return base + values.sum(axis=tuple(range(1, 1 + values.ndim - base.ndim)))


@pytest.fixture(scope="module")
def additive():
    """A table, and each column's true effect on the target."""
    random, n = np.random.default_rng(1), 3000
    line, wave, bowl, gappy, noise = random.uniform(-2, 2, (5, n))
    town, missing = random.choice(["a", "b", "c"], n), random.random(n) < 0.2
    frame = pd.DataFrame({"line": line, "wave": wave, "bowl": bowl, "town": town, "noise": noise})
    frame["gappy"], frame["same"] = np.where(missing, np.nan, gappy), 1
    by_town = pd.Series(town).map({"a": -1.5, "b": 0, "c": 2})
    effects = [line, np.sin(2 * wave), bowl**2, by_town, 0 * noise, np.where(missing, 2, gappy)]
    effects = np.transpose([*effects, np.zeros(n)])
    y = effects.sum(axis=1) + random.normal(0, 0.1, n)
    return frame, y, effects - effects.mean(axis=0), AutoRegressor(**FAST).fit(frame, y)


def test_an_additive_function_is_recovered(additive):
    frame, y, effects, model = additive
    explanation = model.explain(frame)
    errors = np.sqrt(np.mean((explanation.values - effects) ** 2, axis=0)) / y.std()
    assert explanation.feature_names == list(frame)
    assert errors.max() < 0.1
    assert errors[4] < 0.01
    assert errors[6] == 0
    np.testing.assert_allclose(totals(explanation), model.predict(frame), atol=1e-5)


def test_threads_and_blocks_change_no_contribution(additive):
    frame, *_, model = additive
    one, two = (explain(model.model_, frame[:1100], threads=threads).values for threads in (1, 2))
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(two[-3:], model.explain(frame[1097:1100]).values, atol=1e-4)


def test_a_row_is_explained_alike_alone_in_a_file_and_after_loading(additive, tmp_path):
    frame, *_, model = additive
    model.save(tmp_path / "model.ranvier")
    frame[:50].to_csv(tmp_path / "rows.csv", index=False)
    whole, loaded = model.explain(frame[:50]), load(tmp_path / "model.ranvier")
    for other in (
        loaded.explain(tmp_path / "rows.csv")[7],
        model.explain(frame.iloc[7].to_dict())[0],
    ):
        np.testing.assert_allclose(other.values, whole.values[7], atol=1e-4)
        assert other.data[3] == frame.town[7]


def test_contributions_follow_exact_shapley_values():
    X, y = load_diabetes(return_X_y=True)
    X, n = X[:, [1, 2, 3, 6, 8]], 5
    model, rows, background = AutoRegressor(**FAST).fit(X, y), X[:30], X[-150:]
    exact = np.zeros(rows.shape)
    for known in map(np.array, itertools.product([False, True], repeat=n)):
        mixed = np.where(known, rows[:, None], background).reshape(-1, n)
        worth, k = model.predict(mixed).reshape(len(rows), -1).mean(axis=1), known.sum()
        factors = [1 / math.comb(n - 1, k - 1) if j else -1 / math.comb(n - 1, k) for j in known]
        exact += np.outer(worth, factors) / n
    assert np.corrcoef(exact.ravel(), model.explain(rows).values.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_linear_models_contributions_are_its_terms(form):
    model = MLPRegressor(**QUICK | {"hidden_layer_sizes": ()}).fit(form(X[:128]), SIGNAL[:128])
    for background, mean in (None, X[:128].mean(axis=0)), (form(X[-1:]), X[-1]):
        values = model.explain(form(X), background=background).values
        np.testing.assert_allclose(values, (X - mean) * model.coefs_[0].T, atol=1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_sum_holds_for_every_activation(activation):
    model = MLPRegressor(**QUICK, activation=activation).fit(X, SIGNAL)
    rows = np.vstack([X, model.model_.averages[0]])  # At these, some secants have no length.
    np.testing.assert_allclose(totals(model.explain(rows)), model.predict(rows), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (MLPRegressor(**QUICK, loss="poisson"), CLASSES),
        (MLPRegressor(**QUICK, loss="quantile", quantile=(0.1, 0.9)), X[:, :2]),
        (MLPPipeline(MLPRegressor(**QUICK)), 1e6 + 1e5 * SIGNAL),
        (AutoRegressor(**FAST), np.column_stack([SIGNAL, np.exp(2 * X[:, 0])])),
    ],
)
def test_regression_adds_up_to_the_prediction(model, y):
    found = totals(model.fit(X, y).explain(X))
    np.testing.assert_allclose(found, model.predict(X).reshape(found.shape), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("model", [MLPClassifier(**QUICK), AutoClassifier(**FAST)])
@pytest.mark.parametrize("y", [SIGNAL > 0, CLASSES, X[:, :2] > 0], ids=["two", "three", "labels"])
def test_classes_add_up_to_logits(model, y):
    explanation, p = model.fit(X, y).explain(X), model.predict_proba(X)
    logits = totals(explanation)
    found = special.softmax(logits, axis=1) if y is CLASSES else special.expit(logits)
    np.testing.assert_allclose(found, p[:, 1] if logits.ndim == 1 else p, atol=1e-5)
    chosen = np.arange(len(X)) % 2
    values = explanation.values
    values = np.stack([-values, values], axis=2) if logits.ndim == 1 else values
    expected = values[np.arange(len(X)), :, chosen]
    np.testing.assert_allclose(model.explain(X, chosen).values, expected, atol=1e-5)


def test_of_two_classes_the_rarer_is_explained_and_named():
    model = MLPClassifier(**QUICK).fit(X, np.where(SIGNAL > 1, "bad", "good"))
    explanation = model.explain(X)
    assert explanation.output_names == "bad"
    np.testing.assert_allclose(special.expit(totals(explanation)), model.predict_proba(X)[:, 0])


def test_a_raw_tables_inputs_go_back_to_their_columns():
    days = pd.to_datetime(RANDOM.integers(0, 900, len(X)), unit="D")
    frame = pd.DataFrame({"town": np.array(["a", "b", "c"])[CLASSES], "day": days, "x": X[:, 0]})
    model = MLPPipeline(MLPRegressor(**QUICK)).fit(frame, SIGNAL)
    for place, name in enumerate(frame):
        rows = frame.iloc[[0] * 20].assign(**{name: frame[name][:20].to_numpy()})
        values = model.explain(rows, background=frame[:1]).values
        assert np.flatnonzero(abs(values).max(axis=0) > 1e-6).tolist() == [place]


def test_an_images_map_shows_the_pixels_that_matter():
    images = RANDOM.integers(0, 256, (600, 3, 4, 2), np.uint8)
    model = MLPPipeline(MLPRegressor(**QUICK | {"max_iter": 40})).fit(images, images[:, 1, 2, 0])
    explanation = model.explain(images[:50])
    sizes = abs(explanation.values).mean(axis=0)
    assert sizes[1, 2, 0] > 0.7 * sizes.sum()
    assert np.array_equal(explanation.data, images[:50])
    np.testing.assert_allclose(totals(explanation), model.predict(images[:50]), atol=1e-3)


def test_no_average_row_is_a_training_row():
    rows = np.vstack([X[:40], [1e3] * 4])
    (averages,) = MLPRegressor(**QUICK).fit(rows, rows[:, 0] > 0).model_.averages
    assert len(averages) == 4
    assert abs(averages[:, None] - rows).max(axis=2).min() > 0.05
    assert MLPRegressor(**QUICK).fit(X[:7], SIGNAL[:7]).model_.averages == ()


def test_average_rows_have_the_training_rows_mean_and_spread():
    rows = np.random.default_rng(0).normal(size=(1024, 20))
    (averages,) = MLPRegressor(**QUICK).fit(rows, rows[:, 0]).model_.averages
    np.testing.assert_allclose(averages.mean(axis=0), rows.mean(axis=0), atol=1e-5)
    assert averages.std() == pytest.approx(1, abs=0.15)


def test_a_pickle_has_the_average_rows_and_no_training_row():
    model = MLPRegressor(**QUICK).fit(X, SIGNAL)
    content = pickle.dumps(model)
    assert X[0].tobytes() not in content
    assert np.array_equal(pickle.loads(content).explain(X).values, model.explain(X).values)


def test_refusals_name_their_cause(additive):
    frame, *_, model = additive
    old = load(Path(__file__).parent / "file/models/1/classifier.ranvier")
    with pytest.raises(ValueError, match="pass some typical rows as background"):
        old.explain(np.zeros((1, old.n_features_in_)))
    with pytest.raises(ValueError, match="output must be an index from 0 to 0"):
        model.explain(frame, 1)
    with pytest.raises(ValueError, match="NaN"):
        MLPRegressor(**QUICK).fit(X, SIGNAL).explain(X, background=X * np.nan)
    with pytest.raises(ValueError, match="average rows do not fit"):
        replace(model.model_, averages=model.model_.averages[:1])
