"""A table that is large beside a very small `max_memory`."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def in_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def frame():
    """12,000 rows, sorted by a label that depends on a and b."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(12_000, 4)).round(3)
    angle = np.arctan2(numbers[:, 0], numbers[:, 1] + random.normal(0, 0.1, 12_000))
    label = np.array(list("pqrstu"))[((angle + np.pi) // 1.05).astype(int)]
    table = pd.DataFrame(numbers, columns=list("abcd")).assign(label=label)
    return table.sort_values("label", kind="stable", ignore_index=True)
