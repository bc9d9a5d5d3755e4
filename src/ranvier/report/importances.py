"""Which columns a model leans on."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from ranvier.engines.interface import Array
from ranvier.report import style
from ranvier.report.subject import Subject

MOST_SHOWN = 15


def leading(shares: Array, most: int) -> list[int]:
    return list(np.argsort(-shares, kind="stable")[:most].tolist())


def importances(subject: Subject, shares: Array, ax: Axes) -> None:
    shown = leading(shares, MOST_SHOWN)
    style.dress(ax)
    names = [style.literal(subject.names[i], 28) for i in shown]
    style.ranking(ax, names, shares[shown], [f"{share:.1%}" for share in shares[shown]])
