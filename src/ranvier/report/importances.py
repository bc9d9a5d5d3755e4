"""Which columns a model leans on."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from ranvier.engines.interface import Array
from ranvier.report import style
from ranvier.report.subject import Subject

MOST_SHOWN = 15


def leading(subject: Subject, shares: Array, most: int) -> list[int]:
    """The places of the most important columns, among those that the model reads."""
    ranked = np.argsort(-shares, kind="stable").tolist()
    return [place for place in ranked if subject.columns[place].kind != "ignored"][:most]


def importances(subject: Subject, shares: Array, ax: Axes) -> None:
    shown = leading(subject, shares, MOST_SHOWN)
    style.dress(ax)
    names = [style.literal(subject.names[i], 28) for i in shown]
    style.ranking(ax, names, shares[shown], [f"{share:.1%}" for share in shares[shown]])
