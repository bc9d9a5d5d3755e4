"""A file's target: whether it holds classes or numbers, and what each cell means."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ranvier import ColumnError, Hints
from ranvier.data.target_columns import TargetReader, choose_task
from ranvier.features import as_table
from ranvier.messages import ignore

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
    assert choose_task(name, np.asarray(numbers, float))[0] == task


def read(cells, task=None, name="y", note=ignore):
    """The labels if there are any, the values of the rows that have one, and which those are."""
    table = replace(as_table({name: cells}), has_nulls=False)  # As from a file of text.
    reader = TargetReader.of(table, name, task, Hints(), note)
    values, present = reader.read(table)
    labels = None if reader.labels is None else tuple(reader.labels.tolist())
    return labels, values[present].tolist(), present.tolist()


def test_a_doubtful_choice_is_said_aloud_and_may_be_overruled():
    ratings, notes = [1, 2, 3] * 9, []
    assert read(ratings, None, "rating", notes.append)[0] is None
    assert read(ratings, "classification", "rating", notes.append)[0] == (1, 2, 3)
    assert len(notes) == 1
    assert "task='classification'" in notes[0]


@pytest.mark.parametrize("name", ["wine_quality", "abalone", "covertype", "pendigits"])
def test_real_targets_without_their_names(real_data, name):
    index = pd.read_csv(real_data / "tabular/index.csv", index_col="name").loc[name]
    numbers = pd.read_csv(real_data / f"tabular/{name}.csv.gz")[index.target].to_numpy(float)
    assert (choose_task("y", numbers)[0] == "regression") == (index.task == "regression")


@pytest.mark.parametrize(
    ("cells", "task", "labels"),
    [
        (["b", " a", "None", "#N/A"], None, ("None", "a", "b")),
        (["-1", "1", "1.0", ""], None, (-1, 1)),
        (["TRUE", "false"], None, (False, True)),
        (["007", "008"], None, ("007", "008")),
        (["1", "2", "10"] * 3, None, (1, 2, 10)),
        (["1", "2", "10"] * 3, "regression", None),
        (["1", "2", "10"], None, None),
        (["0,5", "1,5", "2"] * 3, None, None),
        (["0,5", "1,5", "2"], "classification", (0.5, 1.5, 2.0)),
        (["1", "2", "3", "x"], "classification", ("1", "2", "3", "x")),
        (["9007199254740992", "9007199254740993"], None, (2**53, 2**53 + 1)),
        ([str(2**64), "1"], None, ("1", str(2**64))),
    ],
)
def test_the_task_and_its_labels(cells, task, labels):
    assert repr(read(cells, task)[0]) == repr(labels)


def test_rows_without_a_target_are_marked():
    assert read(["b", "", "a", "NA", "b"])[1:] == (list("bab"), [True, False, True, False, True])


@pytest.mark.parametrize(
    ("cells", "task", "message"),
    [
        (["", ""], None, "no values"),
        (["1.5", "2", "inf"], None, "data row 3: a target must be finite"),
        (["1", "2", "3", "x"], None, "'x' in data row 4"),
        (["a", "b"], "regression", "'a' in data row 1"),
        ([f"name {i}" for i in range(50)], None, "50 different values in 50 rows"),
    ],
)
def test_a_target_that_cannot_be_learnt(cells, task, message):
    with pytest.raises(ColumnError, match=message):
        read(cells, task)


def test_a_few_times_are_classes_and_many_are_seconds():
    assert read(["09:00", "10:30", "14:00"] * 3)[0] == ("09:00", "10:30", "14:00")
    waits = [f"0:{minute:02}" for minute in range(30)]
    assert read(waits)[:2] == (None, list(range(0, 1800, 60)))
