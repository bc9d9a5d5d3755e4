"""A fitted model in a notebook. It needs neither of the report's packages, and is instant."""

from __future__ import annotations

from html import escape

import numpy as np

from ranvier.engines.interface import Array
from ranvier.report.facts import facts_of
from ranvier.report.subject import Subject
from ranvier.report.wording import number

_CARD = (
    "display:inline-flex;flex-wrap:wrap;gap:8px 24px;align-items:center;padding:10px 14px;"
    "border:1px solid #8885;border-radius:8px;font:13px/1.5 system-ui,sans-serif"
)
_WIDTH, _HEIGHT = 180, 70


def card(subject: Subject) -> str:
    """In the colours of the notebook's own theme."""
    facts = "".join(
        f'<span style="opacity:.65">{escape(name)}</span><span>{escape(fact)}</span>'
        for name, fact in facts_of(subject).items()
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="{_CARD}">'
        f'<div style="display:grid;grid-template-columns:auto auto;gap:0 14px">{facts}</div>'
        f"{_sparkline(subject.curves[0].loss)}</div>"
    )


def _sparkline(losses: Array) -> str:
    losses = losses[np.isfinite(losses)]
    if len(losses) < 2:
        return ""
    x = np.arange(_WIDTH + 1)
    shown = np.interp(x, np.linspace(0, _WIDTH, len(losses)), losses)
    y = 2 + (_HEIGHT - 4) * (shown.max() - shown) / (np.ptp(shown) or 1)
    points = " ".join(map("{},{:.1f}".format, x, y))
    return (
        f'<div><svg width="{_WIDTH}" height="{_HEIGHT}"><polyline points="{points}" fill="none" '
        'stroke="#4a8ad4" stroke-width="2"/></svg><div style="opacity:.65">'
        f"Loss from {number(losses[0])} to {number(losses[-1])}</div></div>"
    )
