"""The MLP estimators and the command line's plain network, in ONNX Runtime."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from ranvier import Activation, MLPClassifier, MLPRegressor, load
from ranvier.formulas import cos, sin, where
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.outputs import OUTPUTS

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::ranvier.DriftWarning"
)

SAVED = Path(__file__).parents[1] / "model/file/models/1"
X = np.random.default_rng(0).normal(size=(80, 3))
SMALL = {"hidden_layer_sizes": (6, 5), "max_iter": 10, "learning_rate_init": 0.02}
SMALL |= {"random_state": 0, "engine": "reference"}
TARGETS = {
    "binary": np.where(X[:, 0] > 0, "yes", "no"),
    "multiclass": X.argmax(axis=1) * 10 - 1,
    "multilabel": (X > 0).astype(int),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation(to_onnx, activation, dtype):
    model = MLPClassifier(activation=activation, dropout=0.1, **SMALL)
    exported = to_onnx(model.fit(X.astype(dtype), TARGETS["multiclass"]))
    assert exported.run(X)["probabilities"].dtype == dtype
    exported.assert_agrees(3 * X.astype(dtype))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "loss", ["log_loss", "focal", "squared_error", "hinge", "squared_hinge", "crammer_singer"]
)
def test_every_loss_and_kind_of_label(to_onnx, loss, target):
    model = MLPClassifier(loss=loss, **SMALL | {"engine": "auto"})
    to_onnx(model.fit(X, TARGETS[target])).assert_agrees(X)


@pytest.mark.parametrize("target", ["binary", "multiclass"])
@pytest.mark.parametrize("output", OUTPUTS)
def test_every_output(to_onnx, output, target):
    model = MLPClassifier(loss="squared_error", output_activation=output, **SMALL)
    to_onnx(model.fit(X, TARGETS[target])).assert_agrees(X)


@pytest.mark.parametrize(
    "classes",
    [[False, True], [-1.0, 2.0], ["é", "日本"], [2**63, 2**64 - 1]],
    ids=str,
)
def test_labels_keep_their_values(export, classes):
    model = MLPClassifier(**SMALL).fit(X, np.array(classes)[(X[:, 0] > 0) * 1])
    exported = export(model)
    exported.assert_agrees(X)
    if hasattr(exported, "session"):
        listed = exported.session.get_modelmeta().custom_metadata_map["classes"]
        assert json.loads(listed) == model.classes_.tolist()


@pytest.mark.parametrize("columns", [0, slice(2)], ids=["one target", "two targets"])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"loss": "poisson"}, {"loss": "quantile", "quantile": (0.1, 0.5, 0.9)}],
    ids=str,
)
def test_regression_has_the_shape_of_predict(to_onnx, arguments, columns):
    to_onnx(MLPRegressor(**arguments, **SMALL).fit(X, abs(X[:, columns]))).assert_agrees(X)


def test_a_single_class(to_onnx):
    to_onnx(MLPClassifier(**SMALL).fit(X, [7] * len(X))).assert_agrees(X)


def test_an_activation_of_ones_own(export):
    wavy = Activation(
        lambda z: where((z > -1) & (z != 2), z + sin(z) ** 2, cos(z)) + (z > 3), lambda z, a: 1
    )
    export(MLPRegressor(activation=wavy, **SMALL).fit(X, X[:, 0])).assert_agrees(3 * X)


def test_edited_weights_and_output_are_exported(to_onnx):
    model = MLPRegressor(**SMALL).fit(X, X[:, 0])
    model.coefs_[0], model.out_activation_ = -model.coefs_[0], "tanh"
    to_onnx(model).assert_agrees(X)


@pytest.mark.parametrize("activation", ["relu", "smoothstep"])
def test_a_row_that_predict_would_refuse_gives_nan(export, activation):
    exported = export(MLPClassifier(activation=activation, **SMALL).fit(X, TARGETS["binary"]))
    rows = np.array([[0, np.nan, 0], [np.inf, 0, 0], [0, 0, 0]])
    assert np.isnan(exported.run(rows)["probabilities"]).all(axis=1).tolist() == [True, True, False]


def test_a_frame_gives_an_input_for_each_column_whatever_its_name(to_onnx):
    frame = pd.DataFrame(
        np.hstack([X, X**2]), columns=["a b/c", "größe", "constant_0", "Concat_0", "X", "0"]
    )
    exported = to_onnx(MLPClassifier(**SMALL).fit(frame, TARGETS["binary"]))
    assert exported.inputs == dict.fromkeys(frame, ("tensor(double)", ["rows", 1]))
    exported.assert_agrees(frame)


def test_a_name_that_cannot_be_had_gains_an_underscore(to_onnx):
    frame = pd.DataFrame(X, columns=["label", "", "label_"])
    model = MLPClassifier(**SMALL).fit(frame, TARGETS["binary"])
    found = to_onnx(model).run(frame.rename(columns={"": "_"}))
    assert list(found) == ["label__", "probabilities"]
    assert found["label__"].tolist() == model.predict(frame).tolist()


@pytest.mark.parametrize(("kind", "other"), [("classes", "sum"), ("amounts", "sort")])
def test_the_command_lines_model_of_a_table(export, kind, other):
    days = pd.to_datetime(
        ["2024-03-05 07:30", "2024-02-29 00:00", "2023-12-31 23:59", "2024-03-09 12:00"]
    )
    values = {"sum": [1.5, -2, 0, 3], "sort": ["x", " y ", "never seen", None]}
    frame = pd.DataFrame({"id": "r", "mass": X[:4, 0], "day": days, other: values[other]})
    exported = export(load(SAVED / f"table_{kind}.ranvier"))
    assert len(exported.inputs) == 3
    exported.assert_agrees(frame)


def test_the_command_lines_model_of_pictures(export):
    exported = export(load(SAVED / "images.ranvier"))
    exported.assert_agrees(np.random.default_rng(0).integers(0, 256, (30, 2, 3), np.uint8))


def test_a_failure_names_its_cause_and_keeps_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises(NotFittedError):
        MLPRegressor().to_onnx(path)
    model = MLPRegressor(**SMALL).fit(X, X[:, 0])
    monkeypatch.setattr("ranvier.export.onnx_writer.LARGEST_FILE", 100)
    with pytest.raises(ValueError, match="too large for an ONNX file"):
        model.to_onnx(path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"ranvier\[onnx\]"):
        model.to_onnx(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
