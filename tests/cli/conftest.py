"""Each test works in a folder of its own, which starts with iris.csv in it."""

import pandas as pd
import pytest
from sklearn.datasets import load_iris


def write_iris():
    iris = load_iris()
    frame = pd.DataFrame(iris.data, columns=["a", "b", "c", "d"])
    frame.assign(species=iris.target_names[iris.target]).to_csv("iris.csv", index=False)


@pytest.fixture(autouse=True)
def in_a_folder_with_iris(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_iris()
