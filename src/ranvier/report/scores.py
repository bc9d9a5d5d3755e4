"""The few numbers at the top of the page, each beside what it should be compared with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from ranvier.report.answers import Answers, Estimates, Verdicts
from ranvier.report.wording import number, shortened

MOST_CLASSES_IN_AUC = 30


class Score(NamedTuple):
    name: str
    value: str
    remark: str


def scores_of(answers: Answers) -> list[Score]:
    return list(_of_verdicts(answers) if isinstance(answers, Verdicts) else _of_estimates(answers))


def _of_verdicts(verdicts: Verdicts) -> Iterator[Score]:
    truth, rows = verdicts.truth, len(verdicts.truth)
    counts, right = truth.sum(axis=0), f"{1 - verdicts.wrong.mean():.2%}"
    if verdicts.multilabel:
        guessing = np.maximum(counts, rows - counts).mean() / rows
        yield Score("Accuracy", right, "rows with every label right")
        each = f"{np.mean(truth == verdicts.chosen):.2%}"
        yield Score("Labels right", each, f"the commoner answer always: {guessing:.2%}")
    else:
        commonest = shortened(verdicts.classes[counts.argmax()], 16)
        yield Score("Accuracy", right, f"always “{commonest}”: {counts.max() / rows:.2%}")
        recalls = (truth & verdicts.chosen).sum(axis=0)[counts > 0] / counts[counts > 0]
        yield Score("Balanced accuracy", f"{recalls.mean():.2%}", f"chance: {1 / len(recalls):.2%}")
    if classes := verdicts.commonest(MOST_CLASSES_IN_AUC):
        areas = [metrics.roc_auc_score(truth[:, i], verdicts.scores[:, i]) for i in classes]
        over = f"mean of {len(classes)} classes; " * (len(classes) > 1)
        yield Score("ROC AUC", f"{np.mean(areas):.4f}", f"{over}chance: 0.5")
    if verdicts.are_probabilities and not verdicts.multilabel:
        given = np.maximum(verdicts.scores[truth], np.finfo(verdicts.scores.dtype).eps)
        shares = counts[counts > 0] / counts.sum()
        guessing = f"from class shares alone: {shares @ np.log(1 / shares):.4f}"
        yield Score("Log loss", f"{np.log(1 / given).mean(dtype=float):.4f}", guessing)


def _of_estimates(estimates: Estimates) -> Iterator[Score]:
    truth, predicted = estimates.truth, estimates.predicted
    over = f"mean of {truth.shape[1]} targets; " * (truth.shape[1] > 1)
    for name, metric, guess in (
        ("RMSE", metrics.root_mean_squared_error, np.mean),
        ("Mean absolute error", metrics.mean_absolute_error, np.median),
    ):
        guessing = number(metric(truth, np.broadcast_to(guess(truth, axis=0), truth.shape)))
        remark = f"{over}always the {guess.__name__}: {guessing}"
        yield Score(name, number(metric(truth, predicted)), remark)
    if len(truth) > 1:
        yield Score("R²", f"{metrics.r2_score(truth, predicted):.4f}", f"{over}always the mean: 0")
    if len(levels := estimates.quantiles) > 1:
        low, high = (estimates.by_level[..., at(levels)] for at in (np.argmin, np.argmax))
        inside = np.mean((low <= truth) & (truth <= high))
        aim = f"aim: {max(levels) - min(levels):.1%}"
        yield Score("Between the outer quantiles", f"{inside:.1%}", aim)
