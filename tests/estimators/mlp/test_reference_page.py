"""The API reference and the docstrings keep up with the estimators."""

import inspect
import re
from pathlib import Path

import pytest

from ranvier import MLPClassifier, MLPRegressor

PAGE = (Path(__file__).parents[3] / "docs/api.md").read_text("utf-8")


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_every_argument_and_attribute_is_described(X, targets, kind):
    model = kind(max_iter=1).fit(X, targets["binary"])
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", PAGE, re.M))
    assert [name for name in vars(model) if name[0] != "_" and f"`{name}`" not in first_cells] == []
    described = " ".join(re.findall(r"^(\w[\w, ]*) :", inspect.getdoc(kind), re.M))
    assert model.get_params().keys() == set(re.findall(r"\w+", described))
