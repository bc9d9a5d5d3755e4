"""The data to train on, as float32 rows and class indices."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from ranvier.storage.idx import read_idx_folder

Data = tuple[np.ndarray, np.ndarray]


def iris() -> Data:
    X, y = load_iris(return_X_y=True)
    return X.astype(np.float32), y


def letters(path: Path) -> Data:
    """UCI's letter recognition table, standardised."""
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
    X = scale(cells[:, :-1].astype(float)).astype(np.float32)
    return X, np.unique(cells[:, -1], return_inverse=True)[1]


@cache
def images(folder: Path, part: str = "train", divisor: int = 255) -> Data:
    """MNIST or Fashion-MNIST. `part` is "train" or "test"."""
    pixels, labels = getattr(read_idx_folder(folder), part)
    return pixels.reshape(len(pixels), -1) / np.float32(divisor), labels.astype(np.int64)


def synthetic(rows: int, features: int, classes: int, seed: int = 0) -> Data:
    """Overlapping normal clouds, three to a class, so that there is always something to learn."""
    random = np.random.default_rng(seed)
    centres = random.normal(0, 3 / np.sqrt(features), (3 * classes, features)).astype(np.float32)
    clouds = random.permutation(rows) % len(centres)
    X = random.standard_normal((rows, features), np.float32)
    X += centres[clouds]
    return X, clouds % classes
