"""The same input gives the same model, scores and errors in Python and at the command line."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import ranvier
from ranvier import AutoClassifier, AutoRegressor, DataFile, MLPPipeline, MLPRegressor

FAST = {"effort": "fast", "random_state": 0}
RECIPES = ["--effort fast", "--hidden 8 --epochs 60 --learning-rate 0.02"]


def shops(rows=120):
    """The sales are skewed, so that their median is not their mean."""
    chance = np.random.default_rng(0)
    size, town = chance.exponential(50, rows).round(1), chance.choice(["Ås", "Bø"], rows)
    sales = (3 * size + 40 * (town == "Ås") + chance.normal(0, 5, rows)).round(2)
    return pd.DataFrame({"town": town, "size": size, "sales": sales})


def page_text(path):
    return " ".join(re.sub(r"<[^>]*>", " ", Path(path).read_text("utf-8")).split())


def test_a_row_of_totals_is_left_out(run):
    frame = shops()
    totals = f"Total,{frame['size'].sum():.1f},{frame.sales.sum():.2f}\n"
    Path("t.csv").write_text(frame.to_csv(index=False) + totals, "utf-8")
    result = json.loads(run("train t.csv --target sales --effort fast --out m --json").stdout)
    model = AutoRegressor(**FAST).fit("t.csv", "sales")
    assert model.held_out_score_ == result["held_out"]["scores"]["rmse"] < 0.2 * frame.sales.std()
    assert "data row 121 holds totals, and is left out" in model.notes_


def test_a_model_of_an_array_takes_named_columns_in_order(run):
    X = np.random.default_rng(0).normal(size=(40, 2)).round(3)
    (model := AutoRegressor(**FAST).fit(X, X[:, 0])).save("m")
    pd.DataFrame(X, columns=["p", "q"]).to_csv("t.csv", index=False)
    assert_array_equal(model.predict("t.csv"), model.predict(X))
    assert_allclose(run("predict m t.csv").frame().prediction, model.predict(X), rtol=1e-9)


@pytest.mark.parametrize("recipe", RECIPES)
def test_labels_with_fractions_are_floats_and_can_be_scored(run, recipe):
    frame = shops().assign(grade=lambda f: 0.5 + (f.pop("town") == "Ås"), town=shops().town)
    frame.to_csv("t.csv", index=False)
    run(f"train t.csv --target grade {recipe} --out m")
    model = ranvier.load("m")
    assert model.classes_.tolist() == [0.5, 1.5]
    assert model.predict(frame).tolist() == frame.grade.tolist()
    assert model.score(frame, frame.grade) == model.score("t.csv", "grade") == 1


def test_the_baseline_of_mae_is_the_median_in_the_terminal_and_the_page(run):
    (frame := shops()).to_csv("t.csv", index=False)
    run("train t.csv --target sales --effort fast --out m")
    printed = run("evaluate m t.csv --report r.html").stdout
    by_median, by_mean = (abs(frame.sales - frame.sales.agg(f)).mean() for f in ("median", "mean"))
    assert by_mean - by_median > 1
    assert re.search(rf"MAE +\S+ \(baseline {by_median:.4g}\)", printed)
    shown = re.search(r"MAE [\d.]+ \D*([\d.]+)", page_text("r.html"))[1]
    assert float(shown) == pytest.approx(by_median, abs=0.5)


def test_one_network_loads_as_an_estimator(run):
    run("train iris.csv --target species --hidden 8 --epochs 5 --out m")
    model, frame = ranvier.load("m"), pd.read_csv("iris.csv")
    assert model.get_params()["estimator__hidden_layer_sizes"] == (8,)
    assert_array_equal(model.predict("iris.csv"), model.predict(frame))
    inside = model.network.predict_proba(model.inputs.transform(frame))
    assert_array_equal(inside, model.predict_proba(frame))
    assert_array_equal(clone(model).fit("iris.csv", "species").predict_proba(frame), inside)


def test_each_side_is_told_its_own_argument(run):
    X = np.random.default_rng(0).normal(size=(40, 2)).round(3)
    (model := AutoRegressor(**FAST).fit(X, X[:, 0])).save("m")
    np.savetxt("t.csv", X, "%g", ",")
    with pytest.raises(ValueError, match=r"pass DataFile\(path, header=False\)$"):
        model.predict("t.csv")
    assert run("predict m t.csv").stderr.endswith("pass --no-header\n")
    assert_array_equal(model.predict(DataFile("t.csv", header=False)), model.predict(X))


@pytest.mark.parametrize("is_ensemble", [True, False])
def test_a_messy_file_gives_the_same_model_and_scores_everywhere(run, is_ensemble):
    frame = shops()
    body = frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    messy = f"\ufeffShops, 2024\r\n\r\n{body};;\r\nÅs;7,5;#N/A\r\nTotal;1;2\r\n"
    Path("t.csv").write_bytes(messy.encode())
    recipe = "--effort fast" if is_ensemble else "--epochs 5"
    trained = json.loads(run(f"train t.csv --target sales {recipe} --out m --json").stdout)
    network = MLPRegressor(
        hidden_layer_sizes=(128, 128), max_iter=5, n_iter_no_change=20, random_state=0
    )
    model = AutoRegressor(**FAST) if is_ensemble else MLPPipeline(network)
    expected = ranvier.load("m").predict(frame)
    for source in (("t.csv", "sales"), (frame[["town", "size"]], frame.sales)):
        assert_array_equal(model.fit(*source).predict(frame), expected)
        assert model.model_.held_out.scores == trained["held_out"]["scores"]

    scores = json.loads(run("evaluate m t.csv --json --report cli.html").stdout)["scores"]
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((expected - frame.sales) ** 2)))
    with pytest.warns(UserWarning, match="totals|without a target|skipped 1 line"):
        assert model.score("t.csv", "sales") == pytest.approx(scores["r2"])
        model.report("python.html", "t.csv", "sales")
    for page in ("cli.html", "python.html"):
        shown = re.search(r"RMSE ([\d.]+)", page_text(page))[1]
        assert float(shown) == pytest.approx(scores["rmse"], rel=5e-3)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("targets", [("a", "b"), ("is_wide", "is_long")])
def test_several_targets(run, recipe, targets):
    frame = pd.read_csv("iris.csv")
    frame = frame.assign(is_long=np.where(frame.c > 4, "yes", "no"), is_wide=frame.d > 1)
    frame.to_csv("t.csv", index=False)
    words = " ".join(f"--target {name}" for name in targets)
    result = json.loads(run(f"train t.csv {words} {recipe} --test t.csv --out m --json").stdout)
    assert result["target"] == list(targets)
    scores = result["test"]["scores"]
    assert scores.get("accuracy", 1) > 0.9 and scores.get("r2", 1) > 0.5
    assert list(run("predict m t.csv --only-prediction").frame()) == [
        f"prediction_{name}" for name in targets
    ]
    if "--effort" in recipe:
        kind = AutoRegressor if "r2" in scores else AutoClassifier
        same = kind(**FAST).fit(frame.drop(columns=[*targets]), frame[[*targets]])
        assert_array_equal(ranvier.load("m").predict(frame), same.predict(frame))
