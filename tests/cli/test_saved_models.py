"""`predict`, `evaluate`, `inspect` and `export`, against the estimators and scikit-learn."""

import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import ranvier
from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPRegressor
from ranvier.cli.csv_output import Column, CsvWriter
from ranvier.storage import delimited

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CHANCE = np.random.default_rng(0)
SHOP = pd.DataFrame(
    {
        "id": [f"{i:04}" for i in range(90)],
        "size": CHANCE.uniform(0, 9, 90).round(2),
        "zip": CHANCE.choice(["00501", "98178"], 90),
        "day": pd.date_range("2024-01-01", periods=90).strftime("%Y-%m-%d"),
    }
).assign(kind=lambda f: np.array(["=1+1", "-1", 'a,"b"'])[(f["size"] // 3).astype(int)])
X = CHANCE.normal(size=(40, 3)).round(3)
FAST, SMALL = {"effort": "fast", "random_state": 0}, {"max_iter": 5, "random_state": 0}


@pytest.fixture(scope="module")
def shop_model():
    return AutoClassifier(**FAST).fit(SHOP.drop(columns="kind"), SHOP.kind)


@pytest.fixture
def shop(shop_model):
    shop_model.save("shop.ranvier")
    SHOP.to_csv("shop.csv", index=False)
    return shop_model


def test_predictions_and_kept_columns(run, shop):
    SHOP[SHOP.columns[::-1]].assign(prediction="old").to_csv("t.csv", index=False)
    result = run("predict shop.ranvier t.csv --keep id --keep ZIP --keep prediction --out p.csv")
    assert (result.stdout, result.stderr) == ("", "Wrote 90 rows to p.csv\n")
    answers = pd.read_csv("p.csv", dtype=str)
    assert list(answers)[:4] == ["id", "zip", "input_prediction", "prediction"]
    assert answers[["id", "zip"]].equals(SHOP[["id", "zip"]])
    assert set(answers.prediction) == {"'=1+1", "-1", 'a,"b"'}
    assert answers.prediction.str.lstrip("'").tolist() == shop.predict(SHOP).tolist()
    given = answers[[f"probability_{label}" for label in shop.classes_]].astype(float)
    np.testing.assert_allclose(given, shop.predict_proba(SHOP), rtol=1e-6)


def test_a_row_alone_in_pieces_or_in_another_format_gets_the_same_prediction(
    run, shop, monkeypatch
):
    expected = run("predict shop.ranvier shop.csv").stdout
    (header, *lines), answers = Path("shop.csv").read_text().splitlines(True), expected.split("\n")
    assert run("predict shop.ranvier", header + lines[7]).stdout.split("\n")[1] == answers[8]
    assert run("predict shop.ranvier -", header).stdout == answers[0] + "\n"
    days = pd.to_datetime(SHOP.day)
    other = SHOP.assign(zip=SHOP.zip.astype(float), day=days)
    other.to_parquet("t.parquet")
    other.to_excel("t.xlsx", index=False)
    other.to_csv("excel.csv", index=False)
    SHOP.assign(day=days.dt.strftime("%d/%m/%Y")).to_csv("t.csv", sep=";", decimal=",", index=False)
    monkeypatch.setattr(delimited, "FIRST_PIECE", 1)
    monkeypatch.setattr(delimited, "ROWS_SEARCHED_FOR_HEADER", 20)
    monkeypatch.setattr(delimited, "PIECE", 500)
    for name in ("shop.csv", "t.parquet", "t.xlsx", "excel.csv", "t.csv"):
        assert run(f"predict shop.ranvier {name}").stdout == expected


def test_each_row_in_gives_one_row_out(run, shop):
    text = "size,zip,day\n1,00501,2024-01-01\n,,\n\nNA,NA,NA\n8,new,\n"
    result = run("predict shop.ranvier --keep size", text)
    answers = result.frame(keep_default_na=False)
    assert answers["size"].tolist() == ["1", "", "NA", "8"]
    assert (answers.prediction == "").tolist() == [False, True, False, False]
    assert "1 row with every cell empty" in result.stderr


def test_in_a_lone_column_an_empty_line_is_a_missing_value(run):
    (model := AutoRegressor(**FAST).fit({"x": X[:, 0]}, X[:, 1])).save("m")
    answers = run("predict m", 'x\n1\n\n\n""\n2\n').frame()
    np.testing.assert_allclose(answers.prediction, model.predict({"x": [1, None, None, None, 2]}))


def test_a_column_of_values_that_are_all_new_is_pointed_out(run, shop):
    result = run("predict shop.ranvier", SHOP.assign(zip="none of them").to_csv())
    assert len(result.frame()) == 90
    assert re.fullmatch("note: .*'zip'.*'none of them'.*\n", result.stderr)


LABELS = np.array(list("abc"))[X.argmax(1)]
MODELS = {
    "classes": (MLPClassifier(**SMALL), LABELS),
    "two classes": (MLPClassifier(**SMALL), X[:, 0] > 0),
    "logistic shares": (MLPClassifier(output_activation="logistic", **SMALL), LABELS),
    "margin": (MLPClassifier(loss="hinge", **SMALL), np.where(X[:, 0] > 0, 1, -1)),
    "multilabel": (MLPClassifier(**SMALL), X > 0),
    "regression": (MLPRegressor(loss="poisson", **SMALL), abs(X[:, :2])),
    "ensemble, multilabel": (AutoClassifier(**FAST), (X > 0).astype(int)),
    "ensemble, columns of classes": (AutoClassifier(**FAST), np.c_[LABELS, LABELS[::-1]]),
    "ensemble, regression": (AutoRegressor(**FAST), X[:, :2]),
}


@pytest.mark.parametrize("kind", MODELS)
def test_every_kind_of_model_from_python(run, kind):
    model, y = MODELS[kind]
    model.fit(X, y).save("m")
    truth = pd.DataFrame(y).add_prefix("t")
    pd.DataFrame(X, columns=list("pqr")).to_csv("t.csv", index=False)
    answers, expected = run("predict m t.csv").frame(), model.predict(X).reshape(40, -1)
    predicted = answers.filter(regex="^prediction").to_numpy()
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(predicted, expected, rtol=1e-9)
    else:
        assert predicted.tolist() == expected.tolist()
    probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else X[:, :0]
    probabilities = np.hstack(probabilities) if isinstance(probabilities, list) else probabilities
    np.testing.assert_allclose(
        answers.filter(regex="^prob").astype(float), probabilities, atol=1e-7
    )

    pd.concat([truth, pd.read_csv("t.csv")], axis=1).to_csv("known.csv", index=False)
    targets = " ".join(f"--target {name}" for name in truth)
    scores = json.loads(run(f"evaluate m known.csv {targets} --json").stdout)["scores"]
    if "rmse" in scores:
        assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, expected))
    else:
        assert scores["accuracy"] == pytest.approx(np.mean(expected == truth.to_numpy()))
    sizes = [len(member.flat) for member in model.model_.ensemble.members]
    assert json.loads(run("inspect m --json").stdout)["parameters"] == sum(sizes)
    assert "x2" in run("inspect m").stdout


def test_intervals_and_quantiles(run):
    np.save("x.npy", X)
    (model := AutoRegressor(**FAST).fit(X, X.sum(1))).save("m")
    answers = run("predict m x.npy --coverage 0.5").frame()
    np.testing.assert_allclose(answers[["lower", "upper"]], model.predict_interval(X, 0.5))
    assert list(run("predict m x.npy --only-prediction").frame()) == ["prediction"]
    model = MLPRegressor(loss="quantile", quantile=(0.1, 0.5), **SMALL).fit(X, X.sum(1))
    model.save("m")
    answers = run("predict m x.npy").frame()[["quantile_0.1", "quantile_0.5", "prediction"]]
    np.testing.assert_allclose(answers, model.predict(X)[:, [0, 1, 1]])


def test_a_network_fitted_to_a_frame_with_booleans(run):
    frame = pd.DataFrame({"x": X[:, 0], "is_red": X[:, 1] > 0})
    (model := MLPRegressor(**SMALL).fit(frame, X[:, 2])).save("m")
    answers = run("predict m", frame[["is_red", "x"]].to_csv()).frame()
    np.testing.assert_allclose(answers.prediction, model.predict(frame))


def test_images_as_idx_as_arrays_and_as_a_table(run, idx_folder, digit_pictures):
    run("train digits --epochs 2 --out m")
    images = digit_pictures[0][1500:]
    np.save("x.npy", images)
    np.savetxt("x.csv", images.reshape(-1, 64), "%d", ",")
    expected = ranvier.load("m").predict(images).tolist()
    for data in ("digits", "digits/t10k-images-idx3-ubyte", "x.npy", "x.csv --no-header"):
        assert run(f"predict m {data}").frame().prediction.tolist() == expected
    assert "pass --no-header" in run("predict m x.csv").stderr


def test_scores_are_scikit_learns(run, shop):
    known = SHOP.assign(kind=SHOP.kind.mask(SHOP.index % 5 == 0, "-1").mask(SHOP.index < 3))
    known.to_csv("t.csv", index=False)
    result, known = run("evaluate shop.ranvier t.csv --json"), known[3:]
    found, p = json.loads(result.stdout), shop.predict_proba(known)
    assert "left out 3 rows without a target" in result.stderr
    assert found["rows"] == 87
    assert found["baseline"]["accuracy"] == known.kind.value_counts(normalize=True).max()
    expected = {
        "accuracy": metrics.accuracy_score(known.kind, shop.predict(known)),
        "log_loss": metrics.log_loss(known.kind, p),
        "roc_auc": metrics.roc_auc_score(known.kind, p, multi_class="ovr"),
    }
    assert {name: found["scores"][name] for name in expected} == pytest.approx(expected)


def test_a_class_that_the_model_never_saw_counts_as_wrong(run, shop):
    SHOP.assign(kind=["new"] * 9 + shop.predict(SHOP)[9:].tolist()).to_csv("t.csv", index=False)
    result = run("evaluate shop.ranvier t.csv --report r.html")
    assert "Test error 10.00% on 90 rows" in result.stdout
    assert "'new' in data row 1 (and 8 more)" in result.stderr
    assert "rows of t.csv" in Path("r.html").read_text("utf-8")


def test_inspect(run, shop):
    facts = json.loads(run("inspect shop.ranvier --json").stdout)
    assert (facts["targets"], facts["classes"]) == (["kind"], [shop.classes_.tolist()])
    assert [each["kind"] for each in facts["columns"]] == ["ignored", "number", "category", "date"]
    assert facts["held_out"]["scores"]["log_loss"] == shop.held_out_score_
    assert re.search(r"importance\n  size +\d+\.\d%  numbers", run("inspect shop.ranvier").stdout)


def test_export(run):
    run("train iris.csv --target species --epochs 3 --out m")
    assert run("export m --out m.onnx").exit_code == 0
    session, frame = onnxruntime.InferenceSession("m.onnx"), pd.read_csv("iris.csv")
    (p,) = session.run(["probabilities"], {name: frame[[name]].to_numpy() for name in "abcd"})
    np.testing.assert_allclose(p, run("predict m iris.csv").frame().iloc[:, 1:], atol=1e-5)


MISTAKES = [
    ("predict absent shop.csv", "", "absent: No such file"),
    ("predict shop.csv shop.ranvier", "", "not a ranvier model"),
    ("predict shop.ranvier", "", "standard input is empty"),
    ("predict shop.ranvier", "sizes,zip,day\n1,2,\n", "no column 'size': did you mean 'sizes'"),
    ("predict shop.ranvier iris.csv", "", "needs . columns that are absent: .*'size', 'zip'"),
    ("predict shop.ranvier --out p.csv", "size,zip,day\n1,2,\nbig,2,\n", "'big' in data row 2"),
    ("predict shop.ranvier", "size;zip;day\n1,234;2;\n", "decimals or thousands.*--decimal"),
    ("predict shop.ranvier", "size,zip,day\n1,2,01/02/2024\n", "--dates day-first"),
    ("predict shop.ranvier shop.csv --keep absent", "", "no column 'absent'"),
    ("predict shop.ranvier shop.csv --coverage 0.5", "", "gives intervals"),
    ("predict shop.ranvier shop.csv --out shop.csv", "", "would overwrite an input"),
    ("predict shop.ranvier rows.json", "", "save it as CSV or Parquet"),
    ("predict shop.ranvier cat.png", "", "the model takes a table"),
    ("evaluate shop.ranvier", "size,zip,day\n1,2,\n", "no column 'kind'.*--target"),
    ("evaluate shop.ranvier shop.csv --target day", "", "none of the model's classes"),
    ("export shop.ranvier --out shop.ranvier", "", "must end in .onnx"),
]


@pytest.mark.parametrize(("words", "text", "message"), MISTAKES)
def test_a_mistake_gets_one_line_and_changes_no_file(run, shop, tmp_path, words, text, message):
    Path("p.csv").write_text("prediction\nolder\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(words + " -" * (words == "evaluate shop.ranvier"), text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.fullmatch(f"error: .*{message}.*\n", result.stderr)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_missing_extra_is_named(run, shop, monkeypatch):
    monkeypatch.delitem(sys.modules, "ranvier.storage.workbook", raising=False)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert re.fullmatch(r'error: .*"ranvier\[excel\]"\n', run("predict shop.ranvier t.xlsx").stderr)


def test_predict_streams_without_slow_imports_and_stops_when_its_reader_does(shop):
    """The input never ends, and so any output at all shows that it is not held whole."""
    endless = "print('size,zip,day')\nwhile True: print('1.5,00501,2024-01-01\\n' * 9999, end='')"
    command = [sys.executable, "-X", "importtime", "-m", "ranvier", "predict", "shop.ranvier"]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with (
        Path("log").open("w") as log,
        subprocess.Popen([sys.executable, "-c", endless], stdout=pipe, stderr=quiet) as source,
        subprocess.Popen(command, stdin=source.stdout, stdout=pipe, stderr=log) as process,
    ):
        try:
            lines = [process.stdout.readline() for _ in range(20_000)]
            process.stdout.close()
            assert process.wait(60) == 141
        finally:
            source.kill()
            process.kill()
    assert len(set(lines)) == 2
    log = Path("log").read_text()
    assert all(line.startswith("import time") for line in log.splitlines())
    assert not set(re.findall(r"\| +(\w+)", log)) & {"sklearn", "pandas", "scipy"}


def test_a_mistaken_option_gets_one_line():
    command = [sys.executable, "-m", "ranvier", "inspect"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert re.fullmatch(r"error: Missing argument .*\n", result.stderr)


@given(st.lists(st.text('=+-@ \t\r\n",;%s1.', max_size=4), min_size=1, max_size=4))
def test_text_reads_back_and_is_never_a_formula(texts):
    columns, writer = [Column(texts[0], np.array(texts, object))] * 2, CsvWriter()
    written = writer.header(columns) + "".join(writer.lines(columns))
    rows = list(csv.reader(io.StringIO(written, newline="")))
    for (cell, _), text in zip(rows, texts[:1] + texts, strict=True):
        assert cell in (text, f"'{text}")
        assert not cell.lstrip().startswith(tuple("=+-@")) or re.fullmatch(
            r"\s*[-+][\d.,]+\s*", cell
        )


@pytest.mark.parametrize("labels", [("$5", "$10"), ("0,5", "1.000"), ("2,5 kg", "3 kg")])
def test_evaluate_reads_labels_as_train_did(run, labels):
    rows = [f"{row % 2};{labels[row % 2]}" for row in range(60)]
    Path("sizes.csv").write_text("\n".join(["x;y", *rows]))
    assert run("train sizes.csv --target y --effort fast --out m.ranvier").exit_code == 0
    assert json.loads(run("evaluate m.ranvier sizes.csv --json").stdout)["scores"]["accuracy"] == 1


def test_many_columns_may_all_be_in_another_case(run):
    frame = pd.DataFrame(CHANCE.normal(size=(20, 30))).add_prefix("column ")
    model = MLPRegressor(**SMALL).fit(frame, frame["column 0"])
    model.save("m.ranvier")
    frame.rename(columns=str.upper).to_csv("loud.csv", index=False)
    assert np.allclose(run("predict m.ranvier loud.csv").frame().prediction, model.predict(frame))
