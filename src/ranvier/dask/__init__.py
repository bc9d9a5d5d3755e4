"""Training on a Dask cluster. Dask moves the data, and recomputes what a dead worker held."""

try:
    from ranvier.dask.auto import DaskAutoClassifier, DaskAutoRegressor
    from ranvier.dask.mlp import DaskMLPClassifier, DaskMLPRegressor
except ModuleNotFoundError as error:
    raise ImportError(f'{error.name} is not installed: pip install "ranvier[dask]"') from error

__all__ = ["DaskAutoClassifier", "DaskAutoRegressor", "DaskMLPClassifier", "DaskMLPRegressor"]
