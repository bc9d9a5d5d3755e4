"""An export decides as the model does, where that is not for the likeliest class."""

import numpy as np
import pandas as pd
import pytest

from ranvier import AutoClassifier, MLPClassifier

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2))
RARE = X[:, 0] + RANDOM.normal(size=300) > 1.8
TARGETS = {
    "the first of two": np.where(RARE, "bad", "good"),
    "three classes": np.where(RARE, 2, X[:, 1] > 0),
    "labels": np.c_[RARE, X[:, 1] > 0].astype(int),
    "columns of classes": np.c_[
        np.where(RARE, "a", "b"), np.where(RARE, "c", np.where(X[:, 1] > 0, "d", "e"))
    ],
}


@pytest.mark.parametrize("kind", TARGETS)
def test_decisions_chosen_on_held_out_rows(to_onnx, to_c, kind):
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = AutoClassifier(effort="fast", metric="balanced_accuracy", random_state=0)
    assert model.fit(frame, TARGETS[kind]).model_.target.is_tuned
    for export in (to_onnx, to_c):
        export(model).assert_agrees(frame)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("loss", "threshold"), [("log_loss", 0.2), ("hinge", -0.9)])
def test_an_assigned_threshold(to_onnx, loss, threshold):
    model = MLPClassifier(loss=loss, max_iter=30, random_state=0).fit(X, ~RARE)
    before, model.threshold_ = model.predict(X), threshold
    assert np.any(model.predict(X) != before)
    to_onnx(model).assert_agrees(X)
