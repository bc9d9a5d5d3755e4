"""What the commands show and decide when one class is rare."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

import ranvier

RANDOM = np.random.default_rng(0)
LOANS = pd.DataFrame({"debt": RANDOM.normal(size=600).round(2), "w": RANDOM.integers(0, 4, 600)})
LOANS["paid"] = (LOANS.debt + 2 * RANDOM.normal(size=600) < 3.5).astype(int)
TRAIN = "train loans.csv --target paid --out m"


@pytest.fixture(autouse=True)
def loans(in_a_folder_with_iris):
    LOANS.to_csv("loans.csv", index=False)


def test_the_terminal_and_the_report_lead_with_average_precision(run):
    result, bad = run(f"{TRAIN} --effort fast --report r.html"), np.sum(LOANS.paid == 0)
    assert re.search(rf"\n  1  {600 - bad} .*\n  0 +{bad} +{bad / 600:.1%}\n", result.stderr)
    assert re.search("note: the model finds .*--metric f1", result.stderr)
    assert result.stdout.splitlines()[1].startswith("Held-out average precision")
    assert result.stdout.endswith("Positive class 0, at a threshold of 0.5\n")
    page = Path("r.html").read_text("utf-8")
    assert page.index("Average precision") < page.index("ROC AUC") and ">Accuracy<" not in page


@pytest.mark.parametrize("recipe", ["--effort fast", "--epochs 30"])
def test_a_threshold_is_chosen_saved_and_overridden(run, recipe):
    chosen = json.loads(run(f"{TRAIN} {recipe} --metric f1 --json").stdout)["threshold"]
    assert json.loads(run("inspect m --json").stdout)["threshold"] == chosen < 0.4
    for option, threshold in (("", chosen), ("--threshold 0.05", 0.05)):
        found = run(f"predict m loans.csv {option}").frame()
        assert_array_equal(found.prediction == 0, found.probability_0 >= threshold)
        scores = json.loads(run(f"evaluate m loans.csv {option} --weight w --json").stdout)
        assert (scores["positive"], scores["threshold"]) == (0, threshold)
        expected = metrics.f1_score(
            LOANS.paid, found.prediction, pos_label=0, sample_weight=LOANS.w
        )
        assert scores["scores"]["f1"] == pytest.approx(expected)


@pytest.mark.parametrize(("option", "weights"), [("balanced", "balanced"), ("0=7", {0: 7})])
def test_weights_and_the_positive_class_are_pythons(run, option, weights):
    words = f"--class-weight {option} --weight w --positive 1 --test loans.csv --json"
    result = json.loads(run(f"{TRAIN} --effort fast {words}").stdout)
    same = ranvier.AutoClassifier(effort="fast", random_state=0, class_weight=weights, pos_label=1)
    same.fit(LOANS[["debt"]], LOANS.paid, LOANS.w)
    assert_array_equal(ranvier.load("m").predict_proba(LOANS), same.predict_proba(LOANS))
    assert result["held_out"]["scores"] == same.held_out_.scores
    accuracy = same.score(LOANS, LOANS.paid, LOANS.w)
    assert (result["positive"], result["test"]["scores"]["accuracy"]) == (
        1,
        pytest.approx(accuracy),
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{TRAIN} --positive 2", "--positive names '2', which is none of the classes 0, 1"),
        (f"{TRAIN} --class-weight yes=2", "--class-weight names 'yes'"),
        (f"{TRAIN} --class-weight 5", "--class-weight takes balanced, or"),
        (f"{TRAIN} --class-weight 0=-1", "--class-weight must be"),
        (f"{TRAIN} --weight debt", "column 'debt' has .*a weight is a number from 0"),
        (f"{TRAIN} --hidden 4 --metric roc_auc", "--metric must be 'auto', 'balanced_accuracy'"),
        ("train iris.csv --target a --positive 1 --out m", "--positive is for classes"),
        ("train iris.csv --target species --positive setosa --out m", "two classes"),
        ("predict two loans.csv --threshold 2", "--threshold must be from 0 to 1"),
        ("evaluate three iris.csv --threshold 0.5", "--threshold is for a model of two classes"),
    ],
)
def test_a_mistake_gets_one_line(run, words, message):
    run("train loans.csv --target paid --epochs 1 --out two")
    run("train iris.csv --target species --epochs 1 --out three")
    assert re.fullmatch(f"error: .*{message}.*\n", run(words).stderr)
