"""A fitted model as plain data, and all that can be done with one. It needs no scikit-learn."""

from ranvier.model.ensemble import Ensemble
from ranvier.model.model import Model
from ranvier.model.targets import ClassificationTarget, Prediction, RegressionTarget, Target

__all__ = ["ClassificationTarget", "Ensemble", "Model", "Prediction", "RegressionTarget", "Target"]
