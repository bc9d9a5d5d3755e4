"""No label is merged or dropped, no column is read as its neighbour, and no line goes missing."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ranvier
from ranvier import AutoClassifier, DataFile, Hints

FAST = {"effort": "fast", "random_state": 0}


def write_labels(labels, path="t.csv"):
    rows = [f"{row % len(labels)},{labels[row % len(labels)]}" for row in range(30 * len(labels))]
    Path(path).write_text("\n".join(["x,y", *rows, ""]))


@pytest.mark.parametrize("recipe", ["--effort fast", "--epochs 40 --learning-rate 0.01"])
@pytest.mark.parametrize(
    ("labels", "option"),
    [
        (["2.1", "2.10", "2.2"], "--task classification"),
        (["2.1", "2.10"], ""),
        (["01", "1", "2"], "--task classification"),
        (["1", "1.0", "2"], "--categorical y"),
        (["1E2", "100", "7"], "--categorical y"),
        ([str(2**60), str(2**60 + 1)], "--task classification"),
        (["EU", "NA", "SA"], "--categorical y"),
        (["1", "2", "NA"], "--categorical y"),
    ],
)
def test_each_label_comes_back_as_it_was_written(run, recipe, labels, option):
    write_labels(labels)
    assert run(f"train t.csv --target y {option} {recipe} --out m").exit_code == 0
    answers = run("predict m t.csv --keep y").frame(dtype=str, keep_default_na=False)
    assert answers.prediction.tolist() == answers.y.tolist()
    scores = json.loads(run("evaluate m t.csv --json").stdout)
    assert (scores["rows"], scores["scores"]["accuracy"]) == (30 * len(labels), 1)
    assert ranvier.load("m").score("t.csv", "y") == 1


def test_python_keeps_such_labels_too():
    write_labels(["2.1", "2.10", "NA"])
    model = AutoClassifier(**FAST).fit("t.csv", "y", hints=Hints(categorical=["y"]))
    assert model.classes_.tolist() == ["2.1", "2.10", "NA"]


def test_a_whole_number_is_one_class_with_or_without_its_point(run):
    write_labels(["1", "1.0", "2"])
    run("train t.csv --target y --epochs 1 --out m")
    assert ranvier.load("m").classes_.tolist() == [1, 2]


def test_a_folder_of_other_files_is_not_said_to_hold_images(run):
    Path("parts").mkdir()
    Path("parts/a.xlsx").touch()
    assert "no Parquet or CSV file" in run("train parts --target y --out m").stderr


def write_headerless(place):
    """The last input is constant, so that no model misses it by name."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)).round(2)).assign(constant=1)
    labelled = X.copy()
    labelled.insert(place, "y", (X[1] > 0).astype(int))
    labelled.to_csv("labelled.csv", header=False, index=False)
    X.to_csv("new.csv", header=False, index=False)
    return X, labelled


@pytest.mark.parametrize(
    ("place", "recipe"),
    [
        (0, "--effort fast"),
        (0, "--effort fast --drop x4"),
        (0, "--epochs 30 --drop x4"),
        (2, "--epochs 30"),
        (4, "--epochs 30 --drop x0"),
    ],
)
def test_a_headerless_file_that_is_one_column_short_lacks_the_target(run, place, recipe):
    write_headerless(place)
    run(f"train labelled.csv --no-header --target x{place} {recipe} --out m")
    expected = run("predict m labelled.csv --no-header")
    assert run("predict m new.csv --no-header").stdout == expected.stdout
    predicted = ranvier.load("m").predict(DataFile("new.csv", header=False))
    assert predicted.tolist() == expected.frame().prediction.tolist()
    result = run("evaluate m new.csv --no-header")
    assert re.fullmatch("error: .*(lacks the target|no column 'x4').*\n", result.stderr)


def test_a_headerless_file_of_another_width_is_named(run):
    X, labelled = write_headerless(0)
    run("train labelled.csv --no-header --target x0 --epochs 30 --out m")
    short = run("predict m --no-header", X.iloc[:, :3].to_csv(header=False, index=False))
    assert re.fullmatch("error: the table has 3 columns, but the model takes 4.*\n", short.stderr)
    wide = labelled.assign(id=7).to_csv(header=False, index=False)
    assert "'x5' will not be read" in run("predict m --no-header", wide).stderr
    assert not run("predict m --no-header --keep x5", wide).stderr


def test_the_true_values_are_never_an_input(run):
    X, labelled = write_headerless(0)
    (model := AutoClassifier(**FAST).fit(X.to_numpy(), labelled.y.to_numpy())).save("m")
    found = json.loads(run("evaluate m labelled.csv --no-header --target x0 --json").stdout)
    assert found["scores"]["accuracy"] == model.score(X.to_numpy(), labelled.y) > 0.9
    labelled.iloc[:, :4].set_axis(list("ypqr"), axis=1).to_csv("t.csv", index=False)
    assert "takes 4 columns in order; but there are 3" in run("evaluate m t.csv").stderr


def test_a_file_with_missing_values_of_its_own_may_have_the_class_na(run):
    pd.DataFrame({"x": [0, 1, 2] * 20, "y": ["EU", "NA", None] * 20}).to_parquet("t.parquet")
    assert "left out 20 rows" in run("train t.parquet --target y --epochs 1 --out m").stderr
    assert ranvier.load("m").classes_.tolist() == ["EU", "NA"]


def test_the_nearest_class_is_shown(run):
    write_labels(["high", "low"])
    (model := AutoClassifier(**FAST).fit("t.csv", "y")).save("m")
    write_labels(["high.", "low."], "all.csv")
    write_labels(["high.", "low"], "some.csv")
    hint = r"'high\.'.*the nearest is 'high'"
    for name, start in (("all.csv", "error"), ("some.csv", "note")):
        assert re.match(f"{start}: .*{hint}", run(f"evaluate m {name}").stderr)
    with pytest.raises(ValueError, match=hint):
        model.score("all.csv", "y")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["1,a", ",", "2,b"], None),
        (["1,a", "NA,NA", "2,b", "Total,3"], "Total"),
        (["1,a", '2,"two\nlines"', "3,b"], None),
        (["1,a", "2,b", "3"], "row 3|line 4"),
        (["cm,name", "1,a", "2,b"], "row 1|line 2"),
        (['1,"big', "2,a", "3,b", '4,pipe 3"', "5,a", "6,b"], "line"),
        (["1,a", "x,kind", "2,b"], "row 2|line 3"),
        (["1,#a", "#2,b", "3,b"], "row 2|line 3"),
    ],
)
def test_lines_in_are_predictions_out_or_the_cause_is_named(run, lines, cause):
    frame = pd.DataFrame({"x": np.arange(40) % 7, "kind": ["a", "b"] * 20})
    AutoClassifier(**FAST).fit(frame, frame.kind.tolist()).save("m")
    result = run("predict m", "\n".join(["x,kind", *lines, ""]))
    if cause:
        assert re.search(cause, result.stderr)
    else:
        assert len(result.frame(skip_blank_lines=False)) == len(lines)


def test_python_too_says_that_a_row_of_empty_cells_has_no_prediction():
    frame = pd.DataFrame({"x": np.arange(40) % 7, "kind": ["a", "b"] * 20})
    model = AutoClassifier(**FAST).fit(frame, frame.kind.tolist())
    Path("t.csv").write_text("x,kind\n1,a\n,\n2,b\n")
    with pytest.warns(UserWarning, match="1 row with every cell empty got no prediction"):
        assert model.predict("t.csv").tolist() == ["a", "b"]
