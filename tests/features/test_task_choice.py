"""Whether whole numbers are classes or amounts."""

import numpy as np
import pandas as pd
import pytest

from ranvier.features import as_table
from ranvier.features.targets import read_target
from ranvier.features.task_choice import choose_task

CHANCE = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "numbers", "task"),
    [
        ("y", CHANCE.normal(6, 0.9, 2000).round(), "regression"),
        ("y", CHANCE.poisson(1.5, 500), "regression"),
        ("y", CHANCE.integers(0, 100, 5000), "regression"),
        ("y", np.arange(12), "regression"),
        ("y", [0.5, 1, 1.5] * 9, "regression"),
        ("star_rating", CHANCE.integers(1, 6, 500), "regression"),
        ("classCount", CHANCE.integers(1, 6, 500), "regression"),
        ("age_group", CHANCE.poisson(1.5, 500), "classification"),
        ("label", CHANCE.integers(0, 100, 5000), "classification"),
        ("y", CHANCE.integers(0, 10, 200), "classification"),
        ("y", np.repeat(range(6), [500, 20, 300, 10, 700, 90]), "classification"),
        ("y", np.repeat([200, 301, 404, 500, 503], [900, 90, 50, 9, 3]), "classification"),
        ("score", [-1, 1] * 9, "classification"),
    ],
)
def test_the_choice(name, numbers, task):
    assert choose_task(name, np.asarray(numbers, float)).task == task


def test_a_doubtful_choice_is_said_aloud_and_may_be_overruled():
    table, notes = as_table({"rating": [1, 2, 3] * 9}), []
    assert read_target(table, "rating", note=notes.append).classes is None
    assert read_target(table, "rating", "classification", note=notes.append).classes.labels == (
        1,
        2,
        3,
    )
    assert len(notes) == 1
    assert "--task classification" in notes[0]


@pytest.mark.parametrize("name", ["wine_quality", "abalone", "covertype", "pendigits"])
def test_real_targets_without_their_names(real_data, name):
    index = pd.read_csv(real_data / "tabular/index.csv", index_col="name").loc[name]
    numbers = pd.read_csv(real_data / f"tabular/{name}.csv.gz")[index.target].to_numpy(float)
    assert (choose_task("y", numbers).task == "regression") == (index.task == "regression")
