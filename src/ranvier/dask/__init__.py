"""Training on a Dask cluster. Dask moves the data, and makes again what a dead worker held."""

from ranvier.estimators.presenting import require_extra

require_extra("dask")

from ranvier.dask.auto import DaskAutoClassifier, DaskAutoRegressor  # noqa: E402
from ranvier.dask.mlp import DaskMLPClassifier, DaskMLPRegressor  # noqa: E402

__all__ = ["DaskAutoClassifier", "DaskAutoRegressor", "DaskMLPClassifier", "DaskMLPRegressor"]
