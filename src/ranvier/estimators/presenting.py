"""What every kind of model can do with itself once fitted: export, report and notebook display."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr

if TYPE_CHECKING:
    from ranvier.report.subject import Subject
    from ranvier.storage.ensembles import SavedEnsemble
    from ranvier.storage.model_file import SavedModel

_EXTRAS = {
    "dask": ("distributed", "pandas", "pyarrow"),
    "onnx": ("onnx",),
    "report": ("matplotlib", "jinja2"),
}


def require_extra(extra: str) -> None:
    """Raise an `ImportError` that says what to install, unless the extra is installed."""
    for package in _EXTRAS[extra]:
        if find_spec(package) is None:
            raise ImportError(f'{package} is not installed: pip install "ranvier[{extra}]"')


class Presenting:
    """A mixin for any model that can be saved. It goes before scikit-learn's `BaseEstimator`."""

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its preprocessing, as an ONNX file."""
        require_extra("onnx")
        from ranvier.export import export_onnx

        export_onnx(_described(self), path)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any,
        y: Any,
        *,
        rows: str | None = None,
        held_out: bool = False,
        image_shape: Sequence[int] | None = None,
    ) -> None:
        """Write one HTML page on how the model was trained, and how it does on these rows.

        Parameters
        ----------
        rows : str, optional
            What the page calls the rows, such as "rows of test.csv". Without it, the page warns
            that the model may have been trained on them.
        held_out : bool, default=False
            For an Auto estimator that has just been fitted on X and y (or with them as `X_val` and
            `y_val`): show what was predicted for each row by the networks that held it out.
        image_shape : sequence of int, optional
            For an MLP estimator whose rows are flat pictures: their height, width and any channels.
        """
        require_extra("report")
        from ranvier.report.page import write_report

        write_report(subject_of(self, image_shape), path, X, y, rows, held_out)

    def _repr_html_(self) -> str:
        from ranvier.report.notebook import card

        try:
            return card(subject_of(self))
        except NotFittedError:
            return str(estimator_html_repr(self))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def subject_of(model: Any, image_shape: Sequence[int] | None = None) -> Subject:
    from ranvier.report.of_ensemble import ManyNetworks
    from ranvier.report.of_network import OneNetwork
    from ranvier.storage.model_file import SavedModel

    saved = _described(model)
    if isinstance(saved, SavedModel):
        return OneNetwork.of(model, saved, image_shape)
    if image_shape is not None:
        raise ValueError("image_shape is for the MLP estimators: this model knows its rows' shape")
    return ManyNetworks.of(model, saved.model)


def _described(model: Any) -> SavedModel | SavedEnsemble:
    # These all import this module.
    from ranvier.estimators.auto import Auto
    from ranvier.estimators.base import MLP
    from ranvier.estimators.raw import RawDataModel
    from ranvier.estimators.saving import describe

    if not isinstance(model, MLP | Auto | RawDataModel):
        raise TypeError(f"expected one of ranvier's models, not a {type(model).__name__}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A model file holds no code")
        return describe(model)
