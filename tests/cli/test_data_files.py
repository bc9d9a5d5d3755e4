"""Odd files give the same result, note or error through the command line and through Python."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ranvier
from ranvier import DataFile

HEADER, ROWS = "a,b,c,d,text\n", ["5.1,3.5,1.4,0.2,x\n", "7.0,3.2,4.7,1.4,y\n", "6.3,3.3,6,2.5,z\n"]
CLEAN = HEADER + "".join(ROWS)


@pytest.fixture
def model(run):
    run("train iris.csv --target species --hidden 4 --epochs 3 --out m.ranvier")
    Path("clean.csv").write_text(CLEAN)
    return ranvier.load("m.ranvier")


@pytest.mark.parametrize(
    ("text", "delimiter", "note"),
    [
        (CLEAN.replace(",", "\t").replace("y", '"Heat" review'), None, ""),
        (re.sub(r"\t([xyz])\n", r"\t\1,a,b,c,d,e\n", CLEAN.replace(",", "\t")), None, ""),
        (CLEAN.replace(",", "   "), None, ""),
        (CLEAN.replace("y", r'"say \"a, b\""'), None, ""),
        (CLEAN.replace(",", ":"), ":", ""),
        (HEADER + "cm,cm,-,-,\n" + "".join(ROWS), None, "looks like units"),
        (CLEAN[:-3], None, "data row 3 .* cut short"),
    ],
)
def test_an_odd_file_is_predicted_as_a_clean_one(run, model, text, delimiter, note):
    Path("odd.csv").write_text(text)
    result = run("predict m.ranvier odd.csv" + f" --delimiter {delimiter}" * bool(delimiter))
    assert result.stdout == run("predict m.ranvier clean.csv").stdout
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = model.predict_proba(DataFile("odd.csv", delimiter=delimiter))
    np.testing.assert_array_equal(found, model.predict_proba(pd.read_csv("clean.csv")))
    for said in (result.stderr, "".join(str(each.message) for each in caught)):
        assert re.search(note or "^$", said)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(",x", ',"big').replace(",z", ',pipe 3"'), "joins lines 2 to 4"),
        ("@relation iris\n@attribute a real\n@data\n1\n", "is ARFF"),
    ],
)
def test_a_broken_file_is_refused(run, model, text, cause):
    Path("odd.csv").write_text(text)
    result = run("predict m.ranvier odd.csv")
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
    with pytest.raises(ValueError, match=cause):
        model.predict("odd.csv")


def test_a_missing_header_is_named_in_the_terms_of_each(run):
    Path("bare.csv").write_text(Path("iris.csv").read_text().split("\n", 1)[1])
    result = run("train bare.csv --target setosa --hidden 4 --epochs 1 --out m.ranvier")
    assert "--no-header" in result.stderr
    model = ranvier.MLPPipeline(ranvier.MLPClassifier((4,), max_iter=1)).fit("bare.csv", "setosa")
    assert any("DataFile(path, header=False)" in note for note in model.model_.notes)


def test_16_bit_files_of_8_bit_values_are_learnt(run):
    chance = np.random.default_rng(0)
    for number in range(60):
        pixels = chance.integers(50, size=(4, 4), dtype=np.uint16)
        pixels[number % 2] += 200
        Path(f"images/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"images/{number % 2}/{number}.png")
    run("train images --hidden 8 --epochs 50 --learning-rate 0.05 --out m.ranvier")
    expected = [0] * 30 + [1] * 30
    assert run("predict m.ranvier images").frame().prediction.tolist() == expected
    assert list(map(int, ranvier.load("m.ranvier").predict("images"))) == expected
