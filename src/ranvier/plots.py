"""Each plot of the report, and a decision boundary, as a function that takes a matplotlib axis.

Each takes any fitted estimator, or a scikit-learn `Pipeline` that ends in one. It draws on `ax`
(by default that of a new figure) and returns it.
"""

# ruff: noqa: E402

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ranvier.report import check_installed

check_installed()

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline

from ranvier.data.dataset import stack_columns
from ranvier.engines.interface import Array
from ranvier.estimators.base import Estimator
from ranvier.features import Table, as_table
from ranvier.features.containers import has_names
from ranvier.features.schema import NumberColumn, read_strictly
from ranvier.messages import quote, quote_some
from ranvier.model import Prediction
from ranvier.model.ensemble import dense
from ranvier.model.explanation import Explanation, explain, main_outputs
from ranvier.report import boundary, classification, mistakes, regression, style
from ranvier.report import columns as column_plots
from ranvier.report import network as network_plots
from ranvier.report.results import MOST_ROWS, Results, image_shape_of

__all__ = [
    "calibration",
    "column_effect",
    "confusion_matrix",
    "contributions",
    "decision_boundary",
    "feature_importances",
    "first_layer_weights",
    "learning_curves",
    "network",
    "precision_recall",
    "predictions",
    "residuals",
    "roc",
    "worst_mistakes",
]


def learning_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """The training loss by epoch, and any validation loss or score."""
    return _draw(ax, network_plots.learning_curves, _Fitted(model).model)


def confusion_matrix(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Counts of rows by actual and predicted class; for many labels a row, by label and outcome."""
    return _draw(ax, classification.confusion_matrix, _Fitted(model).results(X, y).classes)


def roc(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The ROC curve of the positive one of two classes, or of each of the ten commonest."""
    return _draw(ax, classification.roc, _Fitted(model).results(X, y).classes)


def precision_recall(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The precision-recall curves of the same classes. Of two, a dot marks the threshold."""
    return _draw(ax, classification.precision_recall, _Fitted(model).results(X, y).classes)


def calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """How often what was given a probability came true."""
    return _draw(ax, classification.calibration, _Fitted(model).results(X, y).classes)


def predictions(model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Actual values against predicted ones, for the column `target` of y."""
    return _draw(ax, regression.predictions, *_Fitted(model).results(X, y).of_target(target))


def residuals(model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Errors against predicted values, for the column `target` of y."""
    return _draw(ax, regression.residuals, *_Fitted(model).results(X, y).of_target(target))


def feature_importances(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """The columns that matter most. An Auto estimator knows them; others need rows to explain."""
    fitted = _Fitted(model, needs_columns=True)
    found = column_plots.Importances.of(fitted.model, None if X is None else fitted.rows(X))
    return _draw(ax, column_plots.importances, found._replace(names=fitted.names()))


def contributions(
    model: Any,
    X: Any,
    *,
    row: int = 0,
    output: int | None = None,
    image_shape: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How each column, or pixel, takes one row of X from an average row to its prediction.

    `output` is as for `explain`. The default is the positive of two classes, the predicted one of
    more, or the first regression target.
    """
    fitted = _Fitted(model)
    explanation, unit = fitted.explain(X, np.array([row]), output)
    if shape := image_shape_of(fitted.model, image_shape):
        words = [(style.literal(unit, 60), "")]
        return _draw(ax, style.signed_tiles, explanation.values.reshape(1, *shape), words)
    return _draw(ax, column_plots.contributions, explanation[0], unit)


def column_effect(
    model: Any, X: Any, column: int | str, *, output: int | None = None, ax: Axes | None = None
) -> Axes:
    """A column's contribution to each row of X, against its value there."""
    fitted = _Fitted(model, needs_columns=True)
    names = fitted.names()
    if column not in names and column not in range(len(names)):
        raise ValueError(f"there is no column {quote(column)} among {quote_some(names)}")
    explanation, unit = fitted.explain(X, None, output)
    place = names.index(column) if isinstance(column, str) else column
    return _draw(ax, column_plots.effect, explanation, place, f"Contribution to the {unit}")


def worst_mistakes(
    model: Any, X: Any, y: Any, *, image_shape: Sequence[int] | None = None, ax: Axes | None = None
) -> Axes:
    """The rows that the model got most wrong: as images, or else as bars."""
    fitted = _Fitted(model)
    results = fitted.results(X, y, image_shape)
    if fitted.steps and image_shape and np.shape(X)[1:] == results.data.X.shape[1:]:
        unscaled = dense(X)[results.data.positions]
        results = replace(results, data=replace(results.data, X=unscaled))
    return _draw(ax, mistakes.worst_mistakes, results)


def first_layer_weights(
    model: Any, *, image_shape: Sequence[int] | None = None, ax: Axes | None = None
) -> Axes:
    """The weights of the first layer's strongest units, each as an image."""
    fitted = _Fitted(model).model
    if not (shape := image_shape_of(fitted, image_shape)):
        raise ValueError("this is not a model of images; if its rows are, give their image_shape")
    return _draw(ax, network_plots.first_layer, fitted, shape)


def network(model: Any, *, ax: Axes | None = None) -> Axes:
    """A drawing of the layers; of an ensemble, those of its first network."""
    return _draw(ax, network_plots.diagram, _Fitted(model).model)


def decision_boundary(
    model: Any,
    X: Any,
    y: Any,
    *,
    columns: Sequence[int | str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The predicted class over two columns of numbers, under the rows.

    By default they are the two that best show the model's decisions. The others are at their
    medians, or follow the two if that shows the decisions better, and the title says which.
    """
    fitted = _Fitted(model)
    if fitted.model.image_shape or hasattr(X, "tocsr"):
        raise ValueError("a decision boundary needs a dense table, not images or sparse rows")
    results = fitted.results(X, y, most=style.MOST_POINTS)
    if fitted.model.target.task != "classification" or len(fitted.model.target.names) > 1:
        raise ValueError("a decision boundary needs a classifier that gives one class a row")
    if fitted.steps:
        table = as_table(X).take(results.data.positions)
        numeric = [NumberColumn(k) for k, v in table.columns.items() if v.dtype.kind in "iuf"]
    else:
        table = as_table(results.data.X, fitted.names())
        numeric = [each for each in fitted.model.columns if isinstance(each, NumberColumn)]
    numbers = {table.find(column.name): read_strictly(column, table) for column in numeric}

    def predict(table: Table) -> Prediction:
        rows = fitted.rows(_in_the_form_of(X, table)) if fitted.steps else table
        return fitted.model.target.prediction(fitted.model.outputs(rows))

    return _draw(ax, boundary.decision_boundary, results.classes, table, numbers, predict, columns)


class _Fitted:
    """One of our estimators, and any steps of a `Pipeline` before it."""

    def __init__(self, model: Any, needs_columns: bool = False) -> None:
        steps: list[Any] = []
        while isinstance(model, Pipeline):
            steps, model = [*steps, *(step for _, step in model.steps[:-1])], model[-1]
        if not isinstance(model, Estimator):
            raise TypeError(f"expected one of ranvier's models, not a {type(model).__name__}")
        self.estimator, self.model = model, model.model_
        self.steps = [step for step in steps if hasattr(step, "transform")]
        if needs_columns and self.model.image_shape:
            raise ValueError("a model of images has no columns: try first_layer_weights")

    def transform(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return X

    def rows(self, X: Any) -> Any:
        return self.estimator._indexable(self.transform(X))

    def results(
        self, X: Any, y: Any, image_shape: Sequence[int] | None = None, most: int = MOST_ROWS
    ) -> Results:
        data = self.estimator._labelled(self.transform(X), y)
        return Results.of(self.model, data, image_shape, most, self.estimator._threads())

    def names(self) -> list[str]:
        """Of the columns that the estimator reads, as the steps call them if they do."""
        if not self.steps or not all(hasattr(each, "get_feature_names_out") for each in self.steps):
            return [column.name for column in self.model.columns]
        names = None
        for step in self.steps:
            names = step.get_feature_names_out(names)
        return list(map(str, np.asarray(names)))

    def explain(self, X: Any, chosen: Array | None, output: int | None) -> tuple[Explanation, str]:
        """Of the chosen rows, or of some. A column that steps rescaled shows its cells in X."""
        rows = self.rows(X)
        model = column_plots.explainable(self.model, rows)
        chosen = column_plots.some_rows(model, rows) if chosen is None else chosen
        rows = column_plots.take(rows, chosen)
        if output is None:
            main = main_outputs(model.target, model.outputs(rows))[:, 0]
            output = int(np.bincount(main).argmax())
        explanation = explain(model, rows, output)
        if self.steps and not model.image_shape and not hasattr(X, "tocsr") and np.ndim(X) == 2:
            X = X if hasattr(self.steps[0], "feature_names_in_") else np.asarray(X)
            given, names = as_table(X).take(chosen).columns, self.names()
            pairs = zip(names, explanation.data.T, strict=True)
            cells = [given.get(name.rpartition("__")[2], own) for name, own in pairs]
            explanation = replace(explanation, data=stack_columns(cells), feature_names=names)
        return explanation, column_plots.unit_of(model, output)


def _in_the_form_of(X: Any, table: Table) -> Any:
    """A pipeline's steps want the kind of frame that they were fitted on."""
    if not has_names(X):
        return stack_columns(list(table.columns.values()))
    frame = nw.from_native(X, eager_only=True)
    cells = [each.tolist() if each.dtype == object else each for each in table.columns.values()]
    columns = dict(zip(frame.columns, cells, strict=True))
    return nw.from_dict(columns, backend=frame.implementation).to_native()


def _draw(ax: Axes | None, plot: Callable[..., None], *arguments: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # It chooses a backend, which a given axis already has.

        ax = pyplot.subplots(layout="constrained")[1]
    plot(*arguments, ax=ax)
    return ax
