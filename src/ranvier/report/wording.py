"""Numbers and users' words, made fit to show."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ranvier.messages import counted


def shortened(value: object, most: int = 40) -> str:
    """On one line, with control characters spelled out. Names often differ only in their ends."""
    text = str(value)
    if len(text) > most:
        head = 2 * most // 3 - 1
        text = text[:head] + "\N{HORIZONTAL ELLIPSIS}" + text[head + 1 - most :]
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def number(value: float, digits: int = 4) -> str:
    """With so many digits, or all those before the point."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e10 else f"{value:,.{digits}g}"


def cell(value: object) -> str:
    if isinstance(value, np.datetime64):
        return "" if np.isnat(value) else str(np.datetime_as_string(value, "auto"))
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else number(float(value), digits=6)
    return shortened(value, 24)


def listed(words: Sequence[object], most: int, between: str = ", ") -> str:
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return between.join(map(str, words[:most])) + rest


def of_classes(classes: Iterable[object], multilabel: bool) -> str:
    names = [shortened(label, 24) for label in classes]
    kind = f"any of {len(names):,} labels" if multilabel else f"one of {len(names):,} classes"
    return f"{kind}: {listed(names, 10)}"


def of_amounts(count: int, quantiles: Sequence[float]) -> str:
    return counted(count, "number") + f", at the quantiles {listed(quantiles, 9)}" * bool(quantiles)
