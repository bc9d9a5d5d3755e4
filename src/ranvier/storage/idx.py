"""IDX files, the format of MNIST: a type, a shape, and big-endian values."""

from __future__ import annotations

import math
import os
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranvier.storage.files import open_input

MAX_PIXELS = 1 << 22
"""In one image."""

_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(
    r"(?:.*[-_.])?(train|t10k|test)[-_.](images|labels)[-.]idx\d-\w+(?:\.gz)?", re.IGNORECASE
)
_PIECE = 1 << 24


class LabelledImages(NamedTuple):
    images: NDArray[Any]
    labels: NDArray[Any]


class ImageFolder(NamedTuple):
    train: LabelledImages
    test: LabelledImages | None


def read_idx(path: str | os.PathLike[str]) -> NDArray[Any]:
    """The array in an IDX file, which is gzipped if its name ends in .gz."""
    path = Path(path)
    try:
        with open_input(path) as file:
            zeros, type_code, n_axes = struct.unpack(">HBB", file.read(4))
            if zeros or type_code not in _TYPES or not 1 <= n_axes <= 4:
                raise ValueError(f"{path} is not an IDX file")
            shape = struct.unpack(f">{n_axes}I", file.read(4 * n_axes))
            _check_size(shape, path)
            dtype = np.dtype(_TYPES[type_code])
            size = math.prod(shape) * dtype.itemsize
            # A piece at a time, so that a damaged header cannot make us reserve terabytes.
            content = bytearray()
            while len(content) <= size and (piece := file.read(_PIECE)):
                content += piece
    except struct.error as error:
        raise ValueError(f"{path} is truncated") from error
    if len(content) != size:
        problem = "is truncated" if len(content) < size else "is longer than its header says"
        raise ValueError(f"{path} {problem}: its shape {shape} takes {size:,} bytes")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def find_idx_files(folder: str | os.PathLike[str]) -> dict[tuple[str, str], Path]:
    """A folder's IDX files, by part ("train" or "test") and content ("images" or "labels")."""
    files: dict[tuple[str, str], Path] = {}
    for path in sorted(Path(folder).iterdir()):
        if (match := _NAME.fullmatch(path.name)) and path.is_file():
            part = "train" if match[1].lower() == "train" else "test"
            first = files.setdefault((part, match[2].lower()), path)
            if path.name not in (first.name, f"{first.name}.gz"):
                raise ValueError(f"{folder} has both {first.name} and {path.name}: keep one set")
    return files


def read_idx_folder(folder: str | os.PathLike[str]) -> ImageFolder:
    """A folder laid out as MNIST's is: train-images-idx3-ubyte, train-labels-idx1-ubyte and, if
    there is a test set, the same with t10k or test for train. Each may be gzipped."""
    files = find_idx_files(folder)

    def read_part(part: str) -> LabelledImages:
        for content, n_axes in (("images", 3), ("labels", 1)):
            if (part, content) not in files:
                raise ValueError(f"{folder} has no file like {part}-{content}-idx{n_axes}-ubyte")
        return _read_pair(files[part, "images"], files[part, "labels"])

    train = read_part("train")
    test = read_part("test") if any(part == "test" for part, _ in files) else None
    if test is not None and test.images.shape[1:] != train.images.shape[1:]:
        raise ValueError(
            f"{folder} has training images of shape {train.images.shape[1:]}, and test images "
            f"of shape {test.images.shape[1:]}"
        )
    return ImageFolder(train, test)


def _read_pair(images_path: Path, labels_path: Path) -> LabelledImages:
    images, labels = read_idx(images_path), read_idx(labels_path)
    check_images(images, images_path)
    if labels.shape != images.shape[:1]:
        raise ValueError(
            f"{images_path} has {len(images):,} images, but the labels in {labels_path.name} "
            f"have the shape {labels.shape}"
        )
    _check_finite(labels, labels_path)
    return LabelledImages(images, labels)


def check_images(images: NDArray[Any], path: Path) -> None:
    if images.ndim < 2 or not images.size or images.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds no images, but {images.dtype} of shape {images.shape}")
    _check_size(images.shape, path)
    _check_finite(images, path)


def _check_size(shape: tuple[int, ...], path: Path) -> None:
    if math.prod(shape[1:]) > MAX_PIXELS:
        raise ValueError(f"{path} has images of more than {MAX_PIXELS:,} pixels")


def _check_finite(values: NDArray[Any], path: Path) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        item = np.argwhere(~np.isfinite(values))[0, 0] + 1
        raise ValueError(f"{path} has NaN or infinity in item {item}")
