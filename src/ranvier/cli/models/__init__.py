"""Saved models of every kind, behind one face that needs no scikit-learn."""

from __future__ import annotations

from pathlib import Path

from ranvier.cli.models.ensemble import ensemble_model
from ranvier.cli.models.interface import Answer, Model
from ranvier.cli.models.network import network_model
from ranvier.storage.model_file import SavedModel, read_model

__all__ = ["Answer", "Model", "open_model"]


def open_model(path: Path) -> Model:
    saved = read_model(path)
    return network_model(saved) if isinstance(saved, SavedModel) else ensemble_model(saved)
