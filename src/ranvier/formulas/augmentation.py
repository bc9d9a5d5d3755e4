"""Image augmentation by random warps: each pixel is read from a displaced position.

The displacement is a random mixture of a few fixed fields, such as a shift, a rotation or a
smooth bump, so that a batch's warps come from one matrix product.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranvier.formulas.dropout import DRAWS
from ranvier.formulas.vocabulary import Element, maximum, minimum

STREAM = 0xFFFF
"""Takes the place of a layer's number in `dropout.row_key`, for the draws of the mixture."""


@dataclass(frozen=True)
class Augmentation:
    """The largest warp of each kind, in either direction. Lengths are fractions of a side."""

    height: int
    width: int
    shift: float = 0.0
    rotation: float = 0.0
    """In radians. Small rotations only: this is their first-order part."""
    stretch: float = 0.0
    elastic: float = 0.0
    """The height of each bump."""
    bumps: int = 4
    """Along each side."""

    def __post_init__(self) -> None:
        limits = (self.shift, self.rotation, self.stretch, self.elastic)
        if min(self.height, self.width) < 2 or self.height * self.width > DRAWS:
            raise ValueError(f"cannot augment images of {self.height} by {self.width} pixels")
        if not all(0 <= limit <= 1 for limit in limits):
            raise ValueError("each of the warps must be from 0 to 1")

    @cached_property
    def places(self) -> NDArray[Any]:
        """Every pixel's row, then every pixel's column."""
        return np.indices((self.height, self.width), float).ravel()

    @cached_property
    def fields(self) -> NDArray[Any]:
        """A row for each field, laid out as `places` is."""
        sides = np.array([[self.height], [self.width]])
        centred = self.places.reshape(2, -1) - (sides - 1) / 2
        fields = [self.rotation * centred[::-1] * [[1], [-1]]]
        centres = (np.indices((self.bumps, self.bumps)).reshape(2, -1).T + 0.5) / self.bumps - 0.5
        distances = np.sum((centred / sides - centres[:, :, np.newaxis]) ** 2, axis=1)
        bumps = np.exp(-distances * self.bumps**2)
        for axis in np.eye(2)[:, :, np.newaxis]:
            fields += [self.shift * sides * axis + 0 * centred, self.stretch * centred * axis]
            fields += [self.elastic * sides * axis * bump for bump in bumps]
        return np.reshape(fields, (len(fields), -1))


def coefficient(draw: Element) -> Element:
    """A field's weight in the mixture, from -1 to 1."""
    return draw * (2 / DRAWS) - 1


def resample(
    pixel: Callable[[Element], Element],
    floor: Callable[[Element], Element],
    y: Element,
    x: Element,
    *,
    height: Element,
    width: Element,
) -> Element:
    """Bilinear interpolation at (y, x). Beyond the image, its edge pixels repeat."""
    y, x = minimum(maximum(y, 0), height - 1), minimum(maximum(x, 0), width - 1)
    top, left = minimum(floor(y), height - 2), minimum(floor(x), width - 2)

    def along(row: Element) -> Element:
        first = pixel(row * width + left)
        return first + (x - left) * (pixel(row * width + left + 1) - first)

    upper = along(top)
    return upper + (y - top) * (along(top + 1) - upper)
