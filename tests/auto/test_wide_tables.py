"""The linear member, feature selection, and sparse matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from ranvier import load
from ranvier.auto import linear
from ranvier.auto.members import ensemble_of
from ranvier.auto.preparation import prepare
from ranvier.data.loading import as_dataset
from ranvier.messages import ignore


@pytest.mark.parametrize("classes", [0, 3])
def test_the_linear_member_is_scikit_learns(regressor, classifier, X, monkeypatch, classes):
    monkeypatch.setattr(linear, "PENALTIES", np.array([0.05]))
    colour, weights = np.arange(400) % 3, 1.0 + np.arange(400) % 2
    y = X[:, 0] + colour + np.random.default_rng(5).normal(size=400)
    y = np.digitize(y, [0.3, 1.7]) if classes else y
    frame = pd.DataFrame(X).assign(colour=np.array(["red", "green", "blue"])[colour])
    config = (classifier if classes else regressor)()._config()
    problem, _ = prepare(as_dataset(frame, y, weights), None, config, ignore)
    folds = problem.folds(5, 5, np.random.default_rng(0))
    z = ensemble_of([linear.fit_linear(problem, folds, lambda: False)[1]]).logits(problem.X)

    spread = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    design, total = np.c_[X / spread, 2 * np.eye(3)[colour]], 0.05 * weights.sum()
    if classes:
        penalty = total * (np.eye(3)[y].var(axis=0).mean() + 1e-3)
        wanted = LogisticRegression(C=1 / penalty).fit(design, y, weights).predict_proba(design)
        np.testing.assert_allclose(problem.target.activate(z), wanted, atol=5e-3)
    else:
        wanted = Ridge(total).fit(design, y, weights).predict(design)
        np.testing.assert_allclose(problem.target.decode(z), wanted, atol=5e-3)


def test_a_signal_in_the_small_difference_of_two_columns_is_found(regressor, X, new_X):
    def near_twins(X):
        return np.c_[X[:, 0], X[:, 0] + X[:, 1] / 300, X[:, 2]]

    assert regressor().fit(near_twins(X), X[:, 1]).score(near_twins(new_X), new_X[:, 1]) > 0.95


def test_two_columns_of_a_thousand_are_found_and_the_score_is_honest(classifier):
    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 1000))
    y = X[:, 3] - X[:, 700] + 0.4 * random.normal(size=1300) > 0
    assert classifier().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.89  # 0.912 at best.
    random = np.random.default_rng(1)
    X, flips = random.normal(size=(300, 1000)), random.random(300) < 0.5
    noise = classifier(metric="roc_auc").fit(X, flips)
    assert noise.held_out_score_ < 0.62


def test_a_very_wide_table_gives_a_small_file(classifier, tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 5000)).astype(np.float32)
    classifier(effort="default").fit(X, X[:, :50].sum(1) > 0).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 6e6


def test_a_narrow_sparse_matrix_is_a_table(regressor, X):
    rows = np.maximum(X, 0)
    model = regressor().fit(sparse.coo_array(rows), X[:, 0])
    wanted = regressor().fit(rows, X[:, 0]).predict(rows)
    np.testing.assert_array_equal(model.predict(sparse.csc_matrix(rows)), wanted)


def test_a_wide_sparse_matrix_with_one_huge_column(classifier, tmp_path):
    random = np.random.default_rng(0)
    words = random.zipf(1.3, (3000, 12)) % 5000
    counts = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(3001) * 12))
    size = random.normal(size=3000)
    X, y = sparse.hstack([counts, 1e6 * size[:, None]], "csr"), (words == 3).any(1) | (size > 1.5)
    classifier().fit(X[:2000], y[:2000]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.score(X[2000:], y[2000:]) > 0.93
    np.testing.assert_allclose(
        model.predict_proba(X[:5].toarray()), model.predict_proba(X[:5]), atol=1e-5
    )
    given = classifier(metric="accuracy").fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:])
    assert given.held_out_score_ == pytest.approx(given.score(X[2000:], y[2000:]), abs=0.002)
