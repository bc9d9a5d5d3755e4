"""skl2onnx converts our MLP estimators just as it does scikit-learn's."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from ranvier import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_iris(return_X_y=True)
X, SPECIES = X.astype(np.float32), np.array(["setosa", "versicolor", "virginica"])[y]


def run(pipeline, options):
    graph = to_onnx(pipeline, X[:1], options=options)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": X}), strict=True))


@pytest.mark.parametrize(
    ("kind", "y", "options"),
    [
        (MLPClassifier, SPECIES, None),
        (MLPClassifier, y % 2, {"zipmap": False}),
        (MLPClassifier, 2 * y + 1, {"zipmap": False, "nocl": True}),
        (MLPRegressor, X[:, :2], None),
    ],
)
def test_a_pipeline_has_the_outputs_that_it_had_with_scikit_learns_mlp(kind, y, options):
    ours = make_pipeline(
        StandardScaler(), kind(hidden_layer_sizes=(8,), max_iter=50, random_state=0)
    ).fit(X, y)
    theirs = Pipeline([ours.steps[0], ("mlp", ours[-1].to_sklearn())])
    found = run(ours, options)
    np.testing.assert_equal(found, run(theirs, options))
    if kind is MLPClassifier and not options:
        assert found["output_label"].tolist() == ours.predict(X).tolist()


def test_what_scikit_learn_cannot_express_is_refused():
    with pytest.raises(ValueError, match="one activation for all layers"):
        to_onnx(MLPClassifier((8,), activation="gelu", max_iter=1).fit(X, y), X[:1])


def test_skl2onnx_may_be_imported_afterwards_and_is_not_imported_for_it():
    script = """
import sys, numpy as np
from ranvier import MLPRegressor
model = MLPRegressor(max_iter=1, engine="reference").fit(X := np.eye(3, dtype="f"), [1, 2, 3])
assert "skl2onnx" not in sys.modules
import skl2onnx
skl2onnx.to_onnx(model, X)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
