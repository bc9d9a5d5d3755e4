"""Decisions for a rare class: the positive class, the threshold, and how they are chosen."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn import metrics
from sklearn.base import clone

import ranvier
from ranvier import AutoClassifier, MLPClassifier, MLPPipeline, MLPRegressor
from ranvier.data.dataset import Dataset
from ranvier.model import ClassificationTarget
from ranvier.model.thresholds import tune_decisions

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FAST = {"effort": "fast", "random_state": 0}
SMALL = {"hidden_layer_sizes": (8,), "max_iter": 30, "learning_rate_init": 0.02, "random_state": 0}


def loans(rows, seed):
    """About one in twenty is "bad", which sorts first. Hardly any has a chance above a half."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    return X, np.where(random.random(rows) < expit(1.2 * X[:, 0] - 3.5), "bad", "good")


X, Y = loans(1200, 0)
X_NEW, Y_NEW = loans(20_000, 1)


def threshold_for(metric, y, p, weights=None):
    target = ClassificationTarget.fit(("y",), y := y.astype(int)[:, None])
    data, outputs = Dataset(None, y, weights=weights), np.c_[1 - p, p]
    target = target.with_shares(y, weights, 1)
    return tune_decisions(target, metric, data, np.arange(len(y)), outputs).thresholds[0]


@pytest.mark.parametrize("odds", [1, 10])
def test_thresholds_are_those_of_theory(odds):
    """For true chances, the best is the class's share for balanced accuracy, and F / (1 + beta²)
    for an F-score. Class weights multiply the odds, and must not move the decisions."""
    random = np.random.default_rng(0)
    p = expit(1.5 * random.normal(size=50_000) - 3.5)
    y, shifted = random.random(len(p)) < p, odds * p / (odds * p + 1 - p)

    def found(metric):
        cut = threshold_for(metric, y, shifted)
        return cut / (cut + odds * (1 - cut))

    assert found("balanced_accuracy") == pytest.approx(p.mean(), rel=0.1)
    for metric, beta in {"f1": 1, "precision": 0.5, "recall": 2}.items():
        score = metrics.fbeta_score(y, p >= (cut := found(metric)), beta=beta)
        assert cut == pytest.approx(score / (1 + beta**2), rel=0.1)


def test_weights_count_as_repeats():
    random = np.random.default_rng(0)
    p = expit(random.normal(size=3000) - 2)
    y = random.random(len(p)) < p
    repeats = np.where(y, 1, 3)
    expected = threshold_for("f1", y.repeat(repeats), p.repeat(repeats))
    assert threshold_for("f1", y, p, repeats * 1.0) == pytest.approx(expected, rel=0.03)
    assert expected > 1.1 * threshold_for("f1", y, p)


def test_classes_that_are_apart_stay_apart():
    z = np.r_[np.linspace(-3, -1, 200), np.linspace(0, 25, 20)]
    for metric in ("f1", "precision", "recall", "balanced_accuracy"):
        assert expit(-1) < threshold_for(metric, z >= 0, expit(z)) <= 0.5


@pytest.fixture(scope="module", params=["ensemble", "network", "margin"])
def usual(request):
    network = MLPClassifier(
        **SMALL, loss="squared_hinge" if request.param == "margin" else "log_loss"
    )
    model = AutoClassifier(**FAST) if request.param == "ensemble" else MLPPipeline(network)
    return model.fit(X, Y)


def scores_of(model, rows):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows)[:, 0]
    return -model.decision_function(rows)


def test_f1_moves_the_threshold_and_nothing_else(usual, tmp_path):
    model = clone(usual).set_params(metric="f1").fit(X, Y)
    scores, is_bad = scores_of(model, X_NEW), Y_NEW == "bad"
    assert model.pos_label_ == usual.pos_label_ == "bad"
    assert_array_equal(scores, scores_of(usual, X_NEW))
    assert_array_equal(model.predict(X_NEW) == "bad", scores >= model.threshold_)
    precision, recall, _ = metrics.precision_recall_curve(is_bad, scores)
    best = np.max(2 * precision * recall / (precision + recall + 1e-12))
    assert metrics.f1_score(is_bad, scores >= model.threshold_) > 0.85 * best
    assert metrics.f1_score(is_bad, usual.predict(X_NEW) == "bad") < 0.6 * best
    sample = model.model_.sample
    held_out = metrics.f1_score(sample.truth, sample.prediction, pos_label="bad")
    assert model.held_out_.scores["f1"] == pytest.approx(held_out)

    model.save(tmp_path / "m")
    for copy in (ranvier.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert (copy.threshold_, copy.pos_label_, copy.metric) == (model.threshold_, "bad", "f1")
        assert_array_equal(copy.predict(X_NEW), model.predict(X_NEW))


def test_balanced_accuracy_needs_no_class_weight():
    model = AutoClassifier(**FAST, metric="balanced_accuracy").fit(X, Y)
    assert metrics.balanced_accuracy_score(Y_NEW, model.predict(X_NEW)) > 0.68
    assert model.predict_proba(X_NEW)[:, 0].mean() == pytest.approx(np.mean(Y == "bad"), rel=0.15)


def test_balanced_accuracy_with_more_classes_and_with_several_labels():
    def three(rows, y):
        return np.where((y == "good") & (rows[:, 1] > 0), "fair", y)

    model = AutoClassifier(**FAST, metric="balanced_accuracy").fit(X, three(X, Y))
    likeliest = model.classes_[model.predict_proba(X_NEW).argmax(1)]
    tuned, plain = (
        metrics.balanced_accuracy_score(three(X_NEW, Y_NEW), each)
        for each in (model.predict(X_NEW), likeliest)
    )
    assert tuned > plain + 0.02
    assert not hasattr(model, "threshold_")

    model.fit(X, np.c_[Y == "bad", Y == "good"])
    assert model.threshold_[0] < 0.15 and model.threshold_[1] > 0.85
    assert_array_equal(model.predict(X), model.predict_proba(X) >= model.threshold_)


@pytest.mark.parametrize(
    "kind", [lambda **k: MLPClassifier(**SMALL, **k), lambda **k: AutoClassifier(**FAST, **k)]
)
def test_the_positive_class_can_be_named_and_the_threshold_assigned(kind, tmp_path):
    model = kind(pos_label="good").fit(X[:300], Y[:300])
    assert (model.pos_label_, model.threshold_) == ("good", 0.5)
    model.threshold_ = 0.95
    model.save(tmp_path / "m")
    expected = np.where(model.predict_proba(X)[:, 1] >= 0.95, "good", "bad")
    assert_array_equal(ranvier.load(tmp_path / "m").predict(X), expected)
    assert model.score(X, Y) == np.mean(expected == Y) < 0.9
    for wrong in (1.5, np.nan, "high", None, [0.1, 0.2]):
        with pytest.raises(ValueError, match="threshold_ must be from 0 to 1"):
            model.threshold_ = wrong
    with pytest.raises(ValueError, match=r"pos_label names 'god'.*the nearest is 'good'"):
        kind(pos_label="god").fit(X, Y)
    with pytest.raises(ValueError, match="pos_label is for one target of two classes"):
        kind(pos_label=1).fit(X, np.arange(len(X)) % 3)


def test_training_on_keeps_the_threshold_and_a_new_fit_forgets_it():
    model = MLPClassifier(**SMALL).fit(X, Y)
    model.threshold_ = 0.1
    model.partial_fit(X[:5], Y[:5]).partial_fit(X[:5], Y[:5])
    assert (model.pos_label_, model.threshold_) == ("bad", 0.1)
    with pytest.raises(ValueError, match="has no threshold_"):
        model.to_sklearn()
    assert model.fit(X, Y).threshold_ == 0.5
    first = MLPClassifier(**SMALL).partial_fit(X[:3], ["bad", "good", "good"], classes=Y)
    assert first.pos_label_ == "good"  # One batch does not show which is the rarer.


def test_a_pipelines_metric_needs_classes_and_held_out_rows():
    with pytest.raises(ValueError, match="metric='f1' is for classes"):
        MLPPipeline(MLPRegressor(), metric="f1").fit(X, X[:, 0])
    with pytest.raises(ValueError, match="metric='f1' cannot take effect with holdout=0"):
        MLPPipeline(MLPClassifier(), metric="f1", holdout=0).fit(X, Y)
