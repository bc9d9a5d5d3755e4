"""One small network in an ensemble's place: as good, and honest about it where it is not."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, root_mean_squared_error

from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPPipeline, MLPRegressor, load
from ranvier.auto.perturbation import _neighbours, perturbed

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::ranvier.DriftWarning"
)

FAST = {"effort": "fast", "random_state": 0}


@pytest.fixture(autouse=True)
def few_copies(monkeypatch):
    monkeypatch.setattr("ranvier.auto.distillation.FEWEST_COPIES", 12_000)


def table(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-2, 2, (rows, 3)), columns=["a", "b", "c"])
    X["town"] = random.choice(["x", "y", "z"], rows)
    signal = 2 * X.a * X.b + 2 * (X.town == "y")
    X.loc[random.random(rows) < 0.1, "c"] = np.nan
    return X, signal.to_numpy() + random.logistic(0, 0.5, rows)


(X, y), (X_new, y_new) = table(800, 0), table(4000, 1)


@pytest.fixture(scope="module")
def regressor():
    return AutoRegressor(**FAST).fit(X, 1e6 + 100 * y)


@pytest.fixture(scope="module")
def classifier():
    return AutoClassifier(**FAST).fit(X, np.where(y > 0, "yes", "no"))


@pytest.mark.parametrize(("hidden", "least", "most"), [(None, 0.95, 1.05), ((), 2, 4)])
def test_a_regressor_knows_its_error_and_covers_it(regressor, hidden, least, most, tmp_path):
    """With no hidden layer it cannot learn a product, and has to say so."""
    regressor.distill(X, hidden_layer_sizes=hidden).save(tmp_path / "small.ranvier")
    student, truth = load(tmp_path / "small.ranvier"), 1e6 + 100 * y_new
    assert len(student.model_.ensemble.members) <= 1 + bool(student.model_.inputs.trends)
    error = root_mean_squared_error(truth, student.predict(X_new))
    assert least < error / root_mean_squared_error(truth, regressor.predict(X_new)) < most
    assert student.held_out_score_ == pytest.approx(error, rel=0.15)
    lower, upper = student.predict_interval(X_new).T
    assert 0.83 < np.mean((lower <= truth) & (truth <= upper)) < 0.95  # With SSE2, 0.847.


@pytest.mark.parametrize(("hidden", "least", "most"), [((16, 8), 0.9, 1.1), ((), 1.8, 3)])
def test_a_classifier_knows_its_loss_and_is_calibrated(classifier, hidden, least, most):
    before = classifier.predict_proba(X_new)
    student, truth = classifier.distill(X, hidden_layer_sizes=hidden), y_new > 0
    assert np.array_equal(classifier.predict_proba(X_new), before)
    layers = student.model_.ensemble.members[0].network.layers
    assert [layer.outputs for layer in layers] == [*hidden, 2]
    assert "distilled" in student.notes_[-1]
    p = student.predict_proba(X_new)
    assert least < log_loss(truth, p) / log_loss(truth, before) < most
    assert student.held_out_score_ == pytest.approx(log_loss(truth, p), abs=0.07)
    assert p.max(axis=1).mean() == pytest.approx(np.mean(p.argmax(axis=1) == truth), abs=0.08)
    assert student.explain(X_new[:2]).values.shape == (2, 4)


def test_the_student_is_the_same_for_any_number_of_threads(classifier):
    one, other = (
        classifier.set_params(n_jobs=n).distill(X, hidden_layer_sizes=8).predict_proba(X)
        for n in (1, 2)
    )
    assert np.array_equal(one, other)


def test_noise_gets_no_better_a_score_by_distilling():
    teacher = AutoClassifier(**FAST).fit(X, np.random.default_rng(0).random(len(X)) < 0.5)
    scores = teacher.distill(X, hidden_layer_sizes=8).held_out_.scores
    assert scores["log_loss"] >= teacher.held_out_score_
    assert scores["accuracy"] <= teacher.held_out_.scores["accuracy"]


def test_a_trend_carries_on():
    x = np.random.default_rng(0).uniform(0, 100, (400, 1))
    teacher, beyond = AutoRegressor(**FAST).fit(x, 3 * x[:, 0] + y[:400] / 4), [[125.0], [150.0]]
    assert teacher.model_.inputs.trends
    student = teacher.distill(x, hidden_layer_sizes=8)
    np.testing.assert_allclose(student.predict(beyond), teacher.predict(beyond), atol=5)


def test_a_difference_of_nearly_equal_columns_is_kept():
    random = np.random.default_rng(0)
    spectra = random.normal(size=(300, 1)) + 0.01 * random.normal(size=(300, 20))
    target = 100 * (spectra[:, 3] - spectra[:, 4]) + 0.1 * random.normal(size=300)
    teacher = AutoRegressor(**FAST).fit(spectra[:200], target[:200])
    assert teacher.distill(spectra[:200]).score(spectra[200:], target[200:]) > 0.95


NUMBERS = X[["a", "b"]].to_numpy()
NETWORK = {
    "hidden_layer_sizes": (32, 32),
    "max_iter": 60,
    "learning_rate_init": 0.01,
    "random_state": 0,
}
TEACHERS = {
    "labels": (AutoClassifier(**FAST), X, np.column_stack([y > 0, X.a > 1]).astype(int)),
    "columns": (AutoClassifier(**FAST), X, np.column_stack([np.digitize(X.b, [0, 1]), X.a > 1])),
    "counts": (AutoRegressor(**FAST), X, np.exp(2 * X.a).round()),
    "images": (AutoClassifier(**FAST), NUMBERS.repeat(8, axis=1).reshape(-1, 4, 4), y > 0),
    "unscaled": (MLPRegressor(**NETWORK), NUMBERS * [1, 30], 50 * X.a + 100),
    "hinge": (MLPClassifier(loss="hinge", **NETWORK), NUMBERS, np.digitize(X.b, [0, 1])),
    "sparse": (
        MLPRegressor(**NETWORK),
        S := random_array((800, 30), density=0.2, rng=0).tocsr(),
        S.sum(axis=1),
    ),
    "pipeline": (MLPPipeline(MLPRegressor(**NETWORK)), X.drop(columns="c"), y),
    "pipeline of classes": (MLPPipeline(MLPClassifier(**NETWORK)), X.drop(columns="c"), X.town),
}


@pytest.mark.parametrize("kind", TEACHERS)
def test_any_model_gives_an_ordinary_one_of_its_class(kind, tmp_path):
    teacher, rows, target = TEACHERS[kind]
    student = teacher.fit(rows, target).distill(rows, hidden_layer_sizes=(24, 12))
    assert type(student) is type(teacher)
    assert student.score(rows, teacher.predict(rows)) > 0.93
    student.save(tmp_path / "small.ranvier")
    assert np.array_equal(load(tmp_path / "small.ranvier").predict(rows), student.predict(rows))
    if isinstance(student, MLPRegressor):
        assert student.hidden_layer_sizes == (24, 12)
        student.partial_fit(rows, target)
        assert student.score(rows, target) > 0.5


def test_bad_arguments_are_named(classifier):
    with pytest.raises(NotFittedError):
        AutoClassifier().distill(X)
    with pytest.raises(ValueError, match="'hidden_layer_sizes' parameter of distill"):
        classifier.distill(X, hidden_layer_sizes=(8, 0))
    with pytest.raises(ValueError, match="at least 20 rows; got 5"):
        classifier.distill(X[:5])


def test_copies_keep_a_columns_inputs_together(classifier):
    inputs = classifier.model_.inputs
    rows = inputs.transform(X)
    copies = np.vstack(list(perturbed(inputs, rows, 3000, np.random.default_rng(0))))
    assert copies.shape == (3000, inputs.width)
    assert set(copies[:, -1]) == set(rows[:, -1])
    assert len(np.unique(copies, axis=0)) > 2500


def test_neighbours_are_near_among_many_rows():
    points = np.random.default_rng(0).random((9000, 2), np.float32)
    found = _neighbours(points, np.random.default_rng(0))
    assert np.median(np.linalg.norm(points[found] - points[:, None], axis=2).max(axis=1)) < 0.02
