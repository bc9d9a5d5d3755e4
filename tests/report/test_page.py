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
from scipy import sparse
from sklearn import metrics

from ranvier import AutoClassifier, AutoRegressor, MLPClassifier, MLPRegressor, load
from ranvier.features import as_table
from ranvier.report.columns import Importances
from ranvier.report.mistakes import table_of_mistakes
from ranvier.report.results import Results

SAVED = Path(__file__).parents[1] / "model/file/models/1"
OF_CLASSES = ["precision-recall", "confusion", "roc", "calibration"]
OF_TABLES = ["importances", "contributions", "effects", "mistakes", "learning", "network", "model"]


class Page:
    def __init__(self, source):
        self.source = source
        self.panels = re.findall(r'<section id="(.*?)"', source)
        self.scores = dict(re.findall(r'<dt>(.*?)</dt><dd class="value">(.*?)</dd>', source))
        self.text = html.unescape(re.sub(r"<.*?>", "", source, flags=re.DOTALL))

    def table(self, key):
        section = re.search(f'<section id="{key}".*?</section>', self.source, re.DOTALL)[0]
        return [re.findall("<t[hd]>(.*?)</t[hd]>", line) for line in section.split("<tr")[1:]]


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
        "ROC AUC": f"{metrics.roc_auc_score(labels, p, multi_class='ovr'):.4g}",
        "Log loss": f"{metrics.log_loss(labels, p):.4g}",
    }
    assert "Measured on 300 rows. If the model was trained on them" in page.text


def test_a_rare_class_leads_with_its_own_scores_and_has_a_table_of_thresholds(report):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 2))
    y = np.where(X[:, 0] + 0.5 * random.normal(size=len(X)) > 2, "bad", "good")
    model = AutoClassifier(effort="fast", metric="f1", random_state=0).fit(X, y)
    page, p, bad = report(model, X, y), model.predict_proba(X)[:, 0], y == "bad"
    first = "Average precision", f"{metrics.average_precision_score(bad, p):.4g}"
    assert next(iter(page.scores.items())) == first
    assert "Accuracy" not in page.scores
    assert "log-odds of “bad”" in page.text
    _, *lines = page.table("thresholds")
    assert len(lines) >= 8
    for threshold, *shown in lines:
        flagged = p >= float(threshold)
        precision = metrics.precision_score(bad, flagged)
        assert shown == [
            f"{flagged.sum():,} ({flagged.mean():.1%})",
            f"{precision:.1%}",
            f"{metrics.recall_score(bad, flagged):.1%}",
            f"{precision / bad.mean():.1f}",
        ]
    own = float(re.search('class="marked"><td>(.*?)<', page.source)[1])
    assert np.array_equal(p >= own, model.predict(X) == "bad")


def test_a_regressor_and_the_same_page_again(report, regressor, X, values):
    page = report(regressor, X, values, rows="test rows")
    assert page.panels == ["predictions-0", "residuals-0", *OF_TABLES]
    errors = regressor.predict(X) - values
    expected = [np.sqrt(np.mean(errors**2)), abs(errors).mean(), regressor.score(X, values)]
    assert list(map(float, page.scores.values())) == pytest.approx(expected, rel=1e-3)
    assert "Measured on 300 test rows. \n" in page.text
    assert report(regressor, X, values, rows="test rows").source == page.source


def test_sparse_rows_and_labels_with_margins(report, fit, X):
    X, y = sparse.coo_matrix(X), sparse.csr_matrix(X > 0.5)
    page = report(model := fit(X, y, loss="hinge"), X, y)
    assert page.panels == [*OF_CLASSES[:-1], *OF_TABLES]
    assert page.scores["Accuracy"] == f"{np.mean(model.predict(X).toarray() == y.toarray()):.2%}"


def test_quantiles_of_one_row(report, fit, X):
    model = fit(X, X, MLPRegressor, loss="quantile", quantile=(0.05, 0.95))
    page, bounds = report(model, X[:1], X[:1]), model.predict(X[:1])
    inside = np.mean((bounds[..., 0] <= X[:1]) & (X[:1] <= bounds[..., 1]))
    assert page.scores["Between the outer quantiles"] == f"{inside:.1%}"
    assert [name for name in page.panels if "res" in name] == [f"residuals-{i}" for i in range(3)]


def test_held_out_predictions_are_those_of_the_fit(report, auto, frame, labels, tmp_path):
    page, kept = report(auto, frame, labels, held_out=True), auto.held_out_sample_
    assert page.scores["Log loss"] == f"{metrics.log_loss(kept.truth, kept.probabilities):.4g}"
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
def test_the_mistakes_in_a_sample_of_any_kind_of_frame(auto, frame, labels, form):
    frame = frame.fillna({"town": "east"})
    results = Results.of(auto.model_, auto._labelled(form(frame), list(labels)), most=200)
    _, *lines = table_of_mistakes(results, [0])
    assert len(lines) == 10
    for number, actual, predicted, _, town in lines:
        row = frame.iloc[[int(number) - 1]]
        assert [actual, predicted, town] == [*labels[row.index], *auto.predict(row), *row.town]


def test_an_ensemble_of_several_targets(report, frame, labels, values):
    y = pd.DataFrame({"sort": labels, "large": values > 0})
    model = AutoClassifier(effort="fast", random_state=0).fit(frame, y)
    page = report(model, frame, y)
    assert page.scores["Accuracy"] == f"{np.mean(model.predict(frame) == y.to_numpy()):.2%}"
    assert "sort: b" in page.text


def test_an_ensemble_of_coloured_images(report):
    images = np.random.default_rng(0).integers(0, 256, (60, 4, 6, 3), np.uint8)
    y = images[..., 0].mean(axis=(1, 2))
    page = report(AutoRegressor(effort="fast", random_state=0).fit(images, y), images, y)
    assert page.panels[2:5] == ["mistakes", "contributions", "weights"]
    assert "images of 4 \N{MULTIPLICATION SIGN} 6 \N{MULTIPLICATION SIGN} 3" in page.text


def test_the_command_lines_model_has_importances_by_original_column(X):
    model = load(SAVED / "table_amounts.ranvier")
    rows = {"id": ["r"] * 300, "mass": [1] * 300, "day": ["1/3/2024"] * 300, "sort": ["x"] * 300}
    changes = {"mass": X[:, 0], "day": ["1/3/2024", "9/3/2024"] * 150, "sort": ["x", "y"] * 150}
    for place, (name, cells) in enumerate(changes.items(), 1):
        shares = Importances.of(model.model_, as_table(rows | {name: cells})).shares
        assert shares == pytest.approx(np.eye(4)[place], abs=1e-4)


def test_the_command_lines_model_needs_no_column_that_it_ignores(report, X):
    rows = {"mass": X[:, 0], "day": ["1/3/2024"] * 300, "sort": ["x", "y"] * 150}
    page = report(load(SAVED / "table_amounts.ranvier"), rows, X[:, 0])
    assert sorted(page.table("mistakes")[0][-3:]) == ["day", "mass", "sort"]


def test_the_page_stays_small_with_thousands_of_classes_and_columns(report, fit, monkeypatch):
    monkeypatch.setattr("ranvier.report.results.MOST_CELLS", 1_000_000)
    X, y = np.random.default_rng(0).random((2000, 2500), np.float32), np.arange(2000)
    page = report(fit(X, y, max_iter=1), X, y)
    assert "The plots show a random 401." in page.text
    assert len(page.source) < 500_000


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


def test_the_display_in_a_notebook(fit, auto, X, values):
    model = fit(X, np.where(values > 0, "<b>up</b>", "down"))
    bundle = model._repr_mimebundle_()
    assert bundle["text/plain"] == repr(model)
    assert "<b>" not in bundle["text/html"]
    text = Page(bundle["text/html"]).text
    for fact in ("<b>up</b>", "4 → 8 relu → 1", "Parameters49", f"to {model.loss_:.4g}"):
        assert fact in text
    assert f"Held-out log_loss{auto.held_out_score_:.4g}" in Page(auto._repr_html_()).text
    assert "hidden_layer_sizes" in MLPClassifier()._repr_html_()
