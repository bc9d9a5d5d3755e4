"""The Auto estimators in ONNX Runtime and in C, from raw columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranvier import AutoClassifier, AutoRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::ranvier.DriftWarning")

FAST = {"effort": "fast", "random_state": 0}
ROWS = 240


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"row {i}" for i in range(ROWS)],
            "size": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS)),
            "huge": 1e12 + random.normal(size=ROWS),
            "count": random.integers(-2, 4, ROWS),
            "flag": random.integers(0, 2, ROWS) * 5.0,
            "when": pd.to_datetime(random.integers(-4e7, 4e7, ROWS), unit="s"),
            "town": random.choice(["Zürich", "New York", "東京", "", "a"], ROWS),
            "member": random.random(ROWS) < 0.5,
            "code": random.choice(["007", "012", "900"], ROWS),
            "same": 1,
        }
    )


@pytest.fixture(scope="module")
def signal(frame):
    return (
        frame["size"].fillna(2)
        + (frame.town == "東京")
        + frame.member
        - 2 * (frame["count"] % 2 - 0.5)
    )


@pytest.fixture(scope="module")
def awkward(frame):
    rows = frame.head(12).astype({"count": float, "member": object})
    rows.loc[:4, "size"] = [np.nan, np.inf, -np.inf, 1e300, -0.0]
    rows.loc[2:6, "count"] = [np.nan, 0.5, 99, np.inf, -2]
    rows.loc[3:5, "flag"] = [np.nan, 2, -np.inf]
    rows.loc[5:7, "when"] = pd.to_datetime([None, "1901-02-03", "2200-01-01"])
    rows.loc[:7, "town"] = [None, "unseen", "  New York ", "Zu\u0308rich", "#N/A", "A", " ", "New"]
    rows.loc[:3, "member"] = ["TRUE", None, "false", "maybe"]
    return rows


@pytest.fixture(scope="module")
def fitted(frame, signal):
    y = np.array(["low", "middle", "high"])[np.digitize(signal, [0, 1.5])]
    return AutoClassifier(**FAST).fit(frame, y)


@pytest.fixture(scope="module")
def classifier(export, fitted):
    return export(fitted)


def test_each_column_in_use_is_an_input(to_onnx, fitted):
    texts = {"town", "member", "code"}
    assert to_onnx(fitted).inputs == {
        name: ("tensor(string)" if name in texts else "tensor(double)", ["rows", 1])
        for name in ["size", "huge", "count", "flag", "when", "town", "member", "code"]
    }


def test_missing_unseen_and_infinite_values(classifier, frame, awkward):
    inputs = classifier.model.model_.inputs
    assert all([inputs.curved, inputs.phases, inputs.two_valued, inputs.missing, inputs.levels])
    classifier.assert_agrees(frame)
    classifier.assert_agrees(awkward)


def test_a_row_alone_and_no_rows(to_onnx, fitted, awkward):
    classifier = to_onnx(fitted)
    for row in range(len(awkward)):
        classifier.assert_agrees(awkward[row : row + 1])
    assert classifier.run(awkward[:0])["probabilities"].shape == (0, 3)


@pytest.mark.parametrize("dtype", [int, float])
def test_a_code_that_a_frame_holds_as_a_number(classifier, frame, dtype):
    classifier.assert_agrees(frame.astype({"code": dtype}))


@settings(max_examples=30)
@given(
    st.floats(),
    st.floats() | st.integers(-3, 5).map(float),
    st.integers(-4 * 10**9, 4 * 10**9),
    st.text(" aANUL?", max_size=4),
)
def test_any_cells(classifier, frame, size, count, seconds, town):
    when = pd.Timestamp(seconds, unit="s")
    classifier.assert_agrees(frame.head(2).assign(size=size, count=count, when=when, town=town))


@pytest.mark.parametrize("kind", ["binary", "multilabel", "several columns"])
def test_other_kinds_of_label(export, frame, signal, awkward, kind):
    """On few columns, since compiling under the sanitisers takes seconds for all of them."""
    frame_of_few = frame[["size", "town"]]
    y = {
        "binary": signal > 1,
        "multilabel": np.column_stack([signal > 1, frame.member, signal < 0]).astype(int),
        "several columns": np.column_stack([np.digitize(signal, [0, 1.5]), frame.member + 5]),
    }[kind]
    export(AutoClassifier(**FAST).fit(frame_of_few, y)).assert_agrees(awkward)


@pytest.mark.parametrize(("format", "columns"), [("onnx", 0), ("onnx", slice(2)), ("c", slice(2))])
def test_regression_after_saving(exporter, format, frame, signal, awkward, columns, tmp_path):
    y = np.column_stack([1e6 + 100 * signal, 50 * frame["count"]])[:, columns]
    AutoRegressor(**FAST).fit(frame, y).save(tmp_path / "model.ranvier")
    exported = exporter(format, load(tmp_path / "model.ranvier"), coverage=0.8)
    exported.assert_agrees(pd.concat([awkward, frame]), y.std(axis=0).max(), coverage=0.8)


@pytest.mark.parametrize("columns", [["town"], ["flag"]])
def test_a_table_of_one_kind_of_column(to_onnx, frame, signal, awkward, columns):
    to_onnx(AutoRegressor(**FAST).fit(frame[columns], signal)).assert_agrees(awkward[columns])


def test_images(to_onnx, digit_pictures):
    pictures, labels = digit_pictures
    exported = to_onnx(AutoClassifier(**FAST).fit(pictures[:200], labels[:200]))
    assert exported.inputs == {"X": ("tensor(float)", ["rows", 8, 8])}
    exported.assert_agrees(pictures[200:400])


def test_labels_are_text_if_any_column_of_them_is(export, frame, signal):
    y = pd.DataFrame({"level": np.where(signal > 1, "high", "low"), "count": frame["count"]})
    model = AutoClassifier(**FAST).fit(frame[["size"]], y)
    found = export(model).run(frame)["label"]
    assert found.tolist() == model.predict(frame[["size"]]).astype(str).tolist()


def test_a_no_break_space_is_a_space(export):
    towns = ["New York", "Rio de la Plata", "Bath"]
    frame = pd.DataFrame({"town": towns * 40})
    exported = export(AutoClassifier(**FAST).fit(frame, [0, 1, 2] * 40))
    typed = ["New\xa0York", "Rio de\xa0la\xa0Plata", "\xa0Bath\xa0\xa0", "New\xa0York\xa0"]
    assert exported.run(pd.DataFrame({"town": typed}))["label"].tolist() == [0, 1, 2, 0]
    exported.assert_agrees(
        pd.DataFrame({"town": ["\xa0", "NewYork", "new  YORK ", "Bath\xa0Spa", ""]})
    )


def test_dates_as_numbers_and_categories_in_other_forms(export):
    days = pd.date_range("2019-12-01", periods=ROWS, freq="3D")
    frame = pd.DataFrame(
        {
            "date": days.strftime("%Y%m%d").astype(int),
            "due_date": (days - pd.Timestamp("1899-12-30")).days,
            "dose": pd.Categorical(np.resize(np.float32([0.1, 0.3, 2]), ROWS)),
            "town": np.resize(["New York", "NA", "None", "Bath", None], ROWS),
        }
    )
    model = AutoRegressor(**FAST).fit(frame, (days.day_of_week > 4) + frame.dose.astype(float))
    assert [column.kind for column in model.model_.columns[:2]] == ["date", "date"]
    export(model).assert_agrees(frame)
    others = {"dose": "0.1", "town": frame.town.str.upper() + ".", "date": frame.date.shift()}
    export(model).assert_agrees(frame.assign(**others))
