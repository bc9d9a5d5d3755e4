"""Each plot of the report, and a decision boundary, as a function that takes a matplotlib axis.

Each takes any fitted model, draws on `ax` (by default that of a new figure) and returns it.
"""

# ruff: noqa: E402

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ranvier.estimators.presenting import require_extra, subject_of

require_extra("report")

from matplotlib.axes import Axes

from ranvier.report import amounts, boundary, classes, diagram, importances, learning, mistakes
from ranvier.report.answers import Estimates, Verdicts
from ranvier.report.pictures import first_layer

__all__ = [
    "calibration",
    "confusion_matrix",
    "decision_boundary",
    "feature_importances",
    "first_layer_weights",
    "learning_curves",
    "network",
    "predictions",
    "residuals",
    "roc",
    "worst_mistakes",
]


def learning_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """The training loss by epoch, and any held-out loss or score."""
    return _draw(ax, learning.learning_curves, subject_of(model))


def confusion_matrix(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Counts of rows by actual and predicted class; for many labels a row, by label and outcome."""
    return _draw(ax, classes.confusion_matrix, _answers(model, X, y, Verdicts))


def roc(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The ROC curve of the second of two classes, or of each of the ten commonest."""
    return _draw(ax, classes.roc, _answers(model, X, y, Verdicts))


def calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """How often what was given a probability came true."""
    return _draw(ax, classes.calibration, _answers(model, X, y, Verdicts))


def predictions(model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Actual amounts against predicted ones, for the column `target` of y."""
    return _draw(ax, amounts.predictions, _answers(model, X, y, Estimates), target)


def residuals(model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Errors against predicted amounts, for the column `target` of y."""
    return _draw(ax, amounts.residuals, _answers(model, X, y, Estimates), target)


def feature_importances(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """The columns that matter most. An Auto estimator knows them; others need rows to shuffle."""
    subject = subject_of(model)
    if subject.picture:
        raise ValueError("a model of pictures has no columns: try first_layer_weights")
    return _draw(ax, importances.importances, subject, subject.importances(X)[0])


def worst_mistakes(
    model: Any, X: Any, y: Any, *, image_shape: Sequence[int] | None = None, ax: Axes | None = None
) -> Axes:
    """The rows that the model got most wrong: as pictures, or else as bars."""
    subject = subject_of(model, image_shape)
    return _draw(ax, mistakes.worst_mistakes, subject, subject.sample(X, y))


def first_layer_weights(
    model: Any, *, image_shape: Sequence[int] | None = None, ax: Axes | None = None
) -> Axes:
    """The weights of the first layer's strongest units, each as a picture."""
    subject = subject_of(model, image_shape)
    if not subject.picture:
        raise ValueError("this is not a model of pictures; if its rows are, give their image_shape")
    return _draw(ax, first_layer, subject.members[0].weights[0], subject.picture)


def network(model: Any, *, ax: Axes | None = None) -> Axes:
    """A drawing of the layers; of an ensemble, those of its first network."""
    return _draw(ax, diagram.network, subject_of(model))


def decision_boundary(
    model: Any,
    X: Any,
    y: Any,
    *,
    columns: Sequence[int | str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The predicted class over two columns of numbers, by default the first two, under the rows.

    The other columns are held at their medians, or their commonest categories.
    """
    return _draw(ax, boundary.decision_boundary, subject_of(model), X, y, columns)


def _answers(model: Any, X: Any, y: Any, kind: type[Verdicts | Estimates]) -> Verdicts | Estimates:
    answers = subject_of(model).sample(X, y).answers
    if not isinstance(answers, kind):
        raise ValueError(f"this plot is for a {'classifier' if kind is Verdicts else 'regressor'}")
    return answers


def _draw(ax: Axes | None, plot: Callable[..., None], *arguments: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # It chooses a backend, which a given axis already has.

        ax = pyplot.subplots(layout="constrained")[1]
    plot(*arguments, ax=ax)
    return ax
