"""What every kind of model can do with itself once fitted: export, report and notebook display."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Any

_EXTRAS = {"onnx": ("onnx",), "report": ("matplotlib", "jinja2")}


def require_extra(extra: str) -> None:
    """Raise an `ImportError` that says what to install, unless "onnx" or "report" is installed."""
    for package in _EXTRAS[extra]:
        if find_spec(package) is None:
            raise ImportError(f'{package} is not installed: pip install "ranvier[{extra}]"')


class Presenting:
    """A mixin for any model that can be saved. It goes before scikit-learn's `BaseEstimator`."""

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its preprocessing, as an ONNX file."""
        require_extra("onnx")
        raise NotImplementedError

    def report(
        self, path: str | os.PathLike[str], X: Any, y: Any, *, rows: str | None = None
    ) -> None:
        """Write one HTML page on how the model was trained, and how it does on these rows.

        `rows` is what the page calls them, such as "held-out rows" or "rows of test.csv". Without
        it, the page says that it cannot tell whether the model was trained on them.
        """
        require_extra("report")
        raise NotImplementedError
