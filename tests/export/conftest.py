"""Running an exported model in ONNX Runtime, as a user would."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

TYPES = {"tensor(double)": np.float64, "tensor(float)": np.float32}


def as_input(series, kind):
    if kind == "tensor(string)":
        return np.array([["" if pd.isna(cell) else str(cell)] for cell in series], object)
    if series.dtype.kind == "M":
        series = (series - pd.Timestamp(0)).dt.total_seconds()
    return series.to_numpy(TYPES[kind])


class Exported:
    def __init__(self, model, path):
        model.to_onnx(path)
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.model, self.session = model, onnxruntime.InferenceSession(path, options)
        self.inputs = {each.name: (each.type, each.shape) for each in self.session.get_inputs()}

    def run(self, X):
        if isinstance(X, pd.DataFrame):
            feed = {n: as_input(X[n], kind).reshape(-1, 1) for n, (kind, _) in self.inputs.items()}
        else:
            feed = {"X": X.astype(TYPES[self.inputs["X"][0]])}
        names = [each.name for each in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feed), strict=True))

    def assert_agrees(self, X, scale=1):
        model, found = self.model, self.run(X)
        expected = {"prediction": model.predict(X)}
        if hasattr(model, "predict_proba"):
            p = model.predict_proba(X)
            expected = {"probabilities": np.hstack(p) if isinstance(p, list) else p}
        elif hasattr(model, "decision_function"):
            expected = {"scores": model.decision_function(X)}
        bounds = ["lower", "upper"] * hasattr(model, "predict_interval")
        ((name, values),) = expected.items()
        assert list(found) == (["prediction", *bounds] if name == "prediction" else ["label", name])
        for end, name_of_end in enumerate(bounds):
            ends = model.predict_interval(X)[..., end]
            np.testing.assert_allclose(found[name_of_end], ends, rtol=0, atol=1e-5 * scale)
        assert found[name].shape == values.shape
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-5 * scale, equal_nan=False)
        if "label" in found:
            assert found["label"].tolist() == model.predict(X).tolist()


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    return lambda model: Exported(model, path)
