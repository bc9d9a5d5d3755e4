"""The page, for every kind of model and of rows, and the display in a notebook."""

import html
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from ranvier.estimators.presenting import subject_of
from scipy import sparse
from sklearn import metrics

from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPRegressor, load
from ranvier.report.mistakes import table_of_mistakes

SAVED = Path(__file__).parents[1] / "model/file/models/1"
OF_CLASSES = ["confusion", "roc", "calibration"]
OF_TABLES = ["importances", "learning", "network", "model", "mistakes"]


class Page:
    def __init__(self, source):
        self.source = source
        self.panels = re.findall(r'<section id="(.*?)"', source)
        self.scores = dict(re.findall(r'<dt>(.*?)</dt><dd class="value">(.*?)</dd>', source))
        self.text = html.unescape(re.sub(r"<.*?>", "", source, flags=re.DOTALL))


@pytest.fixture
def report(tmp_path):
    def report(model, X, y, **options):
        model.report(tmp_path / "report.html", X, y, **options)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return report


def test_a_classifier(report, classifier, X, labels):
    page = report(classifier, X, labels)
    predicted, p = classifier.predict(X), classifier.predict_proba(X)
    assert page.panels == OF_CLASSES + OF_TABLES
    assert page.scores == {
        "Accuracy": f"{metrics.accuracy_score(labels, predicted):.2%}",
        "Balanced accuracy": f"{metrics.balanced_accuracy_score(labels, predicted):.2%}",
        "ROC AUC": f"{metrics.roc_auc_score(labels, p, multi_class='ovr'):.4f}",
        "Log loss": f"{metrics.log_loss(labels, p):.4f}",
    }
    assert "Measured on 300 rows. If the model was trained on them" in page.text


def test_a_regressor_and_the_same_page_again(report, regressor, X, amounts):
    page = report(regressor, X, amounts, rows="test rows")
    assert page.panels == ["predictions-0", "residuals-0", *OF_TABLES]
    errors = regressor.predict(X) - amounts
    expected = [np.sqrt(np.mean(errors**2)), abs(errors).mean(), regressor.score(X, amounts)]
    assert list(map(float, page.scores.values())) == pytest.approx(expected, rel=1e-3)
    assert "Measured on 300 test rows. \n" in page.text
    assert report(regressor, X, amounts, rows="test rows").source == page.source


def test_sparse_rows_and_labels_with_margins(report, fit, X):
    X, y = sparse.coo_matrix(X), sparse.csr_matrix(X > 0.5)
    page = report(model := fit(X, y, loss="hinge"), X, y)
    assert page.panels == ["confusion", "roc", *OF_TABLES]
    assert page.scores["Accuracy"] == f"{model.score(X, y):.2%}"


def test_quantiles_of_one_row(report, fit, X):
    model = fit(X, X, MLPRegressor, loss="quantile", quantile=(0.05, 0.95))
    page, bounds = report(model, X[:1], X[:1]), model.predict(X[:1])
    inside = np.mean((bounds[..., 0] <= X[:1]) & (X[:1] <= bounds[..., 1]))
    assert page.scores["Between the outer quantiles"] == f"{inside:.1%}"
    assert [name for name in page.panels if "res" in name] == [f"residuals-{i}" for i in range(3)]


def test_held_out_predictions_are_those_of_the_fit(report, auto, frame, labels, tmp_path):
    page, kept = report(auto, frame, labels, held_out=True), auto.held_out_sample_
    assert page.scores["Log loss"] == f"{metrics.log_loss(kept.truth, kept.probabilities):.4f}"
    assert f"Measured on {auto.held_out_.rows} held-out rows. Each was predicted only" in page.text
    assert "Classifier of “sort”" in page.text
    with pytest.raises(ValueError, match="needs the X and y given to fit"):
        report(auto, frame[::-1], labels[::-1], held_out=True)
    auto.save(tmp_path / "model.ranvier")
    with pytest.raises(ValueError, match="leaves out the held-out predictions"):
        report(load(tmp_path / "model.ranvier"), frame, labels, held_out=True)


@pytest.mark.parametrize(
    "form", [pl.from_pandas, pa.table, lambda frame: {k: v.to_numpy() for k, v in frame.items()}]
)
def test_a_sample_of_any_kind_of_frame(auto, frame, labels, form):
    subject = subject_of(auto)
    frame = frame.fillna({"town": ""})
    expected, found = (
        table_of_mistakes(subject, subject.sample(each, list(labels), most=200), [0, 1, 2])
        for each in (frame, form(frame))
    )
    assert found == expected
    for number, actual, *_, town, _, _ in found[1:]:
        assert (actual, town) == (labels[int(number) - 1], frame.town[int(number) - 1])


def test_an_ensemble_of_several_targets(report, frame, labels, amounts):
    y = pd.DataFrame({"sort": labels, "large": amounts > 0})
    model = AutoClassifier(effort="fast", random_state=0).fit(frame, y)
    page = report(model, frame, y)
    assert page.scores["Accuracy"] == f"{model.score(frame, y):.2%}"
    assert "sort: b" in page.text


def test_an_ensemble_of_coloured_pictures(report):
    pictures = np.random.default_rng(0).integers(0, 256, (60, 4, 6, 3), np.uint8)
    y = pictures[..., 0].mean(axis=(1, 2))
    page = report(AutoRegressor(effort="fast", random_state=0).fit(pictures, y), pictures, y)
    assert page.panels[2:4] == ["mistakes", "weights"]
    assert "pictures of 4 \N{MULTIPLICATION SIGN} 6 \N{MULTIPLICATION SIGN} 3" in page.text


def test_the_command_lines_model_has_importances_by_original_column(X):
    model = load(SAVED / "table_amounts.ranvier")
    rows = {"id": ["r"] * 300, "mass": [1] * 300, "day": ["1/3/2024"] * 300, "sort": ["x"] * 300}
    changes = {"mass": X[:, 0], "day": ["1/3/2024", "9/3/2024"] * 150, "sort": ["x", "y"] * 150}
    for place, (name, cells) in enumerate(changes.items(), 1):
        shares, _ = subject_of(model).importances(rows | {name: cells})
        assert shares == pytest.approx(np.eye(4)[place], abs=1e-4)


def test_the_command_lines_model_needs_no_column_that_it_ignores(report, X):
    rows = {"mass": X[:, 0], "day": ["1/3/2024"] * 300, "sort": ["x", "y"] * 150}
    page = report(load(SAVED / "table_amounts.ranvier"), rows, X[:, 0])
    assert sorted(re.findall("<th>(.*?)</th>", page.source)[-3:]) == ["day", "mass", "sort"]


def test_the_page_stays_small_with_thousands_of_classes_and_columns(report, fit, monkeypatch):
    monkeypatch.setattr("ranvier.report.subject.MOST_CELLS", 1_000_000)
    X, y = np.random.default_rng(0).random((2000, 2500), np.float32), np.arange(2000)
    page = report(fit(X, y, max_iter=1), X, y)
    assert "a random 400 of 2,000 rows" in page.text
    assert len(page.source) < 300_000


def test_a_failure_names_its_cause_and_keeps_the_old_file(
    classifier, X, labels, tmp_path, monkeypatch
):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(ValueError, match="is for AutoClassifier"):
        classifier.report(path, X, labels, held_out=True)
    with pytest.raises(ValueError, match="X has 3 features"):
        classifier.report(path, X[:, :3], labels)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ImportError, match=r"ranvier\[report\]"):
        classifier.report(path, X, labels)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_the_display_in_a_notebook(fit, auto, X, amounts):
    model = fit(X, np.where(amounts > 0, "<b>up</b>", "down"))
    bundle = model._repr_mimebundle_()
    assert bundle["text/plain"] == repr(model)
    assert "<b>" not in bundle["text/html"]
    text = Page(bundle["text/html"]).text
    for fact in ("<b>up</b>", "4 → 8 relu → 1", "Parameters49", f"to {model.loss_:.4g}"):
        assert fact in text
    assert f"Held-out log_loss{auto.held_out_score_:.4g}" in Page(auto._repr_html_()).text
    assert "hidden_layer_sizes" in MLPClassifier()._repr_html_()
