"""What `fit` took, a model takes again in any container, and no column stands in for another."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

from ranvier import DataFile, Hints, MLPClassifier, MLPPipeline, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)).round(2), columns=["a", "b"])
THIRDS = np.digitize(X.a, [-0.5, 0.5])
QUICK = {"hidden_layer_sizes": 8, "max_iter": 20, "learning_rate_init": 0.05, "random_state": 0}
LABELS = {
    "float32": np.array([0.1, 0.2, 0.3], np.float32),
    "numbers as text": np.array(["1", "2", "10"]),
    "padded": np.array(["a ", " b", "c"]),
    "cases": np.array(["a", "A", "b"]),
    "booleans as text": np.array(["TRUE", "FALSE", "FALSE"]),
    "long": 2**60 + np.arange(3),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def classifier():
    return MLPPipeline(MLPClassifier(**QUICK))


def regressor():
    return MLPPipeline(MLPRegressor(**QUICK))


@pytest.mark.parametrize("kind", LABELS)
def test_labels_score_alike_in_a_frame_and_in_its_files(kind):
    frame = X.assign(y=LABELS[kind][THIRDS])
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    forms = [(X, frame.y), ("t.csv", "y"), ("t.parquet", "y")]
    for form in forms:
        model = classifier().fit(*form)
        assert {model.score(*each) for each in forms} == {model.score(*form)}
        assert model.score(*form) > 0.8
        assert kind != "long" or model.classes_.tolist() == LABELS[kind].tolist()


def test_a_target_is_found_by_its_name_however_the_targets_are_listed(run):
    y = pd.DataFrame({"p": X.a > 0, "q": X.b > 0}, dtype=int)
    (model := classifier().fit(X, y)).save("m")
    assert model.score(X, y[["q", "p"]].rename(columns=str.upper)) == model.score(X, y) > 0.9
    assert model.score(X, y[["q", "p"]].to_records(index=False)) == model.score(X, y)
    X.join(y).assign(other=y.p, odd=y.p.where(y.index > 0, 2)).to_csv("t.csv", index=False)

    def accuracy(*names):
        result = run("evaluate m t.csv --json" + "".join(map(" --target {}".format, names)))
        return json.loads(result.stdout)["scores"]["accuracy"]

    assert accuracy("Q", "P") == accuracy("q", "other") == accuracy("other", "q") == accuracy()
    assert model.predict(X[:1])[0, 0] == y.p[0]
    assert accuracy("odd", "q") == pytest.approx(accuracy() - 1 / y.size)
    assert "each once" in run("evaluate m t.csv --target q --target q").stderr


def test_rows_of_weight_zero_are_absent_from_a_score_too():
    weights = np.arange(90) > 0
    frame = X.assign(y=X.a, w=weights * 1).where(X.index.to_series() > 0).fillna({"w": 0})
    frame.to_csv("t.csv", index=False)
    model = regressor().fit(frame[["a", "b"]], frame.y, weights)
    right = model.score(X[1:], X.a[1:])
    assert model.score(frame, frame.y, weights) == model.score("t.csv", "y", "w") == right
    with pytest.raises(ValueError, match="no rows to score"):
        model.score(X, X.a, np.zeros(90))
    with pytest.raises(ValueError, match="'a' has nan in data row 3"):
        model.score(X.where(X.index.to_series() != 2).to_numpy(), X.a, weights)


def test_columns_that_are_not_read_may_hold_lists_and_dicts():
    model = regressor().fit(X, X.a)
    records = [row | {"tags": [1, 2], "meta": {"id": 1}} for row in X.to_dict("records")]
    for rows in (records, tuple(records), pd.DataFrame(records), pl.DataFrame(records)):
        np.testing.assert_array_equal(model.predict(rows), model.predict(X))
        assert model.score(rows, X.a) == model.score(X, X.a)
    assert model.predict(records[0]) == model.predict(X[:1])
    assert model.predict(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="column 'tags'"):
        regressor().fit(records, X.a)


def test_columns_that_a_user_has_called_x1_and_x2_are_found_only_by_name(run):
    (model := regressor().fit(X.set_axis(["x1", "x2"], axis=1), X.a.to_numpy())).save("m")
    with pytest.raises(ValueError, match="absent: 'x1', 'x2'"):
        model.predict(X)
    X.assign(y=X.a).to_csv("t.csv", index=False, header=False)
    assert "'x0' will not be read" in run("predict m t.csv --no-header").stderr


def test_a_kept_column_that_is_also_read_by_position_is_named(run):
    regressor().fit(X.to_numpy(), X.a).save("m")
    X.to_csv("t.csv", index=False)
    assert "'a' will be read too" in run("predict m t.csv --keep a").stderr


def test_each_folder_of_images_is_a_class_and_none_has_weights():
    for shade, name in enumerate("-12"):
        Path("images", name).mkdir(parents=True)
        for number in range(5):
            Image.new("L", (2, 2), 100 * shade + number).save(f"images/{name}/{number}.png")
    model = classifier().fit("images")
    assert model.classes_.tolist() == ["-", "1", "2"]
    with pytest.raises(ValueError, match="no column for sample_weight"):
        model.score("images", sample_weight="w")
    with pytest.raises(ValueError, match="one path and not a list"):
        model.predict(["images/1/0.png", "images/1/1.png"])


def test_one_name_is_not_a_list_of_letters_and_hints_add_up():
    X.assign(ab=THIRDS, cd=THIRDS, ef=THIRDS, y=X.a).to_csv("t.csv", index=False)
    file = DataFile("t.csv", drop="ab", hints=Hints("cd"))
    columns = regressor().fit(file, "y", hints=Hints("ef")).model_.columns
    kinds = {"a": "number", "b": "number", "cd": "category", "ef": "category"}
    assert {column.name: column.kind for column in columns} == kinds


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: DataFile("t.csv", header=0), "True or False"),
        (lambda: DataFile("t.xlsx", sheet=0), "sheet's name"),
        (lambda: DataFile("images", image_size=32), "width, height"),
        (lambda: DataFile("t.csv", drop=[0]), "names of columns"),
        (lambda: Hints(decimal="comma"), "'.' or ','"),
        (lambda: Hints(date_order="day-first"), "'day_first'"),
        (lambda: regressor().fit(X, "a"), "y can name a column only if X is a file"),
        (lambda: regressor().fit(X, X.a, groups="b"), "groups can name a column only"),
        (lambda: regressor().set_params(holdout=0.999).fit(X, X.a), "leaves 1 row"),
    ],
)
def test_an_argument_that_would_be_misread_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
