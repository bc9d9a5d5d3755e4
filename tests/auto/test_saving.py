"""An ensemble in the model file. tests/storage holds its fixtures and mutation tests."""

import subprocess
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from ranvier import load
from ranvier.model.file import ModelFileError
from ranvier.serialization import container

MODELS = Path(__file__).parents[1] / "model/file/models/1"
TARGETS = {
    "text": lambda amount: np.where(amount > 10, "much", "some"),
    "labels": lambda amount: np.c_[amount > 9, amount > 11],
    "columns of classes": lambda amount: np.c_[amount // 3, amount > 11],
    "amounts": lambda amount: np.c_[amount, -amount],
}


@pytest.mark.parametrize("case", TARGETS)
def test_a_loaded_model_is_the_one_saved(classifier, regressor, shop, tmp_path, case):
    frame, amount = shop(200)
    make = regressor if case == "amounts" else classifier
    model = make(categorical_features=["shelf"]).fit(frame, TARGETS[case](amount))
    model.save(tmp_path / "model.ranvier")
    loaded = load(tmp_path / "model.ranvier")
    assert type(loaded) is type(model)
    for method in ("predict", "predict_interval" if case == "amounts" else "predict_proba"):
        np.testing.assert_equal(getattr(loaded, method)(frame), getattr(model, method)(frame))
    assert loaded.predict(frame).dtype == model.predict(frame).dtype
    assert loaded.held_out_sample_ is None
    for name in vars(model).keys() - {"_model", "held_out_sample_", "notes_"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))


def test_an_unfitted_model_is_not_saved(classifier, tmp_path):
    with pytest.raises(NotFittedError):
        classifier().save(tmp_path / "model.ranvier")


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["members"], [], "needs members"),
        (["members", 0, "weight"], "nan", "positive and finite"),
        (["members", 0, "embedding", 0, "units"], 10**12, "members.0.0.mix should be"),
        (["members", 0, "curve", "best_epoch"], 999, "learning curve"),
        (["inputs", "curved", 0, "source"], 9, "schema lacks"),
        (["inputs", "curved", 0, "scale"], 0, "scale positive"),
        (["inputs", "missing"], [], "do not fit a network"),
        (["inputs", "schema", "columns", 1, "categories"], ["x"], "do not fit a network"),
        (["inputs", "levels", 0, "values"], [2, 1, 0], "levels must rise"),
        (["target", "factors"], 10**12, "intervals.factors should be"),
        (["importances"], [1], "one importance"),
        (["held_out", "metric"], "log_loss", "do not suit"),
        (["settings", "n_jobs"], "all", "'n_jobs' parameter"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(tmp_path, place, value, message):
    document, tensors = container.unpack((MODELS / "auto_amounts.ranvier").read_bytes())
    reduce(getitem, place[:-1], document)[place[-1]] = value
    (tmp_path / "model.ranvier").write_bytes(container.pack(document, tensors))
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "model.ranvier")


def test_predicting_from_a_file_needs_no_scikit_learn():
    code = (
        "import json, pathlib, sys; from ranvier.model.file import read_model;"
        "path = pathlib.Path(sys.argv[1]);"
        "kept = json.loads(path.with_suffix('.json').read_text());"
        "answers = read_model(path).predict(kept['rows']).tolist();"
        "print(answers == kept['predict'], 'sklearn' in sys.modules)"
    )
    command = [sys.executable, "-c", code, MODELS / "auto_classes.ranvier"]
    assert subprocess.check_output(command, text=True).split() == ["True", "False"]
