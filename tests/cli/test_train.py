"""`ranvier train`, as a user meets it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import ranvier

COMMAND = [sys.executable, "-m", "ranvier"]


@pytest.fixture
def train(run):
    return lambda words: run(f"train {words}" + " --out m.ranvier" * ("--out" not in words))


def figure(pattern, text):
    return float(re.search(pattern, text)[1].replace(",", ""))


def test_distilling(train, run):
    result = train("iris.csv --target species --effort fast --distill --hidden 8 --report r.html")
    assert result.exit_code == 0
    assert "distilled into one network" in result.stderr
    assert figure(r"Held-out error ([\d.]+)%", result.stdout) <= 10
    assert "150 training rows" in Path("r.html").read_text("utf-8")
    (member,) = ranvier.load("m.ranvier").model_.ensemble.members
    assert [layer.outputs for layer in member.network.layers] == [8, 3]
    assert "Wrote m.c and m.h" in run("export m.ranvier --out m.c").stderr
    refused = train("iris.csv --target species --distill --epochs 3")
    assert "--epochs is for training one network directly" in refused.stderr


def test_a_table_of_classes(train):
    result = train("iris.csv --target species --hidden 128,128")
    assert result.exit_code == 0
    assert "Task: classification of 'species' into 3 classes" in result.stderr
    assert re.search(r"0%  epoch 1  loss \S+  validation loss \d", result.stderr)
    assert figure(r"Held-out error ([\d.]+)% on 30 rows", result.stdout) <= 10
    assert "(baseline, always the commonest class: 66.67%)" in result.stdout

    model, frame = ranvier.load("m.ranvier"), pd.read_csv("iris.csv")
    predicted = model.predict(frame[frame.columns[::-1]])
    assert model.score(frame, frame.species) == np.mean(predicted == frame.species) > 0.95
    assert model.classes_[model.predict_proba(frame).argmax(1)].tolist() == predicted.tolist()
    for same_rows in (pl.read_csv("iris.csv"), frame[model.feature_names_in_].to_numpy()):
        assert model.predict(same_rows).tolist() == predicted.tolist()


def houses(rows=400):
    chance = np.random.default_rng(0)
    area, town = chance.uniform(30, 200, rows).round(1), chance.choice(["Ås", "Bø", ""], rows)
    price = (3e5 + 1e4 * area + 5e5 * (town == "Ås")).round(2)
    return pd.DataFrame({"id": range(rows), "area": area, "town": town, "price": price})


def test_regression_on_any_scale(train):
    frame = houses()
    frame.assign(price=frame.price.mask(frame.id < 3)).to_csv("houses.csv", index=False)
    result = train("houses.csv --target price --epochs 500")
    assert re.search(
        r"id +ignored: .*identifiers.*\n +area +numbers\n +town +3 categ", result.stderr
    )
    assert "left out 3 rows without a target" in result.stderr
    assert figure(r"RMSE ([\d,.]+)", result.stdout) < 0.03 * frame.price.std()
    assert figure(r"mean: ([\d,.]+)", result.stdout) == pytest.approx(frame.price.std(), rel=0.15)
    model = ranvier.load("m.ranvier")
    np.testing.assert_allclose(model.predict({"area": [100], "town": ["Ås"]}), 1.8e6, rtol=0.02)
    assert not hasattr(model, "predict_proba")


def test_a_messy_file_gives_the_model_of_the_clean_one(train, tmp_path):
    frame = houses(60)
    frame.to_csv("clean.csv", index=False)
    body = frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    messy = f"\ufeffHouses, 2024\r\n\r\n{body};;;\r\nTotal;1;;2\r\n".replace(";;", ";#N/A;", 1)
    (tmp_path / "messy.csv").write_bytes(messy.encode())
    for name in ("clean", "messy"):
        result = train(f"{name}.csv --target price --epochs 3 --out {name}.ranvier")
    assert "holds totals" in result.stderr
    clean, messy = ranvier.load("clean.ranvier"), ranvier.load("messy.ranvier")
    np.testing.assert_array_equal(messy.predict(frame), clean.predict(frame))


def test_held_out_rows_leave_no_trace_in_the_preprocessing(train):
    pd.DataFrame({"x": 2.0 ** np.arange(20), "y": 2.0 ** np.arange(20)}).to_csv(
        "t.csv", index=False
    )
    train("t.csv --target y --epochs 1")
    model = ranvier.load("m.ranvier")
    # Each row is one bit of the sum, so the mean shows exactly which rows went into it.
    for mean in (model.inputs.means[0], model.model_.target.means[0]):
        assert 16 * mean == pytest.approx(round(16 * mean), abs=1e-6)
        assert round(16 * mean).bit_count() == 16


def test_the_options_describe_the_network(train):
    train(
        "iris.csv --target a --drop b --categorical d --hidden 7,5 --activation tanh --solver sgd "
        "--epochs 2 --batch-size 9 --learning-rate 0.02 --seed 4 --holdout 0.5 --threads 1"
    )
    model = ranvier.load("m.ranvier")
    assert model.feature_names_in_.tolist() == ["c", "d", "species"]
    assert [column.name for column in model.inputs.schema.categoricals] == ["d", "species"]
    network = model.network
    assert [each.shape[1] for each in network.coefs_] == [7, 5, 1]
    assert (network.activation, network.solver, network.random_state) == ("tanh", "sgd", 4)
    assert (network.t_, network.batch_size, network.coefs_[0].dtype) == (150, 9, np.float32)
    assert model.history_["learning_rate"] == [0.02, 0.02]


def test_four_rows_with_none_held_out(train, tmp_path):
    (tmp_path / "xor.csv").write_text("a,b,y\n0,0,-1\n0,1,1\n1,0,1\n1,1,-1\n")
    assert "Training error 0.00% on 4 rows" in train("xor.csv --target y --holdout 0").stdout
    assert ranvier.load("m.ranvier").predict([[0, 0], [0, 1]]).tolist() == [-1, 1]


def test_a_class_with_one_row_is_learnt_from(train, tmp_path):
    with (tmp_path / "iris.csv").open("a") as file:
        file.write("9,9,9,9,zebra\n")
    train("iris.csv --target species --holdout 0.9 --epochs 1")
    model = ranvier.load("m.ranvier")
    assert model.predict_proba([[9, 9, 9, 9]]).shape == (1, 4)


def test_a_folder_of_images(train, idx_folder, digit_pictures):
    result = train("digits --epochs 15")
    images, labels = (each[1500:] for each in digit_pictures)
    model = ranvier.load("m.ranvier")
    error = 100 * np.mean(model.predict(images) != labels)
    assert figure(r"Test error ([\d.]+)% on 297 rows", result.stdout) == round(error, 2) < 15
    assert model.predict(images.reshape(297, 64)).tolist() == model.predict(images).tolist()


def test_the_default_is_the_ensemble_that_python_would_fit(train):
    frame = houses(120).assign(area=lambda f: f.area.mask(f.id % 9 == 0))
    frame.to_csv("t.csv", index=False)
    result = json.loads(train("t.csv --target price --effort fast --seed 3 --json").stdout)
    same = ranvier.AutoRegressor(effort="fast", random_state=3)
    same.fit(frame.drop(columns="price"), frame.price)
    np.testing.assert_array_equal(ranvier.load("m.ranvier").predict(frame), same.predict(frame))
    assert result["held_out"]["scores"]["rmse"] == same.held_out_score_
    assert (result["task"], result["target"]) == ("regression", "price")


def test_every_format_gives_the_same_model(train, tmp_path):
    frame = houses(60).assign(sold=pd.date_range("2024-01-01", periods=60, freq="37h"))
    frame.to_csv("t.csv.gz", index=False)
    frame.to_parquet("t.parquet")
    frame.to_excel("t.xlsx", index=False)
    np.savez(
        "t.npz", **{name: frame[name].to_numpy(str if name == "town" else None) for name in frame}
    )
    models = set()
    for name in ("t.csv.gz", "t.parquet", "t.xlsx", "t.npz"):
        assert train(f"{name} --target price --effort fast").exit_code == 0
        models.add((tmp_path / "m.ranvier").read_bytes())
    assert len(models) == 1


@pytest.mark.parametrize("recipe", ["--effort fast", "--epochs 30"])
def test_groups_and_times_are_held_out_whole(train, recipe):
    """Each row has ten twins, and a target that only they can give away."""
    chance = np.random.default_rng(0)
    frame = pd.DataFrame(chance.normal(size=(40, 21)).repeat(10, axis=0)).add_prefix("c")
    frame.assign(visit=np.arange(400) // 10).to_csv("t.csv", index=False)

    def r2(options):
        result = train(f"t.csv --target c0 {recipe} {options} --json")
        return json.loads(result.stdout)["held_out"]["scores"]["r2"]

    assert max(r2("--group visit"), r2("--time visit --drop visit")) < 0.5 < r2("--drop visit")


@pytest.mark.parametrize(
    "options", ["--effort fast", "--epochs 9", "--effort fast --test iris.csv"]
)
def test_a_report(train, tmp_path, options):
    result = train(f"iris.csv --target species {options} --report r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert ("test rows" if "--test" in options else "held-out rows") in page
    error = figure(r"(?s).*error ([\d.]+)% on", result.stdout)
    assert f"{100 - error:.2f}%" in page


def test_a_time_limit_ends_an_endless_training(train):
    train("iris.csv --target a --epochs 100000000 --patience 100000000 --time-limit 0.05")
    assert 0 < ranvier.load("m.ranvier").network.n_iter_ < 100_000


def test_folders_of_png_files(train, run, tmp_path, digit_pictures):
    for place, (image, label) in enumerate(
        zip(*(each[:300] for each in digit_pictures), strict=True)
    ):
        (folder := tmp_path / f"png/{'train' if place < 250 else 'test'}/d{label}").mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image).save(folder / f"{place}.png")
    result = train("png --effort fast")
    assert "Read 250 images of 8x8 pixels, and 50 more" in result.stderr
    answers = run("predict m.ranvier png").frame()
    wrong = answers.prediction != answers.file.str.extract(r"(d\d)")[0]
    assert figure(r"Test error ([\d.]+)% on 50 rows", result.stdout) == 2 * wrong.sum() < 30
    assert run("evaluate m.ranvier png").stdout in result.stdout


MISTAKES = {
    "absent.csv --target y": "absent.csv: No such file",
    "iris.csv": "--target: the header has 'a', 'b'",
    "iris.csv --target specie": "no column 'specie': did you mean 'species'",
    "iris.csv --target a --drop z": "no column 'z'",
    "iris.csv --target a --target species": "'species' holds classes and 'a' numbers.*--task",
    "iris.csv --target a --hidden 4 --effort best": "--hidden describes one network, but --effort",
    "iris.csv --target a --group b --time c": "--group and --time each say",
    "iris.csv --target a --time species": "--time must hold numbers or dates",
    "iris.csv --target a --metric accuracy": "--metric must be",
    "iris.csv --target a --augment": "--augment needs grey images",
    "iris.csv --target a --time-limit 0": "--time-limit must be a number above 0",
    "iris.csv --target a --sheet 1": "not a workbook",
    "iris.csv --target a --test word.csv": "in word.csv, there is no column 'a'",
    "iris.csv --target a --test word.csv --report word.csv": "would overwrite an input",
    "iris.csv --target a --report ./m.ranvier": "name the same file",
    "iris.csv --target a --drop a": "'a' is the target",
    "iris.csv --target species --task regression": "'setosa' in data row 1",
    "iris.csv --target a --drop b --drop c --drop d --drop species": "no column is left",
    "iris.csv --target a --hidden 0": "--hidden takes widths",
    "iris.csv --target a --activation rely": r"--activation must be 'identity', 'relu'.*'\. Got",
    "iris.csv --target a --learning-rate -1": "--learning-rate must be a number above 0",
    "iris.csv --target a --holdout 1": "--holdout must be",
    "iris.csv --target a --holdout 0.001": "too few.*--holdout 0",
    "iris.csv --target a --encoding klingon": "not a known encoding",
    "iris.csv --target a --out ./iris.csv": "would overwrite an input",
    "iris.csv --target a --out digits": "digits: It is a folder",
    "iris.csv --target a --out absent/m": "absent/m: No such file",
    "gap.csv --target y --hidden 4": "column 'the x' has 'NaN' in data row 2.*--drop 'the x'",
    "word.csv --target y": "'ten' in data row 3.*--categorical x",
    "dates.csv --target y": "--dates day-first",
    "latin.csv --target y": "not utf-8 text.*--encoding",
    "digits": "t10k-images-idx3-ubyte is truncated",
    "digits --target y": "options for tables do not apply",
    "digits --out digits/train-labels-idx1-ubyte": "would overwrite an input",
    ". --target y": "gap.csv has the column 'the x', which dates.csv lacks",
    "empty": "no file like train-images",
}


@pytest.mark.parametrize("arguments", MISTAKES)
def test_a_mistake_gets_one_line_and_changes_no_file(train, tmp_path, idx_folder, arguments):
    rest = "".join(f"{i},{i % 2}\n" for i in range(20))
    (tmp_path / "gap.csv").write_text("the x,y\n1,0\nNaN,1\n" + rest)
    (tmp_path / "word.csv").write_text("x,y\n1,0\n2,1\nten,0\n" + rest)
    (tmp_path / "dates.csv").write_text("x,y\n" + "1/2/2024,0\n3/4/2024,1\n" * 9)
    (tmp_path / "latin.csv").write_bytes("é,y\n".encode("latin-1") + rest.encode())
    (tmp_path / "m.ranvier").write_text("an earlier model")
    (tmp_path / "empty").mkdir()
    os.truncate(idx_folder / "t10k-images-idx3-ubyte", 1000)

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, result = files(), train(arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.fullmatch(f"error: .*{MISTAKES[arguments]}.*\n", result.stderr)
    assert files() == before


def test_divergence_is_named_and_saves_nothing(train, tmp_path):
    for holdout in ("0.2", "0"):
        result = train(f"iris.csv --target a --solver sgd --learning-rate 1e9 --holdout {holdout}")
        assert result.exit_code == 1
        assert re.search("error: .*diverged.*--learning-rate", result.stderr)
    assert not (tmp_path / "m.ranvier").exists()


def test_names_and_labels_stay_text(train, tmp_path):
    rows = "".join(f"{i % 7},\x1b[2J{i % 2},[/bold]{'ab'[i % 2]}\x1b]0;x\x07\n" for i in range(30))
    (tmp_path / "t.csv").write_text("[red]x,\x1b[31mc,y\n" + rows)
    result = train("t.csv --target y --epochs 1")
    assert "[red]x" in result.stderr
    assert r"\x1b[31mc" in result.stderr
    assert r"'[/bold]a\x1b]0;x\x07'" in result.stderr
    assert result.output.replace("\n", "").isprintable()


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "ranvier", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "typer" in imported
    assert not imported & {"numpy", "sklearn", "pyarrow", "llvmlite"}


def test_a_real_table(train, real_data, tmp_path):
    (tmp_path / "abalone.csv.gz").write_bytes((real_data / "tabular/abalone.csv.gz").read_bytes())
    result = train("abalone.csv.gz --target rings --effort fast")
    assert figure(r"RMSE ([\d.]+)", result.stdout) < 2.3  # Linear regression has about 2.2.


@pytest.mark.parametrize("option", ["--drop", "--group", "--time"])
def test_the_target_has_no_other_part(run, option):
    result = run(f"train iris.csv --target a {option} a --out m.ranvier")
    assert (result.exit_code, "'a' is the target" in result.stderr) == (1, True)


def test_points_between_semicolons_may_mark_thousands(run):
    Path("pay.csv").write_text("pay;y\n" + "980;low\n12.500;high\n" * 20)
    train = "train pay.csv --target y --effort fast --out m.ranvier"
    assert "'12.500' in data row 2 (and 19 more), whose point may mark" in run(train).stderr
    assert run(f"{train} --decimal comma").exit_code == 0
    answers = run("predict m.ranvier --only-prediction", "pay\n12500\n980\n").frame()
    assert answers.prediction.tolist() == ["high", "low"]


def test_the_order_of_dates_and_the_delimiter_can_be_named(train):
    rows = "".join(f"{day:02}/02/03#{day}\n" for day in range(1, 13))
    Path("t.csv").write_text("day#y\n" + rows * 3)
    result = train(
        "t.csv --target y --task regression --dates year-first --delimiter '#' --epochs 1"
    )
    assert re.search(r"day +dates, year first", result.stderr)
