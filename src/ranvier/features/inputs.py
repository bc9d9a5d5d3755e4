"""A plain network's inputs: standardised numbers and one-hot categories, or scaled pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ranvier.features.alignment import Alignment
from ranvier.features.inference import note_trimmed
from ranvier.features.numbers import DAY
from ranvier.features.schema import UNKNOWN, CategoryColumn, Encoded, Schema, Watch
from ranvier.features.table import ColumnError
from ranvier.messages import Argument, Message, Note, ignore

MAX_CATEGORIES = 250
"""So many of a column's commonest categories get an input each. All others share one."""

CYCLES = (365.2425 * DAY, 7 * DAY, DAY)
"""A date also gives its phase in the year, the week and the day, each as a sine and a cosine."""

_SPARSE_BEYOND = 16
"""With more inputs than this for each that is filled, rows go to the network as a CSR matrix."""


def mean_and_scale(values: NDArray[np.float64]) -> tuple[float, float]:
    """The mean and the standard deviation, for which 1 stands in if all values are the same."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    size = float(abs(values).max())
    shrunk = values / size  # Squares of 1e200 would overflow, and those of 1e-200 vanish.
    return float(shrunk.mean()) * size, float(shrunk.std()) * size or 1.0


@dataclass(frozen=True)
class TableInputs:
    schema: Schema
    """With only those categories that have an input of their own."""
    means: tuple[float, ...]
    scales: tuple[float, ...]
    """A mean and a scale for each of the schema's quantities."""
    kind: Literal["table"] = "table"

    def __post_init__(self) -> None:
        if not len(self.means) == len(self.scales) == len(self.schema.quantities):
            raise ValueError("each column of numbers or dates needs one mean and one scale")
        if not np.isfinite(self.means + self.scales).all() or min(self.scales, default=1) <= 0:
            raise ValueError("means must be finite, and scales positive")

    @classmethod
    def fit(cls, schema: Schema, training: Encoded, note: Note = ignore) -> TableInputs:
        if not schema.quantities and not schema.categoricals:
            raise ValueError("no column is left to learn from")
        statistics = [mean_and_scale(column) for column in training.numbers.T]
        common = {
            column.name: _with_common_categories(column, codes)
            for column, codes in zip(schema.categoricals, training.codes.T, strict=True)
        }
        trimmed = replace(schema, columns=tuple(common.get(c.name, c) for c in schema.columns))
        note_trimmed(schema, trimmed, MAX_CATEGORIES, note)
        return cls(
            trimmed,
            means=tuple(mean for mean, _ in statistics),
            scales=tuple(scale for _, scale in statistics),
        )

    @property
    def width(self) -> int:
        n_phases = 2 * len(CYCLES) * len(self._date_places)
        return len(self.means) + n_phases + int(np.sum(self._n_categories + 1))

    @property
    def origins(self) -> list[str]:
        """For each input, the name of the column that it comes from."""
        quantities = self.schema.quantities
        phases = 2 * len(CYCLES) * [quantities[place] for place in self._date_places]
        hot = [each for each in self.schema.categoricals for _ in range(len(each.categories) + 1)]
        return [column.name for column in (*quantities, *phases, *hot)]

    @property
    def _n_categories(self) -> NDArray[np.int32]:
        return np.array([len(each.categories) for each in self.schema.categoricals], np.int32)

    @property
    def _date_places(self) -> list[int]:
        return [place for place, each in enumerate(self.schema.quantities) if each.kind == "date"]

    def transform(self, data: Any, watch: Watch = lambda *seen: None) -> Any:
        """float32 rows for the network, from raw rows."""
        table = self.schema.match(data)
        watch(encoded := encode_complete(self.schema, table), table)
        rows = self.expand(encoded)
        return np.ascontiguousarray(rows) if isinstance(rows, np.ndarray) else rows

    def expand(self, encoded: Encoded) -> Any:
        """The same, from rows encoded by this schema or by the one given to `fit`.

        The exports trace this.
        """
        dense, counts = self._dense_part(encoded.numbers), self._n_categories
        codes = np.where(encoded.codes <= counts, encoded.codes, UNKNOWN)
        n_rows, n_filled = dense.shape[0], dense.shape[1] + len(counts)
        if self.width <= _SPARSE_BEYOND * n_filled or not isinstance(dense, np.ndarray):
            one_hot = [codes[:, i : i + 1] == np.arange(n + 1) for i, n in enumerate(counts)]
            return np.hstack([dense, *one_hot], dtype=np.float32)
        from scipy.sparse import csr_array  # Slow to import, and most tables do without.

        hot = dense.shape[1] + np.cumsum(counts + 1) - (counts + 1) + codes
        values = np.hstack([dense, np.ones(hot.shape, np.float32)])
        places = np.hstack([np.broadcast_to(np.arange(dense.shape[1]), dense.shape), hot])
        row_starts = np.arange(n_rows + 1) * n_filled
        return csr_array((values.ravel(), places.ravel(), row_starts), (n_rows, self.width))

    def _dense_part(self, numbers: NDArray[np.float64]) -> NDArray[np.float32]:
        """The inputs that come from numbers and dates."""
        dates = numbers[:, self._date_places]
        angles = np.hstack([2 * np.pi / cycle * (dates % cycle) for cycle in CYCLES])
        with np.errstate(over="ignore"):  # The engine refuses what has become infinite.
            standardised = (numbers - self.means) / self.scales
            return np.hstack([standardised, np.sin(angles), np.cos(angles)], dtype=np.float32)


def _with_common_categories(column: CategoryColumn, codes: NDArray[np.int32]) -> CategoryColumn:
    # A category seen once teaches nothing of its own, and so trains the shared input.
    repeated = int(np.sum(np.bincount(codes)[1:] > 1))
    return replace(column, categories=column.categories[: min(repeated, MAX_CATEGORIES)])


def encode_complete(schema: Schema, data: Any, training: bool = False) -> Encoded:
    """Encode rows, provided that they lack no number: a plain network has no way to say so."""
    table = schema.match(data)
    encoded = schema.encode(table)
    for column, values in zip(schema.quantities, encoded.numbers.T, strict=True):
        if (unusable := ~np.isfinite(values)).any():
            lack = "missing (NaN)" if np.isnan(values[unusable][0]) else "infinite"
            problem = (
                f"{table.describe(column.name, unusable)}, and a plain network cannot "
                f"use a {column.kind} that is {lack}"
            )
            drop = Argument("drop", [column.name])
            advice = Message("fill it in, pass ", drop, ", or train the ensemble, which can")
            raise ColumnError(
                Message(problem, ": ", advice if training else "correct it"), column.name
            )
    return encoded


@dataclass(frozen=True)
class ImageInputs:
    shape: tuple[int, ...]
    """Of one image."""
    scale: float
    """Each pixel is divided by this. Nothing is taken off: engines skip inputs that are zero."""
    alignment: Alignment | None = None
    kind: Literal["images"] = "images"

    def __post_init__(self) -> None:
        if min(self.shape, default=0) < 1 or not 0 < self.scale < math.inf:
            raise ValueError("an image needs pixels, and a positive scale for them")

    @classmethod
    def fit(cls, images: NDArray[Any]) -> ImageInputs:
        return cls(images.shape[1:], max(float(images.max()), -float(images.min())) or 1.0)

    def aligning(self, images: NDArray[Any], targets: NDArray[Any], note: Note) -> ImageInputs:
        """With the training images' `Alignment`, if they have one."""
        if alignment := Alignment.fit(images, targets):
            note(
                "each training image is one centred object on a plain background, so new images "
                "are brought to the same background, contrast, size and centre"
            )
        return replace(self, alignment=alignment)

    def takes(self, shape: tuple[int, ...]) -> bool:
        """Whether an image may have this shape. One that is aligned may have any canvas."""
        if shape in (self.shape, (self.width,)):
            return True
        is_image = len(shape) > 1 and min(shape) > 0
        return bool(self.alignment) and is_image and shape[2:] == self.shape[2:]

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def transform(self, data: Any) -> NDArray[Any]:
        """Rows for the network, from raw images, flat or not."""
        return self.expand(self.flatten(data))

    def expand(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The same, from a row of pixels for each image. The exports trace this."""
        if self.scale == 1:
            return pixels
        with np.errstate(over="ignore"):  # The engine refuses what has become infinite.
            return pixels.astype(np.float32, copy=False) / self.scale

    def flatten(self, data: ArrayLike) -> NDArray[Any]:
        """A row of unscaled pixels for each aligned image, in a type that engines read."""
        images = np.asarray(data)
        if not self.takes(images.shape[1:]) or images.dtype.kind not in "biuf":
            raise ValueError(
                f"expected an array of numbers of shape (n, {', '.join(map(str, self.shape))}) or "
                f"(n, {self.width}), not one of {images.dtype} of shape {images.shape}"
            )
        if self.alignment:
            images = images.reshape(-1, *self.shape) if images.ndim == 2 else images
            images = self.alignment.apply(images, self.shape)
        rows = images.reshape(len(images), self.width)
        return rows if rows.dtype.isnative and rows.itemsize <= 8 else rows.astype(np.float32)
