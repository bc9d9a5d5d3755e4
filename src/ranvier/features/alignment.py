"""Bringing an image to the background, contrast, size and centre that the training images share.

An image that is already within their range is left exactly as it is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Centre: TypeAlias = Literal["mass", "box"]

FEWEST_IMAGES, MOST_IMAGES, SHORTEST_SIDE = 30, 4000, 10
INK, FAINTEST_INK = 0.2, 0.025
"""A pixel is part of the object if it differs from the background by this share of the contrast."""
TAIL = 0.002
"""This share of the training images may lie beyond either end of a range."""
MOST_EXPLAINED = 0.25
"""A measure that explains more of a target's variance than this carries the label."""
PIXELS_AT_ONCE, MOST_PIXELS = 1 << 18, 1 << 22


class Measures(NamedTuple):
    """Of one image, or an array of each for many. Lengths are in pixels."""

    background: Any
    contrast: Any
    """How far the object's peak lies above the background. It is negative for a dark object."""
    size: Any
    """The longer side of the object's bounding box."""
    row: Any
    column: Any


@dataclass(frozen=True)
class Alignment:
    centre: Centre
    """Whether the training images agree on their objects' centre of mass or on their box's."""
    threshold: float
    """In place of `INK` for `low` and `high`. It is just above the noise, so faint parts count."""
    low: tuple[float, ...]
    usual: tuple[float, ...]
    high: tuple[float, ...]
    """Each has an entry for each of the `Measures`."""

    def __post_init__(self) -> None:
        if {len(self.low), len(self.usual), len(self.high)} != {len(Measures._fields)}:
            raise ValueError("an alignment needs a range for each measure of an image")
        if not np.isfinite(self.usual).all() or Measures(*self.usual).size < 2:
            raise ValueError("an alignment needs finite measures, and a size of two pixels or more")

    @classmethod
    def fit(cls, images: Array, targets: Array) -> Alignment | None:
        """None unless the images share a form, which says nothing of their targets.

        `targets` has a row of numbers or flags for each image, or else the index of its class.
        """
        if len(images) < FEWEST_IMAGES or min(images.shape[1:3]) < SHORTEST_SIDE:
            return None
        count = min(len(images), MOST_IMAGES, max(MOST_PIXELS // images[0].size, 200))
        rows = np.sort(np.random.default_rng(0).choice(len(images), count, replace=False))
        images, targets = images[rows], targets[rows]
        by_centre = {centre: _measure(images, centre, INK) for centre in get_args(Centre)}
        centre = min(by_centre, key=lambda c: _spread(by_centre[c].row + by_centre[c].column))
        found = by_centre[centre]
        usual = Measures(*np.median(found, axis=1).tolist())
        contrast, side = abs(usual.contrast), max(images.shape[1:3])
        border = _border(images).reshape(len(images), -1, math.prod(images.shape[3:])).mean(axis=2)
        noise = np.quantile(abs(border - found.background[:, None]), 0.6, axis=1)
        if not (
            usual.size >= 2
            and np.quantile(found.contrast * np.sign(usual.contrast), 0.02) > 0
            and np.quantile(noise, 0.9) < 0.05 * contrast
            and _spread(found.background) < 0.2 * contrast
            and max(_spread(found.row), _spread(found.column)) <= max(0.1 * side, 1.5)
        ):
            return None
        steps = np.array([0.05 * contrast, 0.05 * contrast, 1, 0.5, 0.5])
        rounded = np.rint((np.transpose(found) - usual) / steps)
        if any(_explained(each, targets) > MOST_EXPLAINED for each in rounded.T):
            return None
        threshold = float(np.clip(6 * np.median(noise) / contrast, FAINTEST_INK, INK))
        ranges = np.quantile(_measure(images, centre, threshold), (TAIL, 1 - TAIL), axis=1)
        low, high = (ranges + np.outer((-0.5, 0.5), steps)).tolist()
        return cls(centre, threshold, tuple(low), tuple(usual), tuple(high))

    def unusual(self, images: Array) -> Array:
        """The indices of those that are outside the training images' range."""
        measures = np.transpose(_measure(images, self.centre, self.threshold))
        return np.flatnonzero(((measures < self.low) | (measures > self.high)).any(axis=1))

    def apply(self, images: Array, shape: tuple[int, ...]) -> Array:
        """Images of any height and width, in `shape`. There is no copy if none has to change."""
        if images.shape[1:] != shape:
            return np.reshape([self.align(image, shape) for image in images], (-1, *shape))
        if len(unusual := self.unusual(images)):
            # Bytes stay bytes if the training images had their range: a copy is then far smaller.
            levels = np.cumsum(self.usual[:2])
            as_bytes = (
                images.dtype == np.uint8
                and np.ptp(levels) > 100
                and 0 <= min(levels) <= max(levels) < 256
            )
            images = images.astype(np.uint8 if as_bytes else np.result_type(images, np.float32))
            for i in unusual:
                aligned = self.align(images[i], shape)
                images[i] = np.rint(aligned).clip(0, 255) if as_bytes else aligned
        return images

    def align(self, image: Array, shape: tuple[int, ...]) -> Array:
        """One image, in float32."""
        from scipy import ndimage  # Slow to import, and most images need no change.

        if not np.isfinite(image).all():
            return np.full(shape, np.nan, np.float32)  # For the engine to refuse.
        usual, image = Measures(*self.usual), np.atleast_3d(image).astype(np.float32)
        ink = image - _background(np.moveaxis(image, 2, 0))
        ink /= max(ink.mean(axis=2).min(), ink.mean(axis=2).max(), key=abs) or 1
        # Paper has grain and shading, which its border shows, specks, and ends of other marks.
        floor = min(4 * np.median(abs(_border(ink.mean(axis=2)[None]))), 0.5)
        ink = (ink - floor).clip(0) / (1 - floor)
        pieces = ndimage.label(ink.mean(axis=2) > INK, np.ones((3, 3)))[0]
        areas = np.bincount(pieces.ravel())[1:]
        if not len(areas):
            return np.full(shape, usual.background, np.float32)
        is_cut_off = np.isin(np.arange(len(areas)) + 1, _border(pieces[None]))
        is_stray = areas < np.where(is_cut_off, 0.4, 0.02) * areas.max()
        ink[np.append(False, is_stray)[pieces]] = 0

        size, *centres = _extent(ink.mean(axis=2)[None], self.centre, INK)
        # A box of whole pixels is about one longer than its object.
        scale = 1 if abs(size[0] - usual.size) <= 1 else (usual.size - 1) / max(size[0] - 1, 1)
        peak = ink.max()
        for axis, (source, target) in enumerate(zip(centres, usual[3:], strict=True)):
            weights = _resampling(ink.shape[axis], shape[axis], scale, source[0], target)
            ink = np.moveaxis(np.tensordot(weights, ink, (1, axis)), 0, axis)
        ink = (ink / (min(ink.mean(axis=2).max(), 1) or 1)).clip(0, peak)
        return np.reshape(usual.background + usual.contrast * ink, shape).astype(np.float32)


def _border(images: Array) -> Array:
    sides = [images[:, 0], images[:, -1], images[:, 1:-1, 0], images[:, 1:-1, -1]]
    return np.concatenate(sides, axis=1)


def _background(grey: Array) -> Array:
    """The mode of the border: the middle of its closest quarter. An object may cover the rest."""
    border = np.sort(_border(grey).astype(np.float32), axis=1)
    span = border.shape[1] // 4
    start = (border[:, span:] - border[:, : border.shape[1] - span]).argmin(axis=1)
    return np.asarray(border[np.arange(len(border)), start + span // 2])


def _measure(images: Array, centre: Centre, threshold: float) -> Measures:
    step = PIXELS_AT_ONCE // math.prod(images.shape[1:]) + 1
    blocks = (images[start : start + step] for start in range(0, len(images) or 1, step))
    return Measures(*np.hstack([_measure_block(each, centre, threshold) for each in blocks]))


def _measure_block(images: Array, centre: Centre, threshold: float) -> Measures:
    grey = images.mean(axis=3, dtype=np.float32) if images.ndim == 4 else images
    with np.errstate(all="ignore"):  # An image that is not finite gets NaN, and is left alone.
        background = _background(grey)
        above, below = grey.max(axis=(1, 2)) - background, grey.min(axis=(1, 2)) - background
        contrast = np.where(above >= -below, above, below)
        ink = grey - background[:, None, None]
        ink *= (1 / np.where(contrast, contrast, np.inf))[:, None, None]
        return Measures(background, contrast, *_extent(ink, centre, threshold))


def _extent(ink: Array, centre: Centre, threshold: float) -> tuple[Array, Array, Array]:
    """The size, and the row and the column of the centre."""
    lengths, centres, is_ink = [], [], (ink > threshold).astype(np.float32)
    for axis in (1, 2):
        across = "nrc->n" + "rc"[axis - 1]
        touched, places = np.einsum(across, is_ink) > 0, np.arange(ink.shape[axis])
        first, last = touched.argmax(axis=1), places[-1] - touched[:, ::-1].argmax(axis=1)
        lengths.append(last - first + 1)
        if centre == "box":
            centres.append((first + last) / 2)
        else:
            mass = np.einsum("nrc," + across, ink, is_ink)
            centres.append(mass @ places / np.maximum(mass.sum(axis=1), INK))
    return np.maximum(*lengths), *centres


def _resampling(old: int, new: int, scale: float, source: float, target: float) -> Array:
    """The matrix that scales one axis about the place `source`, and moves that to `target`."""
    if scale == 1:  # A shift by whole pixels blurs nothing.
        target = source + round(target - source)
    distances = np.arange(old) - (source + (np.arange(new)[:, None] - target) / scale)
    distances *= (narrowing := min(scale, 1))
    lanczos = np.sinc(distances) * np.sinc(distances / 3) * (abs(distances) < 3)
    return np.asarray(narrowing * lanczos, np.float32)


def _spread(values: Array) -> float:
    return float(np.ptp(np.quantile(values, (0.05, 0.95))))


def _explained(measure: Array, targets: Array) -> float:
    """The most of any target's variance that bins of the measure explain, beyond chance."""
    edges = np.unique(np.quantile(measure, np.linspace(0, 1, 21), method="lower"))
    in_bin = np.unique(edges.searchsorted(measure), return_inverse=True)[1][:, None]
    in_bin = in_bin == np.arange(in_bin.max() + 1)
    if targets.ndim == 1:
        classes, counts = np.unique(targets, return_counts=True)
        targets = targets[:, None] == classes[counts >= min(counts.max(), 5)]
    centred = targets - targets.mean(axis=0, dtype=np.float64)
    between = (1 / in_bin.sum(axis=0)) @ (in_bin.T @ centred) ** 2
    shares = between / np.maximum((centred**2).sum(axis=0), 1e-300)
    return float(shares.max() - 2 * (in_bin.shape[1] - 1) / len(measure))
