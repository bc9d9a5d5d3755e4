"""Each metric gives what scikit-learn's does."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as theirs

from ranvier.model import Prediction, metrics


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(2, 4), st.booleans())
def test_metrics_agree_with_scikit_learn(seed, classes, weighted):
    random = np.random.default_rng(seed)
    y, odds = np.arange(30) % classes, random.integers(1, 4, (30, classes))
    p, w = odds / odds.sum(1, keepdims=True), random.random(30) if weighted else None
    a, b = random.normal(size=(2, 30))
    ranked = p[:, 1] if classes == 2 else p
    pairs = [
        (metrics.log_loss(y, p, w), theirs.log_loss(y, p, sample_weight=w)),
        (metrics.brier(y, p, w), theirs.brier_score_loss(y, p, sample_weight=w)),
        (
            metrics.accuracy(y, p.argmax(1), w),
            theirs.accuracy_score(y, p.argmax(1), sample_weight=w),
        ),
        (
            metrics.balanced_accuracy(y, p.argmax(1), w),
            theirs.balanced_accuracy_score(y, p.argmax(1), sample_weight=w),
        ),
        (
            metrics.roc_auc(y, p, w),
            theirs.roc_auc_score(y, ranked, sample_weight=w, multi_class="ovr"),
        ),
        (metrics.rmse(a, b, w), theirs.root_mean_squared_error(a, b, sample_weight=w)),
        (metrics.mae(a, b, w), theirs.mean_absolute_error(a, b, sample_weight=w)),
        (metrics.r2(a, b, w), theirs.r2_score(a, b, sample_weight=w)),
    ]
    np.testing.assert_allclose(*zip(*pairs, strict=True))


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([0, 1, None]), st.booleans())
def test_scores_by_class_are_the_positive_ones_or_their_mean(seed, positive, weighted):
    random, classes = np.random.default_rng(seed), 4 if positive is None else 2
    y, p = np.arange(30) % classes, random.integers(1, 4, (30, classes)) / 4
    predicted = random.integers(0, random.integers(1, classes + 1), 30)  # Some never are.
    w, own = random.random(30) if weighted else None, [positive]
    labels = range(classes) if positive is None else own
    expected = theirs.precision_recall_fscore_support(
        y, predicted, labels=labels, average="macro", sample_weight=w, zero_division=0
    )[:3]
    areas = [theirs.average_precision_score(y == i, p[:, i], sample_weight=w) for i in labels]
    prediction = Prediction(predicted[:, None], [p], positives=own)
    names = "precision", "recall", "f1", "average_precision"
    found = [metrics.METRICS[name](y[:, None], prediction, w) for name in names]
    np.testing.assert_allclose(found, [*expected, np.mean(areas)])
