"""`predict --explain` gives the strongest of the contributions that Python does."""

import numpy as np
import pandas as pd
import pytest

from ranvier import AutoClassifier, MLPPipeline, MLPRegressor

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)).round(2), columns=["a", "=b", "c"])


def test_the_reasons_are_for_each_rows_predicted_class(run, tmp_path):
    y = np.digitize(X.a + X["=b"], [-1, 1])
    model = AutoClassifier(effort="fast", random_state=0).fit(X.assign(same=1), y)
    model.save(path := tmp_path / "model.ranvier")
    found = run(f"predict {path} --explain 9", X.to_csv(index=False) + ",,\n").frame()
    values = model.explain(X, model.predict(X)).values
    assert found.columns[-1] == "contribution_3"
    assert found.iloc[-1].isna().all()
    strongest = abs(values).argmax(axis=1)
    assert found.reason_1[:-1].tolist() == np.array(["a", "'=b", "c"])[strongest].tolist()
    np.testing.assert_allclose(found.contribution_1[:-1], values[X.index, strongest], rtol=1e-4)


def test_each_target_has_its_own_reasons(run, tmp_path):
    network = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs")
    MLPPipeline(network).fit(X, {"p": X.a, "q": X.c}).save(path := tmp_path / "model.ranvier")
    found = run(f"predict {path} --explain 1 --only-prediction", "a,=b,c\n2,2,-2\n").frame()
    assert (found.reason_p_1[0], found.reason_q_1[0]) == ("a", "c")
    assert [found.contribution_p_1[0], found.contribution_q_1[0]] == pytest.approx([2, -2], abs=0.3)
    assert run(f"predict {path} --explain 1", "a,=b,c\n").frame().empty
    assert "from 1, not 0" in run(f"predict {path} --explain 0", "a,=b,c\n").stderr
