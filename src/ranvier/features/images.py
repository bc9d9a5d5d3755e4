"""A plain network's inputs from pictures: one for each pixel."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class ImageInputs:
    shape: tuple[int, ...]
    """Of one picture."""
    scale: float
    """Each pixel is divided by this. Nothing is taken off: engines skip inputs that are zero."""
    kind: Literal["images"] = "images"

    def __post_init__(self) -> None:
        if min(self.shape, default=0) < 1 or not 0 < self.scale < math.inf:
            raise ValueError("a picture needs pixels, and a positive scale for them")

    @classmethod
    def fit(cls, images: NDArray[Any]) -> ImageInputs:
        return cls(images.shape[1:], max(float(images.max()), -float(images.min())) or 1.0)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def transform(self, data: ArrayLike) -> NDArray[np.float32]:
        """float32 rows for the network, from raw pictures, flat or not."""
        with np.errstate(over="ignore"):  # The engine refuses what has become infinite.
            return np.asarray(np.divide(self.flatten(data), self.scale, dtype=np.float32))

    def flatten(self, data: ArrayLike) -> NDArray[Any]:
        """A row of unscaled pixels for each picture, in a type that engines read. Seldom a copy."""
        images = np.asarray(data)
        if images.shape[1:] not in (self.shape, (self.width,)) or images.dtype.kind not in "biuf":
            raise ValueError(
                f"expected an array of numbers of shape (n, {', '.join(map(str, self.shape))}) or "
                f"(n, {self.width}), not one of {images.dtype} of shape {images.shape}"
            )
        rows = images.reshape(len(images), self.width)
        return rows if rows.dtype.isnative and rows.itemsize <= 8 else rows.astype(np.float32)
