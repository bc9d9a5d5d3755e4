"""What each plot draws is what scikit-learn, SciPy or the model itself says."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy import sparse, special, stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ranvier import MLPClassifier, MLPRegressor, plots
from ranvier.report.style import PALETTE


def words(artists):
    return [each.get_text() for each in artists]


def counts_in(ax):
    counts = np.zeros(ax.collections[0].get_array().shape, int)
    for text in ax.texts:
        counts[tuple(map(int, text.get_position()[::-1]))] = int(text.get_text().replace(",", ""))
    return counts


def test_confusion_matrix(ax, classifier, X, labels):
    assert plots.confusion_matrix(classifier, X, labels, ax=ax) is ax
    assert np.array_equal(counts_in(ax), metrics.confusion_matrix(labels, classifier.predict(X)))
    assert words(ax.get_yticklabels()) == ["a", "b", "c"]


def test_confusion_matrix_counts_labels_that_the_model_does_not_know(ax, classifier, X, labels):
    y = np.where(np.arange(len(X)) < 9, "z", labels)
    plots.confusion_matrix(classifier, X, y, ax=ax)
    assert np.array_equal(counts_in(ax), metrics.confusion_matrix(y, classifier.predict(X)))


def test_labels_may_be_numpy_scalars_held_as_objects(ax, fit, X):
    model = fit(X, y := X.argmax(axis=1))
    plots.confusion_matrix(model, X, np.array(list(y), object), ax=ax)
    assert np.array_equal(counts_in(ax), metrics.confusion_matrix(y, model.predict(X)))


def test_confusion_matrix_of_many_labels_a_row(ax, fit, X):
    model = fit(X, y := X > 0.5, max_iter=3)
    plots.confusion_matrix(model, X, y, ax=ax)
    expected = metrics.multilabel_confusion_matrix(y, model.predict(X)).reshape(-1, 4)
    assert np.array_equal(counts_in(ax), expected[:, ::-1])


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_roc(ax, fit, X, values, loss):
    model = fit(X, y := values > 0, loss=loss)
    plots.roc(model, X, y, ax=ax)
    scores = model.decision_function(X) if loss == "hinge" else model.predict_proba(X)[:, 1]
    area = metrics.roc_auc_score(y, scores)
    assert words(ax.get_legend().get_texts()) == [f"True: AUC {area:.4f}"]
    assert metrics.auc(*ax.lines[0].get_data()) == pytest.approx(area, abs=2e-3)


def test_calibration(ax, fit, X, values):
    model = fit(X, y := values > 0)
    plots.calibration(model, X, y, ax=ax)
    p = model.predict_proba(X)[:, 1]
    np.testing.assert_allclose(ax.lines[0].get_data()[::-1], calibration_curve(y, p, n_bins=10))
    top = stats.binomtest(y[p >= 0.9].sum(), (p >= 0.9).sum()).proportion_ci(method="wilson")
    np.testing.assert_allclose(ax.collections[0].get_segments()[-1][:, 1], top, atol=1e-4)


def test_predictions_and_residuals_of_one_target(fit, X):
    model = fit(X, y := X[:, :2], MLPRegressor, loss="quantile", quantile=(0.1, 0.5, 0.9))
    medians = model.predict(X)[:, 1, 1]
    for plot, heights in [(plots.predictions, y[:, 1]), (plots.residuals, y[:, 1] - medians)]:
        ax = plot(model, X, y, target=1, ax=Figure().subplots())
        np.testing.assert_allclose(ax.collections[0].get_offsets().T, [medians, heights])


def test_learning_curves_on_a_new_figure(fit, X, labels):
    model = fit(X, labels, early_stopping=True)
    pyplot.switch_backend("agg")
    figure = plots.learning_curves(model).figure
    pyplot.close(figure)
    drawn = [list(ax.lines[0].get_ydata()) for ax in figure.axes]
    assert drawn == [model.loss_curve_, model.validation_scores_]


def test_a_held_out_loss_is_drawn_as_a_loss(ax, fit, X, labels):
    model = fit(X, labels, early_stopping=True, stopping_metric="loss")
    plots.learning_curves(model, ax=ax)
    assert list(-ax.lines[1].get_ydata()) == model.validation_scores_


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_importances_find_the_columns_that_matter_among_many(ax, fit, form):
    X = np.random.default_rng(0).normal(size=(900, 150))
    model = fit(X, 3 * X[:, 140] + X[:, 7], MLPRegressor, hidden_layer_sizes=(), solver="lbfgs")
    plots.feature_importances(model, form(X), ax=ax)
    assert words(ax.get_yticklabels())[:2] == ["x140", "x7"]
    assert [bar.get_width() for bar in ax.patches[:2]] == pytest.approx([0.75, 0.25], abs=0.06)


def test_an_ensemble_shows_its_own_importances(ax, auto):
    plots.feature_importances(auto, ax=ax)
    drawn = dict(zip(words(ax.get_yticklabels()), [b.get_width() for b in ax.patches], strict=True))
    assert drawn == dict(zip(auto.feature_names_in_, auto.feature_importances_, strict=True))


def test_worst_mistakes_as_bars(ax, regressor, X, values):
    plots.worst_mistakes(regressor, X, values, ax=ax)
    worst = np.argsort(-abs(regressor.predict(X) - values))[:10]
    assert [name.split(":")[0] for name in words(ax.get_yticklabels())] == [
        f"row {i + 1}" for i in worst
    ]


def test_images_of_mistakes_and_of_weights(fit, digit_pictures):
    images, y = digit_pictures
    model = fit(X := images.reshape(-1, 64) / 240, y, max_iter=2)
    ax = plots.worst_mistakes(model, X, y, image_shape=(8, 8), ax=Figure().subplots())
    worst = np.argmax(model.predict_proba(X).max(axis=1) * (model.predict(X) != y))
    np.testing.assert_allclose(ax.images[0].get_array().ravel(), X[worst])
    assert words(ax.texts[:2]) == [f"is {y[worst]}", f"said {model.predict(X)[worst]}"]
    ax = plots.first_layer_weights(model, image_shape=(8, 8), ax=Figure().subplots())
    strongest = max(model.coefs_[0].T, key=np.linalg.norm)
    assert np.corrcoef(ax.images[0].get_array().ravel(), strongest)[0, 1] == pytest.approx(1)


@settings(max_examples=10)
@given(st.lists(st.integers(1, 40), max_size=12))
def test_the_drawing_names_the_widths_of_any_network(fit, X, labels, widths):
    model = fit(X[:20], labels[:20], hidden_layer_sizes=widths, max_iter=1, engine="reference")
    shown = [
        int(w) for w in words(plots.network(model, ax=Figure().subplots()).texts) if w.isdigit()
    ]
    widths = [4, *widths, 3]
    assert shown == (widths if len(widths) <= 8 else widths[:4] + widths[-4:])


@pytest.mark.parametrize("columns", [(2, 0), ("x2", "x0")])
def test_the_boundary_is_the_models_with_other_columns_at_their_medians(
    ax, classifier, X, labels, columns
):
    image = plots.decision_boundary(classifier, X[1:], labels[1:], columns=columns, ax=ax).images[0]
    colours, (left, right, bottom, top) = image.get_array(), image.get_extent()
    rows = np.tile(np.median(X[1:], axis=0), (len(colours), 1))
    rows[:, 2], rows[:, 0] = (
        np.linspace(left, right, len(rows)),
        np.linspace(bottom, top, len(rows))[30],
    )
    expected = [to_rgb(PALETTE[i]) for i in classifier.predict_proba(rows).argmax(axis=1)]
    assert len(set(expected)) == 3
    np.testing.assert_allclose(colours[30, :, :3], expected)


def test_the_boundary_of_a_raw_table(ax, auto, frame, labels):
    plots.decision_boundary(auto, frame, labels, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    low, high = ax.images[0].get_array()[[0, -1], 100, :3]
    assert (tuple(low), tuple(high)) == (to_rgb(PALETTE[0]), to_rgb(PALETTE[2]))


def test_names_are_not_read_as_mathematics(ax, fit, X, values):
    y = np.where(values > 0, r"_$\nonsense{$", "$x$")
    plots.decision_boundary(fit(X, y), X, y, ax=ax).figure.draw_without_rendering()
    assert words(ax.get_legend().get_texts()) == [r"\$x\$", r"_\$\nonsense{\$"]


def test_refusals_name_their_cause(ax, fit, classifier, regressor, auto, X, labels, values):
    gap = np.where(labels == "a", None, labels)
    for message, plot, arguments, options in [
        ("for a classifier", plots.roc, (regressor, X, values), {}),
        ("for a regressor", plots.residuals, (classifier, X, labels), {}),
        ("gives margins", plots.calibration, (fit(X, labels, loss="hinge"), X, labels), {}),
        (r"numbers of samples: \[300, 5\]", plots.roc, (classifier, X, labels[:5]), {}),
        ("it has 0, and the model has 'a'", plots.roc, (classifier, X, np.zeros(300, int)), {}),
        ("y contains NaN or no value", plots.roc, (classifier, X, gap), {}),
        ("y has 4 columns", plots.roc, (classifier, X, X > 0), {}),
        ("y contains NaN", plots.residuals, (regressor, X, values * np.nan), {}),
        ("y has 4 columns", plots.residuals, (regressor, X, X), {}),
        ("target must be", plots.residuals, (regressor, X, values), {"target": 1}),
        ("pass X", plots.feature_importances, (regressor,), {}),
        ("give their image_shape", plots.first_layer_weights, (classifier,), {}),
        ("its 4 inputs", plots.first_layer_weights, (classifier,), {"image_shape": (3, 3)}),
        ("for the MLP", plots.first_layer_weights, (auto,), {"image_shape": (2, 2)}),
        ("two of the", plots.decision_boundary, (classifier, X, labels), {"columns": (0, 9)}),
        ("needs a classifier", plots.decision_boundary, (regressor, X, values), {}),
        ("dense table", plots.decision_boundary, (classifier, sparse.csr_array(X), labels), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            plot(*arguments, **options, ax=ax)
    with pytest.raises(NotFittedError):
        plots.network(MLPClassifier(), ax=ax)
    with pytest.raises(TypeError, match="one of ranvier's models, not a Axes"):
        plots.network(ax)


def test_precision_and_recall(ax, fit, X, values):
    model = fit(X, y := values > 4)
    plots.precision_recall(model, X, y, ax=ax)
    p, predicted = model.predict_proba(X)[:, 1], model.predict(X)
    average = metrics.average_precision_score(y, p)
    assert words(ax.get_legend().get_texts()) == [f"True: average precision {average:.4f}"]
    expected = np.transpose(metrics.precision_recall_curve(y, p)[1::-1])
    assert abs(ax.lines[0].get_xydata()[:, None] - expected).max(axis=2).min(axis=1).max() < 1e-12
    own = metrics.recall_score(y, predicted), metrics.precision_score(y, predicted)
    np.testing.assert_allclose(ax.collections[0].get_offsets()[0], own)


def test_a_rare_classs_calibration_spreads_over_its_small_probabilities(ax, fit):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 1))
    y = random.random(len(X)) < special.expit(0.7 * X[:, 0] - 5)
    plots.calibration(fit(X, y, hidden_layer_sizes=(), solver="lbfgs"), X, y, ax=ax)
    said, _ = ax.lines[0].get_data()
    low, high = np.array(ax.collections[0].get_segments())[:, :, 1].T
    assert np.sum(said < 0.1) >= 6
    assert np.mean((low < said) & (said < high)) > 0.7
    assert ax.get_xlim()[1] < 0.5


def test_the_waterfall_leads_from_the_average_row_to_the_prediction(ax, fit):
    X = np.random.default_rng(0).normal(size=(200, 15))
    model = fit(X, X.sum(axis=1), MLPRegressor)
    plots.contributions(model, X, row=3, ax=ax)
    ends = np.array([(bar.get_x(), bar.get_x() + bar.get_width()) for bar in ax.patches]).ravel()
    np.testing.assert_allclose(ends[1:-1:2], ends[2::2])
    assert ends[[0, -1]] == pytest.approx([model.explain(X).base_values[3], model.predict(X)[3]])
    assert words(ax.get_yticklabels())[-1] == "6 other columns"


def test_effects_of_numbers_categories_and_dates(auto, frame):
    values = auto.explain(frame, 2).values
    number, town, day = (
        plots.column_effect(auto, frame, column, output=2, ax=Figure().subplots())
        for column in ("b", 0, "day")
    )
    points = np.column_stack([frame.b, values[:, 3]])[frame.b.notna()]
    np.testing.assert_allclose(number.collections[0].get_offsets(), points)
    assert number.lines[1].get_ydata()[0] == pytest.approx(values[frame.b.isna(), 3].mean())
    dots = dict(zip(words(town.get_yticklabels()), town.collections, strict=True))
    np.testing.assert_allclose(dots["north"].get_offsets()[:, 0], values[frame.town == "north", 0])
    assert np.ptp(day.collections[0].get_offsets()[:, 0]) == 39


def test_importances_have_error_bars_that_shrink_with_more_rows(regressor, auto, X):
    def whiskers(*arguments):
        ax = plots.feature_importances(*arguments, ax=Figure().subplots())
        return np.ptp(np.array(ax.collections[0].get_segments())[:, :, 0], axis=1)

    assert whiskers(regressor, X[:30])[0] / whiskers(regressor, X)[0] == pytest.approx(10**0.5, 0.3)
    assert 0 < whiskers(auto)[0] < max(auto.feature_importances_)


@pytest.mark.parametrize("columns", [None, (0, 1)])
def test_the_boundary_on_iris_shows_every_species(ax, fit, columns):
    X, y = load_iris(return_X_y=True)
    image = plots.decision_boundary(fit(X, y, max_iter=200), X, y, columns=columns, ax=ax).images[0]
    _, counts = np.unique(image.get_array()[..., :3].reshape(-1, 3), axis=0, return_counts=True)
    assert len(counts) == 3
    assert counts.min() > 0.05 * counts.sum()
    assert ax.get_title().startswith("The other columns")


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_pipeline_is_drawn_in_the_units_of_its_rows(X, labels, form):
    X = 100 + 10 * X
    rows = X if form is np.asarray else form({f"x{i}": cells for i, cells in enumerate(X.T)})
    network = MLPClassifier((8,), max_iter=30, learning_rate_init=0.03, random_state=0)
    model = make_pipeline(StandardScaler(), "passthrough", network).fit(rows, labels)

    def draw(plot, *arguments):
        return plot(model, rows, *arguments, ax=Figure().subplots())

    counts = counts_in(draw(plots.confusion_matrix, labels))
    assert np.array_equal(counts, metrics.confusion_matrix(labels, model.predict(rows)))
    assert words(draw(plots.feature_importances).get_yticklabels())[0] == "x2"
    assert f"x2 = {X[0, 2]:.6g}" in words(draw(plots.contributions).get_yticklabels())
    assert np.array_equal(
        draw(plots.column_effect, "x2").collections[0].get_offsets()[:, 0], X[:, 2]
    )
    boundary = draw(plots.decision_boundary, labels)
    assert np.array_equal(boundary.collections[0].get_offsets(), X[:, [0, 2]])
    assert int(re.search(r"(\d+)%", boundary.get_title())[1]) > 90


def test_a_pipeline_that_encodes_categories(frame, labels):
    frame = frame[["town", "a", "b"]].fillna({"town": "east", "a": 0, "b": 0})
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder=StandardScaler())
    network = MLPClassifier((8,), max_iter=30, learning_rate_init=0.03, random_state=0)
    model = make_pipeline(encoder, network).fit(frame, labels)
    ax = plots.feature_importances(model, frame, ax=Figure().subplots())
    assert words(ax.get_yticklabels())[0] == "remainder__b"
    ax = plots.decision_boundary(model, frame, labels, ax=Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
