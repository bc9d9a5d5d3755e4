"""scikit-learn's conventions, the forms of X and y, and what is refused."""

import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from ranvier import AutoClassifier, AutoRegressor
from ranvier.auto.listening import Listener
from ranvier.features import Hints, as_table

BAGGED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows change the folds and batches"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [AutoClassifier(effort="fast"), AutoRegressor(effort="fast")],
    expected_failed_checks=lambda model: BAGGED,
)
def test_scikit_learns_checks(estimator, check, use_portfolio, tiny):
    use_portfolio([tiny()])
    check(estimator)


@pytest.fixture(scope="module")
def fitted(regressor, shop):
    return regressor().fit(*shop(1200))


def test_a_raw_table_is_learnt_as_it_comes(fitted, shop):
    assert fitted.score(*shop(1000, seed=1)) > 0.9
    assert fitted.model_.target.names == ("spend",)


def test_importances_go_to_the_columns_that_matter(fitted):
    shares = dict(zip(fitted.feature_names_in_, fitted.feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares.pop(name) for name in ("price", "town", "day", "age")) > 0.1
    assert max(shares.values()) < 0.02


def test_among_very_many_columns_the_one_that_matters_is_found(regressor, use_portfolio, tiny):
    use_portfolio([tiny()])
    X = np.random.default_rng(0).normal(size=(1500, 150))
    shares = regressor().fit(X, X[:, 77]).feature_importances_
    assert shares[77] > 0.7


@pytest.mark.parametrize("kind", ["boolean", "Int64", "category"])
def test_a_nullable_target_keeps_its_type(classifier, X, kind):
    y = pd.Series(X[:, 0] > 0).astype(kind)
    assert classifier().fit(X, y).predict(X).dtype.kind == ("i" if kind == "Int64" else "b")


def test_booleans_may_come_as_numbers_and_gaps_as_a_mask(regressor, X):
    frame = pd.DataFrame({"flag": X[:, 0] > 0, "x": X[:, 1]})
    model = regressor().fit(frame, X.sum(1))
    rows = frame.to_numpy(float)
    np.testing.assert_array_equal(model.predict(rows), model.predict(frame))
    masked = np.ma.masked_greater(rows, 1.5)
    np.testing.assert_array_equal(model.predict(masked), model.predict(masked.filled(np.nan)))


def test_every_form_of_a_row_gets_the_same_answer(fitted, shop):
    frame = shop(20, seed=2)[0]
    wanted, columns = fitted.predict(frame), frame.to_dict("list")
    for whole in (pl.from_pandas(frame), pa.table(frame), columns, frame.to_dict("records")):
        np.testing.assert_array_equal(fitted.predict(whole), wanted)
    for i in range(len(frame)):
        row = frame[i : i + 1]
        forms = [row, row.iloc[:, ::-1], pl.from_pandas(row), pa.table(row), as_table(row)]
        forms += [row.to_numpy(), row.to_dict("list"), row.to_dict("records")[0]]
        for form in forms:
            np.testing.assert_allclose(fitted.predict(form), wanted[i : i + 1], rtol=1e-6)


def test_a_missing_column_and_a_stray_word_are_named(fitted, shop):
    row = shop(1)[0]
    with pytest.raises(ValueError, match="no column 'price'"):
        fitted.predict(row.drop(columns="price"))
    with pytest.raises(ValueError, match="'price' has 'cheap' in data row 1"):
        fitted.predict(row.assign(price="cheap"))
    assert fitted.predict(row[:0]).shape == (0,)


def test_a_model_of_an_array_takes_a_frame_by_position(regressor, X):
    model = regressor().fit(X, X[:, 0])
    assert not hasattr(model, "feature_names_in_")
    frame = pd.DataFrame(X, columns=list("abc"))
    np.testing.assert_array_equal(model.predict(frame), model.predict(X))


def test_a_model_that_has_predicted_still_pickles(fitted, shop):
    frame = shop(5)[0]
    wanted = fitted.predict(frame)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(frame), wanted)


def test_several_labels_a_row(classifier, X, new_X):
    model = classifier().fit(X, X > 0)
    assert model.predict_proba(new_X).shape == (1000, 3)
    assert np.mean(model.predict(new_X) == (new_X > 0)) > 0.95


def test_several_columns_of_classes(classifier, X, new_X):
    def labels(X):
        return pd.DataFrame({"top": np.array(list("abc"))[X.argmax(1)], "sign": X[:, 0] > 0})

    model = classifier().fit(X, labels(X))
    assert [each.tolist() for each in model.classes_] == [["a", "b", "c"], [False, True]]
    assert model.score(new_X, labels(new_X)) > 0.85
    for p, classes in zip(model.predict_proba(new_X), model.classes_, strict=True):
        assert p.shape == (1000, len(classes))
        np.testing.assert_allclose(p.sum(1), 1)


def test_a_constant_target_is_met_exactly(regressor, X):
    np.testing.assert_array_equal(regressor().fit(X, np.full(400, 1e-9)).predict(X), 1e-9)


@pytest.mark.parametrize("chosen", ["x1", [1], [-2], [False, True, False], np.array([1])])
def test_categorical_features_by_name_position_or_mask(regressor, X, chosen):
    rows = X.round()
    model = regressor(categorical_features=chosen).fit(rows, X[:, 0])
    assert [column.name for column in model.model_.inputs.schema.categoricals] == ["x1"]


def test_hints_settle_spellings_and_a_listener_hears_all(regressor, X, capsys):
    table = as_table({"n": np.arange(400), "x": X[:, 1], "size": [f"1,{i:03}" for i in range(400)]})
    with pytest.raises(ValueError, match="decimals or thousands"):
        regressor().fit(table, X[:, 0])
    notes, inputs, progress = [], [], []
    listener = Listener(notes.append, inputs.append, progress.append)
    model = regressor(verbose=True)
    model.fit(table, {"mass": X[:, 0]}, hints=Hints(decimal=","), listener=listener)
    assert inputs == [model.model_.inputs]
    assert notes == model.notes_
    assert "numbers the rows" in notes[0]
    fractions = [each.fraction for each in progress]
    assert fractions == sorted(fractions)
    assert progress[-1][:2] == (1, 0)
    assert re.search(r"Note: .*Training: 100%.*Held-out rmse", capsys.readouterr().out, re.S)


ROWS = np.arange(400)


@pytest.mark.parametrize(
    ("arguments", "call", "message"),
    [
        ({"effort": "most"}, {}, "'effort' parameter"),
        ({"metric": "rmse"}, {}, "'metric' parameter"),
        ({"time_limit": 0}, {}, "'time_limit' parameter"),
        ({"augment": True}, {}, "needs grey images"),
        ({"categorical_features": [3]}, {}, "does not fit the 3 columns"),
        ({"categorical_features": ["size"]}, {}, "no column 'size'"),
        ({"class_weight": {True: 0, False: 0}}, {}, "weight is zero"),
        ({}, {"X": sparse.eye(400, 2000) * np.nan}, "cannot hold NaN"),
        ({}, {"X": np.ones((400, 2))}, "no column is left"),
        ({}, {"X": np.full((400, 2, 2), np.nan)}, "NaN"),
        ({}, {"y": np.ones(400)}, "only 1 class"),
        ({}, {"y": ROWS / 7}, "suit a regressor"),
        ({}, {"y": ROWS[:9]}, "inconsistent numbers"),
        ({}, {"y": ["a", None] * 200}, "no value, first in data row 2"),
        ({}, {"y": ["a", np.nan] * 200}, "no value, first in data row 2"),
        ({}, {"y": pd.Series(["a", None] * 200, dtype="string")}, "no value, first in data row 2"),
        ({}, {"y": ["a", 1] * 200}, "all whole numbers or all strings"),
        ({}, {"X": pl.LazyFrame({"x": ROWS})}, "not a LazyFrame"),
        ({}, {"X": np.full((400, 2, 2), 1e200)}, "size of a pixel"),
        ({}, {"groups": ROWS[:9]}, r"groups must have the shape \(400,\)"),
        ({}, {"groups": ROWS * 0}, "at least 2 different"),
        ({}, {"groups": ["a", "b", None, "a"] * 100}, "no value for data row 3"),
        ({}, {"times": ["soon", "late"] * 200}, "numbers or dates"),
        ({}, {"groups": ROWS, "times": ROWS}, "give only one"),
        ({}, {"y_val": ROWS}, "need X_val"),
        ({}, {"X_val": np.ones((2, 2)), "y_val": [True, False]}, "In X_val.*2 columns"),
        ({}, {"X_val": np.ones((2, 3)), "y_val": [5, 1]}, "In X_val.*classes not in"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_model(classifier, X, arguments, call, message):
    model = classifier().fit(X[:20], X[:20, 0] > 0)
    before = model.predict_proba(X)
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**arguments).fit(**{"X": X, "y": X[:, 1] > 0} | call)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_every_argument_and_attribute_is_described(classifier, fitted, X):
    page = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", page.partition("\n## Auto")[2], re.M))
    for model in (fitted, classifier().fit(X, X[:, 0] > 0)):
        assert [name for name in vars(model) if f"`{name}`" not in first_cells + "`_model`"] == []
        described = re.findall(r"^(\w+) :", inspect.getdoc(type(model)), re.M)
        assert model.get_params().keys() == set(described)


def test_labels_with_fractions_are_classes(classifier, X):
    y = (X[:, 0] > 0) + 0.5
    model = classifier().fit(X, y)
    assert model.classes_.tolist() == [0.5, 1.5]
    assert model.score(X, y) > 0.95


def test_the_named_columns_of_y_val_match_by_name(regressor, X, new_X):
    y, y_val = {"a": X[:, 0], "b": -X[:, 0]}, {"b": -new_X[:, 0], "a": new_X[:, 0]}
    assert regressor(metric="r2").fit(X, y, X_val=new_X, y_val=y_val).held_out_score_ > 0.9


def test_a_file_that_ends_in_totals_gives_the_model_of_its_rows(regressor, tmp_path):
    units = np.random.default_rng(0).integers(1, 90, 200)
    frame = pd.DataFrame({"shop": ["a", "b"] * 100, "units": units, "sales": 3 * units})
    path = tmp_path / "sales.csv"
    path.write_text(frame.to_csv(index=False) + f"Total,{units.sum()},{3 * units.sum()}\n")
    wanted = regressor().fit(frame[["shop", "units"]], frame["sales"]).predict(frame)
    np.testing.assert_array_equal(regressor().fit(path, "sales").predict(frame), wanted)
