"""Each metric gives what scikit-learn's does."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as theirs

from ranvier.model import metrics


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
